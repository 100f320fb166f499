# The paper's recipe, for a GPU and paddy images with five classes: the background, three phases of
# rice, and other fields. Its changes of contrast and gamma are left to that of brightness.
model: deeplab_ca_sge
architecture: {frozen_backbone: false, channel_attention: true, group_enhancement: true}
pretrained: true
input_px: 512
crop_px: 512
batch_size: 4
epochs: 100
learning_rate: 0.00008
floor_learning_rate: 0.00008
momentum: 0.9
weight_decay: 0.0001
augmentation:
  mosaic_share: 0
  zooms: [[1, 1, 1]]
  rotation_deg: 0
  hue: 0
  saturation: 0
  value: 0.1
