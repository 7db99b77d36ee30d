"""Rows that repeat an earlier one, in any piece of a table. They get that one's answer."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fraudops.config.settings import Roles
from fraudops.distributed.pieces import Pieces
from fraudops.ledger import identity


@dataclass(frozen=True)
class Repeats:
    """Rows are named by their places in the whole table."""

    rows: np.ndarray  # ascending
    firsts: np.ndarray  # the row that each repeats

    @classmethod
    def find(cls, tables: Pieces, columns: list[str], roles: Roles) -> Repeats:
        """Find the repeats. Only the ids' hashes, and the rows that share one, come to the driver.

        Args:
            tables: Pieces of the table, each paired with its first row's place.
            columns: Those that tell one payment from another. Without the id, nothing repeats.
            roles: The workspace's.
        """
        if roles.id not in columns:
            return cls(np.arange(0), np.arange(0))

        def hashes(piece: tuple[int, pd.DataFrame]) -> np.ndarray:
            ids = piece[1][roles.id]
            return pd.util.hash_pandas_object(ids, index=False, categorize=False).to_numpy()

        def suspects(piece: tuple[int, pd.DataFrame]) -> pd.DataFrame:
            first, table = piece
            placed = table[columns].set_axis(first + np.arange(len(table)))
            return placed[np.isin(hashes(piece), twice)]

        every = pd.Index(np.concatenate(tables.each(hashes)))
        twice = every[every.duplicated()].to_numpy()
        if not len(twice):
            return cls(np.arange(0), np.arange(0))
        table = pd.concat(tables.each(suspects))
        rows = table.index.to_numpy()
        firsts = rows[identity.first_copies(table, columns, roles)]
        return cls(rows[firsts != rows], firsts[firsts != rows])

    def without(self, piece: tuple[int, pd.DataFrame]) -> tuple[int, pd.DataFrame]:
        """A piece less its repeats, paired with its first row's place among the distinct rows."""
        first, table = piece
        distinct = ~np.isin(first + np.arange(len(table)), self.rows)
        return first - int(self.rows.searchsorted(first)), table[distinct]

    def restored(self, results: Iterator[pd.DataFrame], edges: list[int]) -> Iterator[pd.DataFrame]:
        """The distinct rows' results, with the repeats put back. `edges` bound the whole pieces."""
        repeated: list[pd.DataFrame] = []
        for result, start, end in zip(results, edges[:-1], edges[1:], strict=True):
            source = np.arange(start, end)  # for each row, the one whose answer it gets
            own = (start <= self.rows) & (self.rows < end)
            result = result.set_axis(np.setdiff1d(source, self.rows))
            source[self.rows[own] - start] = self.firsts[own]
            yield pd.concat([*repeated, result]).loc[source].reset_index(drop=True)
            repeated.append(result[result.index.isin(self.firsts)])
