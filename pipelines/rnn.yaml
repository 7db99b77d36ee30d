# Two simple recurrent layers, tuned by a Gaussian process with expected improvement over the search space of
# "An Optimized Deep Learning Approach for Detecting Fraudulent Transactions".
# The paper's learning rate, 0 to 1, is searched on a log scale. It always min-max scales and
# undersamples; z-scores learn faster, and validation chooses the resampler.
model: rnn
scaler: zscore
squash: true
sequence: true  # with an entity, read the card's last transactions
resamplers: [none, undersample]
sampler: gp
trials: 10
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
  max_steps: 3000  # bounds one fit, for every 50,000 rows
start:
  - {resampler: none, activation: relu, learning_rate: 0.003, dropout_1: 0.2, dropout_2: 0.1,
     batch_size: 100, epochs: 15, units_1: 30, units_2: 30}
  - {resampler: none, activation: tanh, learning_rate: 0.003, dropout_1: 0.1, dropout_2: 0.1,
     batch_size: 100, epochs: 30, units_1: 30, units_2: 20}

# Read only by `fraudops reproduce`. The protocol and the choices are in ann.yaml.
paper:
  extends: ann
  tables:
    trials:
      title: Tables 3 to 6
      metrics: [accuracy, precision, g_mean, recall, roc_auc, ap, search_seconds]
      one_search: true
      rows:
        50 trials:
          recipe: {trials: 50}
          published: {accuracy: 0.9593, precision: 0.9596, g_mean: 0.9418, recall: 0.9015,
                      roc_auc: 0.9767, search_seconds: 1039.28}
        70 trials:
          recipe: {trials: 70}
          published: {accuracy: 0.9593, precision: 1, g_mean: 0.9293, recall: 0.8636,
                      roc_auc: 0.9752, search_seconds: 1934.66}
        100 trials:
          recipe: {trials: 100}
          published: {accuracy: 0.9593, precision: 1, g_mean: 0.9293, recall: 0.8636,
                      roc_auc: 0.9752, search_seconds: 1934.66}
