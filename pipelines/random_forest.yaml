# A random forest.
model: random_forest
scaler: none
resamplers: [none, class_weights, undersample]
trials: 6
max_rows: 50000
space:
  n_estimators: 60
  max_depth: {low: 5, high: 30}
  max_features: {low: 1, high: 10}
  min_samples_leaf: {low: 1, high: 11}
  criterion: [gini, entropy]
start:
  - {resampler: none, max_depth: 16, max_features: 5, min_samples_leaf: 3, criterion: entropy}

paper: {extends: tp_ert}  # see `--tables models`
