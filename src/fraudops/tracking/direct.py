"""The workspace's own MLflow store by SQL, for a change of champion and nothing else.

Loading MLflow would be most of the time that a rollback takes. This has the few calls of
`Connection` and of its client that such a change makes, so the same code drives either. The tables
are MLflow 3's, and a test holds the two to the same result.
"""

import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from fraudops.config.layout import Layout
from fraudops.config.team import NAME
from fraudops.tracking import store


class OwnStore:
    name, shared = NAME, False

    def __init__(self, layout: Layout, db: sqlite3.Connection) -> None:
        self.layout, self._db, self.client = layout, db, self

    def model(self) -> Any:
        return SimpleNamespace(
            aliases=dict(self._of_model("SELECT alias, version FROM registered_model_aliases")),
            tags=dict(self._of_model("SELECT key, value FROM registered_model_tags")),
        )

    def versions(self) -> list[Any]:
        tags = self._of_model("SELECT version, key, value FROM model_version_tags")
        rows = self._of_model("SELECT version, description, current_stage FROM model_versions")
        return [
            SimpleNamespace(
                version=version,
                description=description,
                tags={key: value for own, key, value in tags if own == version},
            )
            for version, description, stage in rows
            if stage != "Deleted_Internal"
        ]

    def upload_to_runs(self, file: Path, key: str | None = None, run_id: str | None = None) -> None:
        """To the run with this id, or those whose keys begin with this one."""
        found = self._db.execute(
            "SELECT DISTINCT artifact_uri FROM runs JOIN tags USING (run_uuid) "
            "WHERE lifecycle_stage = 'active' AND (run_uuid = ? OR (key = ? AND value LIKE ?))",
            [run_id, store.KEY_TAG, key and f"{key}%"],
        )
        for (folder,) in found.fetchall():
            if Path(folder).is_relative_to(self.layout.mlruns):
                Path(folder).mkdir(parents=True, exist_ok=True)
                shutil.copy(file, folder)

    def set_registered_model_tag(self, name: str, key: str, value: str) -> None:
        self._put("registered_model_tags", name=name, key=key, value=value)

    def set_registered_model_alias(self, name: str, alias: str, version: str) -> None:
        self._put("registered_model_aliases", name=name, alias=alias, version=int(version))

    def delete_registered_model_alias(self, name: str, alias: str) -> None:
        query = "DELETE FROM registered_model_aliases WHERE name = ? AND alias = ?"
        self._db.execute(query, [name, alias])

    def set_model_version_tag(self, name: str, version: int, key: str, value: str) -> None:
        self._put("model_version_tags", name=name, version=version, key=key, value=value)

    def delete_model_version_tag(self, name: str, version: int, key: str) -> None:
        query = "DELETE FROM model_version_tags WHERE name = ? AND version = ? AND key = ?"
        self._db.execute(query, [name, version, key])

    def update_model_version(self, name: str, version: int, description: str) -> None:
        self._db.execute(
            "UPDATE model_versions SET description = ?, last_updated_time = ? "
            "WHERE name = ? AND version = ?",
            [description, round(time.time() * 1000), name, version],
        )

    def _of_model(self, select: str) -> list[Any]:
        return self._db.execute(f"{select} WHERE name = ?", [self.name]).fetchall()

    def _put(self, table: str, **values: object) -> None:
        columns, places = ", ".join(values), ", ".join("?" * len(values))
        self._db.execute(f"REPLACE INTO {table} ({columns}) VALUES ({places})", [*values.values()])


@contextmanager
def opened(layout: Layout) -> Iterator[OwnStore]:
    """All that the block changes is one transaction."""
    with closing(sqlite3.connect(store.database(layout), timeout=5)) as db, db:
        db.execute("BEGIN IMMEDIATE")
        yield OwnStore(layout, db)
