"""Rows gathered by entity, in the arrays that the kernels take."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fraudops.features import kernels
from fraudops.features.standing import GroupedLabels
from fraudops.features.tally import Tally
from fraudops.ledger.history import History
from fraudops.ledger.labels import StandingLabels


class Grouping(NamedTuple):
    """One way to gather rows, and what is read of them."""

    by: tuple[str, ...]
    value: str | None
    others: tuple[str, ...] = ()  # the columns that it is paired with
    labelled: bool = False
    measures: tuple[str, ...] = ()  # further columns of numbers

    @property
    def columns(self) -> list[str]:
        return list(
            dict.fromkeys(filter(None, [*self.by, self.value, *self.others, *self.measures]))
        )

    def gather(
        self,
        history: History,
        known: StandingLabels,
        slot: np.ndarray,
        codes: Mapping[str, np.ndarray],
    ) -> Grouped:
        """The entities that have a row with a slot. `codes` are each column's, and 0 if missing."""
        key = codes[self.by[0]]
        for more in (codes[name] for name in self.by[1:]):
            both = pd.factorize(key * (len(more) + 1) + more)[0] + 1
            key = np.where((key == 0) | (more == 0), 0, both)
        if not key.all():
            key = np.where(key == 0, key.max() + np.cumsum(key == 0), key)  # each is on its own
        wanted = np.zeros(key.max() + 1, bool)
        wanted[key[slot >= 0]] = True
        place, starts = kernels.group(key, wanted)
        value = counted(history.table.get(self.value, np.zeros(len(key))))
        labels = None
        if self.labelled:
            turn, first = kernels.group(key[known.row], wanted)
            paid = (history.time[known.row], value[known.row])
            fields = (known.known_at, known.until, known.label, *paid)
            labels = GroupedLabels.of(first, *(kernels.placed(f, turn, first) for f in fields))
        own = (slot, history.time, value, history.declined, *(codes[name] for name in self.others))
        slot, time, value, declined, *paired = (kernels.placed(f, place, starts) for f in own)
        others = dict(zip(self.others, paired, strict=True))
        totals = np.zeros((2, len(time) + 1), np.int64)
        kernels.add_up(value, declined, totals, 0, len(time))
        measures = {
            name: kernels.placed(as_bits(history.table[name]), place, starts).view(np.float64)
            for name in self.measures
        }
        return Grouped(starts, starts, slot, time, value, totals, others, labels, measures)


@dataclass(slots=True)
class Grouped:
    """Rows gathered by a grouping, as the kernels take them.

    Attributes:
        starts: Where each entity's rows begin, and where the last one's end.
        wanted: For each entity, a row before which none has a slot.
        slot: The row of the output that each row fills, or -1.
        value: In ten-thousandths.
        totals: [total, row]: the sums of the values and of the declines before each row.
        others: The codes of the columns that it is paired with.
        labels: Those that features count, if the grouping is labelled.
        measures: Further columns of numbers, NaN where missing.
        tallies: What a lone entity keeps between calls, by paired column and windows.
    """

    starts: np.ndarray
    wanted: np.ndarray
    slot: np.ndarray
    time: np.ndarray
    value: np.ndarray
    totals: np.ndarray
    others: dict[str, np.ndarray]
    labels: GroupedLabels | None
    measures: dict[str, np.ndarray]
    tallies: dict[tuple[str, tuple[str, ...]], Tally] | None = None

    @property
    def rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """What every kernel takes first."""
        return self.starts, self.wanted, self.slot, self.time


def counted(values: ArrayLike) -> np.ndarray:
    """In ten-thousandths, and 0 where missing."""
    return kernels.counted(np.array(values, np.float64))


def as_bits(values: ArrayLike | list[float | None]) -> np.ndarray:
    """Numbers, in a form that can lie among integers. `view(np.float64)` gives them back."""
    return np.array(values, np.float64).view(np.int64)
