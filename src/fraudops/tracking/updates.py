"""Keeping MLflow and the workspace in step. MLflow is slow to load, so only if need be.

The workspace is the record. Whatever goes wrong in MLflow is a warning, and the next visit catches
up. Only `require_server` raises.
"""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fraudops.config.layout import Layout, read_json
from fraudops.config.settings import Settings
from fraudops.config.team import Team
from fraudops.errors import FraudopsError
from fraudops.registry.versions import Registry
from fraudops.tracking import store
from fraudops.tracking.store import Receipt

if TYPE_CHECKING:
    from fraudops.tracking.connection import Connection

log = logging.getLogger(__name__)
CHECK = "check"  # the key of the monitoring run, among a receipt's
_PATIENCE = 60  # seconds, for another process's visit
_told: dict[Layout, str] = {}  # a fault is told once, however many visits it spoils

Work = Callable[["Connection", Receipt], None]


def require_server(layout: Layout, team: Team) -> None:
    """That the tracking server answers, and that the model's name there is this workspace's."""
    if team.mlflow:
        try:
            from fraudops.tracking.connection import Connection

            Connection(layout, team)
        except FraudopsError:
            raise
        except Exception as error:
            raise FraudopsError(_explained(error, team)) from None


def open_store(layout: Layout, team: Team) -> bool:
    """Make the experiment if it is missing, and say whether MLflow can be used."""
    return _visit(layout, team, lambda mlflow, receipt: None)


def synchronise(layout: Layout, team: Team) -> bool:
    """Take up the aliases that were moved in MLflow, then bring it up to date with the registry.

    Says whether the two are in step.
    """
    if not Registry.load(layout).versions or _in_step(layout, team):
        return True
    return _visit(layout, team, _synchronise)


def log_results(
    layout: Layout, settings: Settings, results: Path, data_hash: str, title: str, registered: bool
) -> None:
    """A run for each line of the leaderboard in `results`. An experiment isn't `registered`."""
    summary = read_json(results / "summary.json")
    suffix = "" if registered else f"-{_digest(title)[:8]}"
    entries = {entry["key"] + suffix: entry for entry in summary["leaderboard"]}

    def work(mlflow: "Connection", receipt: Receipt) -> None:
        from fraudops.tracking import runs

        training = runs.Training(title, results, summary, settings, data_hash)
        ids = {key: runs.log_pipeline(mlflow, training, e, key) for key, e in entries.items()}
        receipt.runs = {key: id for key, id in receipt.runs.items() if key == CHECK} | ids
        receipt.newest = next(iter(ids.values()))
        if registered:
            _synchronise(mlflow, receipt)

    logged = entries.keys() <= Receipt.load(layout, settings.team).runs.keys()
    if not (logged and _in_step(layout, settings.team)):
        _visit(layout, settings.team, work)


def log_check(layout: Layout, team: Team, result: dict[str, Any], report: Path) -> bool:
    """Says whether MLflow took it."""

    def work(mlflow: "Connection", receipt: Receipt) -> None:
        from fraudops.tracking import runs

        receipt.runs[CHECK] = runs.log_check(mlflow, result, report)
        _synchronise(mlflow, receipt)

    return _visit(layout, team, work)


def log_reports(layout: Layout, team: Team, training: dict[str, Path], monitoring: Path) -> None:
    """Replace reports after a change in the registry. `training` has them by results' keys."""

    def work(mlflow: "Connection", receipt: Receipt) -> None:
        from fraudops.tracking import runs

        for key, report in training.items():
            for run in runs.starting_with(mlflow, key):
                mlflow.upload(run.info.run_id, report)
        checked = receipt.runs.get(CHECK)
        if checked and monitoring.exists() and mlflow.runs(f"attributes.run_id = '{checked}'"):
            mlflow.upload(checked, monitoring)
        _synchronise(mlflow, receipt)

    _visit(layout, team, work)


def log_comparison(layout: Layout, team: Team, result: dict[str, Any], started: float) -> None:
    def work(mlflow: "Connection", receipt: Receipt) -> None:
        from fraudops.tracking import runs

        runs.log_comparison(mlflow, result, _digest(repr(result)), started)

    _visit(layout, team, work)


def _synchronise(mlflow: "Connection", receipt: Receipt) -> None:
    from fraudops.tracking import aliases, mirror

    layout, model = mlflow.layout, mlflow.model()
    registry = Registry.load(layout)
    mirrored = model and receipt.registry == _digest(registry.model_dump_json())
    if not (mirrored and aliases.holders(model)) or aliases.moved(model, registry):
        aliases.take_up(mlflow)
        registry = Registry.load(layout)
        mirror.follow_registry(mlflow, registry)
        receipt.registry = _digest(registry.model_dump_json())
    # The stamp comes first, so that a move after this last look changes it.
    stamp, model = store.stamp(layout), mlflow.model()
    receipt.stamp = "" if aliases.moved(model, registry) else stamp
    numbers = [int(entry.version) for entry in model.latest_versions or []]
    receipt.highest = max([receipt.highest, *numbers])


def _in_step(layout: Layout, team: Team) -> bool:
    """Whether neither side has changed since the last visit. A server must always be asked."""
    receipt, registry = Receipt.load(layout, team), Registry.load(layout)
    now = (store.stamp(layout), _digest(registry.model_dump_json()))
    return not team.mlflow and (receipt.stamp, receipt.registry) == now


def _visit(layout: Layout, team: Team, work: Work) -> bool:
    """Do some work in MLflow, and say whether that succeeded."""
    from filelock import FileLock

    try:
        layout.local.mkdir(exist_ok=True)
        # A rollback doesn't wait for the writer, and the two must not both add a version.
        with FileLock(layout.local / "mirror.lock", timeout=_PATIENCE):
            from fraudops.tracking.connection import Connection

            receipt = Receipt.load(layout, team)
            before = receipt.model_copy(deep=True)
            mlflow = Connection(layout, team)
            receipt.experiment = mlflow.experiment
            work(mlflow, receipt)
            if receipt != before:
                receipt.save(layout)
    except (
        Exception
    ) as error:  # of MLflow, its database, the network, or an import after an upgrade
        why = _explained(error, team)
        if _told.get(layout) != why:
            log.warning("MLflow is behind this workspace for now. %s", why)
        _told[layout] = why
        return False
    _told.pop(layout, None)
    return True


def _explained(error: BaseException, team: Team) -> str:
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
