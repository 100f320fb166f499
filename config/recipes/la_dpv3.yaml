# The recipe of the shipped weights.
model: la_dpv3
pretrained: true
input_px: 512
crop_px: 256
early_crop_px: 128
early_share: 0.8
batch_size: 8
epochs: 3000
learning_rate: 0.0015
backbone_rate_share: 0.6
warmup_share: 0.03
momentum: 0.9
weight_decay: 0.05
dice_weight: 0.5
augmentation:
  zooms: [[0.65, 0.8, 1.25], [0.35, 0.5, 1.9]]
  rotation_deg: 45
  hue: 0.04
  saturation: 0.6
  value: 0.6
  camera_faults_share: 0.3
  simulated_share: 0.55   # composed orchards
  fruitless_share: 0.06   # with a blank margin
