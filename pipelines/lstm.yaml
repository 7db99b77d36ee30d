# Two LSTM layers, tuned by a Gaussian process with expected improvement over the search space of
# "An Optimized Deep Learning Approach for Detecting Fraudulent Transactions".
# The paper's learning rate, 0 to 1, is searched on a log scale. It always min-max scales and
# undersamples; z-scores learn faster, and validation chooses the resampler.
model: lstm
scaler: zscore
squash: true
sequence: true  # with an entity, read the card's last transactions
resamplers: [none, undersample]
sampler: gp
trials: 8
max_rows: 200000
budget_share: 1
space:
  activation: [relu, sigmoid, tanh]
  learning_rate: {low: 0.0001, high: 1.0, log: true}
  dropout_1: {low: 0.0, high: 0.6}
  dropout_2: {low: 0.0, high: 0.6}
  batch_size: {low: 1, high: 100}
  epochs: {low: 1, high: 100}
  units_1: {low: 10, high: 30}
  units_2: {low: 10, high: 30}
  max_steps: 1500  # bounds one fit, for every 50,000 rows
start:
  - {resampler: none, activation: relu, learning_rate: 0.003, dropout_1: 0.2, dropout_2: 0.1,
     batch_size: 100, epochs: 15, units_1: 30, units_2: 30}
  - {resampler: none, activation: tanh, learning_rate: 0.003, dropout_1: 0.1, dropout_2: 0.1,
     batch_size: 100, epochs: 30, units_1: 30, units_2: 20}

# Read only by `fraudops reproduce`. The protocol and the choices are in ann.yaml.
paper:
  extends: ann
  seeds: 3  # five take about six minutes on one core
  tables:
    trials:
      title: Tables 3 to 6
      metrics: [accuracy, precision, g_mean, recall, roc_auc, ap, search_seconds]
      one_search: true
      rows:
        50 trials:
          recipe: {trials: 50}
          published: {accuracy: 0.7562, precision: 1, g_mean: 0.4264, recall: 0.1818,
                      roc_auc: 0.9291, search_seconds: 1395.57}
        70 trials:
          recipe: {trials: 70}
          published: {accuracy: 0.9548, precision: 0.9745, g_mean: 0.9288, recall: 0.8712,
                      roc_auc: 0.9372, search_seconds: 2761.79}
        100 trials:
          recipe: {trials: 100}
          published: {accuracy: 0.9571, precision: 1, g_mean: 0.9252, recall: 0.856,
                      roc_auc: 0.9641, search_seconds: 2603.52}
