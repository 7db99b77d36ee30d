"""The one function from scored payments to their decisions and causes."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fraudops.config.settings import DAY, Policy
from fraudops.decisions import costs
from fraudops.decisions.budget import PROHIBITIVE, Booked, DayBudget, Forecast, Traffic
from fraudops.decisions.rules import NO_RULE
from fraudops.decisions.terms import Terms
from fraudops.ledger.decided import (
    ALERT_BUDGET,
    APPROVE,
    DECIDED,
    DECISIONS,
    DECLINE,
    DECLINE_LIMIT,
    EXPLORATION,
    MODEL,
    REVIEW,
    RULE,
    rule_code,
    version_number,
)
from fraudops.ledger.decision_log import Booking

if TYPE_CHECKING:  # it loads SciPy, which scoring can do without
    from fraudops.evaluation.metrics import Cases

_SURE = 0.95  # a decline at this probability is never held back by the day's count


@dataclass(frozen=True)
class Scored:
    """Payments to decide.

    Attributes:
        weight: How many real payments each stands for.
        keys: Gives some rows' ids, or what stands for them. Few are ever needed.
        turn: The order in which they came, if that is not by time.
    """

    probability: np.ndarray
    amount: np.ndarray
    time: np.ndarray
    weight: np.ndarray
    keys: Callable[[np.ndarray], Sequence[str]]
    turn: np.ndarray | None = None


class Outcome(NamedTuple):
    decided: np.ndarray  # of the type `DECIDED`
    bookings: list[Booking]  # the reviews and declines that count against their days' limits
    released: list[str]  # the keys of these same payments' earlier bookings


def decide(
    scored: Scored, terms: Terms, policy: Policy, traffic: Traffic, booked: Booked = lambda day: []
) -> Outcome:
    """Each payment gets its rule's decision or, without a rule, its cheapest in expectation.

    Then come the exceptions. The model's declines keep within their limit. A review that the day's
    budget can't afford takes the next cheapest decision. And a share of would-be declines is
    reviewed instead, since a declined payment never gets a label.

    Args:
        scored: The payments.
        terms: Their prices, and the rules that apply to them.
        policy: The limits, and that share.
        traffic: The detector's ordinary day, which the limits go by.
        booked: Gives the bookings that a day has had already, by any route.

    Returns:
        The decisions, and what the caller must book in the decision log.
    """
    decided = np.zeros(len(scored.time), DECIDED)  # approved, by the model
    decided["policy"] = version_number(terms.version)
    free = costs.options(scored.probability, scored.amount, terms.prices)
    rows = _contested(free, terms)
    if not len(rows):
        return Outcome(decided, [], [])
    forecast = traffic.forecast(policy, terms.prices)
    wants = free
    if forecast.least_decline_cost:
        wants = costs.options(
            scored.probability, scored.amount, terms.prices, forecast.least_decline_cost
        )
    order = scored.time if scored.turn is None else scored.turn
    rows = rows[np.argsort(order[rows], kind="stable")]
    ahead = forecast.reviews.ahead(wants.review_gain[rows], scored.time[rows]).tolist()
    limits = _Limits(scored, rows, terms, policy, forecast, booked)
    bookings, made = [], []
    for row, key, better in zip(rows.tolist(), scored.keys(rows), ahead, strict=True):
        decision, cause, code = wants.cheapest.item(row), MODEL, 0
        chance = forecast.exploration
        if terms.ruling is not None and terms.ruling[row] != NO_RULE:
            rule = terms.rules[terms.ruling[row]]
            decision, cause, code = DECISIONS.index(rule.then), RULE, rule_code(rule.name)
            if decision != REVIEW and not rule.explore:
                chance = 0.0
            better = 0  # a rule's review waits for none of the model's
        elif decision != free.cheapest[row]:
            cause = DECLINE_LIMIT
        if decision == REVIEW and not limits.grant_review(row, better):
            decision = wants.fallback.item(row)
            cause = ALERT_BUDGET if decision == free.fallback[row] else DECLINE_LIMIT
        good = 0.0
        if decision == DECLINE and cause != RULE and forecast.good_declines:
            decision, good = limits.paced_decline(row)
            cause = cause if decision == DECLINE else DECLINE_LIMIT
        if decision != DECLINE:
            chance = 0.0  # of being explored
        if chance and _lot(key) < chance and limits.grant_review(row, ahead=0):
            decision, cause = REVIEW, EXPLORATION
        if decision == REVIEW or good:
            weight = scored.weight.item(row) if decision == REVIEW else 0.0
            bookings.append(Booking(key, scored.time.item(row), weight, good))
        made.append((decision, cause, chance, code))
    for name, values in zip(
        ("decision", "cause", "chance", "rule"), zip(*made, strict=True), strict=True
    ):
        decided[name][rows] = values
    decided["cost"] = terms.prices.of_decisions(decided["decision"])
    return Outcome(decided, bookings, limits.released)


def contested(scored: Scored, terms: Terms) -> np.ndarray:
    """The rows that `decide` may do anything with but approve them by the model."""
    return _contested(costs.options(scored.probability, scored.amount, terms.prices), terms)


def simulated(
    cases: Cases,
    probability: np.ndarray,
    policy: Policy,
    traffic: Traffic,
    terms: Terms | None = None,
) -> np.ndarray:
    """The decisions that these labelled rows would have got. Without `terms`, the plain ones."""

    def keys(rows: np.ndarray) -> list[str]:
        return [f"{row} {cases.time[row]}" for row in rows]

    scored = Scored(probability, cases.amount, cases.time, cases.weight, keys)
    return decide(scored, terms or Terms.plain(policy), policy, traffic).decided["decision"]


def _contested(wants: costs.Options, terms: Terms) -> np.ndarray:
    if terms.ruling is None:
        return wants.cheapest.nonzero()[0]
    return np.flatnonzero((wants.cheapest != APPROVE) | (terms.ruling != NO_RULE))


class _Limits:
    """Each day's budgets, for the payments of one call.

    Attributes:
        released: The keys of these same payments' earlier bookings, which don't count twice.
    """

    def __init__(
        self,
        scored: Scored,
        alerts: np.ndarray,
        terms: Terms,
        policy: Policy,
        forecast: Forecast,
        booked: Booked,
    ) -> None:
        self._scored, self._prices, self._forecast = scored, terms.prices, forecast
        self._reviews: dict[int, DayBudget] = {}
        self._declines: dict[int, DayBudget] = {}
        self.released: list[str] = []
        if not policy.has_limits:
            return
        days = {day: booked(day) for day in np.unique(scored.time[alerts] // DAY).tolist()}
        earlier = [booking for bookings in days.values() for booking in bookings]
        again = np.flatnonzero(np.isin(scored.time, [booking.time for booking in earlier]))
        own = set(scored.keys(again)) & {booking.key for booking in earlier}
        self.released = sorted(own)
        for day, bookings in days.items():
            others = [booking for booking in bookings if booking.key not in own]
            times = [booking.time for booking in others]
            if limit := policy.alert_budget:
                self._reviews[day] = DayBudget(limit, times, [b.weight for b in others])
            if allowed := forecast.good_declines:
                self._declines[day] = DayBudget(allowed, times, [b.good_declined for b in others])

    def grant_review(self, row: int, ahead: float) -> bool:
        time, weight = self._scored.time.item(row), self._scored.weight.item(row)
        budget = self._reviews.get(time // DAY)
        return not budget or budget.grant(time, weight, ahead)

    def paced_decline(self, row: int) -> tuple[int, float]:
        """What a would-be decline gets, and how many good payments that is expected to decline."""
        scored = self._scored
        worth, gain = self._claims
        time, probability = scored.time[row], scored.probability.item(row)
        if probability >= _SURE:
            return DECLINE, 0
        good = (1 - probability) * scored.weight.item(row)
        ahead = float(self._forecast.declines.ahead(worth[row], time))
        if self._declines[time // DAY].grant(time, good, ahead):
            return DECLINE, good
        ahead = float(self._forecast.reviews.ahead(gain[row], time))
        if gain[row] > 0 and self.grant_review(row, ahead):
            return REVIEW, 0
        return APPROVE, 0

    @cached_property
    def _claims(self) -> tuple[np.ndarray, np.ndarray]:
        """What a decline is worth, and what a review gains if there can be no decline."""
        payments = (self._scored.probability, self._scored.amount, self._prices)
        return costs.break_even(*payments), costs.options(*payments, PROHIBITIVE).review_gain


def _lot(key: str) -> float:
    """A number from 0 to 1 that a payment draws alike on every route."""
    return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest()) / 2**64
