"""A pipeline from its folds to its results: the search, then the fits on more data."""

import math
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fraudops.config.recipe import Recipe
from fraudops.config.settings import Settings
from fraudops.config.team import Team
from fraudops.detector.member import Member
from fraudops.errors import FraudopsError
from fraudops.features.spec import STEP_WIDTH
from fraudops.ledger.splits import Split
from fraudops.models.base import Job
from fraudops.tuning import recency
from fraudops.tuning.budget import Budget
from fraudops.tuning.dataset import Dataset
from fraudops.tuning.engine import HERE, Engine
from fraudops.tuning.folds import Fold, TrainingSet
from fraudops.tuning.search import Search

_TRIALS_UNDER_BUDGET = 5  # times the usual number: more would only fit the validation rows' noise
_MOST_CELLS = 50_000_000  # in one fit, which bounds the memory that a wide table takes
_BLOCK = 100_000  # test rows that are copied and scored at once
_HOPELESS = 0.85  # under a budget, a search this far behind the leader gives up its time


@dataclass(frozen=True)
class Trained:
    params: dict[str, Any]
    trials: list[dict[str, Any]]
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
) -> Trained:
    end, leader = time.monotonic() + seconds, budget.leader
    steps = dataset.spec.steps if recipe.sequence else 0
    job = Job(settings.seed, engine.threads, math.inf, (steps, STEP_WIDTH), recipe.estimator)
    splits = dataset.splits
    wanted = [test.fit for test in splits.tests] + [splits.final] * bool(len(splits.final))
    fold_rows = max(len(fold.training.y) for fold in folds)
    most_rows = min(recipe.max_rows, _MOST_CELLS // folds[0].x.shape[1])

    def seconds_per_row(fit_seconds: float) -> float:
        """Of all the last fits, going by the search."""
        return 1.3 * fit_seconds / fold_rows * math.ceil(len(wanted) / engine.width)

    def search_deadline(search: Search) -> float:
        if seconds == math.inf or not (best := search.best):
            return math.inf
        if leader and len(search.ended) >= 3 and best.user_attrs["ap"] < _HOPELESS * leader:
            return 0
        return end - seconds_per_row(search.fit_seconds) * min(most_rows, max(map(len, wanted)))

    trials = settings.search.trials or recipe.trials
    trials *= 1 if seconds == math.inf else _TRIALS_UNDER_BUDGET
    search = Search(recipe, folds, job, study_folder, team)
    outcome = search.run(name, trials, search_deadline, engine)
    affordable = (end - time.monotonic()) / seconds_per_row(outcome.fit_seconds)
    limit = int(min(most_rows, max(affordable, 1.5 * fold_rows)))
    bag = [_as_tested(params, folds) for params in outcome.bag]

    def fit(data: Dataset, rows: np.ndarray, limit: int = limit, most: int = len(bag)) -> Member:
        member = _fitted(recipe, bag[:most], data, rows, limit, job)
        if not np.isfinite(member.margin(dataset.features[rows[:1000]])).all():
            raise FraudopsError("The best trial's settings diverged on the whole training set.")
        return member

    found = {}
    if weigh_recent:
        found["half_life"] = recency.choose(
            dataset, partial(fit, limit=fold_rows, most=1), job.seed, engine
        )

    def finish(test: Split | None) -> Any:
        """A test's margins or, for none, the last refit."""
        if test is None:
            return fit(
                recency.weighted(dataset, splits.final, found.get("half_life")), splits.final
            )
        member = fit(dataset.as_of(test.fit_as_of), test.fit)
        blocks = np.array_split(test.check, 1 + len(test.check) // _BLOCK)
        return np.concatenate([member.margin(dataset.features[rows]) for rows in blocks])

    tests = engine.map(finish, [*splits.tests, None][: len(wanted)])
    final = tests.pop() if len(splits.final) else None
    budget.leader = max(leader or 0, outcome.ap)
    return Trained(bag[0] | found, outcome.trials, outcome.margins, tests, final)


def _as_tested(params: dict[str, Any], folds: list[Fold]) -> dict[str, Any]:
    """Without a resampler that was never put to the test, as the folds were even enough."""
    tested = any(f.training.variants[params["resampler"]].changes(len(f.training.y)) for f in folds)
    return params if tested else params | {"resampler": "none"}


def _fitted(
    recipe: Recipe, bag: list[dict[str, Any]], data: Dataset, rows: np.ndarray, limit: int, job: Job
) -> Member:
    """A model for each set of hyperparameters, each with a seed of its own."""
    resamplers = tuple(dict.fromkeys(params["resampler"] for params in bag))
    recipe = recipe.model_copy(update={"resamplers": resamplers})
    level = recency.level(data, rows)
    training, encoder = TrainingSet.prepare(data, rows, limit, recipe, job.seed, level)
    jobs = (replace(job, seed=(job.seed + number) % 2**31) for number in range(len(bag)))
    (first, *others), offsets = zip(*map(partial(training.fit, recipe), bag, jobs), strict=True)
    return Member(recipe.model, encoder, first, float(np.mean(offsets)), tuple(others))
