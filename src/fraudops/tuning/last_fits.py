"""Fitting a search's best trials on more rows: for each test, and for the detector."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq

from fraudops.config.recipe import Recipe
from fraudops.detector.calibration import Calibration, sigmoid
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
_FEWEST_IN_THE_GAP, _MOST_IN_THE_GAP = 2000, 60_000  # rows, to compare two models' levels on
_LARGEST_SHIFT = 1.0  # of the log-odds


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

    def run(
        self, engine: Engine, half_life: str | None, fold_rows: int, calibration: Calibration
    ) -> Fitted:
        """Fit side by side, and put the margins on the level that `calibration` expects.

        The calibration is learnt from the folds' models, which see at most `fold_rows` rows. So
        small a sample is partly learnt by heart, and its model expects too little fraud on new
        rows. A model of far more rows doesn't, and would be corrected for a fault that it lacks.
        So both sizes score the gap before the test, and the larger is shifted to expect as much
        fraud there as the smaller. That takes no labels.
        """
        splits = self.dataset.splits
        first, *later = splits.tests
        is_far_larger = min(self.limit, len(first.fit)) > 2 * fold_rows
        gap = self._gap() if is_far_larger else first.check[:0]
        work: dict[str, Callable[[], Any]] = {
            "first": partial(self._margins, first, np.append(gap, first.check), self.limit)
        }
        for number, test in enumerate(later):
            work[f"later {number}"] = partial(self._margins, test, test.check, self.limit)
        if len(splits.final):
            weighted = recency.weighted(self.dataset, splits.final, half_life)
            work["member"] = partial(self.fit, weighted, splits.final, self.limit)
        if len(gap):
            work["small"] = partial(self._margins, first, gap, fold_rows)
        done = dict(zip(work, engine.map(lambda one: one(), work.values()), strict=True))

        in_gap, tested = np.split(done["first"], [len(gap)])
        shift = 0.0
        if len(gap):
            shift = level_shift(in_gap, done["small"], self.dataset.pool_weight[gap], calibration)
        tests = [tested, *(done[f"later {number}"] for number in range(len(later)))]
        member = done.get("member")
        return Fitted(
            [margins + shift for margins in tests],
            member and replace(member, offset=member.offset + shift),
        )

    def fit(self, data: Dataset, rows: np.ndarray, limit: int) -> Member:
        """A model for each of the bag, with a seed and a share of the rows of its own."""
        resamplers = tuple(dict.fromkeys(params["resampler"] for params in self.bag))
        recipe, job = self.recipe.model_copy(update={"resamplers": resamplers}), self.job
        level = recency.level(data, rows)
        training, encoder = TrainingSet.prepare(data, rows, limit, recipe, job.seed, level)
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

    def _margins(self, test: Split, rows: np.ndarray, limit: int) -> np.ndarray:
        """Of these rows, from a fit on what was known when the test began."""
        member = self.fit(self.dataset.as_of(test.fit_as_of), test.fit, limit)
        blocks = np.array_split(rows, 1 + len(rows) // _BLOCK)
        return np.concatenate([member.margin(self.dataset.features[block]) for block in blocks])

    def _gap(self) -> np.ndarray:
        """Rows after the test's training rows and before the test; none if they are too few."""
        test, time = self.dataset.splits.tests[0], self.dataset.cases.time
        rows = self.dataset.splits.final
        rows = rows[(time[rows] > time[test.fit].max()) & (time[rows] < time[test.check].min())]
        if len(rows) < _FEWEST_IN_THE_GAP:
            return rows[:0]
        return rows[:: 1 + len(rows) // _MOST_IN_THE_GAP]


def level_shift(
    margins: np.ndarray, reference: np.ndarray, weight: np.ndarray, calibration: Calibration
) -> float:
    """What to add to `margins`, for them to expect as many frauds as `reference` does."""
    wanted = weight @ sigmoid(calibration(reference))

    def excess(shift: float) -> float:
        return float(weight @ sigmoid(calibration(margins + shift)) - wanted)

    if excess(-_LARGEST_SHIFT) >= 0:
        return -_LARGEST_SHIFT
    if excess(_LARGEST_SHIFT) <= 0:
        return _LARGEST_SHIFT
    return float(brentq(excess, -_LARGEST_SHIFT, _LARGEST_SHIFT))
