"""`status` and `results`: where a workspace stands, from its files alone."""

from contextlib import suppress
from typing import Any

from fraudops.config import git
from fraudops.config.layout import Layout, read_json
from fraudops.errors import InputError
from fraudops.registry import experiments
from fraudops.registry.versions import Registry
from fraudops.tracking import store


def status(layout: Layout) -> dict[str, Any]:
    team = layout.settings().team
    store.relocate(layout)
    with suppress(OSError):  # this may be a reader, who can't write here
        git.mend(layout.root)
    registry = Registry.load(layout)
    checks = layout.monitor / "checks.json"
    last = read_json(checks)["checks"][-1] if checks.exists() else None
    return {
        **{role: version and version.model_dump() for role, version in registry.aliases.items()},
        "live": registry.explanation(),
        "changes": [change.model_dump() for change in registry.changes],
        "last_check": last and {k: last[k] for k in ("verdict", "now", "time", "model_version")},
        "data_hash": layout.data_hash(),
        "tracking_uri": team.mlflow or store.uri(layout),
    }


def results(layout: Layout) -> dict[str, Any]:
    """The last run's summary and report, and the version or experiment that its detector is."""
    folder = layout.data / "evaluate"
    if not (folder / "summary.json").exists():
        raise InputError("This workspace has no results. Train with `fraudops run`.")
    summary = read_json(folder / "summary.json")
    digest = summary["leaderboard"][0]["digest"]
    version = Registry.load(layout).with_digest(digest)
    experiment = None if version else experiments.with_digest(layout, digest)
    return {
        **summary,
        "report": str(folder / "report.html"),
        "version": version and version.version,
        "experiment": experiment and experiment.name,
    }
