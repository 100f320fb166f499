# The recipe of the shipped weights.
model: swin_mask_rcnn
crop_px: 224
batch_size: 8
feature_reuse: 4
epochs: 400
learning_rate: 0.002
floor_learning_rate: 0.00001
warmup_share: 0.02
momentum: 0.9
weight_decay: 0.05
min_score: 0.8
augmentation:
  mosaic_share: 0.4
  zooms: [[0.5, 0.7, 1.5], [0.33, 0.25, 0.7], [0.17, 1.5, 4.0]]
  rotation_deg: 20
  hue: 0.06
  saturation: 0.8
  value: 0.7
  shadow_share: 0.25
  camera_faults_share: 0.55
  covered_share: 0.65
  simulated_share: 0.1
  simulated_scenes: 200
  fruitless_share: 0.05
