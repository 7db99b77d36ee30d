"""Keeping MLflow and the workspace in step. MLflow is slow to load, so only if need be.

The workspace is the record. Whatever goes wrong in MLflow is a warning, and the next update catches
up. Only `require_server` raises.
"""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from fraudops.config.layout import Layout
from fraudops.config.settings import Settings
from fraudops.config.team import Team
from fraudops.errors import FraudopsError
from fraudops.evaluation.results import Check, Comparison, read_summary
from fraudops.registry.versions import Registry
from fraudops.tracking import store
from fraudops.tracking.store import SyncState

if TYPE_CHECKING:
    from fraudops.tracking.connection import Connection

log = logging.getLogger(__name__)
CHECK = "check"  # the key of the monitoring run, in `SyncState.runs`
_LOCK_SECONDS = 60  # seconds, for another process's update
_last_warning: dict[Layout, str] = {}  # a fault is told once, however many updates it spoils

Work = Callable[["Connection", SyncState], None]


def require_server(layout: Layout, team: Team) -> None:
    """Raise unless the tracking server answers, and the model's name there is this workspace's."""
    if team.mlflow:
        try:
            from fraudops.tracking.connection import Connection

            Connection(layout, team)
        except FraudopsError:
            raise
        except Exception as error:
            raise FraudopsError(_explanation(error, team)) from None


def open_store(layout: Layout, team: Team) -> bool:
    """Make the experiment if it is missing, and say whether MLflow can be used."""
    return _update(layout, team, lambda mlflow, state: None)


def synchronise(layout: Layout, team: Team) -> bool:
    """Take up the aliases that were moved in MLflow, then bring it up to date with the registry.

    Says whether the two are in step.
    """
    if not Registry.load(layout).versions or _in_step(layout, team):
        return True
    return _update(layout, team, _synchronise)


def log_results(
    layout: Layout, settings: Settings, results: Path, data_hash: str, title: str, registered: bool
) -> None:
    """Log a run for each line of a leaderboard, unless they are there already.

    Args:
        layout: The workspace.
        settings: Those that it was trained with.
        results: A folder that `evaluate` wrote.
        data_hash: DVC's hash of the training data.
        title: What the runs' names begin with, such as "version 3".
        registered: False for an experiment, which leaves the registered model alone.
    """
    summary = read_summary(results)
    suffix = "" if registered else f"-{_digest(title)[:8]}"
    entries = {entry["key"] + suffix: entry for entry in summary["leaderboard"]}

    def work(mlflow: Connection, state: SyncState) -> None:
        from fraudops.tracking import runs

        training = runs.Training(title, results, summary, settings, data_hash)
        ids = {key: runs.log_pipeline(mlflow, training, e, key) for key, e in entries.items()}
        state.runs = {key: id for key, id in state.runs.items() if key == CHECK} | ids
        state.newest = next(iter(ids.values()))
        if registered:
            _synchronise(mlflow, state)

    logged = entries.keys() <= SyncState.load(layout, settings.team).runs.keys()
    if not (logged and _in_step(layout, settings.team)):
        _update(layout, settings.team, work)


def log_check(layout: Layout, team: Team, result: Check, report: Path) -> bool:
    """Log a check as a step of the champion's monitoring run, and say whether that succeeded."""

    def work(mlflow: Connection, state: SyncState) -> None:
        from fraudops.tracking import runs

        state.runs[CHECK] = runs.log_check(mlflow, result, report)
        _synchronise(mlflow, state)

    return _update(layout, team, work)


def log_reports(layout: Layout, team: Team, training: dict[str, Path], monitoring: Path) -> None:
    """Replace the runs' copies of the reports, after a change in the registry.

    Args:
        layout: The workspace.
        team: Its servers.
        training: Each training report, by the key of the result that it describes.
        monitoring: The monitoring report, which may not exist yet.
    """

    def work(mlflow: Connection, state: SyncState) -> None:
        from fraudops.tracking import runs

        for key, report in training.items():
            for run in runs.with_key_prefix(mlflow, key):
                mlflow.upload(run.info.run_id, report)
        checked = state.runs.get(CHECK)
        if checked and monitoring.exists() and mlflow.runs(f"attributes.run_id = '{checked}'"):
            mlflow.upload(checked, monitoring)
        _synchronise(mlflow, state)

    _update(layout, team, work)


def log_comparison(layout: Layout, team: Team, result: Comparison, started: float) -> None:
    """Log a comparison as a run that began at `started`, unless it is there already."""

    def work(mlflow: Connection, state: SyncState) -> None:
        from fraudops.tracking import runs

        runs.log_comparison(mlflow, result, _digest(repr(result)), started)

    _update(layout, team, work)


def _synchronise(mlflow: Connection, state: SyncState) -> None:
    from fraudops.tracking import aliases, mirror

    layout, model = mlflow.layout, mlflow.model()
    registry = Registry.load(layout)
    mirrored = model and state.registry == _digest(registry.model_dump_json())
    has_aliases = mirrored and aliases.holders(model)
    if not has_aliases or aliases.moved(model, registry):
        aliases.apply_moves(mlflow)
        registry = Registry.load(layout)
        mirror.follow_registry(mlflow, registry)
        state.registry = _digest(registry.model_dump_json())
    # The stamp comes first, so that a move after this last look changes it.
    stamp, model = store.stamp(layout), mlflow.model()
    state.stamp = "" if aliases.moved(model, registry) else stamp
    numbers = [int(entry.version) for entry in model.latest_versions or []]
    state.highest = max([state.highest, *numbers])


def _in_step(layout: Layout, team: Team) -> bool:
    """Whether neither side has changed since the last update. A server must always be asked."""
    state, registry = SyncState.load(layout, team), Registry.load(layout)
    now = (store.stamp(layout), _digest(registry.model_dump_json()))
    return not team.mlflow and (state.stamp, state.registry) == now


def _update(layout: Layout, team: Team, work: Work) -> bool:
    """Do some work in MLflow, and say whether that succeeded."""
    from filelock import FileLock

    try:
        layout.local.mkdir(exist_ok=True)
        # A rollback doesn't wait for the writer, and the two must not both add a version.
        with FileLock(layout.local / "mirror.lock", timeout=_LOCK_SECONDS):
            from fraudops.tracking.connection import Connection

            state = SyncState.load(layout, team)
            before = state.model_copy(deep=True)
            mlflow = Connection(layout, team)
            state.experiment = mlflow.experiment
            work(mlflow, state)
            if state != before:
                state.save(layout)
    except Exception as error:  # of MLflow, its database, the network, or an import
        why = _explanation(error, team)
        if _last_warning.get(layout) != why:
            log.warning("MLflow is behind this workspace for now. %s", why)
        _last_warning[layout] = why
        return False
    _last_warning.pop(layout, None)
    return True


def _explanation(error: BaseException, team: Team) -> str:
    if isinstance(error, FraudopsError):
        return str(error)
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    why = " ".join(str(error).split())[:400] or type(error).__name__
    if team.mlflow:
        return f"team.mlflow: can't use the server at {team.mlflow}: {why}"
    return (
        f"Can't use mlruns/mlflow.db: {why.rstrip('.')}. After an upgrade of MLflow, run "
        "`mlflow db upgrade sqlite:///mlruns/mlflow.db`. If the file is damaged, move it away: "
        "the versions are then entered in a new one."
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
