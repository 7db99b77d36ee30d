"""Everything that is reported about a detector's probabilities on labelled rows."""

import numpy as np

from fraudops.config.settings import Policy
from fraudops.decisions import policy
from fraudops.decisions.budget import Traffic
from fraudops.decisions.costs import Prices
from fraudops.decisions.terms import Terms
from fraudops.evaluation import intervals
from fraudops.evaluation.metrics import Cases
from fraudops.ledger.decided import DECLINE, REVIEW


def measure(
    cases: Cases,
    probability: np.ndarray,
    draws: np.ndarray,
    threshold: float,
    traffic: Traffic,
    costs: Policy,
    false_positive_rate: float = 0.005,
    terms: Terms | None = None,
) -> intervals.Samples:
    """The ranking, classification and money metrics of some probabilities.

    Args:
        cases: The labelled rows.
        probability: Of fraud, for each of them.
        draws: The bootstrap's resamples, from which the intervals come.
        threshold: The probability from which a row counts as predicted fraud.
        traffic: The detector's, for the alert budget.
        costs: The policy that decides the rows.
        false_positive_rate: At which `recall_at_fpr` is taken.
        terms: The rules and each row's prices. Without them, every row has the same costs.

    Returns:
        Each metric's bootstrap samples, by its name.
    """
    ranking = intervals.ranked(cases, probability, draws)
    terms = terms or Terms.plain(costs)
    decision = policy.simulated(cases, probability, costs, traffic, terms)
    return {
        "ap": ranking.average_precision(),
        "roc_auc": ranking.roc_auc(),
        "recall_at_fpr": ranking.recall_at(false_positive_rate),
        "wide_recall": ranking.recall_at(0.05),
        **intervals.classified(cases, probability >= threshold, draws),
        **of_decisions(cases, decision, draws, terms.prices),
    }


def of_decisions(
    cases: Cases,
    decision: np.ndarray,
    draws: np.ndarray,
    prices: Prices,
    recorded_cost: np.ndarray | None = None,
) -> intervals.Samples:
    """The figures that follow from the decisions alone."""
    savings = prices.savings(decision, cases.label, cases.amount, recorded_cost)
    saved = intervals.total(cases, savings, draws)
    fraud = intervals.total(cases, cases.label * prices.at_stake(cases.amount), draws)
    declined = decision == DECLINE
    return {
        "money_saved": saved,
        "fraud_amount": fraud,
        "share_saved": saved / np.where(fraud > 0, fraud, 1),
        "reviews": intervals.total(cases, decision == REVIEW, draws),
        "declines": intervals.total(cases, declined, draws),
        "false_declines": intervals.total(cases, declined & (cases.label == 0), draws),
    }
