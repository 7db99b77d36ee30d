"""Runs in MLflow: of pipelines and their trials, of checks, and of comparisons.

Each can be logged again after an interruption.
"""

import json
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag

from fraudops.config.settings import Settings
from fraudops.evaluation.results import Check, Comparison, LeaderboardEntry, Summary
from fraudops.registry.versions import Version
from fraudops.tracking import markdown
from fraudops.tracking.connection import Connection

KEY_TAG = "fraudops.digest"
_NOTE_TAG = "mlflow.note.content"
_WITH_INTERVALS = ("ap", "roc_auc", "money_saved")
_TRIAL_STATUS = {"complete": "FINISHED", "pruned": "KILLED", "fail": "FAILED"}


@dataclass(frozen=True)
class Training:
    """What a leaderboard's runs share."""

    title: str  # such as "version 3"
    folder: Path  # what `evaluate` wrote
    summary: Summary
    settings: Settings
    data_hash: str


def log_pipeline(mlflow: Connection, training: Training, entry: LeaderboardEntry, key: str) -> str:
    """Log a line of the leaderboard as a run, with its trials nested, and give the run's id.

    A finished run with this `key` is kept. One that was cut short is replaced.
    """
    client = mlflow.client
    for run in mlflow.runs(f"tags.`{KEY_TAG}` = '{key}'"):
        if run.info.status == "FINISHED":
            return str(run.info.run_id)
        for part in [*mlflow.runs(f"tags.mlflow.parentRunId = '{run.info.run_id}'"), run]:
            client.delete_run(part.info.run_id)

    name = entry["pipeline"]
    tags = {"pipeline": name, "dvc.data_hash": training.data_hash}
    metrics = {"validation_ap": entry["validation_ap"], "threshold": entry["threshold"]}
    for metric, estimate in entry["test"].items():
        metrics[f"test_{metric}"] = estimate["value"]
        if metric in _WITH_INTERVALS:
            metrics[f"test_{metric}_low"] = estimate["low"]
            metrics[f"test_{metric}_high"] = estimate["high"]
    chosen = name == training.summary["leaderboard"][0]["pipeline"]
    # After an interrupted registration, the version has only the short run of `of_version`.
    is_registered = key == entry["key"]  # an experiment's key is longer
    stand_ins = mlflow.runs(f"tags.`{KEY_TAG}` = '{entry['digest']}'") if is_registered else []
    parent = _start(
        mlflow,
        f"{training.title}: {name}" if chosen else f"{name}, not chosen for {training.title}",
        tags | {KEY_TAG: key},
        _parameters(training, entry),
        metrics,
        entry["started"],
        next(iter(stand_ins), None),
    )
    client.log_inputs(parent, [_dataset(training)])

    for trial in entry["trials"]:
        # A pruned trial saw only some folds, so its AP is not comparable with the others'.
        measured = {"trial_ap": trial["ap"]} if trial["state"] == "complete" else {}
        started = trial["started"]
        child = _start(
            mlflow,
            f"{name} trial {trial['number']}",
            tags | {"mlflow.parentRunId": parent, "state": trial["state"]},
            trial["params"],
            measured | {"seconds": trial["seconds"]},
            started,
        )
        client.set_terminated(child, _TRIAL_STATUS[trial["state"]], _ms(started + trial["seconds"]))
    for artifact in ("curves.svg", "report.html"):
        mlflow.upload(parent, training.folder / artifact)
    client.set_terminated(parent, end_time=_ms(entry["started"] + entry["seconds"]))
    return parent


def _parameters(training: Training, entry: LeaderboardEntry) -> dict[str, Any]:
    settings = training.settings
    params = {"pipeline": entry["pipeline"], "data_hash": training.data_hash, "seed": settings.seed}
    params |= settings.policy.model_dump()  # what the money figures were counted with
    sections = settings.model_dump(mode="json", include={"features", "split", "search"})
    for section, values in sections.items():
        params |= {f"{section}.{name}": value for name, value in values.items()}
    shares = {f"share_{name}": round(share, 3) for name, share in entry["members"].items()}
    return params | (entry["params"] or shares)


def _dataset(training: Training) -> DatasetInput:
    facts = training.summary["data"]
    dataset = Dataset(
        name=f"ledger to {facts['through']}" if facts["through"] else "ledger",
        digest=training.data_hash.removesuffix(".dir"),
        source_type="local",
        source=json.dumps({"uri": "data/snapshot"}),
        profile=json.dumps({"num_rows": facts["rows"], **facts}),
    )
    return DatasetInput(dataset, [InputTag("mlflow.data.context", "training")])


def with_key_prefix(mlflow: Connection, key: str) -> list[Any]:
    """The runs whose keys begin with this one.

    A run's key is its detector's digest, then a digest of the costs, then one of its experiment.
    """
    return mlflow.runs(f"tags.`{KEY_TAG}` LIKE '{key}%'")


def of_version(mlflow: Connection, version: Version) -> str:
    """The id of the run that trained a version. If MLflow lacks that run, a short one is made."""
    if found := with_key_prefix(mlflow, version.digest):
        return str(found[0].info.run_id)
    name = f"version {version.version}: {version.pipeline}"
    params = {"pipeline": version.pipeline, "data_hash": version.data_hash}
    metrics = version.model_dump(include={"validation_ap", "test_ap", "threshold"})
    run_id = _start(mlflow, name, {KEY_TAG: version.digest}, params, metrics, time.time())
    mlflow.client.set_terminated(run_id)
    return run_id


def log_check(mlflow: Connection, result: Check, report: Path) -> str:
    """Log a check as a step of its champion's one monitoring run, and give that run's id."""
    version, now = str(result["model_version"]), time.time()
    if found := mlflow.runs(f"tags.monitored = '{version}'"):
        run_id, step = found[0].info.run_id, int(found[0].data.metrics.get("checks", 0))
    else:
        name = f"version {version}: monitoring"
        run_id, step = _start(mlflow, name, {"monitored": version}, {}, {}, now), 0
    figures = {f"live_{name}": e["value"] for name, e in result["performance"]["metrics"].items()}
    for signal in result["signals"]:
        figures["drift_" + re.sub(r"\W", "_", signal["name"])[:200]] = signal["excess"]
    figures |= {"alarm": result["verdict"] != "ok", "checks": step + 1}
    metrics = [Metric(key, float(value), _ms(now), step) for key, value in figures.items()]
    mlflow.client.log_batch(run_id, metrics, tags=[RunTag("verdict", result["verdict"])])
    mlflow.upload(run_id, report)
    mlflow.client.set_terminated(run_id)
    return str(run_id)


def log_comparison(mlflow: Connection, result: Comparison, key: str, started: float) -> None:
    """A run whose description is the comparison, and whose metrics are the paired differences."""
    if mlflow.runs(f"tags.compared = '{key}' AND attributes.status = 'FINISHED'"):
        return
    first, second = result["first"], result["second"]
    parts = [
        markdown.text(result["summary"]),
        markdown.table(["", first, second, "difference", "95% interval"], result["table"]),
    ]
    if differing := [[name, *values] for name, values in result["settings"].items()]:
        parts.append(markdown.table(["setting", first, second], differing))
    metrics: dict[str, float] = {}
    for name, figure in result["metrics"].items():
        difference = figure["difference"]
        metrics |= {
            f"first_{name}": figure["first"],
            f"second_{name}": figure["second"],
            f"difference_{name}": difference["value"],
            f"difference_{name}_low": difference["low"],
            f"difference_{name}_high": difference["high"],
        }
    tags = {"compared": key, _NOTE_TAG: "\n\n".join(parts)[:5000]}
    params = {"first": first, "second": second, "rows": result["rows"], "frauds": result["frauds"]}
    run_id = _start(mlflow, f"{first} against {second}", tags, params, metrics, started)
    mlflow.client.set_terminated(run_id)


def _start(
    mlflow: Connection,
    name: str,
    tags: dict[str, str],
    params: dict[str, Any],
    metrics: dict[str, float],
    started: float,
    stand_in: Any = None,
) -> str:
    """Begin a run, or carry on in the `stand_in` for it, and give its id."""
    run = stand_in or mlflow.client.create_run(mlflow.experiment, _ms(started), tags, name)
    if stand_in:
        mlflow.client.update_run(run.info.run_id, "RUNNING", name)
        for key, value in tags.items():
            mlflow.client.set_tag(run.info.run_id, key, value)
    mlflow.client.log_batch(
        run.info.run_id,
        [Metric(key, value, _ms(started), 0) for key, value in metrics.items()],
        [Param(key, str(value)) for key, value in params.items()],
    )
    return str(run.info.run_id)


def _ms(seconds: float) -> int:
    return round(seconds * 1000)
