"""Placing rows to be scored among the ledger's. Rows that may be the same meet in one task."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fraudops.detector import context
from fraudops.distributed.features import SLOT
from fraudops.distributed.pieces import Pieces
from fraudops.features.spec import FeatureSpec
from fraudops.ledger.records import Records
from fraudops.reading.schema import event_times


@dataclass(frozen=True)
class Matching:
    spec: FeatureSpec
    columns: list[str]  # that both sides have
    ledger_rows: int  # the table's rows are numbered from here
    only_frauds_dated: bool
    period: tuple[int, int]  # in which the ledger may hold one of them
    tasks: int

    def __call__(self, ledger: Pieces, tables: Pieces) -> Pieces:
        """All rows once, as `Records` with slots. Each of `tables` comes with its first slot."""
        everything = tables.map(self._numbered) + ledger
        met = everything.flat_map(self._by_task).shuffled(self.tasks).map(self._merged)
        return ledger.flat_map(self._only_history) + met

    def _numbered(self, piece: tuple[int, pd.DataFrame]) -> Records:
        slot, table = piece
        new = Records.of(table, self.spec.roles, self.only_frauds_dated, self.ledger_rows + slot)
        return replace(new, table=new.table[self.columns])

    def _in_period(self, rows: Records) -> np.ndarray:
        time = event_times(rows.table, self.spec.roles)
        return (self.period[0] <= time) & (time <= self.period[1])

    def _only_history(self, rows: Records) -> Iterator[Records]:
        """The ledger's rows that are too early or too late to be one of the table's."""
        others = rows.take(np.flatnonzero(~self._in_period(rows)))
        if len(others):
            yield replace(
                others, table=others.table[self.spec.history_columns].assign(**{SLOT: -1})
            )

    def _by_task(self, rows: Records) -> Iterator[tuple[int, Records]]:
        """Route rows by the columns that must agree exactly: the id, or else the entities."""
        roles = self.spec.roles
        exact = [roles.id] if roles.id in self.columns else list(roles.entities)
        keys = pd.util.hash_pandas_object(rows.table[exact].assign(**{SLOT: 0}), index=False)
        task = (keys.to_numpy() % self.tasks).astype(np.int64)
        return rows.partition(np.where(self._in_period(rows), task, -1))

    def _merged(self, parts: list[Records]) -> Records:
        """One task's rows, with each payment once, and a slot on those that are to be scored."""
        met = Records.concat(sorted(parts, key=lambda part: part.arrival[0]))
        stored = met.arrival < self.ledger_rows
        past, new = met.take(np.flatnonzero(stored)), met.take(np.flatnonzero(~stored))
        merged, place = context.merge(past, new, self.spec)
        slot = np.full(len(merged), -1)
        slot[place] = new.arrival - self.ledger_rows
        return replace(merged, table=merged.table.assign(**{SLOT: slot}))
