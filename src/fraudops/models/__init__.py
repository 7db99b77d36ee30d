"""Model families. Adding one takes a file, a line here and a recipe."""

from importlib import import_module

from fraudops.errors import unknown
from fraudops.models.base import Model

FAMILIES = {
    "ann": "fraudops.models.ann.Ann",
    "estimator": "fraudops.models.estimator.Estimator",
    "extra_trees": "fraudops.models.extra_trees.ExtraTrees",
    "gbdt": "fraudops.models.gbdt.Gbdt",
    "lstm": "fraudops.models.lstm.Lstm",
    "rnn": "fraudops.models.rnn.Rnn",
}


def family(name: str) -> type[Model]:
    if name not in FAMILIES:
        raise unknown("model", name, FAMILIES)
    module, _, class_name = FAMILIES[name].rpartition(".")
    return getattr(import_module(module), class_name)
