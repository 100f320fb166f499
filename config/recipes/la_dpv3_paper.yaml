# The paper's recipe, for a GPU.
model: la_dpv3
architecture: {backbone: mobilenetv2, attention: dct}  # ablations: resnet101, xception71; cbam, none
pretrained: true
input_px: 512
crop_px: 512
batch_size: 24
epochs: 200
learning_rate: 0.007
floor_learning_rate: 0.007
momentum: 0.9
augmentation:
  mosaic_share: 0
  zooms: [[1, 1, 1]]
  rotation_deg: 45
  hue: 0
  saturation: 0
  value: 0
