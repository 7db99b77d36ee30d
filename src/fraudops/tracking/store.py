"""The workspace's own MLflow store, and what we know of a store without loading MLflow."""

import logging
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from fraudops.config.layout import Layout, write_json
from fraudops.config.team import NAME, Team

log = logging.getLogger(__name__)
_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def database(layout: Layout) -> Path:
    return layout.mlruns / "mlflow.db"


def uri(layout: Layout) -> str:
    return f"sqlite:///{database(layout)}"


def artifacts(layout: Layout) -> str:
    return str(layout.mlruns / "artifacts")


def stamp(layout: Layout) -> str:
    """A text that changes whenever anyone writes to the store, and when it is moved or copied."""
    files = (path.stat() for path in sorted(layout.mlruns.glob("mlflow.db*")))
    with suppress(FileNotFoundError):  # a journal, which has just gone
        return repr([uri(layout), *((s.st_ino, s.st_ctime_ns, s.st_size) for s in files)])
    return "changing"


class SyncState(BaseModel):
    """What MLflow held after our last update. It saves the seconds that MLflow takes to load."""

    address: str = ""
    stamp: str = ""  # of the workspace's own store
    registry: str = ""  # a digest of the registry that it mirrored
    experiment: str = ""
    highest: int = 0  # the highest version number, whoever registered it
    runs: dict[str, str] = {}  # the ids of the newest runs, by their keys
    newest: str = ""  # the id of the last chosen pipeline's run

    @classmethod
    def load(cls, layout: Layout, team: Team) -> Self:
        """The saved state or, if that is of another server or unreadable, an empty one."""
        address = f"{team.mlflow} {team.name}" if team.mlflow else "own"
        with suppress(FileNotFoundError, ValueError):
            found = cls.model_validate_json((layout.local / "mlflow.json").read_bytes())
            if found.address == address:
                return found
        return cls(address=address)

    def save(self, layout: Layout) -> None:
        write_json(layout.local / "mlflow.json", self.model_dump())


def relocate(layout: Layout) -> None:
    """Point the store's paths at this folder.

    Otherwise a moved workspace would lose its models, and a copy would use the original's. MLflow
    keeps absolute paths and has no call to change them, so this is done in SQL.
    """
    if not database(layout).exists():
        return
    try:
        with closing(sqlite3.connect(database(layout), timeout=5)) as db, db:
            query = "SELECT artifact_location FROM experiments WHERE name = ?"
            stored = db.execute(query, [NAME]).fetchone()
            if not stored or stored[0] == artifacts(layout):
                return
            for table, column in _PATH_COLUMNS:
                db.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"old": f"{Path(stored[0]).parent}/", "new": f"{layout.mlruns}/"},
                )
    except sqlite3.Error as error:
        log.warning("Can't check the paths in mlruns/mlflow.db: %s", error)
