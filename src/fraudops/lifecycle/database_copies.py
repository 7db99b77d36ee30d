"""Copies of the decision log and the other databases, each as of one moment, while they are in use.

What is in PostgreSQL is copied to the SQLite file that it would otherwise be in. A restored
workspace moves that file into its database, as any workspace does.
"""

import shutil
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from fraudops.config.layout import Layout
from fraudops.errors import FraudopsError
from fraudops.ledger.database import Database, Row
from fraudops.ledger.homes import Store
from fraudops.ledger.sqlite import SQLite
from fraudops.lifecycle import workspace_files

CHECKPOINT = "data/stream/checkpoint"
_TRIES, _ROWS_AT_ONCE = 100, 10_000


def make(layout: Layout, stores: Mapping[Path, Store], folder: Path) -> None:
    """Copy every database, and the stream's checkpoint.

    Args:
        layout: The workspace.
        stores: Those that may be in PostgreSQL, by the paths that they have in SQLite.
        folder: Where the copies go, under the names that they have in the workspace.
    """

    def target(path: Path) -> Path:
        copy = folder / path.relative_to(layout.root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        return copy

    address = layout.settings().team.decisions_database
    shared = stores if address else {}
    with ExitStack() as stack:
        # Opening a store moves its file, if it still has one, so the files are listed afterwards.
        opened = {
            path: stack.enter_context(closing(store.open(path, address)))
            for path, store in shared.items()
        }
        files = [p for _, p in workspace_files.walk(layout.data) if workspace_files.is_sqlite(p)]
        # The log goes last, as the others point into it or pass their entries on to it.
        for path in (*files, *layout.mlruns.glob("*.db")):
            if path != layout.decision_log and path.exists():
                with closing(workspace_files.connect(path)) as file, _reading(file):
                    _copy_file(file, target(path))
        for path in sorted(opened, key=lambda path: path == layout.decision_log):
            with _with_checkpoint(layout, partial(_snapshot, opened[path]), folder):
                _export(opened[path], stores[path], target(path))
        if layout.decision_log in files:
            log = stack.enter_context(closing(workspace_files.connect(layout.decision_log)))
            with _with_checkpoint(layout, partial(_reading, log), folder):
                _copy_file(log, target(layout.decision_log))


@contextmanager
def _with_checkpoint(
    layout: Layout, view: Callable[[], AbstractContextManager[None]], folder: Path
) -> Iterator[None]:
    """Hold a view of a database, and copy the stream's checkpoint as it was at that moment.

    Were the checkpoint and the log of different moments, the restored stream would skip payments.
    """
    for _ in range(_TRIES):
        before = dict(workspace_files.walk(layout.root / CHECKPOINT))
        with view():
            after = dict(workspace_files.walk(layout.root / CHECKPOINT))
            if before == after and _try_copy(before, folder / CHECKPOINT):
                yield
                return
    raise FraudopsError("The stream's checkpoint never stood still. Try again.")


def _try_copy(files: Mapping[str, Path], folder: Path) -> bool:
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(FileNotFoundError):  # Spark has just renamed or removed one
        for name, path in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, folder / name)
        return True
    return False


@contextmanager
def _reading(file: sqlite3.Connection) -> Iterator[None]:
    file.execute("BEGIN")
    with file:
        file.execute("SELECT count(*) FROM sqlite_master").fetchall()  # the view begins here
        yield


@contextmanager
def _snapshot(db: Database) -> Iterator[None]:
    with db.snapshot():
        db.tables()  # the view begins here
        yield


def _copy_file(file: sqlite3.Connection, target: Path) -> None:
    with closing(sqlite3.connect(target)) as copy:
        file.backup(copy)


def _export(db: Database, store: Store, target: Path) -> None:
    with closing(store.prepare(SQLite(target).set_up())) as copy, copy.transaction():
        for table in {*copy.tables()} - {"formats"}:
            columns = [name for _, name, *_ in copy.execute(f"PRAGMA table_info({table})")]
            for rows in _row_batches(db, table, numbered=columns[0] == "number"):
                copy.insert(table, rows, "DO NOTHING")


def _row_batches(db: Database, table: str, numbered: bool) -> Iterator[list[Row]]:
    if not numbered:  # those are small
        yield db.execute(f"SELECT * FROM {table}")
        return
    sql = f"SELECT * FROM {table} WHERE number > ? ORDER BY number LIMIT ?"
    last = -1
    while rows := db.execute(sql, [last, _ROWS_AT_ONCE]):
        last = rows[-1][0]
        yield rows
