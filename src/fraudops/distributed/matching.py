"""Placing rows to be scored among the ledger's. Rows that may be the same meet in one task."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pandas as pd

from fraudops.detector import context
from fraudops.distributed.features import SLOT
from fraudops.distributed.pieces import Pieces
from fraudops.distributed.spread import Arrived
from fraudops.features.spec import FeatureSpec
from fraudops.ledger.history import deal, take_labels
from fraudops.reading.schema import event_times


@dataclass(frozen=True)
class Matching:
    spec: FeatureSpec
    columns: list[str]  # that both sides have
    ledger_rows: int  # the table's rows are numbered from here
    first_wanted: int  # the table's earlier rows are only history
    period: tuple[int, int]  # of the table
    tasks: int

    def __call__(self, ledger: Pieces, tables: Pieces) -> Pieces:
        """All rows once, as `Arrived` with slots. Each of `tables` comes with its first row's."""
        theirs = tables.map(self._numbered) + ledger
        met = theirs.flat_map(self._dealt).shuffled(self.tasks).map(self._merged)
        return ledger.flat_map(self._apart) + met

    def _numbered(self, piece: tuple[int, pd.DataFrame]) -> Arrived:
        table, labels = take_labels(piece[1], self.spec.roles)
        numbers = self.ledger_rows + piece[0] + np.arange(len(table))
        return Arrived(table[self.columns], labels, numbers)

    def _concurrent(self, rows: Arrived) -> np.ndarray:
        time = event_times(rows.table, self.spec.roles)
        return (self.period[0] <= time) & (time <= self.period[1])

    def _apart(self, rows: Arrived) -> Iterator[Arrived]:
        history = rows.table[self.spec.history_columns].assign(**{SLOT: -1})
        for _, kept, table, labels in deal(history, rows.labels, 0 - self._concurrent(rows)):
            yield Arrived(table, labels, rows.numbers[kept])

    def _dealt(self, rows: Arrived) -> Iterator[tuple[int, Arrived]]:
        task, inside = np.full(len(rows.numbers), -1), self._concurrent(rows)
        keys = rows.table[context.identity(self.spec, self.columns)][inside]
        task[inside] = pd.util.hash_pandas_object(keys, index=False).to_numpy() % self.tasks
        for number, kept, table, labels in deal(rows.table, rows.labels, task):
            yield number, Arrived(table, labels, rows.numbers[kept])

    def _merged(self, got: list[Arrived]) -> Arrived:
        got.sort(key=lambda rows: rows.numbers[0])
        none = Arrived(*(part[:0] for part in got[0]))
        past = _joined([none, *(rows for rows in got if rows.numbers[0] < self.ledger_rows)])
        new = _joined([none, *(rows for rows in got if rows.numbers[0] >= self.ledger_rows)])
        table, labels, place = context.merge(*past[:2], *new[:2], self.spec)
        slot, own = np.full(len(table), -1), new.numbers - self.ledger_rows
        slot[place] = np.where(own >= self.first_wanted, own, -1)
        numbers = np.append(past.numbers, new.numbers[place >= len(past.numbers)])
        return Arrived(table.assign(**{SLOT: slot}), labels, numbers)


def _joined(parts: list[Arrived]) -> Arrived:
    firsts = accumulate((len(rows.numbers) for rows in parts), initial=0)
    labels = (r.labels.assign(row=r.labels["row"] + n) for r, n in zip(parts, firsts, strict=False))
    table = pd.concat([rows.table for rows in parts], ignore_index=True)
    return Arrived(table, pd.concat(labels), np.concatenate([rows.numbers for rows in parts]))
