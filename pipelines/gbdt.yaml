# Gradient-boosted trees (LightGBM).
model: gbdt
scaler: none
resamplers: [none, class_weights, undersample]
sampler: tpe
trials: 16
bag: 3
max_rows: 240000  # in a last fit, which the bag's models share
budget_share: 4
space:
  trees: {low: 60, high: 600, log: true}
  learning_rate: {low: 0.015, high: 0.15, log: true}
  num_leaves: {low: 4, high: 64, log: true}
  min_data_in_leaf: {low: 5, high: 150, log: true}
  feature_fraction: {low: 0.15, high: 0.9}
  bagging_fraction: {low: 0.5, high: 1.0}
  lambda_l2: {low: 0.1, high: 100.0, log: true}
  extra_trees: [false, true]
start:
  - {resampler: none, trees: 250, learning_rate: 0.03, num_leaves: 32, min_data_in_leaf: 15,
     feature_fraction: 0.75, bagging_fraction: 0.8, lambda_l2: 1.0, extra_trees: false}
  - {resampler: none, trees: 300, learning_rate: 0.04, num_leaves: 32, min_data_in_leaf: 10,
     feature_fraction: 0.6, bagging_fraction: 0.9, lambda_l2: 3.0, extra_trees: true}
  - {resampler: none, trees: 250, learning_rate: 0.05, num_leaves: 6, min_data_in_leaf: 30,
     feature_fraction: 0.5, bagging_fraction: 0.8, lambda_l2: 3.0, extra_trees: false}
  - {resampler: none, trees: 550, learning_rate: 0.03, num_leaves: 32, min_data_in_leaf: 15,
     feature_fraction: 0.9, bagging_fraction: 0.8, lambda_l2: 1.0, extra_trees: false}
