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
max_rows: 60000
budget_share: 2
space: &table_1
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

# Read only by `fraudops reproduce`.
paper:
  title: Bayesian optimization driven strategy for detecting credit card fraud with Extremely
    Randomized Trees
  data: ULB, 284,807 rows, 492 frauds
  choices:
    - A random 20% is the test, and five folds of the rest tune. The paper gives no split, but its
      untuned model's 11 false alarms, precision and recall imply about 95 test frauds.
    - Resamplers even out the classes, and see only training rows. One row shows the other order.
    - It gives no number of trials. Each search gets 10. To bound the time, a fit takes every fraud
      and at most 100,000 rows before resampling (`max_rows`).
    - The resamplers are compared at Table 1's optimum. Their published scores are only in a figure.
    - Its figures for the random forests and XGBoost are quoted from other papers. Here the forests
      have scikit-learn's defaults, and both boosters are tuned by TPE.
  seeds: 2
  protocol: {test_share: 0.2, tuning_folds: 5}
  recipe:
    model: extra_trees
    scaler: robust
    resamplers: [smote]
    ratio: 1.0
    sampler: tpe
    objective: f1
    prune: false
    trials: 10
    max_rows: 100000
    space: *table_1
  tables:
    optimisers:
      title: Table 2 and Figure 7
      metrics: &metrics [precision, recall, f1, ap, search_seconds]
      rows:
        TPE:
          published: {precision: 0.97, recall: 0.92, f1: 0.95}
        particle swarm:
          recipe: {sampler: particle_swarm}
        defaults:
          recipe: {space: {}}
          published: {precision: 0.88, recall: 0.85, f1: 0.86}
    resamplers:
      title: Figure 6
      metrics: *metrics
      recipe:
        space: {n_estimators: 15, max_depth: 38, max_features: 11, min_samples_split: 9,
                min_samples_leaf: 1, criterion: gini}
      rows:
        undersampling: {recipe: {resamplers: [undersample]}}
        oversampling: {recipe: {resamplers: [oversample]}}
        SMOTE: {published: {precision: 0.97, recall: 0.92, f1: 0.95}}
        SVM-SMOTE: {recipe: {resamplers: [svm_smote]}}
        SMOTE before the split: {protocol: {prepare_first: true}}
    models:
      title: Table 2
      default: false
      metrics: *metrics
      rows:
        random forest:
          recipe: {model: random_forest, resamplers: [none], space: {}}
          published: {precision: 0.95, recall: 0.79, f1: 0.86}
        random forest, SMOTE:
          recipe: {model: random_forest, space: {}}
          published: {precision: 0.79, recall: 0.85, f1: 0.82}
        XGBoost:
          recipe:
            model: xgboost
            space: {trees: {low: 50, high: 200}, max_depth: {low: 3, high: 8}, max_bin: 64,
                    learning_rate: {low: 0.03, high: 0.3, log: true}}
          published: {precision: 0.8721, recall: 0.8529, f1: 0.8624}
        CatBoost:
          recipe:
            model: catboost
            space: {iterations: {low: 50, high: 200}, depth: {low: 3, high: 8},
                    learning_rate: {low: 0.03, high: 0.3, log: true}}
          published: {precision: 0.91, recall: 0.93, f1: 0.92}
