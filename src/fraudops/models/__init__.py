"""Model families. Adding one takes a file, a line here and a recipe."""

from importlib import import_module

from fraudops.errors import unknown
from fraudops.models.base import Model

FAMILIES = {
    "ann": "fraudops.models.ann.Ann",
    "autoencoder": "fraudops.models.autoencoder.Autoencoder",
    "bilstm": "fraudops.models.bilstm.BiLstm",
    "catboost": "fraudops.models.catboost.CatBoost",
    "cnn_lstm": "fraudops.models.cnn_lstm.CnnLstm",
    "elm": "fraudops.models.elm.Elm",
    "estimator": "fraudops.models.estimator.Estimator",
    "extra_trees": "fraudops.models.extra_trees.ExtraTrees",
    "gbdt": "fraudops.models.gbdt.Gbdt",
    "knn": "fraudops.models.knn.Knn",
    "lpboost": "fraudops.models.lpboost.LpBoost",
    "lstm": "fraudops.models.lstm.Lstm",
    "random_forest": "fraudops.models.random_forest.RandomForest",
    "rnn": "fraudops.models.rnn.Rnn",
    "subspace": "fraudops.models.subspace.Subspace",
    "svm": "fraudops.models.svm.Svm",
    "tabm": "fraudops.models.tabm.TabM",
    "text2img": "fraudops.models.text2img.Text2Img",
    "vote": "fraudops.models.vote.Vote",
    "xgboost": "fraudops.models.xgboost.XgBoost",
}


def family(name: str) -> type[Model]:
    if name not in FAMILIES:
        raise unknown("model", name, FAMILIES)
    module, _, class_name = FAMILIES[name].rpartition(".")
    return getattr(import_module(module), class_name)
