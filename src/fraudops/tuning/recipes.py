"""Checking that a recipe names things that exist, without loading any heavy library."""

from collections.abc import Collection

from fraudops import models
from fraudops.config.recipe import Recipe
from fraudops.errors import InputError, unknown
from fraudops.features.encoding import SCALERS
from fraudops.models.estimator import find_class
from fraudops.tuning.resampling import RESAMPLERS
from fraudops.tuning.samplers import SAMPLERS
from fraudops.tuning.selectors import SELECTORS


def check(name: str, recipe: Recipe) -> None:
    def require(what: str, names: Collection[str], known: Collection[str]) -> None:
        for stranger in (name for name in names if name not in known):
            raise unknown(what, stranger, known)

    try:
        family = models.family(recipe.model)
        require("scaler", [recipe.scaler], SCALERS)
        require("selector", [recipe.selector], SELECTORS)
        require("resampler", recipe.resamplers, RESAMPLERS)
        require("sampler", [recipe.sampler], SAMPLERS)
        require("hyperparameter", recipe.space, family.hyperparameters or recipe.space)
        if recipe.model == "estimator":
            find_class(recipe.estimator)
    except InputError as error:
        raise InputError(f"{name}.yaml: {error}") from None
