"""Everything that is reported about a detector's probabilities on labelled rows."""

import numpy as np

from fraudops.config.settings import Policy
from fraudops.decisions import policy
from fraudops.evaluation import intervals
from fraudops.evaluation.metrics import Cases


def measure(
    cases: Cases,
    probability: np.ndarray,
    draws: np.ndarray,
    threshold: float,
    traffic: policy.Traffic,
    costs: Policy,
    false_positive_rate: float = 0.005,
) -> intervals.Samples:
    ranking = intervals.ranked(cases, probability, draws)
    decision = policy.decide(probability, cases.amount, cases.time, costs, traffic)
    saved = intervals.total(cases, policy.savings(decision, cases, costs), draws)
    fraud = intervals.total(cases, cases.label * policy.at_stake(cases.amount, costs), draws)
    return {
        "ap": ranking.average_precision(),
        "roc_auc": ranking.roc_auc(),
        "recall_at_fpr": ranking.recall_at(false_positive_rate),
        "wide_recall": ranking.recall_at(0.05),
        **intervals.classified(cases, probability >= threshold, draws),
        "money_saved": saved,
        "fraud_amount": fraud,
        "share_saved": saved / np.where(fraud > 0, fraud, 1),
        "reviews": intervals.total(cases, decision == policy.REVIEW, draws),
        "declines": intervals.total(cases, decision == policy.DECLINE, draws),
    }
