# Two dense layers, tuned by a Gaussian process with expected improvement over the search space of
# "An Optimized Deep Learning Approach for Detecting Fraudulent Transactions".
# The paper's learning rate, 0 to 1, is searched on a log scale. It always min-max scales and
# undersamples; z-scores learn faster, and validation chooses the resampler.
model: ann
scaler: zscore
squash: true
resamplers: [none, undersample]
sampler: gp
trials: 16
max_rows: 200000
budget_share: 2
space:
  activation: [relu, sigmoid, tanh]
  learning_rate: {low: 0.0001, high: 1.0, log: true}
  dropout_1: {low: 0.0, high: 0.6}
  dropout_2: {low: 0.0, high: 0.6}
  batch_size: {low: 1, high: 100}
  epochs: {low: 1, high: 100}
  units_1: {low: 10, high: 30}
  units_2: {low: 10, high: 30}
  max_steps: 4000  # bounds one fit, for every 50,000 rows
start:
  - {resampler: none, activation: relu, learning_rate: 0.003, dropout_1: 0.2, dropout_2: 0.1,
     batch_size: 100, epochs: 15, units_1: 30, units_2: 30}
  - {resampler: none, activation: tanh, learning_rate: 0.003, dropout_1: 0.1, dropout_2: 0.1,
     batch_size: 100, epochs: 30, units_1: 30, units_2: 20}

# Read only by `fraudops reproduce`. rnn.yaml and lstm.yaml extend it.
paper:
  title: An Optimized Deep Learning Approach for Detecting Fraudulent Transactions
  data: ULB, 284,807 rows, 492 frauds
  choices:
    - Undersampling comes before the split. Its Algorithm 5 says after, but its accuracies are
      fractions of 443 rows, which is 30% of the undersampled table.
    - Min-max scaling takes only the large columns. The paper scales the time and the amount, and
      calls the rest scaled already.
    - The learning rate, 0 to 1, is searched from 0.0001 on a log scale.
    - Many trials have a precision of 1. Average precision breaks such ties.
    - The 50, 70 and 100 trials are stages of one search.
    - A fit stops at 4,000 steps, which cuts short only batches of under 18 rows.
    - A recurrent network reads a row as one step, as the data has no cards to follow.
    - Its G-mean and sigmoid are misprinted. The standard ones are used.
  seeds: 5
  protocol: {prepare_first: true, test_share: 0.3, tuning_folds: 3}
  recipe:
    scaler: minmax_large
    resamplers: [undersample]
    ratio: 0.5
    sampler: gp
    objective: precision
    prune: false
    space:
      activation: [relu, sigmoid, tanh]
      learning_rate: {low: 0.0001, high: 1.0, log: true}
      dropout_1: {low: 0.0, high: 0.6}
      dropout_2: {low: 0.0, high: 0.6}
      batch_size: {low: 1, high: 100}
      epochs: {low: 1, high: 100}
      units_1: {low: 10, high: 30}
      units_2: {low: 10, high: 30}
      max_steps: 4000
      ema: 0.0  # the last step's weights, as in Keras
      batch_multiple: 26
  tables:
    trials:
      title: Tables 3 to 6
      metrics: [accuracy, precision, g_mean, recall, roc_auc, ap, search_seconds]
      one_search: true
      rows:
        50 trials:
          recipe: {trials: 50}
          published: {accuracy: 0.8939, precision: 1, g_mean: 0.8024, recall: 0.6439,
                      roc_auc: 0.8356, search_seconds: 604.66}
        70 trials:
          recipe: {trials: 70}
          published: {accuracy: 0.9525, precision: 1, g_mean: 0.917, recall: 0.8409,
                      roc_auc: 0.9207, search_seconds: 737.03}
        100 trials:
          recipe: {trials: 100}
          published: {accuracy: 0.9548, precision: 0.9827, g_mean: 0.9263, recall: 0.8636,
                      roc_auc: 0.9323, search_seconds: 1045.28}
