"""Columns that hold a card's or a merchant's state at the export, and not at each payment.

An export often joins today's table of cards to all past payments. A card that was blocked after
a fraud then reads "blocked" on its earlier payments too, which foretells the fraud. No single row
gives the label away, so this is judged on whole cards.
"""

from functools import cached_property

import numpy as np
import pandas as pd

from fraudops.reading.naming import words

_STATES = {
    *("status", "active", "blocked", "closed", "cancelled", "canceled", "suspended"),
    *("reissued", "replaced", "stolen", "compromised", "chargebacks", "disputes", "frauds"),
}
_CHECKED_ROWS = 5000  # for whether a column changes
_FEWEST_PAYMENTS = 3  # for each holder, on average
_MOST_VALUES = 10  # that are each tried as a mark
_FEWEST_DEFRAUDED, _LEAST_LIFT, _CHANCE = 5, 3, 1e-4


class Holders:
    """The cards, or the merchants, of some payments.

    Args:
        holder: Each payment's card or merchant.
        time: Each payment's time.
        label: Each payment's label.
        rows: The positions of the payments to judge on. No other is looked at.
    """

    def __init__(
        self, holder: pd.Series, time: np.ndarray, label: np.ndarray, rows: np.ndarray
    ) -> None:
        codes, distinct = pd.factorize(holder.iloc[rows])
        self._rows, self._codes, self._count = rows[codes >= 0], codes[codes >= 0], len(distinct)
        self._time, self._fraud = time[self._rows], label[self._rows] == 1

    def foretold_by(self, column: pd.Series) -> bool:
        """Whether a column of those payments seems to have been set by its holders' frauds."""
        if not self._is_fixed(column):
            return False
        value = pd.factorize(column.iloc[self._own_row], use_na_sentinel=False)[0]
        defrauded = self._having(self._fraud)
        usual = np.bincount(value[~defrauded], minlength=1).argmax()
        commonest = np.argsort(-np.bincount(value[defrauded]), kind="stable")[:_MOST_VALUES]
        named_as_a_state = bool(_STATES & {*words(str(column.name))})
        for marked in (value != usual, *(value == one for one in commonest)):
            if defrauded[marked].sum() < _FEWEST_DEFRAUDED or marked.all():
                continue
            is_linked = defrauded[marked].mean() >= _LEAST_LIFT * defrauded[~marked].mean()
            if is_linked and (named_as_a_state or self._chosen_for_a_fraud(marked)):
                return True
        return False

    @cached_property
    def _own_row(self) -> np.ndarray:
        """One payment of each holder."""
        rows = np.zeros(self._count, np.int64)
        rows[self._codes] = self._rows
        return rows

    def _having(self, payments: np.ndarray) -> np.ndarray:
        """Which holders have one of these payments."""
        return np.bincount(self._codes[payments], minlength=self._count) > 0

    def _is_fixed(self, column: pd.Series) -> bool:
        """Whether holders pay again and again, each always with one value."""
        if len(self._rows) < _FEWEST_PAYMENTS * max(self._count, 1):
            return False
        some = slice(None, None, 1 + len(self._rows) // _CHECKED_ROWS)
        pairs = np.append(self._rows[some], self._own_row[self._codes[some]])
        one, other = pd.factorize(column.iloc[pairs])[0].reshape(2, -1)
        return bool((one == other).mean() > 0.99)

    def _chosen_for_a_fraud(self, marked: np.ndarray) -> bool:
        """Whether most marked holders have a fraud, either early or late and too seldom both.

        A true risk holds at all times, so an early fraud makes a late one no less likely.
        A mark that one fraud caused needs no second one.
        """
        from scipy.stats import fisher_exact

        is_early = self._time <= np.median(self._time[self._fraud])
        judged = marked & self._having(is_early)
        early, late = (self._having(self._fraud & half)[judged] for half in (is_early, ~is_early))
        if 2 * (early | late).sum() <= judged.sum():
            return False
        counts = np.bincount(2 * early + late, minlength=4).reshape(2, 2)
        return bool(fisher_exact(counts, alternative="less").pvalue < _CHANCE)
