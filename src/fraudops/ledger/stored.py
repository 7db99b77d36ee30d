"""Reading the ledger's tables from whichever segments hold them."""

from collections.abc import Callable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fraudops.ledger import segments
from fraudops.ledger.segments import Receipt, Segment
from fraudops.reading.formats import read_rows


class Part(NamedTuple):
    """A file's share of a table. Rows are counted through the whole table."""

    path: Path
    first: int  # the file's first row
    rows: range  # those that are to be read from it

    def own(self, rows: range) -> range:
        """Those of these rows that it has, by their positions in the file."""
        start, stop = max(rows.start, self.rows.start), min(rows.stop, self.rows.stop)
        return range(start - self.first, max(start, stop) - self.first)


class SegmentReader:
    """Reads the batches that existed when it was opened, even after a compaction moves them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._segments, self.receipts = segments.opened(folder)
        self._starts: dict[str, list[int]] = {}
        self.dropped = max((receipt.dropped for receipt in self.receipts.values()), default=0)

    def add(self, receipt: Receipt, staging: Path) -> None:
        """Take in the next batch, which has just been written to that folder."""
        number = len(self.receipts) + 1
        self.receipts[number], self._starts = receipt, {}
        self.dropped = max(self.dropped, receipt.dropped)
        own = range(number, number + 1)
        self._segments = [*self._segments, Segment(staging / segments.name(own), own, own)]

    def relist(self) -> None:
        """List the segments again, after this process has moved some."""
        self._segments = segments.listed(self._folder)

    @property
    def ends(self) -> list[int]:
        """The last batch of each segment."""
        return [min(segment.used[-1], len(self.receipts)) for segment in self._visible()]

    def starts(self, table: str) -> list[int]:
        """How many of a table's rows come before each batch, and then how many it has."""
        if table not in self._starts:
            sizes = (getattr(receipt, table) for receipt in self.receipts.values())
            self._starts[table] = list(accumulate(sizes, initial=0))
        return self._starts[table]

    def parts(self, table: str) -> Iterator[Part]:
        """The files that hold a table's rows, in order. Dropped batches are left out."""
        starts = self.starts(table)
        for segment in self._visible():
            stop = min(segment.used.stop, len(starts))
            if rows := range(starts[max(segment.used.start - 1, self.dropped)], starts[stop - 1]):
                yield Part(segment.file(table), starts[segment.held.start - 1], rows)

    def transactions(self, columns: list[str], runs: list[range]) -> list[pa.Table]:
        """Read these runs of rows. Each table has only those of the columns that its file has."""

        def read() -> Iterator[pa.Table]:
            for part in self.parts("transactions"):
                for rows in filter(None, map(part.own, runs)):
                    yield read_rows(pq.ParquetFile(part.path), rows, columns)

        return self._retrying(read)

    def take(self, columns: list[str], numbers: np.ndarray) -> list[pa.Table]:
        """As `transactions`, for rows in ascending order. It holds one row group at a time."""

        def read() -> Iterator[pa.Table]:
            for part in self.parts("transactions"):
                low, high = numbers.searchsorted([part.rows.start, part.rows.stop])
                if low < high:
                    yield from _taken(part.path, columns, numbers[low:high] - part.first)

        return self._retrying(read)

    def about(
        self, table: str, batches: slice, column: str, wanted: Callable[[int, int], bool]
    ) -> list[pa.Table]:
        """Some of these batches' `labels` or `decisions`, a row group at a time.

        `wanted` says whether to read a group, given its least and greatest value in `column`.
        """
        first, stop, _ = batches.indices(len(self.receipts))
        given = range(self.starts(table)[first], self.starts(table)[stop])

        def read() -> Iterator[pa.Table]:
            for part in self.parts(table):
                if own := part.own(given):
                    file = pq.ParquetFile(part.path)
                    for group in _groups_where(file, column, wanted):
                        if shared := range(max(group.start, own.start), min(group.stop, own.stop)):
                            yield read_rows(file, shared)

        return self._retrying(read)

    def side_table(self, name: str) -> list[pa.Table]:
        """A side table's rows, as one table for each segment."""
        batches = [n for n, receipt in self.receipts.items() if name in receipt.side_tables]

        def read() -> Iterator[pa.Table]:
            for segment in self._visible():
                if any(number in segment.used for number in batches):
                    yield segment.side_table(name, batches[-1]).drop_columns(segments.BATCH)

        return self._retrying(read)

    def _visible(self) -> list[Segment]:
        return [s for s in self._segments if s.used.start <= len(self.receipts)]

    def _retrying[Result](self, read: Callable[[], Iterator[Result]]) -> list[Result]:
        """Run `read`, and run it again if a compaction removed a file meanwhile."""
        while True:
            before = self._segments
            try:
                return list(read())
            except FileNotFoundError:
                self._segments = segments.listed(self._folder)
                held = self._segments[-1].used[-1] if self._segments else 0
                if self._segments == before or held < len(self.receipts):
                    self._segments = before
                    raise


def _taken(path: Path, columns: list[str], rows: np.ndarray) -> Iterator[pa.Table]:
    file, first = pq.ParquetFile(path), 0
    for number in range(file.num_row_groups):
        size = file.metadata.row_group(number).num_rows
        own = rows[slice(*rows.searchsorted([first, first + size]))] - first
        if len(own):
            group = file.read_row_group(number, columns)
            yield group if len(own) == size else _take(group, own)
        first += size


def _take(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """A batch may have none of the columns that were asked for, and still has its rows."""
    return table.take(rows) if table.num_columns else table.slice(0, len(rows))


def _groups_where(
    file: pq.ParquetFile, column: str, wanted: Callable[[int, int], bool]
) -> Iterator[range]:
    index, first = file.schema_arrow.get_field_index(column), 0
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        span = group.column(index).statistics
        if wanted(span.min, span.max):
            yield range(first, first + group.num_rows)
        first += group.num_rows
