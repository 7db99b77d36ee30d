"""Bringing MLflow up to date with the workspace. MLflow is slow to load, so only if need be."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fraudops.config.layout import Layout, read_json
from fraudops.config.settings import Settings
from fraudops.config.team import Team
from fraudops.errors import FraudopsError
from fraudops.registry.versions import Registry
from fraudops.tracking import store

log = logging.getLogger(__name__)


def require_server(layout: Layout, team: Team) -> None:
    """That the tracking server answers, and that the model's name there is this workspace's."""
    if team.mlflow:
        from fraudops.tracking.mirror import Mirror, server_errors

        with server_errors(team):
            Mirror(layout, team)


def mirror_results(layout: Layout, settings: Settings, results: Path) -> None:
    # Other costs give the same detector other money figures, and so a run of their own.
    costs = hashlib.sha256(settings.policy.model_dump_json().encode()).hexdigest()[:8]
    leaderboard = [
        entry | {"digest": f"{entry['digest']}-{costs}"}
        for entry in read_json(results / "summary.json")["leaderboard"]
    ]
    store.relocate(layout)
    logged = {entry["digest"] for entry in leaderboard} <= store.mirrored(layout)
    if settings.team.mlflow or not (logged and _aliased(layout)):
        with _mirroring(layout, settings.team):
            from fraudops.tracking.mirror import Mirror

            mirror = Mirror(layout, settings.team)
            for entry in leaderboard:
                mirror.log(entry, settings, str(layout.data_hash()), results)
            mirror.follow_registry()


def mirror_registry(layout: Layout, team: Team) -> None:
    if team.mlflow or not _aliased(layout):
        with _mirroring(layout, team):
            from fraudops.tracking.mirror import Mirror

            Mirror(layout, team).follow_registry()


def mirror_check(layout: Layout, team: Team, result: dict[str, Any], report: Path) -> bool:
    """Says whether MLflow took it."""
    with _mirroring(layout, team):
        from fraudops.tracking.mirror import Mirror

        mirror = Mirror(layout, team)
        mirror.follow_registry()
        mirror.log_check(result, report)
        return True
    return False


def _aliased(layout: Layout) -> bool:
    wanted = Registry.load(layout).aliases.items()
    return all(store.aliased(layout, alias) == (v and v.digest) for alias, v in wanted)


@contextmanager
def _mirroring(layout: Layout, team: Team) -> Iterator[None]:
    """The workspace has changed already, so a server that fails is no reason to fail with it."""
    from filelock import FileLock

    from fraudops.tracking.mirror import server_errors

    try:
        # A rollback doesn't wait for the writer, and the two must not both add a version.
        with FileLock(layout.local / "mirror.lock"), server_errors(team):
            yield
    except FraudopsError as error:
        log.warning("MLflow is behind this workspace until the next `run` or `monitor`. %s", error)
