# An ensemble of small networks that share their weights, over embedded columns (TabM).
model: tabm
scaler: zscore
squash: true
trials: 6
max_rows: 200000
budget_share: 2
space:
  learning_rate: {low: 0.001, high: 0.01, log: true}
  epochs: {low: 4, high: 40, log: true}
  dropout_1: {low: 0.0, high: 0.4}
  dropout_2: {low: 0.0, high: 0.4}
  units_1: 64
  units_2: 64
  batch_size: 208
  max_steps: 2000  # bounds one fit, for every 50,000 rows
start:
  - {resampler: none, learning_rate: 0.003, epochs: 10, dropout_1: 0.15, dropout_2: 0.15}
