"""Decisions in money.

Approving a fraud costs its amount and `fraud_cost`. A review costs `review_cost` and gets it right.
Declining costs `false_decline_cost` if the payment is legitimate.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fraudops.config.settings import Policy
from fraudops.errors import InputError
from fraudops.ledger.decided import APPROVE, DECLINE, REVIEW

COSTS = ("review_cost", "false_decline_cost", "fraud_cost")


@dataclass(frozen=True)
class Prices:
    """Each cost is one number for all the payments, or one for each."""

    review_cost: float | np.ndarray
    false_decline_cost: float | np.ndarray
    fraud_cost: float | np.ndarray
    default_amount: float
    typical: tuple[float, ...]  # each cost's mean

    @classmethod
    def flat(cls, policy: Policy, typical: tuple[float, ...] | None = None) -> Self:
        """The same for every payment: the policy's numbers, or the `typical` ones."""
        costs = typical or tuple(getattr(policy, name) for name in COSTS)
        if any(isinstance(cost, str) for cost in costs):
            raise InputError("Costs that differ by payment need the workspace and its ledger.")
        review, false_decline, fraud = costs
        return cls(review, false_decline, fraud, policy.default_amount, costs)

    def varied(self, costs: Mapping[str, np.ndarray]) -> Self:
        """With these costs for each payment, where they are 0 or more."""
        if not costs:
            return self
        usual = dict(zip(COSTS, self.typical, strict=True))
        return replace(self, **{n: np.where(own >= 0, own, usual[n]) for n, own in costs.items()})  # type: ignore[arg-type]

    def by_payment(self) -> dict[str, np.ndarray]:
        """The costs that vary."""
        return {name: cost for name in COSTS if isinstance(cost := getattr(self, name), np.ndarray)}

    def at_stake(self, amount: np.ndarray) -> np.ndarray:
        """What each payment loses if it is an approved fraud."""
        amount = np.where(np.isnan(amount), self.default_amount, amount)
        return np.maximum(amount, 0.0) + self.fraud_cost

    def of_decisions(self, decision: np.ndarray) -> np.ndarray:
        """What each decision costs if the payment is legitimate."""
        return (decision == REVIEW) * self.review_cost + (
            decision == DECLINE
        ) * self.false_decline_cost

    def savings(
        self,
        decision: np.ndarray,
        fraud: np.ndarray,
        amount: np.ndarray,
        cost: np.ndarray | None = None,
    ) -> np.ndarray:
        """What each decision saves, against approving everything.

        Args:
            decision: Each payment's.
            fraud: Its label or, for the expected saving, its probability.
            amount: Its amount.
            cost: What the decision cost when it was made. Where that is NaN, today's price holds.
        """
        today = self.of_decisions(decision)
        cost = today if cost is None else np.where(np.isnan(cost), today, cost)
        stopped = (decision != APPROVE) * fraud * self.at_stake(amount)
        return stopped - np.where(decision == DECLINE, 1 - fraud, 1) * cost


class Options(NamedTuple):
    """What each payment's expected costs call for."""

    cheapest: np.ndarray
    fallback: np.ndarray  # the cheapest without a review: to approve or to decline
    review_gain: np.ndarray  # what a review is expected to save over that


def options(
    probability: np.ndarray, amount: np.ndarray, prices: Prices, least_decline_cost: float = 0
) -> Options:
    """`least_decline_cost` makes declines dearer, to keep them within a limit."""
    approving = probability * prices.at_stake(amount)
    legitimate = np.maximum(1.0 - probability, 1e-16)
    declining = legitimate * np.maximum(prices.false_decline_cost, least_decline_cost)
    fallback = np.where(declining < approving, DECLINE, APPROVE)
    review_gain = np.minimum(approving, declining) - prices.review_cost
    return Options(np.where(review_gain > 0, REVIEW, fallback), fallback, review_gain)


def break_even(probability: np.ndarray, amount: np.ndarray, prices: Prices) -> np.ndarray:
    """The cost of a false decline at which declining a payment is as dear as approving it."""
    return probability * prices.at_stake(amount) / np.maximum(1.0 - probability, 1e-16)
