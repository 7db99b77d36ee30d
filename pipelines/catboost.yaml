# Boosted symmetric trees (CatBoost). Needs the extra: pip install 'fraudops[boosters]'
model: catboost
scaler: none
resamplers: [none, class_weights, undersample]
trials: 8
space:
  iterations: {low: 60, high: 400, log: true}
  learning_rate: {low: 0.02, high: 0.3, log: true}
  depth: {low: 3, high: 8}
  l2_leaf_reg: {low: 0.5, high: 30.0, log: true}
start:
  - {resampler: none, iterations: 250, learning_rate: 0.06, depth: 6, l2_leaf_reg: 3.0}

paper: {extends: tp_ert}  # see `--tables models`
