# Garra Rufa feature selection, then a weighted vote of an extreme learning machine, a BiLSTM and an
# autoencoder, all tuned by the pelican algorithm. The method of "Sustainable Financial Fraud
# Detection Using Garra Rufa Fish Optimization Algorithm with Ensemble Deep Learning".
# Here the voters give probabilities, which rank payments better than the paper's votes for a class.
model: vote
scaler: zscore
squash: true
selector: garra_rufa
resamplers: [none, undersample]
sampler: pelican
trials: 9
max_rows: 200000
space:
  <<: &searched
    elm.units: {low: 20, high: 300, log: true}
    elm.ridge: {low: 0.0001, high: 1.0, log: true}
    elm.weight: {low: 0.1, high: 1.0}
    bilstm.units_1: {low: 8, high: 32}
    bilstm.learning_rate: {low: 0.001, high: 0.1, log: true}
    bilstm.dropout_1: {low: 0.0, high: 0.6}
    bilstm.weight: {low: 0.1, high: 1.0}
    autoencoder.units_1: {low: 4, high: 32}
    autoencoder.learning_rate: {low: 0.001, high: 0.1, log: true}
    autoencoder.dropout_1: {low: 0.0, high: 0.6}
    autoencoder.weight: {low: 0.1, high: 1.0}
  bilstm.activation: tanh
  bilstm.max_steps: 750  # bounds one fit, for every 50,000 rows
  epochs: 30
start:
  - {resampler: none, elm.units: 200, elm.ridge: 0.001, elm.weight: 0.1, bilstm.units_1: 32,
     bilstm.learning_rate: 0.01, bilstm.dropout_1: 0.3, bilstm.weight: 1.0, autoencoder.units_1: 32,
     autoencoder.learning_rate: 0.005, autoencoder.dropout_1: 0.1, autoencoder.weight: 1.0}

# Read only by `fraudops reproduce`.
paper:
  title: Sustainable Financial Fraud Detection Using Garra Rufa Fish Optimization Algorithm with
    Ensemble Deep Learning
  data: 900 rows of ULB, half of them frauds
  choices:
    - The 900 rows are drawn at random. Scaling and selection see all of them, and the search is
      judged on the same ten folds that are reported, as the paper mentions no others.
    - The selector's error is that of five nearest neighbours, each row left out of its own vote. It
      has 28 fish in four groups, and 30 rounds.
    - The BiLSTM reads a row in four steps. The autoencoder's code also feeds a logistic output, and
      its loss is squared error, since z-scores don't lie between 0 and 1.
    - The pelicans tune each voter's size, its regularisation, its learning rate and its weight. Their
      prey is another pelican. In the search, a network gets 10 epochs in batches of 32.
    - The text gives 50 epochs, and Table 2 gives 500 to 3,000. The tuned row stands beside the
      best of those.
  seeds: 3
  protocol: {balanced_rows: 900, prepare_first: true, folds: 10}
  recipe:
    scaler: zscore
    selector: garra_rufa
    resamplers: [undersample]
    ratio: 1.0
    sampler: pelican
    objective: accuracy
    prune: false
    trials: 18
    space: {<<: *searched, hard: true, activation: relu, epochs: 10, batch_size: 32,
            batch_multiple: 32}
  tables:
    tuned:
      title: Table 2, its best result
      metrics: &metrics [accuracy, precision, recall, specificity, mcc, ap, features, search_seconds]
      rows:
        tuned by the pelicans:
          published: {accuracy: 0.9956, precision: 0.9978, recall: 0.9933, specificity: 0.9978,
                      mcc: 0.9911, features: 16}
    epochs:
      title: Section 4's settings, and the first result of Table 2
      default: false
      metrics: *metrics
      rows:
        50 epochs:
          recipe:
            space: &stated {hard: true, activation: relu, learning_rate: 0.01, dropout_1: 0.5,
                            batch_size: 5, batch_multiple: 8, epochs: 50, max_steps: 100000}
        500 epochs:
          recipe: {space: {<<: *stated, epochs: 500}}
          published: {accuracy: 0.9778, precision: 0.9931, recall: 0.9622, specificity: 0.9933,
                      mcc: 0.956}
