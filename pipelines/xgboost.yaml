# Gradient-boosted trees (XGBoost). Needs the extra: pip install 'fraudops[boosters]'
model: xgboost
scaler: none
resamplers: [none, class_weights, undersample]
trials: 10
space:
  trees: {low: 60, high: 400, log: true}
  learning_rate: {low: 0.02, high: 0.3, log: true}
  max_depth: {low: 2, high: 8}
  colsample_bytree: {low: 0.3, high: 1.0}
  subsample: {low: 0.5, high: 1.0}
  reg_lambda: {low: 0.1, high: 100.0, log: true}
start:
  - {resampler: none, trees: 200, learning_rate: 0.05, max_depth: 5, colsample_bytree: 0.6,
     subsample: 0.8, reg_lambda: 1.0}

paper: {extends: tp_ert}  # see `--tables models`
