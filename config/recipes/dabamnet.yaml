# The recipe of the shipped weights.
model: dabamnet
input_px: 608
crop_px: 320
early_crop_px: 192
early_share: 0.75
batch_size: 8
epochs: 400
learning_rate: 0.003
floor_learning_rate: 0.00001
warmup_share: 0.02
momentum: 0.9
weight_decay: 0.05
dice_weight: 0.5
min_score: 0.7
augmentation:
  mosaic_share: 0.3
  zooms: [[0.55, 0.7, 1.5], [0.3, 0.25, 0.7], [0.15, 1.5, 3.0]]
  rotation_deg: 20
  hue: 0.06
  saturation: 0.8
  value: 0.65
  shadow_share: 0.45
  camera_faults_share: 0.55
  covered_share: 0.3
  post_share: 0.25
  simulated_share: 0.06
  simulated_scenes: 120
  fruitless_share: 0.05
