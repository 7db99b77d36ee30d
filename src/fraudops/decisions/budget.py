"""The daily limit on reviews, paced so that the day's most useful ones get it.

A payment is reviewed if what is left of the budget covers it, and also the better reviews that the
rest of an ordinary day would bring. No decision waits for a later payment.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import PrivateAttr

from fraudops.config.settings import DAY, Policy, Strict
from fraudops.decisions import costs
from fraudops.ledger.decided import DECLINE, REVIEW
from fraudops.ledger.decision_log import Review

if TYPE_CHECKING:  # it loads SciPy, which scoring can do without
    from fraudops.evaluation.metrics import Cases

Booked = Callable[[int], list[Review]]  # a day's reviews so far, by the day's number
_SAMPLE_ROWS = 5000
_MOST_EXPLORED = 0.05  # of the budget


@dataclass(frozen=True)
class Forecast:
    """An ordinary day under one policy."""

    gains: np.ndarray  # of the reviews that it wants, ascending
    above: np.ndarray  # how many a day gain that much or more; then 0
    moments: np.ndarray  # their times of day, ascending
    to_come: np.ndarray  # the share of them at or after that time; then 0
    exploration: float  # the share of would-be declines that the budget can spare reviews for
    explored: float  # how many reviews a day that takes

    def ahead(self, gain: np.ndarray, time: np.ndarray) -> np.ndarray:
        """For each payment, how many reviews with a better claim the rest of its day will bring."""
        better = self.above[self.gains.searchsorted(gain, "right")] + self.explored
        return better * self.to_come[self.moments.searchsorted(time % DAY / DAY)]


class Traffic(Strict):
    """A weighted sample of validation rows, from which any policy's day can be foreseen."""

    probability: list[float] = []
    amount: list[float | None] = []
    per_day: list[float] = []
    time_of_day: list[float] = []  # from 0 to 1
    _forecasts: dict[Policy, Forecast] = PrivateAttr(default_factory=dict)

    @classmethod
    def of(cls, cases: "Cases", probability: np.ndarray) -> Self:
        """Rows are drawn in proportion to their expected loss, so the risky ones are all there."""
        if not np.ptp(cases.time):
            return cls()
        size = cases.weight * probability * np.nan_to_num(cases.amount, nan=1).clip(1e-9) + 1e-300
        priority = size / (1 - np.random.default_rng(0).random(len(size)))
        order = np.argsort(-priority, kind="stable")
        rows, bar = order[:_SAMPLE_ROWS], priority[order[_SAMPLE_ROWS:]].max(initial=0)
        days = max(np.ptp(cases.time) / DAY, 1 / 24)
        return cls(
            probability=probability[rows].tolist(),
            amount=[None if np.isnan(a) else a for a in cases.amount[rows].tolist()],
            per_day=(cases.weight[rows] * np.maximum(bar / size[rows], 1) / days).tolist(),
            time_of_day=(cases.time[rows] % DAY / DAY).tolist(),
        )

    def forecast(self, policy: Policy) -> Forecast:
        if policy not in self._forecasts:
            self._forecasts[policy] = self._forecast(policy)
        return self._forecasts[policy]

    def _forecast(self, policy: Policy) -> Forecast:
        budget, per_day = policy.alert_budget or np.inf, np.array(self.per_day)
        wants = costs.options(np.array(self.probability), np.array(self.amount, float), policy)
        reviews = np.flatnonzero(wants.cheapest == REVIEW)
        by_gain = reviews[np.argsort(wants.review_gain[reviews])]
        above = _from_each_on(per_day[by_gain])
        moments = np.array(self.time_of_day)
        by_time = reviews[np.argsort(moments[reviews])]
        to_come = _from_each_on(per_day[by_time])

        declined = wants.fallback == DECLINE
        declined[by_gain[above[:-1] <= budget]] = False
        declines = per_day[declined].sum()
        share = min(policy.exploration, _MOST_EXPLORED * budget / max(declines, 1e-9))
        return Forecast(
            wants.review_gain[by_gain],
            above,
            moments[by_time],
            to_come / max(to_come[0], 1e-9),
            share,
            share * declines,
        )


class DayBudget:
    """One day's reviews, as they are granted."""

    def __init__(self, limit: int, booked: list[Review]) -> None:
        self._limit = limit
        self._times = np.array([review.time for review in booked], np.int64)
        self._weights = np.array([review.weight for review in booked], float)

    def grant(self, time: int, weight: float, ahead: float) -> bool:
        """Book a review if the day can afford it and still has room for `ahead` later ones."""
        if self._weights.sum() + weight > self._limit:
            return False
        # Only earlier ones set the pace, so a payment is judged alike whenever it is scored.
        spent = self._weights[self._times < time].sum()
        if spent + weight + ahead > self._limit + 0.5:
            return False
        self._times, self._weights = np.append(self._times, time), np.append(self._weights, weight)
        return True


def _from_each_on(values: np.ndarray) -> np.ndarray:
    """The sum of each value and those after it; then 0."""
    return np.append(np.cumsum(values[::-1])[::-1], 0.0)
