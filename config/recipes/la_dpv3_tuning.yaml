# The default of `orchard train --model la_dpv3`: your own data, from the shipped weights.
model: la_dpv3
tunes: true
crop_px: 256
early_crop_px: 128
early_share: 0.8
epochs: 1000
learning_rate: 0.0008
backbone_rate_share: 0.6
warmup_share: 0.03
momentum: 0.9
weight_decay: 0.05
dice_weight: 0.5
augmentation:
  zooms: [[1, 0.75, 1.33]]
  rotation_deg: 45
  hue: 0.015
  saturation: 0.3
  value: 0.3
  camera_faults_share: 0.1
  simulated_share: 0.2    # composed orchards
  fruitless_share: 0.04   # with a blank margin
