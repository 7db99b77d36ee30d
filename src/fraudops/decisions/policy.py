"""Decisions in money.

Approving costs the amount if the payment is fraud. A review costs `review_cost` and gets it right.
Declining costs `false_decline_cost` if the payment is legitimate. The cheapest in expectation wins.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import PrivateAttr

from fraudops.config.settings import DAY, Policy, Strict

if TYPE_CHECKING:  # it loads SciPy, which scoring can do without
    from fraudops.evaluation.metrics import Cases

DECISIONS = ("approve", "review", "decline")
APPROVE, REVIEW, DECLINE = range(3)


class Traffic(Strict):
    """The riskiest validation rows, from which any policy's alerts per day can be foreseen."""

    probability: list[float] = []
    amount: list[float | None] = []
    per_day: list[float] = []
    _least: dict[Policy, float] = PrivateAttr(default_factory=dict)

    @classmethod
    def of(cls, cases: "Cases", probability: np.ndarray) -> Self:
        if not np.ptp(cases.time):
            return cls()
        rows = np.argsort(-probability * np.nan_to_num(cases.amount, nan=1), kind="stable")[:5000]
        days = max(np.ptp(cases.time) / DAY, 1 / 24)
        return cls(
            probability=probability[rows].tolist(),
            amount=[None if np.isnan(a) else a for a in cases.amount[rows].tolist()],
            per_day=(cases.weight[rows] / days).tolist(),
        )

    def least_gain(self, policy: Policy) -> float:
        """The expected saving that an alert must pass for an ordinary day to fit the budget."""
        if policy not in self._least:
            _, gain = _cheapest(np.array(self.probability), np.array(self.amount, float), policy)
            order = np.argsort(-gain)
            beyond = np.cumsum(np.array(self.per_day)[order]) > (policy.alert_budget or np.inf)
            self._least[policy] = float(gain[order][beyond].max(initial=0))
        return self._least[policy]


def at_stake(amount: np.ndarray, policy: Policy) -> np.ndarray:
    return np.maximum(np.where(np.isnan(amount), policy.default_amount, amount), 0.0)


def _cheapest(
    probability: np.ndarray, amount: np.ndarray, policy: Policy
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cheapest decision, and what an alert is expected to save over approving."""
    approving = probability * at_stake(amount, policy)
    declining = (1.0 - probability) * policy.false_decline_cost
    gain = approving - np.minimum(declining, policy.review_cost)
    alert = np.where(declining < policy.review_cost, DECLINE, REVIEW)
    return alert * (gain > 0.0), gain


def decide(
    probability: np.ndarray,
    amount: np.ndarray,
    time: np.ndarray,
    policy: Policy,
    traffic: Traffic,
    spent: Mapping[int, int] | None = None,
) -> np.ndarray:
    """Under a budget, alerts are raised in time order: no decision waits for the day's end.

    `spent` is how many were raised before these rows, by the day's number.
    """
    decision, gain = _cheapest(probability, amount, policy)
    if policy.alert_budget:
        wanted = np.flatnonzero(gain > traffic.least_gain(policy))
        wanted = wanted[np.argsort(time[wanted], kind="stable")]
        day = time[wanted] // DAY
        turn = np.arange(len(day)) - np.searchsorted(day, day)
        for today, count in (spent or {}).items():
            turn[day == today] += count
        allowed = np.zeros(len(decision), bool)
        allowed[wanted[turn < policy.alert_budget]] = True
        decision[~allowed] = APPROVE
    return decision


def simulated(
    cases: "Cases", probability: np.ndarray, policy: Policy, traffic: Traffic
) -> np.ndarray:
    """The decisions that these labelled rows would have got."""
    return decide(probability, cases.amount, cases.time, policy, traffic)


def savings(decision: np.ndarray, cases: "Cases", policy: Policy) -> np.ndarray:
    """What each decision saved, against approving everything."""
    stopped = (decision != APPROVE) * cases.label * at_stake(cases.amount, policy)
    insulted = (decision == DECLINE) * (1 - cases.label) * policy.false_decline_cost
    return stopped - insulted - (decision == REVIEW) * policy.review_cost
