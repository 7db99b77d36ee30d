"""One contract for every family, and the compiled loop against Keras."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from fraudops import InputError, models
from fraudops.models.base import Job
from fraudops.models.network import DEFAULTS

SEQUENCE = (2, 2)
JOB = Job(seed=1, sequence=SEQUENCE, estimator="sklearn.neighbors.KNeighborsClassifier")
QUICK = {
    "lpboost": {"rounds": 15},
    "random_forest": {"n_estimators": 20},
    "text2img": {"epochs": 15, "learning_rate": 0.02},
}


def problem(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 32)).astype(np.float32)
    x[:, 8:] *= 0.1
    signal = x[:, 2] + x[:, 4] + np.abs(x[:, 5]) + 0.3 * rng.normal(size=rows)
    return x, (signal > 2).astype(np.int8), np.ones(rows)


@pytest.mark.parametrize("name", models.FAMILIES)
def test_a_family_learns_repeats_itself_and_survives_storage(name, tmp_path):
    if name in ("xgboost", "catboost"):
        pytest.importorskip(name)
    family, (x, y, weight), (new, truth, _) = models.family(name), problem(2000), problem(500, 1)
    x.flags.writeable = new.flags.writeable = False
    params = QUICK.get(name, {})
    model = family.fit(x, y, weight, params, JOB)
    margin = model.margin(new)
    assert np.isfinite(margin).all()
    assert roc_auc_score(truth, margin) > 0.9
    np.testing.assert_allclose(model.margin(new[:1]), margin[:1], atol=1e-9)
    np.testing.assert_array_equal(family.fit(x, y, weight, params, JOB).margin(new), margin)
    model.save(tmp_path)
    np.testing.assert_array_equal(family.load(tmp_path).margin(new), margin)
    heavier = family.fit(x, y, np.where(y == 1, 3.0, 0.5), params, JOB)
    assert np.abs(heavier.margin(new) - margin).mean() > 0.1


def keras_twin(name, network, params):
    """The same network in Keras's own layers, from the same weights, and its view of the rows."""
    import keras

    w, (a, b) = network.weights, (params["units_1"], params["units_2"])
    options = {"activation": params["activation"]}

    def cut(weights, units):
        return np.concatenate([g[..., :units] for g in np.split(weights, gates, -1)], -1)

    gates = 4 if name == "lstm" else 1
    bias = [cut(np.repeat([0, 1, 0, 0][:gates], 32).astype("f"), units) for units in (a, b)]
    if name == "ann":
        first, second = keras.layers.Dense(a, **options), keras.layers.Dense(b, **options)
        weights = [cut(w["in_1"], a), bias[0], cut(w["in_2"][:a], b), bias[1]]
    else:
        layer = keras.layers.LSTM if name == "lstm" else keras.layers.SimpleRNN
        first, second = layer(a, return_sequences=True, **options), layer(b, **options)
        weights = [cut(np.vstack([w["step_1"], w["in_1"]]), a), cut(w["loop_1"][:a], a), bias[0]]
        weights += [cut(w["in_2"][:a], b), cut(w["loop_2"][:b], b), bias[1]]

    def shaped(x):
        steps = np.zeros((len(x), 3, 30), np.float32)
        steps[:, 0, :2], steps[:, 1, :2], steps[:, 2, 2:] = x[:, :2], x[:, 2:4], x[:, 4:]
        return x if name == "ann" else steps

    drop = [keras.layers.Dropout(params[f"dropout_{n}"], seed=n) for n in (1, 2)]
    shape = keras.Input((32,) if name == "ann" else (3, 30))
    twin = keras.Sequential([shape, first, drop[0], second, drop[1], keras.layers.Dense(1)])
    twin.set_weights([*weights, w["out"][:b], w["out_bias"]])
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    twin.compile(keras.optimizers.Adam(params["learning_rate"]), loss)
    return twin, shaped


def both(name, rows, **params):
    params = DEFAULTS | {"units_1": 21, "units_2": 12, "ema": 0.0} | params
    family, (x, y, weight), new = models.family(name), problem(rows), problem(3000, 1)
    start = family.start(32, params, JOB)
    start.weights["out_bias"][0] = np.log(y.mean() / (1 - y.mean()))
    twin, shaped = keras_twin(name, start, params)
    twin.fit(shaped(x), y, batch_size=params["batch_size"], epochs=params["epochs"], verbose=0)
    ours = family.fit(x, y, weight, params, JOB).margin(new[0])
    return ours, twin(shaped(new[0])).numpy()[:, 0], start.margin(new[0]), new[1]


@pytest.mark.parametrize(
    ("name", "activation"), [("ann", "relu"), ("ann", "sigmoid"), ("rnn", "tanh"), ("lstm", "tanh")]
)
def test_the_loop_takes_the_same_steps_as_keras_fit(name, activation):
    # With one batch an epoch and no dropout, nothing is random, so the results must be equal.
    ours, keras, untrained, _ = both(name, 90, activation=activation, batch_size=90, epochs=30)
    np.testing.assert_allclose(ours, keras, atol=2e-3)
    assert np.abs(ours - untrained).max() > 0.1


def test_with_minibatches_and_dropout_it_learns_as_well_as_keras_fit():
    from sklearn.metrics import log_loss

    ours, keras, _, y = both("ann", 3000, batch_size=50, epochs=10, dropout_1=0.4, dropout_2=0.3)
    losses = [log_loss(y, 1 / (1 + np.exp(-margin))) for margin in (ours, keras)]
    assert losses[0] == pytest.approx(losses[1], rel=0.15)


def test_trials_share_one_compiled_loop():
    from fraudops.models.training_loop import _compile

    rng, family, before = np.random.default_rng(0), models.family("ann"), _compile.cache_info()
    for activation in ("relu", "tanh", "sigmoid") * 3:
        sizes = {name: int(rng.integers(10, 31)) for name in ("units_1", "units_2", "batch_size")}
        params = {"activation": activation, "dropout_1": rng.random() / 2, "epochs": 1, **sizes}
        family.fit(*problem(int(rng.integers(200, 400))), params, JOB)
    assert _compile.cache_info().currsize <= before.currsize + 1


def test_a_network_does_not_depend_on_how_many_steps_a_call_takes(monkeypatch):
    def margin():
        params = {"dropout_1": 0.3, "epochs": 5}
        return models.family("ann").fit(*problem(500), params, JOB).margin(problem(50, 1)[0])

    whole = margin()
    monkeypatch.setattr("fraudops.models.training_loop._CELLS_A_CALL", 7 * 104 * 64)
    np.testing.assert_allclose(margin(), whole, atol=1e-5)


def test_boosted_trees_do_not_depend_on_the_fits_before():
    from fraudops.models.gbdt import _cached_bins

    def fitted(seed, **params):
        return models.family("gbdt").fit(*problem(400, seed), {"trees": 3, **params}, JOB).text

    cases = [(0, {}), (0, {"min_data_in_leaf": 2}), (0, {"max_bin": 7}), (1, {})]
    _cached_bins.cache_clear()
    shared = [fitted(seed, **params) for seed, params in cases]
    assert _cached_bins.cache_info().hits == 1
    for (seed, params), text in zip(cases, shared, strict=True):
        _cached_bins.cache_clear()
        assert fitted(seed, **params) == text


@pytest.mark.parametrize(
    "params", [{}, {"num_leaves": 2}, {"min_data_in_leaf": 10**6}, {"zero_as_missing": True}]
)
def test_compiled_trees_give_what_their_libraries_give(params):
    import lightgbm

    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 5)).round(1).astype(np.float32)
    y, weight = (x[:, 0] * x[:, 1] + rng.normal(0, 0.3, 600) > 0.3).astype(int), np.ones(600)
    boosted = models.family("gbdt").fit(x, y, weight, {"trees": 20, **params}, Job())
    own = lightgbm.Booster(model_str=boosted.text).predict(x, raw_score=True)
    np.testing.assert_allclose(boosted.margin(x), own, atol=1e-12)
    forest = models.family("extra_trees").fit(x, y, weight, {"n_estimators": 10}, Job())
    legit, fraud = forest.estimator.predict_proba(x).T + 0.01
    np.testing.assert_allclose(forest.margin(x), np.log(fraud / legit), atol=1e-12)


def test_lightgbms_private_list_of_aliases_still_resolves_and_refuses_names():
    x, y, weight = problem(500)

    def fitted(**params):
        return models.family("gbdt").fit(x, y, weight, {"trees": 5, **params}, JOB).text

    assert fitted(max_leaves=3) == fitted(num_leaves=3) != fitted()
    with pytest.raises(InputError, match="num_leaves"):
        fitted(num_laeves=3)


def test_a_random_forest_of_lightgbm_gives_its_mean_and_not_its_sum(tmp_path):
    import lightgbm

    x, y, weight = problem(400)
    params = {"trees": 20, "boosting": "rf", "bagging_fraction": 0.7}
    forest = models.family("gbdt").fit(x, y, weight, params, JOB)
    forest.save(tmp_path)
    own = lightgbm.Booster(model_str=forest.text).predict(x)
    for model in (forest, type(forest).load(tmp_path)):
        np.testing.assert_allclose(1 / (1 + np.exp(-model.margin(x))), own, atol=1e-9)


@pytest.mark.parametrize("library", ["xgboost", "catboost"])
def test_an_upgrade_of_a_booster_changes_the_fingerprint_of_its_family_only(library, monkeypatch):
    from fraudops.config import fingerprint

    pytest.importorskip(library)
    installed = fingerprint._version

    def prints():
        fingerprint._inspect.cache_clear()
        return [fingerprint.fingerprint(f"fraudops.models.{name}") for name in (library, "gbdt")]

    assert installed(library) == __import__(library).__version__
    with monkeypatch.context() as upgraded:
        upgraded.setattr(fingerprint, "_version", lambda n: "99" if n == library else installed(n))
        after = prints()
    before = prints()
    assert (after[0] != before[0], after[1] != before[1]) == (True, False)
