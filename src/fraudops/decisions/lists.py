"""data/lists.db: named lists of values, such as stolen cards, for rules to look up.

An entry is never rewritten, only ended. So a list can be read as it stands now, for a new payment,
or as it stood at an earlier payment's time. Times are on the transactions' clock.
"""

import re
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fraudops.config.formats import Format
from fraudops.errors import InputError
from fraudops.ledger.labels import FOREVER
from fraudops.reading.cells import text_of

FORMAT = Format("The store of lists", 1)
MOST_ENTRIES = 1_000_000
LONGEST_TEXT = 1000
_FEW = 20_000  # values that are quicker looked up one by one than by reading the whole list
_TABLES = f"""
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS entries (
    list TEXT NOT NULL, value TEXT NOT NULL, added_at INTEGER NOT NULL, until INTEGER NOT NULL,
    removed_at INTEGER NOT NULL, note TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS by_value ON entries (list, value);
PRAGMA user_version = {FORMAT.number};
"""
_STANDING = f"list = ? AND removed_at = {FOREVER} AND until > ?"


class Entry(NamedTuple):
    value: str
    added_at: int
    until: int  # or FOREVER
    note: str


@dataclass(frozen=True)
class Snapshot:
    """One list's entries, past and present, in the order of their values' hashes."""

    hashes: np.ndarray
    spans: np.ndarray  # [entry; added_at, until, removed_at]

    def holds(self, values: np.ndarray, time: np.ndarray, is_new: np.ndarray) -> np.ndarray:
        """`Lists.holds` for many payments."""
        hashes, found = pd.util.hash_array(values), np.zeros(len(values), bool)
        entry, end = self.hashes.searchsorted(hashes), self.hashes.searchsorted(hashes, "right")
        while len(rows := np.flatnonzero(entry < end)):  # a value may have been listed many times
            added_at, until, removed_at = self.spans[entry[rows]].T
            found[rows] |= _applies(added_at, until, removed_at, time[rows], is_new[rows])
            entry += 1
        return found


class Lists:
    """The file is made by the first addition."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._db: sqlite3.Connection | None = None

    def close(self) -> None:
        if self._db:
            self._db.close()

    def add(
        self, name: str, values: Iterable[object], now: int, until: int | None, note: str
    ) -> int:
        """Add all the values or none, and say how many. One that is there gets the new terms."""
        entries = _checked(name, values)
        if len(note) > LONGEST_TEXT:
            raise InputError(f"A note is at most {LONGEST_TEXT:,} characters.")
        if until is not None and until <= now:
            raise InputError("That expiry has passed already, on the transactions' clock.")
        expiry = FOREVER if until is None else until
        with self._open() as db:
            self._end(name, entries, now)
            if self.size(name, now) + len(entries) > MOST_ENTRIES:
                raise InputError(f"A list holds at most {MOST_ENTRIES:,} entries.")
            rows = ((name, value, now, expiry, FOREVER, note) for value in entries)
            db.executemany("INSERT INTO entries VALUES (?,?,?,?,?,?)", rows)
        return len(entries)

    def remove(self, name: str, values: Iterable[object], now: int) -> int:
        """Says how many of them were on the list."""
        with self._open():
            return self._end(name, _checked(name, values), now)

    def names(self) -> list[str]:
        return [name for (name,) in self._rows("SELECT DISTINCT list FROM entries ORDER BY list")]

    def size(self, name: str, now: int) -> int:
        counted = self._rows(f"SELECT count(*) FROM entries WHERE {_STANDING}", name, now)
        return counted[0][0] if counted else 0

    def entries(self, name: str, now: int, values: Iterable[object], most: int) -> list[Entry]:
        """Those that stand now, the newest first; with `values`, only theirs."""
        sql = f"SELECT value, added_at, until, note FROM entries WHERE {_STANDING}"
        if wanted := _checked(name, values):
            rows = [row for v in wanted for row in self._rows(f"{sql} AND value = ?", name, now, v)]
        else:
            rows = self._rows(f"{sql} ORDER BY rowid DESC LIMIT ?", name, now, most)
        return [Entry(*row) for row in rows]

    def holds(self, name: str, value: str, time: int, is_new: bool) -> bool:
        """Whether the list has this value for a payment of that time."""
        return any(_applies(*span, time, is_new) for span in self._spans(name, value))

    def snapshot(self, name: str, values: Sequence[str] | None = None) -> Snapshot:
        """Of the whole list, or of enough of it to answer for these values."""
        if values is not None and len(values) <= _FEW:
            rows = [(value, *span) for value in values for span in self._spans(name, value)]
        else:
            sql = (
                "SELECT value, added_at, until, removed_at FROM entries NOT INDEXED WHERE list = ?"
            )
            rows = self._rows(sql, name)
        hashes = pd.util.hash_array(np.array([row[0] for row in rows], object))
        spans, order = (
            np.array([row[1:] for row in rows], np.int64).reshape(-1, 3),
            hashes.argsort(),
        )
        return Snapshot(hashes[order], spans[order])

    def _spans(self, name: str, value: str) -> list[tuple[int, int, int]]:
        sql = "SELECT added_at, until, removed_at FROM entries WHERE list = ? AND value = ?"
        return self._rows(sql, name, value)

    def _end(self, name: str, values: list[str], now: int) -> int:
        sql = f"UPDATE entries SET removed_at = ? WHERE {_STANDING} AND value = ?"
        return self._open().executemany(sql, ((now, name, now, v) for v in values)).rowcount

    def _rows(self, sql: str, *values: object) -> list:
        if not (self._db or self._path.exists()):
            return []
        return self._open().execute(sql, values).fetchall()

    def _open(self) -> sqlite3.Connection:
        if not self._db:
            db = sqlite3.connect(self._path, timeout=60, check_same_thread=False)
            FORMAT.check(stored := db.execute("PRAGMA user_version").fetchone()[0])
            if not stored:
                db.executescript(_TABLES)
            self._db = db
        return self._db


def check_name(name: object) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"[\w-]{1,64}", name)):
        raise InputError("A list's name is 1 to 64 letters, digits, - or _.")


def _applies(added_at: Any, until: Any, removed_at: Any, time: Any, is_new: Any) -> Any:
    """A new payment meets the list as it stands; an earlier one, as it then stood."""
    stood = (added_at < time) & (time <= removed_at)
    return (time < until) & np.where(is_new, removed_at == FOREVER, stood)


def _checked(name: str, values: Iterable[object]) -> list[str]:
    """As the same values would be read in a payment; each once, in order."""
    check_name(name)
    texts = set()
    for number, value in enumerate(values, start=1):
        if number > MOST_ENTRIES:
            raise InputError(f"A list holds at most {MOST_ENTRIES:,} entries.")
        try:
            text = None if value is None else text_of(value)
        except ValueError as error:
            raise InputError(f"Value {number:,} {error}.") from None
        if text is None or len(text) > LONGEST_TEXT:
            raise InputError(f"Value {number:,} is empty, or over {LONGEST_TEXT:,} characters.")
        texts.add(text)
    return sorted(texts)
