# A support vector machine with a radial kernel.
model: svm
scaler: zscore
squash: true
resamplers: [undersample, none]
trials: 6
max_rows: 6000  # fitting takes quadratic time
space:
  C: {low: 0.1, high: 30.0, log: true}
  gamma: {low: 0.0005, high: 0.3, log: true}
start:
  - {resampler: undersample, C: 1.0, gamma: 0.01}

paper: {extends: cnn_lstm}  # one of its baselines
