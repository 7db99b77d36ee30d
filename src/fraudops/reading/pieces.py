"""A table that may be larger than memory, read a piece at a time."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from fraudops.config.settings import FileOptions, Query
from fraudops.reading import files, formats
from fraudops.reading.files import Part, Source

log = logging.getLogger(__name__)
ROWS, CELLS, BYTES = 500_000, 20_000_000, 2**26  # the most in a piece
_MOST_WHOLE = 4  # pieces' worth, up to which a table is read whole
_FEWEST_SAMPLED = 100_000
_FIRST_ROWS = 1000  # that a sample has all of, since they show serial numbers
_CONTEXT_ROWS = 5000  # sampled rows that go with every piece; see `Pieces.map`
_PACKING = 8  # about how much larger text is once it is unpacked
_Sampled = tuple[str, pd.DataFrame, np.ndarray]  # of a part: its name, some rows, and their places


class Pieces:
    """Only files are read in pieces, and only if they are large. Those are read twice.

    Attributes:
        is_whole: Whether the table is small enough to be one piece.
        sample: The whole table or, failing that, rows from all through it, in their order.
        rows: How many the table has.
    """

    def __init__(self, source: Source, options: FileOptions, whole: pd.DataFrame | None) -> None:
        self._source, self._options, self.is_whole = source, options, whole is not None
        if whole is None:
            self._draw_sample()
        else:
            self.sample, self.rows = whole, len(whole)

    @classmethod
    def read(cls, source: Source, options: FileOptions) -> Self:
        return cls(source, options, None if is_large(source) else files.read_table(source, options))

    @classmethod
    def of_table(cls, table: pd.DataFrame) -> Self:
        """A table that is in memory already, as one piece."""
        return cls(table, FileOptions(), table)

    def whole(self) -> pd.DataFrame:
        return self.sample if self.is_whole else files.read_table(self._source, self._options)

    def map(
        self, work: Callable[[pd.DataFrame], pd.DataFrame]
    ) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """Each piece, and what `work` makes of it, which must give a row for each row.

        It sees some rows from all through the table too. So whatever settles a value that reads
        two ways, such as 01/02/2025, settles it in every piece alike.
        """
        if self.is_whole:
            yield self.sample, work(self.sample)
            return
        step = len(self.sample) // _CONTEXT_ROWS + 1
        context_rows = np.arange(0, len(self.sample), step)
        first = 0
        for piece in self:
            place = self._places[context_rows]
            outside = (place < first) | (place >= first + len(piece))
            others = self.sample.iloc[context_rows[outside]]
            yield piece, work(files.stacked([piece, others])).iloc[: len(piece)]
            first += len(piece)

    def _parts(self) -> Iterator[Part]:
        return files.in_parts(str(self._source), self._options, ROWS, CELLS, BYTES)

    def __iter__(self) -> Iterator[pd.DataFrame]:
        """The pieces as they are read. Small files are put together."""
        if self.is_whole:
            yield self.sample
            return
        group: list[Part] = []
        for part in self._parts():
            rows = sum(len(table) for _, table in group) + len(part[1])
            if group and (rows > ROWS or rows * part[1].shape[1] > CELLS):
                yield self._joined(group)
                group = []
            group.append(part)
        yield self._joined(group)

    def _joined(self, parts: list[Part]) -> pd.DataFrame:
        return files.joined([self._empty_first_part, *parts], naming_files=self._several)

    def _draw_sample(self) -> None:
        """One row in n, where n doubles whenever that would make too many."""
        kept: list[_Sampled] = []
        self.rows, step = 0, 1

        def thinned(name: str, table: pd.DataFrame, place: np.ndarray) -> _Sampled:
            # By a hash of its place, since the rows may take turns.
            chosen = (pd.util.hash_array(place) % step == 0) | (place < _FIRST_ROWS)
            return name, table.iloc[np.flatnonzero(chosen)], place[chosen]

        for name, table in self._parts():
            kept.append(thinned(name, table, self.rows + np.arange(len(table))))
            self.rows += len(table)
            most = max(min(ROWS, CELLS // max(table.shape[1], 1)), 2 * _FEWEST_SAMPLED)
            while sum(len(place) for *_, place in kept) > most + _FIRST_ROWS:
                step *= 2
                kept = [thinned(*part) for part in kept]
        self._empty_first_part = kept[0][0], kept[0][1].iloc[:0]
        self._several = len({name for name, *_ in kept}) > 1
        self._places = np.concatenate([place for *_, place in kept])
        self.sample = self._joined([(name, table) for name, table, _ in kept])
        log.info(f"Reading {self.rows:,} rows a piece at a time.")


def is_large(source: Source) -> bool:
    """Whether it is read in pieces."""
    if isinstance(source, pd.DataFrame | Query):
        return False
    size = 0.0  # in pieces, roughly
    for name, path in files.listed(Path(source).expanduser()):
        if path.suffix.lower() in formats.PARQUET and path.stat().st_size:
            with formats.opened_parquet(name, path) as file:
                rows, columns = file.metadata.num_rows, file.metadata.num_columns
            size += max(rows / ROWS, rows * columns / CELLS)
        else:
            packed = path.suffix.lower() in (*files.PACKED, ".zip")
            size += path.stat().st_size * (_PACKING if packed else 1) / BYTES
    return size > _MOST_WHOLE
