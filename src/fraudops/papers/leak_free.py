"""A paper's method, trained and tested as `fraudops run` would."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from fraudops.config.settings import Settings
from fraudops.evaluation.metrics import best_f1_threshold
from fraudops.papers.design import Method
from fraudops.papers.measures import Tested, search_seconds
from fraudops.tuning import folds
from fraudops.tuning.budget import Budget
from fraudops.tuning.dataset import Dataset
from fraudops.tuning.training import train


def test(dataset: Dataset, method: Method, settings: Settings, study: Path) -> Tested:
    """Tune, fit and test one method, keeping its search in the folder `study`.

    The search maximises AP, and the threshold is the one with the best validation F1.
    """
    recipe = method.recipe.model_copy(update={"objective": "ap", "prune": True})
    search = settings.search.model_copy(update={"trials": recipe.trials})
    settings = settings.model_copy(update={"search": search})
    dataset = replace(dataset, splits=replace(dataset.splits, final=np.array([], int)))  # no refit
    prepared = folds.prepare(dataset, recipe, settings, math.inf)
    trained = train(recipe.model, recipe, dataset, prepared, settings, study, Budget(), math.inf)
    label = np.concatenate([fold.y for fold in prepared])
    weight = np.concatenate([fold.weight for fold in prepared])
    margin = trained.tests[0] - best_f1_threshold(label, trained.validation, weight)
    facts = {"features": float(np.mean([fold.x.shape[1] for fold in prepared]))}
    if recipe.searches:
        facts["search_seconds"] = search_seconds(trained.trials)
    return Tested(dataset.cases[dataset.splits.tests[0].check], margin, trained.params, facts)
