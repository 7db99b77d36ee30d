"""MLflow's SQLite file, for the few things that can't wait seconds for MLflow to load."""

import sqlite3
from contextlib import closing
from pathlib import Path

from fraudops.config.layout import Layout
from fraudops.config.team import NAME

DIGEST_TAG = "fraudops.digest"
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


def _query(layout: Layout, sql: str, *values: str) -> list[str]:
    if not database(layout).exists():
        return []
    with closing(sqlite3.connect(database(layout), timeout=30)) as db:
        try:
            return [value for (value,) in db.execute(sql, values)]
        except sqlite3.OperationalError:  # MLflow hasn't finished making its tables
            return []


def mirrored(layout: Layout) -> set[str]:
    """The digests of the results that have a finished run."""
    sql = "SELECT value FROM tags JOIN runs USING (run_uuid) WHERE key = ? AND status = 'FINISHED'"
    return set(_query(layout, sql, DIGEST_TAG))


def aliased(layout: Layout, alias: str) -> str | None:
    """The digest of the detector that has the alias."""
    sql = (
        "SELECT value FROM registered_model_aliases JOIN model_version_tags USING (name, version) "
        "WHERE name = ? AND alias = ? AND key = 'digest'"
    )
    return next(iter(_query(layout, sql, NAME, alias)), None)


def relocate(layout: Layout) -> None:
    """Point the store at this folder. MLflow keeps absolute paths and has no call to change them,
    so a moved workspace would lose its models, and a copy would use the original's."""
    stored = _query(layout, "SELECT artifact_location FROM experiments WHERE name = ?", NAME)
    if not stored or stored[0] == artifacts(layout):
        return
    paths = {"old": f"{Path(stored[0]).parent}/", "new": f"{layout.mlruns}/"}
    with closing(sqlite3.connect(database(layout), timeout=30)) as db, db:
        for table, column in _PATH_COLUMNS:
            db.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column}, 1, length(:old)) = :old",
                paths,
            )
