"""What the decision log and the lists ask of a database, whether SQLite or PostgreSQL.

Write SQL that both understand, with `?` for each value, and tables with SQLite's four types:
INTEGER, REAL, TEXT and BLOB.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import islice
from typing import Any

from fraudops.config.formats import Format
from fraudops.errors import FraudopsError

Row = tuple[Any, ...]
_KEYS_AT_ONCE = 900


class DatabaseError(FraudopsError):
    """A statement failed, and its transaction had no effect. The message quotes no value."""


class DatabaseUnavailable(DatabaseError):
    """The database can't be reached, or can't write. A commit under way may have been made."""


class Database(ABC):
    """One connection, for one thread at a time."""

    is_shared = False  # between machines
    _begin_writing: str
    _begin_reading: str
    _in_transaction = False

    @abstractmethod
    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        """Run one statement, and give its rows. A change belongs inside `transaction`."""

    @abstractmethod
    def insert(self, table: str, rows: Iterable[Sequence[object]], on_conflict: str = "") -> None:
        """Add whole rows. `on_conflict` is what follows ON CONFLICT, such as "DO NOTHING"."""

    @abstractmethod
    def define(self, sql: str) -> None:
        """Run one statement that makes or alters a table or an index."""

    @abstractmethod
    def tables(self) -> list[str]:
        """The names of the database's tables."""

    @abstractmethod
    def close(self) -> None:
        """End the connection."""

    def among(self, sql: str, keys: Iterable[object], before: Sequence[object] = ()) -> list[Row]:
        """Run a statement for any number of keys, in chunks, and return all its rows.

        Args:
            sql: A statement with `IN ({})` where the keys go.
            keys: The values for that list.
            before: The values of any `?` that comes before the list.
        """
        keys, rows = iter(keys), []
        while some := list(islice(keys, _KEYS_AT_ONCE)):
            rows += self.execute(sql.format(",".join("?" * len(some))), [*before, *some])
        return rows

    def transaction(self) -> AbstractContextManager[None]:
        """For a `with` block, in which no one else writes. It is recorded whole or not at all.

        A block inside another is part of the outer one.
        """
        return self._block(self._begin_writing)

    def snapshot(self) -> AbstractContextManager[None]:
        """For a `with` block that reads the database as of one moment, and holds up no writer."""
        return self._block(self._begin_reading)

    @contextmanager
    def _block(self, begin: str) -> Iterator[None]:
        if self._in_transaction:
            yield
            return
        self.execute(begin)
        self._in_transaction = True
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            with suppress(DatabaseError):  # the failure may have ended it already
                self.execute("ROLLBACK")
            raise
        finally:
            self._in_transaction = False

    def migrate(self, store: str, format: Format, steps: Sequence[str]) -> None:
        """Bring one store's tables to today's format.

        Args:
            store: Its name among those that share the database.
            format: The format that this release writes.
            steps: For each format from 1, the statements that lead to it, with `;` between them.
        """
        stored = self._format(store)
        format.check(stored)
        if stored == format.number:
            return
        with self.transaction():
            for step in steps[self._format(store) :]:
                for statement in step.split(";"):
                    self.define(statement)
            self._note_format(store, format.number)

    def _format(self, store: str) -> int:
        if "formats" not in self.tables():
            return 0
        found = self.execute("SELECT number FROM formats WHERE store = ?", [store])
        return found[0][0] if found else 0

    def _note_format(self, store: str, number: int) -> None:
        self.define("CREATE TABLE IF NOT EXISTS formats (store TEXT PRIMARY KEY, number INTEGER)")
        self.insert("formats", [(store, number)], "(store) DO UPDATE SET number = excluded.number")
