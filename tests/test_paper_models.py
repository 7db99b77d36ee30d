"""What the papers' families claim to compute, beyond the contract that all families share."""

import io

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score
from test_models import JOB, problem

from fraudops import InputError, models
from fraudops.models.image_cnn import ImageCnn
from fraudops.models.jpeg import Jpeg
from fraudops.models.network import DEFAULTS
from fraudops.models.text2img import HEADS, Text2Img
from fraudops.models.vote import Vote


def test_the_image_cnn_has_table_2s_layers_and_takes_keras_steps():
    import keras
    from keras import layers

    # One batch an epoch, and shorter than the loop's, so its padding must stay out of the moments.
    # Only two steps: soon a rounding picks another winner in some pool, and the two drift apart.
    x, y, weight = problem(90)
    params = DEFAULTS | {"batch_size": 90, "epochs": 2, "ema": 0.0, "learning_rate": 0.01}
    start = ImageCnn.start(32, params, JOB).weights
    images = ImageCnn.padded(x).reshape(-1, 2, 6, 5).transpose(0, 2, 3, 1)
    twin = keras.Sequential([keras.Input((6, 5, 2))])
    for n, (side, filters) in enumerate([(1, 30), (2, 15), (3, 10)]):
        twin.add(layers.Conv2D(filters, side, padding="same", use_bias=False))
        twin.layers[-1].set_weights([start[f"conv_{n}"].reshape(side, side, -1, filters)])
        twin.add(layers.BatchNormalization(epsilon=1e-5))
        twin.add(layers.ReLU())
        twin.add((layers.AveragePooling2D if n == 2 else layers.MaxPooling2D)(2, strides=1))
    assert twin.output_shape == (None, 3, 2, 10)
    twin.add(layers.Flatten())
    twin.add(layers.Dense(2, use_bias=False))
    twin.layers[-1].set_weights([start["dense"]])
    twin.add(layers.Dense(1))  # the difference of the two outputs, and a bias
    twin.layers[-1].set_weights([np.array([[-1], [1]]), np.log([y.sum() / (y == 0).sum()])])
    twin.layers[-1].kernel.trainable = False
    twin.compile(keras.optimizers.Adam(0.01), keras.losses.BinaryCrossentropy(from_logits=True))
    untrained = twin(images, training=True).numpy()[:, 0]
    twin.fit(images, y, batch_size=90, epochs=2, verbose=0)
    theirs = twin(images, training=True).numpy()[:, 0]

    ours = ImageCnn.fit(x, y, weight, params, JOB).margin(x)
    np.testing.assert_allclose(ours, theirs, atol=0.01)
    assert np.abs(theirs - untrained).max() > 1


def test_one_tall_jpeg_equals_a_file_for_each_row():
    x = np.random.default_rng(0).integers(256, size=(40, 30)).astype(np.float32)
    x[0], x[1] = 0, 255

    def alone(row):
        file = io.BytesIO()
        Image.fromarray(row.reshape(6, 5).astype(np.uint8)).save(file, "JPEG", quality=60)
        return np.asarray(Image.open(file)).ravel()

    compressed = Jpeg.fit(x, 60)(x)
    np.testing.assert_array_equal(compressed, [alone(row) for row in x])
    assert np.abs(compressed - x).mean() > 1


@pytest.mark.parametrize("head", HEADS)
def test_deep_features_feed_each_head_and_survive_storage(head, tmp_path):
    (x, y, weight), (new, truth, _) = problem(500), problem(400, 1)
    x[:, 12] += y
    new[:, 12] += truth
    params = {"head": head, "jpeg": 95, "epochs": 12, "learning_rate": 0.03}
    model = Text2Img.fit(x, y, weight, params, JOB)
    assert model.deep_features(new).shape == (400, 2)
    assert roc_auc_score(truth, model.margin(new)) > 0.85
    model.save(tmp_path)
    np.testing.assert_array_equal(Text2Img.load(tmp_path).margin(new), model.margin(new))


def test_a_misspelt_head_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'fine_knn'"):
        Text2Img.fit(*problem(100), {"head": "fine-knn"}, JOB)


def test_the_autoencoder_rebuilds_columns_that_say_nothing_about_fraud():
    x, y, weight = problem(2000)
    w = models.family("autoencoder").fit(x, y, weight, {"epochs": 60}, JOB).weights
    code = np.maximum(x @ w["encode"] + w["encode_bias"], 0) * (np.arange(32) < 30)
    rebuilt = code @ w["decode"] + w["decode_bias"]
    assert np.mean((rebuilt - x)[:, [0, 1, 3]] ** 2) < 0.1  # their variance is 1


def test_a_hard_vote_goes_by_weight_and_a_soft_one_by_probability():
    x, y, weight = problem(600)
    weights = {"elm.weight": 0.4, "bilstm.weight": 0.25, "autoencoder.weight": 0.35}
    soft = Vote.fit(x, y, weight, {"epochs": 30, "elm.units": 7, **weights}, JOB)
    assert len(soft.voters[0].outer) == 7
    margins, shares = np.array([v.margin(x) for v in soft.voters]), list(weights.values())
    probability = shares @ (1 / (1 + np.exp(-margins)))
    np.testing.assert_allclose(soft.margin(x), np.log(probability / (1 - probability)))
    hard = Vote(soft.voters, soft.weights, hard=True).margin(x) > 0
    np.testing.assert_array_equal(hard, shares @ (margins > 0) > 0.5)
    assert (hard != (probability > 0.5)).any()


def test_lpboosts_shares_are_a_convex_mix_that_no_single_stump_matches():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(300, 6)).astype(np.float32)
    y = (x[:, :3].sum(axis=1) >= 2).astype(np.int8)  # the majority of three columns
    model = models.family("lpboost").fit(x, y, np.ones(300), {"slack": 0.5}, JOB)
    by_column = np.bincount(model.columns, model.shares, 6)
    np.testing.assert_allclose(by_column, [1 / 3] * 3 + [0] * 3, atol=1e-6)
    np.testing.assert_array_equal(model.margin(x) > 0, y)
