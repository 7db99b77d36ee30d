"""What was decided lately, from the ledger's record of it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fraudops.config.settings import DAY
from fraudops.ledger.decided import ALERT_BUDGET, DECLINE, EXPLORATION, REVIEW, UNKNOWN, rule_code
from fraudops.monitoring.observed import Observed

_WINDOW = 7 * DAY


@dataclass(frozen=True)
class Decided:
    """Counts of the decisions on record from `start` to `end`."""

    start: str
    end: str
    days: float
    payments: int
    reviews: int
    declines: int
    explored: int  # of the reviews: would-be declines
    over_budget: int  # wanted a review, and were approved or declined for lack of one
    by_rule: dict[str, int]  # how many each rule decided


def lately(observed: Observed, rules: Iterable[str]) -> Decided | None:
    """Count the last seven days' decisions, if any. `rules` holds the rules' names."""
    history = observed.history
    recorded = history.decisions["decision"] != UNKNOWN
    rows = np.flatnonzero(recorded & (history.time > observed.now - _WINDOW))
    if not len(rows):
        return None
    decision, cause = history.decisions["decision"][rows], history.decisions["cause"][rows]
    weight = history.column(observed.roles.weight, rows, 1.0)
    names = {rule_code(name): name for name in rules}
    by_code = pd.Series(weight).groupby(history.decisions["rule"][rows]).sum()
    ruled = by_code.drop(0, errors="ignore")  # 0 means that no rule decided
    ruled = ruled.groupby(lambda code: names.get(code, "rules since removed")).sum()
    start, end = history.time[rows[[0, -1]]].tolist()
    return Decided(
        start=observed.moment(start),
        end=observed.moment(end),
        days=(end - start) / DAY,
        payments=round(weight.sum()),
        reviews=round(weight @ (decision == REVIEW)),
        declines=round(weight @ (decision == DECLINE)),
        explored=round(weight @ (cause == EXPLORATION)),
        over_budget=round(weight @ (cause == ALERT_BUDGET)),
        by_rule={name: round(count) for name, count in ruled.items()},
    )
