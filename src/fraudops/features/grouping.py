"""Rows gathered by entity, in the arrays that the kernels take."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fraudops.features import kernels
from fraudops.ledger.history import History
from fraudops.ledger.labels import FOREVER, StandingLabels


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
    ) -> "Grouped":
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
            labels = GroupedLabels(first, *(kernels.placed(field, turn, first) for field in fields))
        own = (slot, history.time, value, history.declined, *(codes[name] for name in self.others))
        slot, time, value, declined, *paired = (kernels.placed(f, place, starts) for f in own)
        others = {
            name: (other, scratch(other.max(initial=0) + 1))
            for name, other in zip(self.others, paired, strict=True)
        }
        measures = {
            name: kernels.placed(as_bits(history.table[name]), place, starts).view(np.float64)
            for name in self.measures
        }
        return Grouped(starts, slot, time, value, declined, others, labels, measures)


class GroupedLabels(NamedTuple):
    """Standing labels, gathered like their rows, with each one's payment."""

    starts: np.ndarray
    known_at: np.ndarray
    until: np.ndarray
    label: np.ndarray
    paid_at: np.ndarray
    paid: np.ndarray


@dataclass(slots=True)
class Grouped:
    """Rows gathered by a grouping, as the kernels take them."""

    starts: np.ndarray
    slot: np.ndarray
    time: np.ndarray
    value: np.ndarray
    declined: np.ndarray
    others: dict[str, tuple[np.ndarray, np.ndarray]]  # codes, and a `scratch` for them
    labels: GroupedLabels | None
    measures: dict[str, np.ndarray]  # NaN where missing

    def all_as_legitimate(self) -> GroupedLabels:
        forever = np.full(len(self.time), FOREVER)
        return GroupedLabels(self.starts, self.time, forever, 0 * self.time, self.time, self.value)


def counted(values: ArrayLike) -> np.ndarray:
    return kernels.counted(np.array(values, np.float64))


def as_bits(values: ArrayLike | list[float | None]) -> np.ndarray:
    """Numbers, in a form that can lie among integers. `view(np.float64)` gives them back."""
    return np.array(values, np.float64).view(np.int64)


def scratch(codes: int) -> np.ndarray:
    """Two rows of zeros, with a place for each code."""
    return np.zeros((2, codes), np.int64)
