# A row as a 6 x 5 image, read by a CNN whose two deep features may feed another classifier. The
# method of "A Novel text2IMG Mechanism of Credit Card Fraud Detection: A Deep Learning Approach".
# The paper always weights the classes; here validation decides.
model: text2img
scaler: zscore
squash: true
resamplers: [none, class_weights]
ratio: 1.0  # weights by inverse frequency
trials: 4
max_rows: 100000
space:
  head: [softmax, fine_knn, medium_knn, coarse_knn, lpboost, bagged_trees, subspace]
  jpeg: null  # or a quality from 1 to 100, to pass each image through JPEG
  learning_rate: {low: 0.003, high: 0.03, log: true}
  epochs: 30
  max_steps: 750  # bounds one fit, for every 50,000 rows
start:
  - {resampler: none, head: softmax, learning_rate: 0.01}
  - {resampler: class_weights, head: coarse_knn, learning_rate: 0.01}

# Read only by `fraudops reproduce`.
paper:
  title: "A Novel text2IMG Mechanism of Credit Card Fraud Detection: A Deep Learning Approach"
  data: ULB, 284,807 rows, 492 frauds
  choices:
    - It doesn't say how numbers become pixels. They are z-scores. With JPEG, at quality 75, each
      column's range is first mapped to 256 greys.
    - Table 2's sizes are followed where the text differs, so pooling has a stride of 1.
    - It gives no training settings. Adam runs at 0.01 on batches of 100, for 1,000 steps in every
      50,000 rows.
    - The CNN is fitted on 70% of the rows, and its deep features are then cross-validated on all of
      them, since the confusion matrices add up to the whole table.
    - The classifiers are read as MATLAB's presets, with 1, 10 and 100 neighbours or 30 learners,
      and no class weights. LPBoost boosts stumps, and the subspace ensemble is of discriminants.
  seeds: 3
  protocol: {test_share: 0.3}
  recipe:
    scaler: zscore
    resamplers: [class_weights]
    ratio: 1.0
    space: &cnn {learning_rate: 0.01, batch_size: 100, epochs: 30, max_steps: 1000}
  tables:
    cnn:
      title: Table 4
      metrics: [accuracy, recall, specificity, f1, recall_at_0.995, ap]
      rows:
        CNN:
          published: &table_4 {accuracy: 0.9946, recall: 0.777, specificity: 0.995, f1: 0.3324,
                               recall_at_0.995: 0.777}
        CNN, through JPEG:
          recipe: {space: {<<: *cnn, jpeg: 75}}
          published: *table_4
    five_folds:
      title: Table 5
      metrics: [accuracy, recall, specificity, f1, kappa]
      protocol: {deep_features: true, folds: 5}
      rows:
        fine KNN:
          recipe: &fine_knn {space: {<<: *cnn, head: fine_knn}}
          published: {accuracy: 0.998, recall: 0.4268, specificity: 0.999, f1: 0.4255,
                      kappa: 0.4245}
        medium KNN:
          recipe: &medium_knn {space: {<<: *cnn, head: medium_knn}}
          published: {accuracy: 0.9986, recall: 0.4451, specificity: 0.9996, f1: 0.5322,
                      kappa: 0.5315}
        coarse KNN:
          recipe: &coarse_knn {space: {<<: *cnn, head: coarse_knn}}
          published: {accuracy: 0.9987, recall: 0.5061, specificity: 0.9995, f1: 0.5731,
                      kappa: 0.5725}
        LPBoost:
          recipe: &lpboost {space: {<<: *cnn, head: lpboost}}
          published: {accuracy: 0.8029, recall: 0.5325, specificity: 0.8033, f1: 0.0092,
                      kappa: 0.0058}
        bagged trees:
          recipe: &bagged_trees {space: {<<: *cnn, head: bagged_trees}}
          published: {accuracy: 0.9985, recall: 0.4634, specificity: 0.9995, f1: 0.5247,
                      kappa: 0.524}
        subspace:
          recipe: &subspace {space: {<<: *cnn, head: subspace}}
          published: {accuracy: 0.9974, recall: 0.5488, specificity: 0.9982, f1: 0.4222,
                      kappa: 0.421}
    ten_folds:
      title: Table 7
      metrics: [accuracy, recall, specificity, f1, kappa]
      protocol: {deep_features: true, folds: 10}
      rows:
        fine KNN:
          recipe: *fine_knn
          published: {accuracy: 0.9981, recall: 0.437, specificity: 0.999, f1: 0.4379,
                      kappa: 0.4369}
        medium KNN:
          recipe: *medium_knn
          published: {accuracy: 0.9987, recall: 0.4512, specificity: 0.9996, f1: 0.5375,
                      kappa: 0.5369}
        coarse KNN:
          recipe: *coarse_knn
          published: {accuracy: 0.9987, recall: 0.5122, specificity: 0.9995, f1: 0.578,
                      kappa: 0.5773}
        LPBoost:
          recipe: *lpboost
          published: {accuracy: 0.9075, recall: 0.5183, specificity: 0.9082, f1: 0.0097,
                      kappa: 0.0157}
        bagged trees:
          recipe: *bagged_trees
          published: {accuracy: 0.9986, recall: 0.4695, specificity: 0.9995, f1: 0.5372,
                      kappa: 0.5365}
        subspace:
          recipe: *subspace
          published: {accuracy: 0.9977, recall: 0.5061, specificity: 0.9985, f1: 0.4315,
                      kappa: 0.4304}
