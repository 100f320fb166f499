# The default of `orchard train --model dabamnet`: your own data, from the shipped weights.
model: dabamnet
tunes: true
crop_px: 320
early_crop_px: 224
early_share: 0.6
epochs: 400
learning_rate: 0.002
warmup_share: 0.05
momentum: 0.9
weight_decay: 0.05
dice_weight: 0.5
augmentation:
  mosaic_share: 0
  zooms: [[1, 0.7, 1.45]]
  rotation_deg: 20
  hue: 0.015
  saturation: 0.3
  value: 0.35
