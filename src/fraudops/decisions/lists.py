"""Named lists of values, such as stolen cards, for rules to look up.

An entry is never rewritten, only ended. So a list can be read as it stands now, for a new payment,
or as it stood at an earlier payment's time. Times are on the transactions' clock.
They are kept in data/lists.db, or in `team.decisions_database`.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fraudops.config.formats import Format
from fraudops.config.layout import Layout
from fraudops.config.settings import Settings
from fraudops.errors import InputError
from fraudops.ledger.database import Database
from fraudops.ledger.homes import Store
from fraudops.ledger.labels import FOREVER
from fraudops.ledger.sqlite import SQLite
from fraudops.ledger.store import Ledger
from fraudops.reading.cards import Cards
from fraudops.reading.cells import text_of

FORMAT = Format("The store of lists", 1)
MOST_ENTRIES = 1_000_000
LONGEST_TEXT = 1000
_FEW = 20_000  # values that are quicker looked up one by one than by reading the whole list
# Each change has the next revision, and stamps the entries that it touches.
_TABLES = """
CREATE TABLE entries (
    number INTEGER PRIMARY KEY, list TEXT NOT NULL, value TEXT NOT NULL, added_at INTEGER NOT NULL,
    until INTEGER NOT NULL, removed_at INTEGER NOT NULL, note TEXT NOT NULL,
    revision INTEGER NOT NULL
);
CREATE INDEX by_value ON entries (list, value);
CREATE INDEX by_revision ON entries (revision, number)
"""
STORE = Store("lists", FORMAT, [_TABLES])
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
    """A workspace's lists, or without its `path`, lists in memory.

    The file is made by the first addition. `settings` stand in for those of params.yaml.
    """

    def __init__(self, path: Path | None, settings: Settings | None = None) -> None:
        self._path, self._settings = path, settings
        self._db = None if path else STORE.prepare(SQLite(None))

    @classmethod
    def of(cls, layout: Layout, settings: Settings) -> Lists:
        return cls(layout.lists, settings)

    @property
    def db(self) -> Database:
        self._db = self._db or STORE.open(*self._home)
        return self._db

    @cached_property
    def _home(self) -> tuple[Path, str | None]:
        assert self._path
        settings = self._settings or Layout(self._path.parents[1]).settings()
        return self._path, settings.team.decisions_database

    @cached_property
    def _cards(self) -> Cards:
        return Ledger(Layout(self._path.parents[1]).ledger).cards if self._path else Cards()

    def _exists(self) -> bool:
        return bool(self._db) or STORE.exists(*self._home)

    def close(self) -> None:
        if self._db:
            self._db.close()

    def add(
        self, name: str, values: Iterable[object], now: int, until: int | None, note: str
    ) -> int:
        """Add all the values or none, and say how many. One that is there gets the new terms.

        Args:
            name: The list's.
            values: Read as a payment's cells are. A card's number is stored as its token.
            now: On the transactions' clock, in microseconds.
            until: When the entries expire, if they do.
            note: Why they are listed.
        """
        entries = self._checked(name, values)
        if len(note) > LONGEST_TEXT:
            raise InputError(f"A note is at most {LONGEST_TEXT:,} characters.")
        if until is not None and until <= now:
            raise InputError("That expiry has passed already, on the transactions' clock.")
        expiry = FOREVER if until is None else until
        with self.db.transaction():
            revision = self.revision() + 1
            self._end(name, entries, now, revision)
            if self.size(name, now) + len(entries) > MOST_ENTRIES:
                raise InputError(f"A list holds at most {MOST_ENTRIES:,} entries.")
            ((last,),) = self.db.execute("SELECT coalesce(max(number), 0) FROM entries")
            terms = (now, expiry, FOREVER, self._cards.within(note, "valid"), revision)
            numbered = enumerate(entries, last + 1)
            self.db.insert("entries", ((n, name, value, *terms) for n, value in numbered))
        return len(entries)

    def remove(self, name: str, values: Iterable[object], now: int) -> int:
        """Says how many of them were on the list."""
        with self.db.transaction():
            return self._end(name, self._checked(name, values), now, self.revision() + 1)

    def erase(self, values: Iterable[str], except_lists: Sequence[str] = ()) -> int:
        """Blank these values' entries, past and present, and say how many there were."""
        if not self._exists():
            return 0
        sql = "UPDATE entries SET value = '', note = '', removed_at = added_at, revision = ?"
        sql += " WHERE list = ? AND value IN ({}) RETURNING 1"
        with self.db.transaction():
            revision, values = self.revision() + 1, list(map(self._cards.text, values))
            names = (name for name in self.names() if name not in except_lists)
            return sum(len(self.db.among(sql, values, [revision, name])) for name in names)

    def revision(self) -> int:
        """It rises with every change."""
        return self.db.execute("SELECT coalesce(max(revision), 0) FROM entries")[0][0]

    def names(self) -> list[str]:
        return [name for (name,) in self._rows("SELECT DISTINCT list FROM entries ORDER BY list")]

    def size(self, name: str, now: int) -> int:
        counted = self._rows(f"SELECT count(*) FROM entries WHERE {_STANDING}", name, now)
        return counted[0][0] if counted else 0

    def entries(self, name: str, now: int, values: Iterable[object], most: int) -> list[Entry]:
        """Those that stand now, the newest first; with `values`, only theirs."""
        sql = f"SELECT value, added_at, until, note FROM entries WHERE {_STANDING}"
        if wanted := self._checked(name, values):
            rows = [row for v in wanted for row in self._rows(f"{sql} AND value = ?", name, now, v)]
        else:
            rows = self._rows(f"{sql} ORDER BY number DESC LIMIT ?", name, now, most)
        return [Entry(*row) for row in rows]

    def holds(self, name: str, value: str, time: int, is_new: bool) -> bool:
        """Whether the list has this value for a payment of that time."""
        return any(_applies(*span, time, is_new) for span in self._spans(name, value))

    def snapshot(self, name: str, values: Sequence[str] | None = None) -> Snapshot:
        """Of the whole list, or of enough of it to answer for these values."""
        sql = "SELECT value, added_at, until, removed_at FROM entries WHERE "
        if values is not None and len(values) <= _FEW and self._exists():
            rows = self.db.among(sql + "list = ? AND value IN ({})", values, [name])
        else:  # joining it to nothing keeps the index out of it, which would be slower
            rows = self._rows(sql + "list || '' = ?", name)
        if self._db and self._db.is_shared:
            self._db.close()  # a server has few connections, and a stream reads anew for each batch
        hashes = pd.util.hash_array(np.array([row[0] for row in rows], object))
        spans = np.array([row[1:] for row in rows], np.int64).reshape(-1, 3)
        order = hashes.argsort()
        return Snapshot(hashes[order], spans[order])

    def _checked(self, name: str, values: Iterable[object]) -> list[str]:
        """As they are stored: each once, in order, and with tokens for card numbers."""
        check_name(name)
        return sorted({self._cards.text(text) for text in _as_texts(values)})

    def _spans(self, name: str, value: str) -> list[tuple[int, int, int]]:
        sql = "SELECT added_at, until, removed_at FROM entries WHERE list = ? AND value = ?"
        return self._rows(sql, name, value)

    def _end(self, name: str, values: list[str], now: int, revision: int) -> int:
        sql = f"UPDATE entries SET removed_at = ?, revision = ? WHERE {_STANDING}"
        sql += " AND value IN ({}) RETURNING 1"
        return len(self.db.among(sql, values, [now, revision, name, now]))

    def _rows(self, sql: str, *values: object) -> list:
        return self.db.execute(sql, values) if self._exists() else []


def check_name(name: object) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"[\w-]{1,64}", name)):
        raise InputError("A list's name is 1 to 64 letters, digits, - or _.")


def _applies(added_at: Any, until: Any, removed_at: Any, time: Any, is_new: Any) -> Any:
    """A new payment meets the list as it stands; an earlier one, as it then stood."""
    stood = (added_at < time) & (time <= removed_at)
    return (time < until) & np.where(is_new, removed_at == FOREVER, stood)


def _as_texts(values: Iterable[object]) -> set[str]:
    """As the same values would be read in a payment."""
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
    return texts
