"""The one function from scored payments to their decisions and causes."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fraudops.config.settings import DAY, Policy
from fraudops.decisions import costs
from fraudops.decisions.budget import Booked, DayBudget, Traffic
from fraudops.ledger.decided import (
    ALERT_BUDGET,
    APPROVE,
    DECIDED,
    DECISIONS,
    DECLINE,
    EXPLORATION,
    MODEL,
    REVIEW,
    cost_of,
)
from fraudops.ledger.decision_log import Review

if TYPE_CHECKING:  # it loads SciPy, which scoring can do without
    from fraudops.evaluation.metrics import Cases

__all__ = ["APPROVE", "DECISIONS", "DECLINE", "REVIEW", "Scored", "decide", "savings", "simulated"]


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
    reviews: list[Review]  # to book against the budget
    released: list[str]  # the keys of these same payments' earlier bookings


def decide(
    scored: Scored, policy: Policy, traffic: Traffic, booked: Booked = lambda day: []
) -> Outcome:
    """Each payment gets its cheapest decision in expectation, with two exceptions.

    A review that the day's budget can't afford takes the next cheapest. And a share of would-be
    declines is reviewed instead, since a declined payment never gets a label.

    Args:
        scored: The payments.
        policy: The costs, the budget and that share.
        traffic: The detector's ordinary day, by which the budget is paced.
        booked: Gives the reviews that a day has had already, by any route.
    """
    wants = costs.options(scored.probability, scored.amount, policy)
    decided = np.zeros(len(wants.cheapest), DECIDED)  # approved, by the model
    alerts = wants.cheapest.nonzero()[0]
    if not len(alerts):
        return Outcome(decided, [], [])
    keys = dict(zip(alerts.tolist(), scored.keys(alerts), strict=True))
    forecast = traffic.forecast(policy)
    budgets, released = _budgets(scored, alerts, policy, booked)
    ahead = forecast.ahead(wants.review_gain[alerts], scored.time[alerts])
    order = np.argsort((scored.time if scored.turn is None else scored.turn)[alerts], kind="stable")
    reviews = []
    for row, better in zip(alerts[order].tolist(), ahead[order].tolist(), strict=True):
        review = Review(keys[row], scored.time.item(row), scored.weight.item(row))
        budget = budgets.get(review.time // DAY)
        decision, cause, chance = wants.cheapest.item(row), MODEL, 0.0
        if decision == REVIEW and budget and not budget.grant(review.time, review.weight, better):
            decision, cause = wants.fallback.item(row), ALERT_BUDGET
        if decision == DECLINE:
            chance = forecast.exploration
            drawn = _lot(review.key) < chance
            if drawn and (not budget or budget.grant(review.time, review.weight, ahead=0)):
                decision, cause = REVIEW, EXPLORATION
        if decision == REVIEW:
            reviews.append(review)
        decided[row] = (decision, cause, chance, 0)
    decided["cost"][alerts] = cost_of(decided["decision"][alerts], policy)
    return Outcome(decided, reviews, released)


def simulated(
    cases: "Cases", probability: np.ndarray, policy: Policy, traffic: Traffic
) -> np.ndarray:
    """The decisions that these labelled rows would have got."""

    def keys(rows: np.ndarray) -> list[str]:
        return [f"{row} {cases.time[row]}" for row in rows]

    scored = Scored(probability, cases.amount, cases.time, cases.weight, keys)
    return decide(scored, policy, traffic).decided["decision"]


def savings(
    decision: np.ndarray, cases: "Cases", policy: Policy, cost: np.ndarray | None = None
) -> np.ndarray:
    """What each decision saved, against approving everything.

    `cost` holds the decisions' own recorded costs. Where it is NaN, the policy's apply.
    """
    usual = cost_of(decision, policy)
    cost = usual if cost is None else np.where(np.isnan(cost), usual, cost)
    stopped = (decision != APPROVE) * cases.label * costs.at_stake(cases.amount, policy)
    return stopped - np.where(decision == DECLINE, 1 - cases.label, 1) * cost


def _budgets(
    scored: Scored, alerts: np.ndarray, policy: Policy, booked: Booked
) -> tuple[dict[int, DayBudget], list[str]]:
    """Each day's budget, and the bookings of these same payments, which don't count twice."""
    if not policy.alert_budget:
        return {}, []
    days = {day: booked(day) for day in np.unique(scored.time[alerts] // DAY).tolist()}
    earlier = [review for reviews in days.values() for review in reviews]
    again = np.flatnonzero(np.isin(scored.time, [review.time for review in earlier]))
    own = set(scored.keys(again)) & {review.key for review in earlier}
    budgets = {
        day: DayBudget(policy.alert_budget, [review for review in reviews if review.key not in own])
        for day, reviews in days.items()
    }
    return budgets, sorted(own)


def _lot(key: str) -> float:
    """A number from 0 to 1 that a payment draws alike on every route."""
    return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest()) / 2**64
