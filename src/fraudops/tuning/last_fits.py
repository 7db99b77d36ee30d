"""Fitting a search's best trials on more rows: for each test, and for the detector."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fraudops.config.recipe import Recipe
from fraudops.detector.member import Member
from fraudops.errors import FraudopsError
from fraudops.ledger.splits import Split
from fraudops.models.base import Job
from fraudops.tuning import recency
from fraudops.tuning.dataset import Dataset
from fraudops.tuning.engine import Engine
from fraudops.tuning.folds import TrainingSet

_LEAST_FOR_ONE_OF_A_BAG = 70_000  # rows
_BLOCK = 100_000  # rows that are copied and scored at once


class Fitted(NamedTuple):
    tests: list[np.ndarray]  # margins, from a fit on each test's own training rows
    member: Member | None  # refitted through the newest mature data


@dataclass(frozen=True)
class LastFits:
    """The hyperparameters that a search chose, and the rows to fit them on.

    Attributes:
        bag: The hyperparameters of each model that is to be averaged.
        limit: The most rows in one fit.
    """

    recipe: Recipe
    bag: list[dict[str, Any]]
    dataset: Dataset
    limit: int
    job: Job

    def run(self, engine: Engine, half_life: str | None) -> Fitted:
        """Fit side by side. The detector's rows count for less with age, by `half_life`."""
        splits = self.dataset.splits
        work: list[Callable[[], Any]] = [partial(self._tested, test) for test in splits.tests]
        if len(splits.final):
            weighted = recency.weighted(self.dataset, splits.final, half_life)
            work.append(partial(self.fit, weighted, splits.final))
        done = engine.map(lambda one: one(), work)
        member = done.pop() if len(splits.final) else None
        return Fitted(done, member)

    def fit(self, data: Dataset, rows: np.ndarray) -> Member:
        """A model for each of the bag, with a seed and a share of the rows of its own."""
        resamplers = tuple(dict.fromkeys(params["resampler"] for params in self.bag))
        recipe, job = self.recipe.model_copy(update={"resamplers": resamplers}), self.job
        level = recency.level(data, rows)
        training, encoder = TrainingSet.prepare(data, rows, self.limit, recipe, job.seed, level)
        each = max(len(training.y) // len(self.bag), _LEAST_FOR_ONE_OF_A_BAG)
        models, offsets = [], []
        for number, params in enumerate(self.bag):
            seed = (job.seed + number) % 2**31
            own = training.thinned_to(each, params["resampler"], recipe.ratio, seed + 1)
            model, offset = own.fit(recipe, params, replace(job, seed=seed))
            models.append(model)
            offsets.append(offset)
        first, *others = models
        member = Member(recipe.model, encoder, first, float(np.mean(offsets)), tuple(others))
        if not np.isfinite(member.margin(data.features[rows[:1000]])).all():
            raise FraudopsError("The best trial's settings diverged on the whole training set.")
        return member

    def _tested(self, test: Split) -> np.ndarray:
        """The test's margins, from a fit on what was known when it began."""
        member = self.fit(self.dataset.as_of(test.fit_as_of), test.fit)
        blocks = np.array_split(test.check, 1 + len(test.check) // _BLOCK)
        return np.concatenate([member.margin(self.dataset.features[block]) for block in blocks])
