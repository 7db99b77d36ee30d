"""Payments with their labels and decisions, as the ledger holds them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Self

import numpy as np
import pandas as pd

from fraudops.config.settings import Roles
from fraudops.ledger import decided
from fraudops.ledger import labels as label_rules
from fraudops.ledger.labels import Labels


@dataclass(frozen=True)
class Rows[AnyLabels: Labels]:
    """A table and what became of its rows. Labels name rows by their positions in it."""

    table: pd.DataFrame
    labels: AnyLabels
    decisions: np.ndarray  # of the type `decided.DECIDED`
    arrival: np.ndarray  # each row's number in the ledger

    def __len__(self) -> int:
        return len(self.arrival)

    @property
    def declined(self) -> np.ndarray:
        return decided.is_declined(self.decisions)

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """One part after another, with their labels renumbered to match."""
        firsts = accumulate(map(len, parts), initial=0)
        labels = [
            part.labels.moved(part.labels.row + first)
            for part, first in zip(parts, firsts, strict=False)
        ]
        arrays = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in parts[0]._arrays()
        }
        table = pd.concat([part.table for part in parts], ignore_index=True)
        return cls(table=table, labels=labels[0].concat(labels), **arrays)

    def take(self, rows: np.ndarray) -> Self:
        """These distinct rows, in this order, with their labels."""
        place = np.full(len(self), -1)
        place[rows] = np.arange(len(rows))
        labels = self.labels[place[self.labels.row] >= 0]
        return self._with(rows, labels.moved(place[labels.row]))

    def partition(self, part: np.ndarray) -> Iterator[tuple[int, Self]]:
        """Split the rows, and yield each partition that has any, with its number.

        `part` holds each row's partition number, or -1 to leave the row out.
        """
        place = np.empty(len(self), np.int64)
        events = _positions_by_value(part[self.labels.row])
        for number, rows in _positions_by_value(part).items():
            if number >= 0:
                place[rows] = np.arange(len(rows))
                labels = self.labels[events.get(number, rows[:0])]
                yield int(number), self._with(rows, labels.moved(place[labels.row]))

    def _with(self, rows: np.ndarray | slice, labels: AnyLabels) -> Self:
        arrays = {name: values[rows] for name, values in self._arrays().items()}
        table = self.table.iloc[rows].reset_index(drop=True)
        return replace(self, table=table, labels=labels, **arrays)

    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: v for name, v in vars(self).items() if isinstance(v, np.ndarray)}


class Records(Rows[Labels]):
    """In the order they arrived, with their labels as stored."""

    @classmethod
    def of(
        cls, table: pd.DataFrame, roles: Roles, only_frauds_dated: bool = False, first: int = 0
    ) -> Self:
        """Part a typed table into payments, labels and decisions. It is numbered from `first`."""
        return cls(
            table.drop(columns=roles.outcomes, errors="ignore"),
            label_rules.of_table(label_rules.as_given(table, roles), only_frauds_dated),
            decided.as_given(table, roles),
            first + np.arange(len(table)),
        )


def _positions_by_value(values: np.ndarray) -> dict[int, np.ndarray]:
    return pd.Series(values).groupby(values).indices
