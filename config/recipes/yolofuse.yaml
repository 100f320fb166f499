# The recipe of the shipped weights.
# It trains from scratch, on a CPU, on photos without depth.
crop_px: 384
early_crop_px: 256
early_share: 0.8
batch_size: 8
epochs: 120
learning_rate: 0.002
floor_learning_rate: 0.00002
warmup_share: 0.02
momentum: 0.9
weight_decay: 0.05
augmentation:
  mosaic_share: 0.6
  zooms: [[0.48, 0.7, 1.4], [0.34, 0.25, 0.7], [0.18, 1.4, 4.5]]
  rotation_deg: 15
  hue: 0.06
  saturation: 0.75
  value: 0.6
  camera_faults_share: 0.5
  simulated_share: 0.12
  simulated_scenes: 400
  fruitless_share: 0.06
  depth_share: 0.25
