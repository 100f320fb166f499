# The default of `orchard train --model orchardnet`: your own data, from the shipped weights.
model: orchardnet
tunes: true
crop_px: 320
early_crop_px: 224
early_share: 0.8
batch_size: 12
epochs: 400
learning_rate: 0.002
backbone_rate_share: 0.5
warmup_share: 0.03
momentum: 0.9
weight_decay: 0.05
augmentation:
  mosaic_share: 0.3
  zooms: [[0.8, 0.7, 1.4], [0.12, 0.35, 0.7], [0.08, 1.4, 3.0]]
  rotation_deg: 15
  hue: 0.015
  saturation: 0.4
  value: 0.45
  shadow_share: 0.1
  camera_faults_share: 0.15
  covered_share: 0.3
  fruitless_share: 0.02
