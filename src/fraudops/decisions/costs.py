"""Decisions in money.

Approving costs the amount if the payment is fraud. A review costs `review_cost` and gets it right.
Declining costs `false_decline_cost` if the payment is legitimate.
"""

from typing import NamedTuple

import numpy as np

from fraudops.config.settings import Policy
from fraudops.ledger.decided import APPROVE, DECLINE, REVIEW


class Options(NamedTuple):
    """What each payment's expected costs call for."""

    cheapest: np.ndarray
    fallback: np.ndarray  # the cheapest without a review: to approve or to decline
    review_gain: np.ndarray  # what a review is expected to save over that


def at_stake(amount: np.ndarray, policy: Policy) -> np.ndarray:
    return np.maximum(np.where(np.isnan(amount), policy.default_amount, amount), 0.0)


def options(probability: np.ndarray, amount: np.ndarray, policy: Policy) -> Options:
    approving = probability * at_stake(amount, policy)
    declining = (1.0 - probability) * policy.false_decline_cost
    fallback = np.where(declining < approving, DECLINE, APPROVE)
    review_gain = np.minimum(approving, declining) - policy.review_cost
    return Options(np.where(review_gain > 0, REVIEW, fallback), fallback, review_gain)
