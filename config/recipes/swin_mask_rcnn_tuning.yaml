# The default of `orchard train --model swin_mask_rcnn`: your own data, from the shipped weights.
model: swin_mask_rcnn
tunes: true
crop_px: 224
feature_reuse: 4
epochs: 400
learning_rate: 0.002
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
  camera_faults_share: 0.15
  fruitless_share: 0.02
  covered_share: 0.5
