"""Where a store lives: in its file or, with `team.decisions_database`, in PostgreSQL."""

import gc
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from fraudops.config.formats import Format
from fraudops.config.layout import Layout
from fraudops.errors import FraudopsError, InputError
from fraudops.ledger import sqlite
from fraudops.ledger.database import Database, Row
from fraudops.ledger.postgres import WRITERS_LOCK, PostgreSQL
from fraudops.ledger.sqlite import SQLite
from fraudops.ledger.store import Ledger

PATIENCE = 120.0  # seconds
_ROWS_AT_ONCE = 10_000
_ALIKE_ANYWHERE = ("formats", "policies")  # tables whose rows can't contradict another database's


@dataclass(frozen=True)
class Store:
    """A group of tables that is migrated and moved together. See `Database.migrate`."""

    name: str
    format: Format
    steps: Sequence[str]
    lock: int = WRITERS_LOCK  # in PostgreSQL, the writers of stores with the same one take turns

    def prepare(self, db: Database) -> Database:
        db.migrate(self.name, self.format, self.steps)
        return db

    def exists(self, path: Path, address: str | None) -> bool:
        """Whether there may be anything to read."""
        return bool(address) or path.exists() or _forwarding_note(path).exists()

    def open(self, path: Path, address: str | None, patience: float = PATIENCE) -> Database:
        """Open the store: in PostgreSQL if there is an `address`, or else in the file at `path`.

        With an address, an existing file is first moved into PostgreSQL. `patience` is the timeout
        for PostgreSQL, in seconds.
        """
        note = _forwarding_note(path)
        if not address:
            if note.exists() and not path.exists():
                raise InputError(
                    f"{self.format.store} has moved to PostgreSQL. Name it in "
                    "team.decisions_database or FRAUDOPS_TEAM_DECISIONS_DATABASE, and leave "
                    "team.enabled on."
                )
            return self.prepare(SQLite.for_this_machine(path))
        with closing(PostgreSQL(address, PATIENCE)) as db:
            if not any(path.parent.glob(f"*{note.suffix}")):
                _claim(db, Ledger(Layout(path.parents[1]).ledger))
            self.prepare(db)
            if path.exists():
                self._move(path, db)
        if not note.exists():
            note.touch()
        return PostgreSQL(address, patience, self.lock)

    def _move(self, path: Path, db: PostgreSQL) -> None:
        """Cut short, it can be run again. A copy of a file that was moved is only deleted."""
        with db.keeping_writers_out():
            if not path.exists():  # another process has just moved it
                return
            gc.collect()  # this process's own connections, which it has finished with
            file = SQLite.alone(path)
            if not file:
                raise FraudopsError(
                    f"{path.name} can't move to PostgreSQL while it is in use. Stop the scorer, "
                    "the stream and the desk, and start them again."
                )
            with closing(file):
                with db.transaction():
                    self._copy(self.prepare(file), db, path.name)
                _forwarding_note(path).touch()
                sqlite.delete(path)

    def _copy(self, file: Database, db: Database, name: str) -> None:
        own = sorted({*file.tables()} - {*_ALIKE_ANYWHERE})
        filled = [table for table in own if _has_rows(file, table)]
        digest = hashlib.sha256()
        for table in filled:
            for rows in _pieces(file, table):
                digest.update(repr(rows).encode())
        db.define("CREATE TABLE IF NOT EXISTS moved (digest TEXT PRIMARY KEY)")
        if db.execute("SELECT 1 FROM moved WHERE digest = ?", [digest.hexdigest()]):
            return
        if filled and any(_has_rows(db, table) for table in {*own} & {*db.tables()}):
            raise InputError(
                f"data/{name} and team.decisions_database both hold entries, and not the same. "
                "Name an empty database, or move the file away."
            )
        for (sql,) in file.execute("SELECT sql FROM sqlite_master WHERE sql NOT NULL"):
            kind = "TABLE" if sql.startswith("CREATE TABLE") else "INDEX"
            db.define(sql.replace(kind, f"{kind} IF NOT EXISTS", 1))
        for table in file.tables():
            for rows in _pieces(file, table):
                db.insert(table, rows, "DO NOTHING")
        db.insert("moved", [[digest.hexdigest()]])


def _claim(db: Database, ledger: Ledger) -> None:
    """Record or check which workspace owns the database, so that none drains another's log."""
    ours = f"{ledger.rows} rows of {sorted(ledger.stored_kinds)}"
    with db.transaction():
        db.define("CREATE TABLE IF NOT EXISTS owner (ledger TEXT NOT NULL)")
        if not (owner := db.execute("SELECT ledger FROM owner")):
            db.insert("owner", [[ours]])
        elif owner != [(ours,)]:
            raise InputError(
                "team.decisions_database belongs to another workspace. Name an empty one or, if "
                "this is a copy of that workspace, copy its data/*.moved too."
            )


def _forwarding_note(path: Path) -> Path:
    """The marker file that stops a command without the address from starting an empty store."""
    return path.with_suffix(".moved")


def _has_rows(db: Database, table: str) -> bool:
    return bool(db.execute(f"SELECT 1 FROM {table} LIMIT 1"))


def _pieces(file: Database, table: str) -> Iterator[list[Row]]:
    sql, last = f"SELECT rowid, * FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?", -1
    while rows := file.execute(sql, [last, _ROWS_AT_ONCE]):
        last = rows[-1][0]
        yield [row[1:] for row in rows]
