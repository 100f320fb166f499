# The recipe of the shipped weights.
model: deeplab_ca_sge
input_px: 512
crop_px: 320
early_crop_px: 160
early_share: 0.75
batch_size: 8
epochs: 1000
learning_rate: 0.003
warmup_share: 0.03
momentum: 0.9
weight_decay: 0.05
dice_weight: 0.7
augmentation:
  zooms: [[1, 0.75, 1.2]]
  rotation_deg: 45
  hue: 0.015
  saturation: 0.3
  value: 0.25
  camera_faults_share: 0.1
