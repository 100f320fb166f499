# The paper's recipe; add --folds 5 for its cross-validation. It uses no augmentation, whereas our
# crops are always shifted, a little stretched and, half the time, flipped.
model: dabamnet
architecture: {attention_after: 5, attention_ratio: 2, attention_pooling: [max, min]}
input_px: 362   # the area of 256 x 512
crop_px: 352
batch_size: 9
epochs: 50
optimizer: nadam
learning_rate: 0.001
floor_learning_rate: 0.001
momentum: 0.9
min_score: 0.5
augmentation:
  mosaic_share: 0
  zooms: [[1, 1, 1]]
  rotation_deg: 0
  hue: 0
  saturation: 0
  value: 0
