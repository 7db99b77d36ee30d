# A CNN and an LSTM side by side, with attention over the LSTM's outputs and cell states. The network
# of "An Exploration of Deep Learning Algorithm for Fraud Detection using Spark Platform".
# The paper always undersamples; here validation decides.
model: cnn_lstm
scaler: zscore
squash: true
resamplers: [none, undersample]
sampler: gp
trials: 6
max_rows: 200000
space:
  activation: tanh
  learning_rate: {low: 0.0005, high: 0.02, log: true}
  dropout_1: {low: 0.0, high: 0.6}
  dropout_2: {low: 0.0, high: 0.6}
  epochs: {low: 5, high: 40}
  max_steps: 1000  # bounds one fit, for every 50,000 rows
start:
  - {resampler: none, learning_rate: 0.003, dropout_1: 0.3, dropout_2: 0.2, epochs: 12}

# Read only by `fraudops reproduce`. For the paper's three data sets, make a workspace of each.
paper:
  title: An Exploration of Deep Learning Algorithm for Fraud Detection using Spark Platform
  data: ULB, Small Card Data and Tall Card Data; it doesn't say which one its tables are from
  choices:
    - Scaling, and undersampling to even classes, come before the split, as part of pre-processing.
    - The six convolutions have 8 filters of width 3. The LSTM reads a row in four steps.
    - It gives no hyperparameters. Each model is tuned for accuracy, in 5 trials on three folds of
      the training part. The network's range is narrow, as longer training overfits so few rows.
    - Table 4 uses the 80/20 split, the test share that its method section gives.
  seeds: 10
  protocol: {prepare_first: true, test_share: 0.2, tuning_folds: 3}
  recipe:
    model: cnn_lstm
    scaler: zscore
    resamplers: [undersample]
    ratio: 1.0
    objective: accuracy
    prune: false
    trials: 5
    space:
      activation: tanh
      learning_rate: {low: 0.001, high: 0.005, log: true}
      dropout_1: {low: 0.0, high: 0.6}
      dropout_2: {low: 0.0, high: 0.6}
      epochs: {low: 10, high: 30}
      max_steps: 1000
  tables:
    splits:
      title: Tables 2 and 3
      metrics: [training_accuracy, accuracy, roc_auc, ap, top_100_precision]
      rows:
        60/40:
          protocol: {test_share: 0.4}
          published: {training_accuracy: 0.9774, accuracy: 0.9621}
        70/30:
          protocol: {test_share: 0.3}
          published: {training_accuracy: 0.9687, accuracy: 0.9547}
        80/20:
          published: {training_accuracy: 0.9537, accuracy: 0.9432}
    models:
      title: Table 4
      metrics: [accuracy, specificity, precision, f1, ap]
      rows:
        CNN-LSTM:
          published: {accuracy: 0.985, specificity: 0.987, precision: 0.989, f1: 0.991}
        SVM:
          recipe: {model: svm, max_rows: 6000, space: {C: {low: 0.1, high: 30.0, log: true}}}
          published: {accuracy: 0.948, specificity: 0.957, precision: 0.872, f1: 0.884}
        KNN:
          recipe: {model: knn, max_rows: 30000, space: {neighbours: {low: 3, high: 25, log: true}}}
          published: {accuracy: 0.941, specificity: 0.978, precision: 0.634, f1: 0.785}
