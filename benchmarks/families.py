"""Every model family's fit and scoring on one core, beside the bare library where there is one."""

from importlib import import_module

import keras_peer
import numpy as np
from inputs import once
from measure import Measured, best, call, high_water

from fraudops.models import FAMILIES

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # a search's folds get one each
_AUC_TOLERANCE = 0.05  # a few hundred frauds, and different random starts
_FOREST = {"n_estimators": 30, "max_depth": 16, "max_features": 8, "min_samples_leaf": 3}
_NETWORK = {"epochs": 5, "batch_size": 100, "learning_rate": 0.003, "activation": "relu"}
_LAYERS = {**_NETWORK, "units_1": 30, "units_2": 30, "dropout_1": 0.2, "dropout_2": 0.1}
PARAMS = {
    **dict.fromkeys(["ann", "rnn", "lstm"], _LAYERS),
    **dict.fromkeys(["autoencoder", "bilstm", "cnn_lstm", "vote"], _NETWORK),
    **dict.fromkeys(["extra_trees", "random_forest"], _FOREST),
    "catboost": {"iterations": 100, "learning_rate": 0.1, "border_count": 63},
    "gbdt": {"trees": 100, "learning_rate": 0.05, "max_bin": 127, "feature_fraction": 0.5},
    "knn": {"neighbours": 25},
    "subspace": {"n_estimators": 10, "max_features": 0.5},
    "text2img": {"epochs": 1},
    "xgboost": {"trees": 100, "learning_rate": 0.05, "max_depth": 5},
}
ESTIMATOR = "sklearn.linear_model.LogisticRegression"
SCIKIT = {
    "estimator": ESTIMATOR,
    "extra_trees": "sklearn.ensemble.ExtraTreesClassifier",
    "knn": "sklearn.neighbors.KNeighborsClassifier",
    "random_forest": "sklearn.ensemble.RandomForestClassifier",
    "subspace": "sklearn.ensemble.BaggingClassifier",
    "svm": "sklearn.svm.SVC",
}
LIBRARIES = {
    **dict.fromkeys(SCIKIT, "scikit-learn"),
    **dict.fromkeys(["ann", "rnn", "lstm"], "Keras at its best"),
    **{"gbdt": "LightGBM", "xgboost": "XGBoost", "catboost": "CatBoost"},
}


def speed_rows(bench):
    data = bench.scratch / "families.npz"
    sizes = call(encode, bench.small.workspace(), data).facts["sizes"]
    for name in FAMILIES:
        library = LIBRARIES.get(name, "")
        side = once(lambda function, name=name: call(function, name, data, env=ONE_THREAD))
        for work in ("fit", "score"):
            for size, rows in sizes.items():
                given = f"{rows[work]:,} rows" + ", first fit" * ((work, size) == ("fit", "small"))
                with bench.row(f"`{name}`: {work}", given, library) as row:
                    ours = side(product).facts[size]
                    row.ours = Measured(*ours[work])
                    if library:
                        peer = side(bare).facts[size]
                        row.peer, worse = Measured(*peer[work]), peer["auc"] - ours["auc"]
                        row.require(worse <= _AUC_TOLERANCE, f"our AUC is {worse:.3f} lower")


def encode(root, data):
    """The workspace's own features and test split, encoded as for a recurrent network."""
    import fraudops
    from fraudops.features.spec import STEP_WIDTH
    from fraudops.tuning.dataset import Dataset
    from fraudops.tuning.folds import TrainingSet

    layout = fraudops.Workspace(root).layout
    dataset, arrays, sizes = Dataset.load(layout.data / "preprocess"), {}, {}
    recipe = layout.recipe("lstm").model_copy(update={"resamplers": ("none",)})
    split = dataset.splits.tests[0]
    for size, limit, stride in (("small", 2000, 3), ("large", 20_000, 1)):
        training, encoder = TrainingSet.prepare(dataset, split.fit, limit, recipe, 0)
        rows = split.check[::stride]
        new, truth = encoder.transform(dataset.features[rows]), dataset.cases.label[rows]
        parts = {"x": training.x, "y": training.y, "new": new, "truth": truth}
        arrays |= {f"{size}_{name}": values for name, values in parts.items()}
        sizes[size] = {"fit": len(training.y), "score": len(rows)}
    np.savez(data, sequence=[dataset.spec.steps, STEP_WIDTH], **arrays)
    return {"sizes": sizes}


def _timed(fit, data):
    """The small input comes first, so the peak so far is each step's own.

    `fit(x, y, sequence)` gives the function that scores.
    """
    arrays, results, scores = dict(np.load(data)), {}, {}
    sequence = tuple(arrays["sequence"].tolist())
    for size in ("small", "large"):
        x, y, new = (arrays[f"{size}_{name}"] for name in ("x", "y", "new"))

        def ready(x=x, y=y):  # what a model puts off until its first scores is part of its fit
            (score := fit(x, y, sequence))(x[:2])
            return score

        seconds, score = best(ready)
        results[size] = {"fit": (seconds, high_water())}
        seconds, scores[size] = best(lambda score=score, new=new: score(new))
        results[size]["score"] = (seconds, high_water())
    from sklearn.metrics import roc_auc_score  # only now, so that it is in no peak

    for size, margin in scores.items():
        results[size]["auc"] = roc_auc_score(arrays[f"{size}_truth"], margin)
    return results


def product(name, data):
    from fraudops import models
    from fraudops.models.base import Job

    def fit(x, y, sequence):
        job = Job(sequence=sequence, estimator=ESTIMATOR)
        return models.family(name).fit(x, y, np.ones(len(y)), PARAMS.get(name, {}), job).margin

    return _timed(fit, data)


def bare(name, data):
    def fit(x, y, sequence):
        params = dict(PARAMS.get(name, {}))
        if name in SCIKIT:
            return _scikit(name, params, x, y)
        if name == "gbdt":
            import lightgbm

            trees = params.pop("trees")
            options = params | {"objective": "binary", "num_threads": 1, "verbosity": -1}
            return lightgbm.train(options, lightgbm.Dataset(x, y), trees).predict
        if name == "xgboost":
            import xgboost

            trees, options = params.pop("trees"), {"objective": "binary:logistic", "nthread": 1}
            return xgboost.train(params | options, xgboost.DMatrix(x, y), trees).inplace_predict
        if name == "catboost":
            import catboost

            quiet = {"thread_count": 1, "verbose": False, "allow_writing_files": False}
            model = catboost.CatBoostClassifier(**params, **quiet).fit(x, y)
            return lambda new: model.predict(new, "RawFormulaVal", thread_count=1)
        model, _ = keras_peer.fit(name, keras_peer.shaped(name, x, sequence), y, params, True, 0)
        return lambda new: keras_peer.margin(model, keras_peer.shaped(name, new, sequence))

    return _timed(fit, data)


def _scikit(name, params, x, y):
    module, _, estimator = SCIKIT[name].rpartition(".")
    if name == "knn":
        params = {"n_neighbors": params["neighbours"]}
    if name == "subspace":
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        params["estimator"] = LinearDiscriminantAnalysis(solver="lsqr")
    model = getattr(import_module(module), estimator)(**params)
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    model.fit(x, y)
    return model.decision_function if name == "svm" else lambda new: model.predict_proba(new)[:, 1]
