# Nearest neighbours. The detector holds its encoded training rows.
model: knn
scaler: zscore
squash: true
resamplers: [none, undersample]
trials: 5
max_rows: 10000  # each is compared with every row that is scored
space:
  neighbours: {low: 3, high: 100, log: true}
start:
  - {resampler: none, neighbours: 25}

paper: {extends: cnn_lstm}  # one of its baselines
