# Extremely randomised trees tuned by TPE, with the robust scaling and the search space of
# "Bayesian optimization driven strategy for detecting credit card fraud with Extremely Randomized
# Trees". The paper always uses SMOTE; here validation decides.
model: extra_trees
scaler: robust
squash: true
resamplers: [none, smote, class_weights]
ratio: 0.25
sampler: tpe
trials: 10
max_rows: 100000
budget_share: 2
space:
  n_estimators: {low: 10, high: 100}
  max_depth: {low: 5, high: 50}
  max_features: {low: 1, high: 13}
  min_samples_split: {low: 2, high: 11}
  min_samples_leaf: {low: 1, high: 11}
  criterion: [gini, entropy]
start:
  - {resampler: none, n_estimators: 100, max_depth: 30, max_features: 13, min_samples_split: 4,
     min_samples_leaf: 2, criterion: entropy}
  - {resampler: none, n_estimators: 100, max_depth: 14, max_features: 8, min_samples_split: 10,
     min_samples_leaf: 5, criterion: entropy}
  # The paper's optimum.
  - {resampler: smote, n_estimators: 15, max_depth: 38, max_features: 11, min_samples_split: 9,
     min_samples_leaf: 1, criterion: gini}
