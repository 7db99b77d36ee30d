"""What each choice of limits would give, on rows that the champion wasn't trained on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fraudops.config.settings import DAY
from fraudops.decisions import policy
from fraudops.ledger.decided import APPROVE, DECLINE, REVIEW
from fraudops.monitoring.observed import Observed
from fraudops.registry.versions import Version

_BUDGET_SHARES = (1 / 2, 1 / 4, 1 / 10)  # of the reviews that are wanted
_DECLINE_LIMITS = (None, 0.005, 0.001, 0.0002, 0.0)


@dataclass(frozen=True)
class Point:
    """Without a time column, the figures "a day" are for all the rows."""

    alert_budget: int | None
    decline_limit: float | None
    current: bool  # whether params.yaml has these limits
    saved_a_day: float
    recall: float  # the share of frauds that are reviewed or declined
    reviews_a_day: float
    declines_a_day: float
    good_declined: float  # as a share of the good payments


def points(observed: Observed, champion: Version, scores: pd.Series) -> list[Point]:
    """Simulate a grid of alert budgets and decline limits. `scores` is indexed by history row."""
    rows, probability = scores.index.to_numpy(), scores.to_numpy()
    cases, terms = observed.cases(rows), observed.terms(champion, rows, probability)
    traffic, present = observed.scores.manifest(champion).traffic, observed.settings.policy
    days = max(np.ptp(cases.time) / DAY, 1 / 24) if observed.roles.time else 1
    fraud, good = cases.weight * cases.label, cases.weight * (1 - cases.label)

    def point(budget: int | None, limit: float | None) -> Point:
        chosen = present.model_copy(update={"alert_budget": budget, "decline_limit": limit})
        decision = policy.simulated(cases, probability, chosen, traffic, terms)
        saved = cases.weight @ terms.prices.savings(decision, cases.label, cases.amount)
        return Point(
            alert_budget=budget,
            decline_limit=limit,
            current=chosen == present,
            saved_a_day=saved / days,
            recall=fraud @ (decision != APPROVE) / max(fraud.sum(), 1e-9),
            reviews_a_day=cases.weight @ (decision == REVIEW) / days,
            declines_a_day=cases.weight @ (decision == DECLINE) / days,
            good_declined=good @ (decision == DECLINE) / max(good.sum(), 1e-9),
        )

    wanted = point(None, None).reviews_a_day
    budgets = {max(round(wanted * share), 1) for share in _BUDGET_SHARES if observed.roles.time}
    budgets |= set(filter(None, [present.alert_budget]))
    limits = sorted(
        {*_DECLINE_LIMITS, present.decline_limit}, key=lambda v: -(1 if v is None else v)
    )
    return [
        point(budget, limit)
        for budget in [None, *sorted(budgets, reverse=True)]
        for limit in limits
    ]
