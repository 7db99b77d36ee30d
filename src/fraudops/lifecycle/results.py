"""`status` and `results`: where a workspace stands, from its files alone."""

from contextlib import suppress
from typing import Any, TypedDict

from fraudops.config import git
from fraudops.config.layout import Layout, read_json
from fraudops.errors import InputError
from fraudops.evaluation.results import SUMMARY, Check, Summary, read_summary
from fraudops.registry import experiments
from fraudops.registry.versions import Registry
from fraudops.tracking import store


class LastCheck(TypedDict):
    verdict: str
    now: str  # on the transactions' clock
    time: str  # when the check ran
    model_version: int


class Status(TypedDict):
    champion: dict[str, Any] | None  # the fields of a `registry.versions.Version`
    challenger: dict[str, Any] | None
    live: str  # which version is live, and why
    changes: list[dict[str, Any]]  # the fields of each `registry.versions.Change`, oldest first
    last_check: LastCheck | None
    data_hash: str | None  # of the snapshot that was last validated
    tracking_uri: str


class Results(Summary, Status):
    report: str  # its path
    version: int | None  # that the detector is, if it was registered
    experiment: str | None  # that it was kept as, if it wasn't


class Monitored(Check, Status):
    """What `Workspace.monitor` returns: the check, and the status after any retraining."""


def status(layout: Layout) -> Status:
    """Where the workspace stands. It also corrects MLflow's paths and DVC's settings."""
    team = layout.settings().team
    store.relocate(layout)
    with suppress(OSError):  # this may be a reader, who can't write here
        git.remove_no_scm(layout.root)
    registry = Registry.load(layout)
    champion, challenger = registry.find("champion"), registry.find("challenger")
    return Status(
        champion=champion.model_dump() if champion else None,
        challenger=challenger.model_dump() if challenger else None,
        live=registry.explanation(),
        changes=[change.model_dump() for change in registry.changes],
        last_check=_last_check(layout),
        data_hash=layout.data_hash(),
        tracking_uri=team.mlflow or store.uri(layout),
    )


def results(layout: Layout) -> Results:
    """The last run's summary and report, with the workspace's status."""
    folder = layout.data / "evaluate"
    if not (folder / SUMMARY).exists():
        raise InputError("This workspace has no results. Train with `fraudops run`.")
    summary = read_summary(folder)
    digest = summary["leaderboard"][0]["digest"]
    version = Registry.load(layout).with_digest(digest)
    experiment = None if version else experiments.with_digest(layout, digest)
    return {
        **summary,
        "report": str(folder / "report.html"),
        "version": version.version if version else None,
        "experiment": experiment.name if experiment else None,
        **status(layout),
    }


def _last_check(layout: Layout) -> LastCheck | None:
    path = layout.monitor / "checks.json"
    if not path.exists():
        return None
    last = read_json(path)["checks"][-1]
    return LastCheck(
        verdict=last["verdict"],
        now=last["now"],
        time=last["time"],
        model_version=last["model_version"],
    )
