"""Which rows may be trained on and judged by, and how many payments each stands for.

Training, backtests, reproductions, the monitor and the gate all ask here. A row is left out if:

- it came from a broken feed;
- it is younger than the label delay, since early labels are no fair sample;
- its day has far fewer labels than the others, for the same reason;
- it was declined, unless it is known to be fraud all the same.

Would-be declines that were reviewed at random stand for those that were declined.
"""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from fraudops.config.settings import DAY, Roles
from fraudops.ledger import feed
from fraudops.ledger.history import History
from fraudops.ledger.store import Ledger

_REVIEWS_A_GROUP = 20  # that share out the declines of their stretch of time
_GROUPS_A_STRETCH = 10  # a difference of two estimates needs more of them


def without_broken(history: History, ledger: Ledger, roles: Roles, rules: Path) -> History:
    """With the rows of a broken feed marked unfit. They stay as history."""
    return excluding(history, feed.inspect(ledger, history, roles, rules).broken)


def excluding(history: History, rows: np.ndarray) -> History:
    """The history with the rows in this mask also marked unfit."""
    return replace(history, unfit=history.unfit | rows)


def mature_at(history: History, roles: Roles, now: int) -> History:
    """As it stood at that moment, with the rows that were too young marked unfit."""
    history = history.as_of(now)
    return excluding(history, history.time > now - roles.delay)


class Eligible:
    """The labels of a history that may be used.

    Attributes:
        label: Each row's latest label, or -1 if it has none or may not be used.
        fair: Whether a row's label may be used, unless its decline hides it.
        explored: Whether a row is a would-be decline that was reviewed, and has its verdict.
        weight: How many payments a row stands for, apart from the user's own weights.
    """

    def __init__(self, history: History) -> None:
        self.history, self.time = history, history.time
        self._declined = history.declined
        latest, sampled = history.outcomes(), history.represented(slice(None))
        self.fair = ~history.unfit & self._on_labelled_days(latest >= 0, sampled)
        self._usable = self.fair & ~(self._declined & (latest != 1))
        self.label = np.where(self._usable, latest, np.int8(-1))
        self.explored = (history.decisions["chance"] > 0) & ~self._declined & (self.label >= 0)
        self.weight = sampled * self._exploration_weights()
        self.label_at = lru_cache(8)(self._label_at)

    def _label_at(self, moment: float) -> np.ndarray:
        """`label`, as it stood at that moment."""
        return self.label if moment == np.inf else self.usable(self.history.outcomes(moment))

    def usable(self, label: np.ndarray) -> np.ndarray:
        """Another reading of the rows' labels, with -1 where it may not be used."""
        return np.where(self._usable & ~(self._declined & (label == 0)), label, np.int8(-1))

    def between(self, start: float, end: float, known_by: float = np.inf) -> np.ndarray:
        """The rows of this time that had a label by that moment."""
        first, last = np.searchsorted(self.time, [start, end])
        return first + np.flatnonzero(self.label_at(known_by)[first:last] >= 0)

    def _on_labelled_days(self, labelled: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """A mask of the rows on days with a normal share of labels.

        A day with far fewer has only its chargebacks and alerts labelled, which is a biased sample.
        """
        expected = ~self.history.unfit & ~self._declined
        labelled = labelled & expected
        if not labelled.any():
            return np.ones(len(labelled), bool)
        day = (self.time - self.time[0]) // DAY
        due = np.flatnonzero(labelled)[-1] + 1
        rows = np.bincount(day[:due], (weight * expected)[:due], day[-1] + 1)
        share = np.bincount(day, labelled * weight) / np.maximum(rows, 1)
        nothing_due = np.bincount(day, expected) == 0
        return (nothing_due | (share >= np.quantile(share[share > 0], 0.9) / 2))[day]

    def _exploration_weights(self) -> np.ndarray:
        """One over its chance for an explored row, scaled to the real number of declines."""
        chance, weight = self.history.decisions["chance"], np.ones(len(self.time))
        rows = np.flatnonzero((chance > 0) & self.fair & (self._declined | self.explored))
        explored, fraud = self.explored[rows], self.label[rows] == 1
        if not explored.any():
            return weight
        last_group = max(explored.sum() // _REVIEWS_A_GROUP - 1, 0)
        group = np.minimum((np.cumsum(explored) - explored) // _REVIEWS_A_GROUP, last_group)
        own = explored / chance[rows]
        own *= np.minimum(np.bincount(group) / np.bincount(group, own), 2)[group]
        # Declined payments that were confirmed as fraud all the same stand for themselves.
        stretch = group // _GROUPS_A_STRETCH
        estimated = np.bincount(stretch, own * fraud)
        confirmed = np.bincount(stretch, fraud & ~explored)
        own[fraud] *= (1 - confirmed / np.maximum(estimated, 1))[stretch[fraud]]
        weight[rows[explored]] = np.maximum(own[explored], 1)
        return weight
