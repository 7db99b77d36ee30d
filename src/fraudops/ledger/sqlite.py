"""The embedded database: a SQLite file, which the processes of one machine may share."""

import socket
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

from fraudops.config.layout import replacing
from fraudops.errors import FraudopsError
from fraudops.ledger.database import Database, DatabaseError, DatabaseUnavailable, Row

# A commit is on the disk before it returns. It writes whole pages, so those are small.
# What is deleted is overwritten.
_SETUP = (
    "page_size = 1024",
    "journal_mode = WAL",
    "synchronous = FULL",
    "secure_delete = ON",
)
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class SQLite(Database):
    """The file at `path` or, without one, a database in memory."""

    _begin_writing, _begin_reading = "BEGIN IMMEDIATE", "BEGIN"

    def __init__(self, path: Path | None, wait: float = 60) -> None:
        self._name = path.name if path else "The database in memory"
        try:
            self._db = sqlite3.connect(
                path or ":memory:", timeout=wait, check_same_thread=False, isolation_level=None
            )
        except sqlite3.Error as error:
            raise self._failure(error) from None

    @classmethod
    def for_this_machine(cls, path: Path) -> SQLite:
        """Open it for any number of processes here. It is refused if another machine has it open.

        They find one another's commits through shared memory, so two machines would corrupt it.
        """
        owner, here = path.with_name(f"{path.name}-host"), _this_machine()
        if not owner.exists():
            _write(owner, here)
        elif owner.read_text() != here and (alone := cls.alone(path)):
            with closing(alone):
                _write(owner, here)
        if owner.read_text() != here:
            raise FraudopsError(
                f"Another machine has {path.name} open, and SQLite can't be shared between "
                "machines. Work on that one, or set team.decisions_database."
            )
        return cls(path).set_up()

    @classmethod
    def alone(cls, path: Path) -> SQLite | None:
        """Open it and keep every other process out, or give None if one has it open."""
        db = cls(path, wait=0.2)
        try:
            db._db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
        except sqlite3.Error as error:
            db.close()
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise db._failure(error) from None
            return None
        return db

    def set_up(self) -> SQLite:
        for setting in _SETUP:
            self.execute(f"PRAGMA {setting}")
        return self

    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        try:
            return self._db.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from None

    def insert(self, table: str, rows: Iterable[Sequence[object]], on_conflict: str = "") -> None:
        rows = iter(rows)
        if (first := next(rows, None)) is None:
            return
        sql = f"INSERT INTO {table} VALUES ({','.join('?' * len(first))})"
        sql += f" ON CONFLICT {on_conflict}" if on_conflict else ""
        try:
            self._db.executemany(sql, chain([first], rows))
        except sqlite3.Error as error:
            raise self._failure(error) from None

    def define(self, sql: str) -> None:
        self.execute(sql)

    def tables(self) -> list[str]:
        sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
        return [name for (name,) in self.execute(sql)]

    def close(self) -> None:
        self._db.close()

    # The log's format is where the release of format 1 keeps it, and looks for a later one.
    def _format(self, store: str) -> int:
        if store == "decisions":
            return self.execute("PRAGMA user_version")[0][0]
        return super()._format(store)

    def _note_format(self, store: str, number: int) -> None:
        super()._note_format(store, number)
        if store == "decisions":
            self.execute(f"PRAGMA user_version = {number}")

    def _failure(self, error: sqlite3.Error) -> DatabaseError:
        kind = DatabaseUnavailable if isinstance(error, sqlite3.OperationalError) else DatabaseError
        return kind(f"{self._name}: {error}.")


def delete(path: Path) -> None:
    """Remove a database's file, and those that go with it."""
    for ending in ("", "-wal", "-shm", "-host"):
        path.with_name(path.name + ending).unlink(missing_ok=True)


def _this_machine() -> str:
    """Containers have names of their own, but share their machine's kernel and memory."""
    return _BOOT_ID.read_text() if _BOOT_ID.exists() else socket.gethostname()


def _write(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text)
