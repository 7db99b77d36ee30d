"""Finding rows by their time or their id, at a cost that hardly grows with the ledger.

Rows keep their numbers and their values, so what is learnt of a run of them holds for good. It is
kept in .fraudops/index/, which any reader fills and anyone may delete. The newest rows, too few for
a run, are looked at directly.
"""

import hashlib
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from fraudops.config.layout import Layout, replacing
from fraudops.config.settings import Roles
from fraudops.ledger import clock
from fraudops.ledger.labels import FOREVER, NO_TIME
from fraudops.ledger.store import Ledger
from fraudops.reading.schema import event_times

BLOCK = 2**16  # rows that share an earliest and a latest time; also the shortest run
_PLACE_BITS = 21  # an entry's low bits hold the id's position in its run; the rest, its hash
_PLACE = np.uint64(2**_PLACE_BITS - 1)
_READ_AT_ONCE = 4  # blocks


class Times:
    """When a ledger's payments happened. Times are in microseconds; without a time column, 0."""

    def __init__(self, ledger: Ledger, roles: Roles) -> None:
        self._ledger, self._roles = ledger, roles

    def between(self, start: int = NO_TIME, end: int = FOREVER) -> np.ndarray:
        """The numbers of the rows from one time to another, both included, in ascending order."""
        found = [np.arange(0)]
        for first, stop, earliest, latest in self._blocks.tolist():
            if start <= earliest and latest <= end:
                found.append(np.arange(first, stop))
            elif start <= latest and earliest <= end:
                times = self._of(range(first, stop))
                found.append(first + np.flatnonzero((start <= times) & (times <= end)))
        return np.concatenate(found)

    def first_from(self, start: int) -> int:
        """The first row whose time is this or later; the number of rows if there is none."""
        for first, stop, _, latest in self._blocks.tolist():
            if latest >= start:
                return int(first + np.argmax(self._of(range(first, stop)) >= start))
        return self._ledger.rows

    @cached_property
    def newest(self) -> np.ndarray:
        """The times that "now" depends on, as `clock.present` and `clock.Clock` take them."""
        newest, blocks = np.zeros(0, np.int64), self._blocks
        for first, stop, _, latest in blocks[np.argsort(-blocks[:, 3])].tolist():
            if len(newest) == clock.NEWEST and latest <= newest[0]:
                break
            newest = clock.newest(np.append(newest, self._of(range(first, stop))))
        return newest

    @property
    def earliest(self) -> int:
        return int(self._blocks[:, 2].min())

    @cached_property
    def _blocks(self) -> np.ndarray:
        """For each block: its first row, the row after its last, its earliest and latest time."""
        runs = _summaries(self._ledger, self._roles, self._roles.time, "times", self._summary)
        return np.concatenate([summary for _, summary in runs])

    def _summary(self, run: range) -> np.ndarray:
        blocks = []
        for piece in _cut(run, _READ_AT_ONCE * BLOCK):
            times = self._of(piece)
            for block in _cut(piece, BLOCK):
                own = times[block.start - piece.start : block.stop - piece.start]
                blocks.append((block.start, block.stop, own.min(), own.max()))
        return np.array(blocks, np.int64)

    def _of(self, rows: range) -> np.ndarray:
        table = self._ledger.transactions(self._roles, filter(None, [self._roles.time]), [rows])
        return event_times(table, self._roles)


class Ids:
    """Which row has which id, for a ledger with an id column. Keep it for repeated questions."""

    def __init__(self, ledger: Ledger, roles: Roles) -> None:
        self._ledger, self._roles, self._column = ledger, roles, str(roles.id)
        self._runs = list(_summaries(ledger, roles, roles.id, "ids", self._entries))

    def find(self, ids: pd.Series | list[str]) -> np.ndarray:
        """Each id's row number, or -1. Only those that are found cost a reading of the ledger."""
        sought = _objects(ids) if isinstance(ids, pd.Series) else np.array(ids, object)
        hashes, numbers = _hashes(sought), np.full(len(sought), -1)
        order = np.argsort(hashes)
        lowest, asked, rows = hashes[order], [], []
        for run, entries in self._runs:
            first = entries.searchsorted(lowest)
            met = np.flatnonzero((entries.take(first, mode="clip") ^ lowest) <= _PLACE)
            while len(met):  # several ids may share a hash
                asked.append(order[met])
                rows.append(run.start + (entries[first[met]] & _PLACE).astype(np.int64))
                first[met] += 1
                met = met[first[met] < len(entries)]
                met = met[(entries[first[met]] ^ lowest[met]) <= _PLACE]
        if rows:
            place, row = np.concatenate(asked), np.concatenate(rows)
            stored = self._ledger.fetch(self._roles, [self._column], row)[self._column]
            same = _objects(stored) == sought[place]
            numbers[place[same]] = row[same]
        return numbers

    def row_of(self, id: str) -> int:
        """`find` for one id, which takes microseconds if the ledger lacks it."""
        lowest = _hashes(np.array([id], object))[0]
        for _, entries in self._runs:
            place = entries.searchsorted(lowest)
            if place < len(entries) and entries[place] ^ lowest <= _PLACE:
                return int(self.find([id])[0])
        return -1

    def _entries(self, run: range) -> np.ndarray:
        pieces = (
            self._ledger.transactions(self._roles, [self._column], [piece])[self._column]
            for piece in _cut(run, _READ_AT_ONCE * BLOCK)
        )
        hashes = np.concatenate([_hashes(_objects(ids)) for ids in pieces])
        return np.sort(hashes | np.arange(len(run), dtype=np.uint64))


def forget(ledger: Ledger) -> None:
    """Delete the index. Readers make it again as they need it."""
    shutil.rmtree(_folder(ledger), ignore_errors=True)


def _objects(ids: pd.Series) -> np.ndarray:
    return ids.to_numpy(object, na_value="")


def _hashes(ids: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(ids, categorize=False) & ~_PLACE


def _cut(rows: range, size: int) -> Iterator[range]:
    return (rows[first : first + size] for first in range(0, len(rows), size))


def _folder(ledger: Ledger) -> Path:
    return Layout(ledger.folder.parents[1]).local / "index"


def _summaries(
    ledger: Ledger, roles: Roles, column: str | None, kind: str, make: Callable[[range], np.ndarray]
) -> Iterator[tuple[range, np.ndarray]]:
    """Runs that cover the ledger, each with what `make` says of that column in it.

    Their lengths are powers of two, longest first, so a row is looked at only a few times ever.
    """
    recipe = ledger.derivation(roles).recipe(filter(None, [column])), roles.time_unit
    written = ledger.files.starts("transactions")[-1]
    first, size = 0, 2**_PLACE_BITS
    while size >= BLOCK:
        if first + size > written:
            size //= 2
            continue
        if run := range(max(first, ledger.kept.start), first + size):
            stamp = hashlib.sha256(repr((recipe, _origin(ledger, run))).encode()).hexdigest()[:16]
            path = _folder(ledger) / f"{kind}-{run.start}-{run.stop}-{stamp}.npy"
            yield run, _cached(path, run, make)
        first += size
    if rest := range(max(first, ledger.kept.start), ledger.rows):
        yield rest, make(rest)


def _origin(ledger: Ledger, run: range) -> tuple[list[int | None], int]:
    """What tells these rows from those of any other ledger, and from themselves once erased."""
    starts = np.array(ledger.files.starts("transactions"))
    first, last = starts.searchsorted([run.start, run.stop - 1], "right")
    erased = (run.start <= ledger.erased) & (ledger.erased < run.stop)
    return [ledger.batches[n].checksum for n in range(first, last + 1)], int(erased.sum())


def _cached(path: Path, run: range, make: Callable[[range], np.ndarray]) -> np.ndarray:
    with suppress(OSError, ValueError, EOFError):
        return np.asarray(np.load(path, mmap_mode="r"))
    summary = make(run)
    with suppress(OSError):  # a reader may have no right to write, or no room
        path.parent.mkdir(parents=True, exist_ok=True)
        own = path.with_name(f".{uuid.uuid4().hex}")  # another thread may be at the same run
        with replacing(own) as draft, draft.open("wb") as file:
            np.save(file, summary)
        own.replace(path)
        for other in path.parent.glob(f"{path.name.partition('-')[0]}-*"):
            first, stop = map(int, other.name.split("-")[1:3])
            if run.start <= first and stop <= run.stop and stop - first < len(run):
                other.unlink()
    return summary
