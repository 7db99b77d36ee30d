"""A pipeline from its folds to its results: the search, then the fits on more data."""

import logging
import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fraudops.config.recipe import Recipe
from fraudops.config.settings import Settings
from fraudops.config.team import Team
from fraudops.detector.member import Member
from fraudops.evaluation.results import Trial
from fraudops.features.spec import STEP_WIDTH
from fraudops.models.base import Job
from fraudops.tuning import recency
from fraudops.tuning.budget import Budget
from fraudops.tuning.dataset import Dataset
from fraudops.tuning.engine import HERE, Engine
from fraudops.tuning.folds import Fold, sampled_for
from fraudops.tuning.last_fits import LastFits
from fraudops.tuning.search import Search
from fraudops.tuning.stopping import Stopping

log = logging.getLogger(__name__)
_TRIALS_UNDER_BUDGET = 5  # times the usual number: more would only fit the validation rows' noise
_MOST_CELLS = 50_000_000  # in one fit, which bounds the memory that a wide table takes
_SLOWER_WHEN_LARGE = 1.3  # a row's cost in a last fit, over its cost in a fold
_FOR_THE_HOPELESS = 30_000  # rows in the last fits of a pipeline that won't be used


@dataclass(frozen=True)
class Trained:
    params: dict[str, Any]
    trials: list[Trial]
    validation: np.ndarray  # margins, from the fold that held each row out
    tests: list[np.ndarray]  # margins, from a fit on each test's own training rows
    member: Member | None  # refitted through the newest mature data


def train(
    name: str,
    recipe: Recipe,
    dataset: Dataset,
    folds: list[Fold],
    settings: Settings,
    study_folder: Path,
    budget: Budget,
    seconds: float,
    weigh_recent: bool = False,
    engine: Engine = HERE,
    team: Team | None = None,
    par: float = 0.0,
) -> Trained:
    """Search, then fit the best trials for each test and for the detector.

    Args:
        name: The pipeline's, for the log.
        recipe: The pipeline.
        dataset: The rows of the tests and of the last fit.
        folds: The rows of the search.
        settings: The workspace's.
        study_folder: Where the search is kept, so that it can be resumed.
        budget: The run's, which is told of this pipeline's AP.
        seconds: This pipeline's share of it.
        weigh_recent: Whether the last fit may count recent rows for more.
        engine: Where fits run.
        team: May name a database for the study.
        par: A validation AP that another pipeline of the run can be counted on to reach.
    """
    end, dataset = time.monotonic() + seconds, sampled_for(recipe, dataset)
    steps = dataset.spec.steps if recipe.sequence else 0
    job = Job(settings.seed, engine.threads, math.inf, (steps, STEP_WIDTH), recipe.estimator)
    splits = dataset.splits
    rounds = math.ceil((len(splits.tests) + bool(len(splits.final))) / engine.width)
    largest = max(len(splits.final), *(len(test.fit) for test in splits.tests))
    fold_rows = max(len(fold.training.y) for fold in folds)
    most_rows = min(recipe.max_rows, _MOST_CELLS // folds[0].x.shape[1])

    def seconds_per_row(fit_seconds: float) -> float:
        """How long all the last fits will take for each row, going by the search's fits."""
        return _SLOWER_WHEN_LARGE * fit_seconds / fold_rows * rounds

    stopping = Stopping.of(settings, budget, par)

    def search_deadline(search: Search) -> float:
        if stopping.reason(search):
            return 0
        return end - seconds_per_row(search.fit_seconds) * min(most_rows, largest)

    trials = settings.search.trials or recipe.trials
    if budget.seconds:
        trials *= _TRIALS_UNDER_BUDGET
    search = Search(recipe, folds, job, study_folder, team)
    outcome = search.run(name, trials, search_deadline, engine)
    affordable = (end - time.monotonic()) / seconds_per_row(outcome.fit_seconds)
    limit = int(min(most_rows, max(affordable, 1.5 * fold_rows)))
    if stopping.is_hopeless(search):
        limit = min(limit, max(settings.search.fold_rows, _FOR_THE_HOPELESS))
    if (reason := stopping.reason(search)) and len(outcome.trials) < trials:
        log.info("%s: stopped after %d trials, as %s", name, len(outcome.trials), reason)

    bag = [_as_tested(params, folds) for params in outcome.bag]
    params, half_life = bag[0], None
    if weigh_recent:
        quick = LastFits(recipe, bag[:1], dataset, fold_rows, job)
        half_life = recency.choose(dataset, quick.fit, job.seed, engine)
        params = params | {"half_life": half_life}
    tests, member = LastFits(recipe, bag, dataset, limit, job).run(engine, half_life)
    budget.leader = max(budget.leader or 0, outcome.ap)
    return Trained(params, outcome.trials, outcome.margins, tests, member)


def _as_tested(params: dict[str, Any], folds: list[Fold]) -> dict[str, Any]:
    """Without a resampler that was never put to the test, as the folds were even enough."""
    tested = any(f.training.variants[params["resampler"]].changes(len(f.training.y)) for f in folds)
    return params if tested else params | {"resampler": "none"}
