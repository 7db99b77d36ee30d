"""What the declined payments probably were, for the monitor's figures alone.

A week has too few explored declines to stand for the others without raising false alarms. But the
monitor judges only the champion, whose own probabilities say what to expect of its declines. Those
are corrected, week by week, by the verdicts on the explored ones. Nothing is trained on the result,
and no challenger is judged by it.
"""

import numpy as np
import pandas as pd

from fraudops.config.settings import DAY
from fraudops.detector.calibration import sigmoid
from fraudops.monitoring.observed import Observed
from fraudops.registry.versions import Version

_WEEK = 7 * DAY
_SHIFTS = np.linspace(-10, 10, 401)  # in log-odds; a standard normal is their prior


def estimated(observed: Observed, champion: Version, label: np.ndarray, since: int) -> np.ndarray:
    """`label`, with an outcome drawn for each mature, declined payment from that time on."""
    history, eligible = observed.history, observed.eligible
    rows = np.flatnonzero((history.declined | eligible.explored) & eligible.fair)
    rows = rows[history.time[rows] >= since]
    if not (label[rows] < 0).any():
        return label
    probability = observed.scores.probability(champion, rows).clip(1e-9, 1 - 1e-9)
    logit, label = np.log(probability / (1 - probability)), label.copy()
    week = (observed.now - observed.roles.delay - history.time[rows]) // _WEEK
    for number in np.unique(week):
        explored = (week == number) & eligible.explored[rows]
        declined = (week == number) & ~explored
        shift = _shift(logit[explored], eligible.label[rows[explored]])
        expected, hidden = sigmoid(logit[declined] + shift), label[rows[declined]] < 0
        # Frauds that were confirmed all the same are among those expected.
        left = max(expected.sum() - (~hidden).sum(), 0)
        chance = expected[hidden] * left / max(expected[hidden].sum(), 1e-9)
        drawn = rows[declined][hidden]
        label[drawn] = pd.util.hash_array(history.arrival[drawn]) / 2.0**64 < chance
    return label


def _shift(logit: np.ndarray, label: np.ndarray) -> float:
    """The likeliest error of these log-odds, given the verdicts."""
    shifted = logit + _SHIFTS[:, None]
    loss = (np.logaddexp(0, shifted) - label * shifted).sum(axis=1) + _SHIFTS**2 / 2
    return float(_SHIFTS[loss.argmin()])
