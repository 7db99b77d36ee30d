"""The limits on reviews and on declines, and the forecast of a day that both go by.

A payment is reviewed if what is left of the budget covers it, and also the better reviews that the
rest of an ordinary day would bring. No decision waits for a later payment.

Declines are made dearer, until an ordinary day would keep within their limit. On other days they
are paced like reviews. They get no label, so each counts as its chance of being a good payment.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import PrivateAttr

from fraudops.config.settings import DAY, Policy, Strict
from fraudops.decisions import costs
from fraudops.decisions.costs import Prices
from fraudops.ledger.decided import DECLINE, REVIEW
from fraudops.ledger.decision_log import Booking

if TYPE_CHECKING:  # it loads SciPy, which scoring can do without
    from fraudops.evaluation.metrics import Cases

Booked = Callable[[int], list[Booking]]  # a day's bookings so far, by the day's number
_SAMPLE_ROWS = 5000
_MOST_EXPLORED = 0.05  # of the budget
PROHIBITIVE = 1e40  # as the cost of a decline
_HEADROOM = 0.8  # of the limit on declines is planned for, as no day is quite like those before


@dataclass(frozen=True)
class Demand:
    """An ordinary day's claims on a daily budget."""

    gains: np.ndarray  # ascending
    above: np.ndarray  # what the claims that gain that much or more take in a day; then 0
    moments: np.ndarray  # their times of day, ascending
    to_come: np.ndarray  # the share of them at or after that time; then 0
    reserved: float  # what goes before them all

    @classmethod
    def of(
        cls, gain: np.ndarray, moment: np.ndarray, per_day: np.ndarray, reserved: float = 0
    ) -> Self:
        by_gain, by_time = np.argsort(gain), np.argsort(moment)
        above, to_come = _from_each_on(per_day[by_gain]), _from_each_on(per_day[by_time])
        return cls(gain[by_gain], above, moment[by_time], to_come / max(to_come[0], 1e-9), reserved)

    def ahead(self, gain: np.ndarray, time: np.ndarray) -> np.ndarray:
        """For each payment, what better claims will take in the rest of its day."""
        better = self.above[self.gains.searchsorted(gain, "right")] + self.reserved
        return better * self.to_come[self.moments.searchsorted(time % DAY / DAY)]


@dataclass(frozen=True)
class Forecast:
    """An ordinary day under one policy."""

    reviews: Demand
    declines: Demand
    exploration: float  # the share of would-be declines that the budget can spare reviews for
    least_decline_cost: float  # at which the declines of good payments keep within their limit
    good_declines: float | None  # how many a day may have, if they are counted by the day


class Traffic(Strict):
    """A weighted sample of validation rows, from which any policy's day can be foreseen."""

    probability: list[float] = []
    amount: list[float | None] = []
    per_day: list[float] = []
    time_of_day: list[float] = []  # from 0 to 1
    label: list[int] = []
    good_per_day: float = 0  # in the whole traffic
    _forecasts: dict[object, Forecast] = PrivateAttr(default_factory=dict)

    @classmethod
    def of(cls, cases: Cases, probability: np.ndarray) -> Self:
        """Rows are drawn in proportion to their expected loss, so the risky ones are all there."""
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
            label=cases.label[rows].tolist(),
            good_per_day=cases.weight @ (1 - cases.label) / days,
        )

    def forecast(self, policy: Policy, prices: Prices) -> Forecast:
        if (key := (policy, prices.typical)) not in self._forecasts:
            self._forecasts[key] = self._forecast(policy, Prices.flat(policy, prices.typical))
        return self._forecasts[key]

    def _forecast(self, policy: Policy, prices: Prices) -> Forecast:
        budget, per_day = policy.alert_budget or np.inf, np.array(self.per_day)
        least = self._least_decline_cost(policy, prices)
        wants, declined = self._ordinary_day(prices, least, budget)
        reviewed, moments = wants.cheapest == REVIEW, np.array(self.time_of_day)
        declines = per_day[declined].sum()
        share = min(policy.exploration, _MOST_EXPLORED * budget / max(declines, 1e-9))
        probability, amount = np.array(self.probability), np.array(self.amount, float)
        worth, good = costs.break_even(probability, amount, prices), per_day * (1 - probability)
        has_days = len(set(self.time_of_day)) > 1
        return Forecast(
            reviews=Demand.of(
                wants.review_gain[reviewed], moments[reviewed], per_day[reviewed], share * declines
            ),
            declines=Demand.of(worth[declined], moments[declined], good[declined]),
            exploration=share,
            least_decline_cost=least,
            good_declines=self._allowed(policy.decline_limit)
            if policy.decline_limit and has_days
            else None,
        )

    def _allowed(self, decline_limit: float) -> float:
        """How many good payments a day may decline."""
        good_per_day = self.good_per_day or np.dot(self.per_day, 1 - np.array(self.probability))
        return _HEADROOM * decline_limit * good_per_day

    def _ordinary_day(
        self, prices: Prices, least_decline_cost: float, budget: float
    ) -> tuple[costs.Options, np.ndarray]:
        """What each sampled row wants, and which are declined once the best have their reviews."""
        probability, amount = np.array(self.probability), np.array(self.amount, float)
        wants = costs.options(probability, amount, prices, least_decline_cost)
        best_first = np.argsort(-wants.review_gain)
        affordable = best_first[np.cumsum(np.array(self.per_day)[best_first]) <= budget]
        declined = wants.fallback == DECLINE
        declined[affordable[wants.cheapest[affordable] == REVIEW]] = False
        return wants, declined

    def _least_decline_cost(self, policy: Policy, prices: Prices) -> float:
        """Found by bisection. Good payments are counted by label and by probability alike."""
        if policy.decline_limit is None:
            return 0
        if not policy.decline_limit:
            return PROHIBITIVE
        if isinstance(policy.false_decline_cost, str):  # some segment's may be near nothing
            prices = replace(prices, false_decline_cost=0)
        per_day = np.array(self.per_day)
        good = [per_day * (1 - np.array(v)) for v in (self.probability, self.label) if v]
        allowed = self._allowed(policy.decline_limit)
        budget = _HEADROOM * (policy.alert_budget or np.inf)

        def within(cost: float) -> bool:
            declined = self._ordinary_day(prices, cost, budget)[1]
            return all(rows[declined].sum() <= allowed for rows in good)

        if within(0):
            return 0
        low, high = 1 / PROHIBITIVE, PROHIBITIVE
        while high > 1.01 * low:
            middle = (low * high) ** 0.5
            low, high = (low, middle) if within(middle) else (middle, high)
        return high


class DayBudget:
    """One day's reviews, or its declines of good payments, as they are granted."""

    def __init__(self, limit: float, times: list[int], weights: list[float]) -> None:
        self._limit = limit
        self._times, self._weights = np.array(times, np.int64), np.array(weights, float)

    def grant(self, time: int, weight: float, ahead: float) -> bool:
        """Book a claim if the day can afford it and still has room for `ahead` later ones."""
        if self._weights.sum() + weight > self._limit:
            return False
        # Only earlier ones set the pace, so a payment is judged alike whenever it is scored.
        spent = self._weights[self._times < time].sum()
        if spent + weight + ahead > self._limit + 0.5:
            return False
        self._times, self._weights = np.append(self._times, time), np.append(self._weights, weight)
        return True


class Watched:
    """Stands in for `Booked`, for payments that are decided outside the decision log's lock."""

    def __init__(self, booked: Booked) -> None:
        self._booked = booked
        self._seen: dict[int, list[Booking]] = {}

    def __call__(self, day: int) -> list[Booking]:
        if day not in self._seen:
            self._seen[day] = self._booked(day)
        return self._seen[day]

    def is_outrun(self, made: list[Booking], reviews: float | None, declines: float | None) -> bool:
        """Whether others have booked so much since it was read that these no longer fit.

        Args:
            made: What the payments would book.
            reviews: A day's limit, if it has one.
            declines: The same, for the declines of good payments.
        """
        for day, seen in self._seen.items():
            own, now = [b for b in made if b.time // DAY == day], self._booked(day)
            if {*now} <= {*seen}:
                continue
            after = {booking.key: booking for booking in (*now, *own)}.values()
            for amount, limit in (("weight", reviews), ("good_declined", declines)):
                wanted, total = (sum(getattr(b, amount) for b in some) for some in (own, after))
                if limit and wanted and total > limit:
                    return True
        return False


def _from_each_on(values: np.ndarray) -> np.ndarray:
    """The sum of each value and those after it; then 0."""
    return np.append(np.cumsum(values[::-1])[::-1], 0.0)
