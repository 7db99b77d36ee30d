"""The labels that stand within each window, as the windows slide over an entity's labels."""

from typing import NamedTuple, Self

import numpy as np

from fraudops.features.kernels import Array, after, compiled, inlined
from fraudops.ledger.labels import FOREVER

# The labels' running totals. The last three are of the legitimate payments' amounts.
FRAUDS, LEGITS, AMOUNTS, ROOTS, SQUARES = range(5)
TOTALS = 5


class GroupedLabels(NamedTuple):
    """Standing labels, gathered like their rows, and each entity's in the order of `known_at`.

    Attributes:
        starts: Where each entity's labels begin, and where the last one's end.
        until: After this time a label is withdrawn.
        paid_at: The time of the label's payment.
        paid: Its value.
        totals: [total, position]: the sums over all the labels before a position.
        reversal_starts: Like `starts`, for the reversals.
        reversals: The positions of the labels that are ever withdrawn, in the order of `until`.
    """

    starts: Array
    known_at: Array
    until: Array
    label: Array
    paid_at: Array
    paid: Array
    totals: Array
    reversal_starts: Array
    reversals: Array

    @classmethod
    def of(
        cls, starts: Array, known_at: Array, until: Array, label: Array, paid_at: Array, paid: Array
    ) -> Self:
        """With the totals and the reversals worked out."""
        totals = np.zeros((TOTALS, len(label) + 1), np.int64)
        add_up(label, paid, totals, 0, len(label))
        found = np.flatnonzero(until < FOREVER)
        reversals = found[np.lexsort((until[found], starts.searchsorted(found, "right")))]
        fields = (known_at, until, label, paid_at, paid)
        return cls(starts, *fields, totals, found.searchsorted(starts), reversals)


@compiled
def add_up(label: Array, paid: Array, totals: Array, start: int, end: int) -> None:
    """Carry the running totals on, from label `start` to label `end`."""
    for i in range(start, end):
        legit = 1 - label[i]
        amount = max(paid[i], 0) * legit
        root = np.int64(np.rint(np.sqrt(amount)))
        totals[FRAUDS, i + 1] = totals[FRAUDS, i] + label[i]
        totals[LEGITS, i + 1] = totals[LEGITS, i] + legit
        totals[AMOUNTS, i + 1] = totals[AMOUNTS, i] + amount
        totals[ROOTS, i + 1] = totals[ROOTS, i] + root
        totals[SQUARES, i + 1] = totals[SQUARES, i] + root * root


@inlined
def leave(
    known_at: Array,
    until: Array,
    totals: Array,
    withdrawn: Array,
    low: int,
    high: int,
    edge: int,
    before: int,
) -> int:
    """Move a window's start past the labels that were known by `edge`, and give where it is then.

    `withdrawn` holds the totals of the labels in the window that were withdrawn `before`.
    """
    start = after(known_at, edge, low, high)
    if withdrawn[FRAUDS] or withdrawn[LEGITS]:
        for position in range(low, start):
            if until[position] < before:
                count(totals, position, -1, withdrawn)
    return start


@inlined
def count(totals: Array, position: int, times: int, sums: Array) -> None:
    """Add one label to some totals."""
    for total in range(TOTALS):
        sums[total] += times * (totals[total, position + 1] - totals[total, position])


@inlined
def within(totals: Array, withdrawn: Array, total: int, low: int, high: int) -> int:
    """One total of the labels that stand in a window."""
    return totals[total, high] - totals[total, low] - withdrawn[total]
