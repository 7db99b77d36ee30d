"""Runs and models in MLflow. Each step can be repeated after an interruption."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mlflow
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from fraudops.config.layout import Layout, replacing
from fraudops.config.settings import Settings
from fraudops.config.team import NAME, Team
from fraudops.errors import FraudopsError, InputError
from fraudops.registry.versions import Registry, Version, model_folder
from fraudops.tracking import store
from fraudops.tracking.store import DIGEST_TAG

_WITH_INTERVALS = ("ap", "roc_auc", "money_saved")
_TRIAL_STATUS = {"complete": "FINISHED", "pruned": "KILLED", "fail": "FAILED"}
_HISTORY_TAG = "fraudops.history"  # of the registry that the model last followed


@contextmanager
def server_errors(team: Team) -> Iterator[None]:
    try:
        yield
    except (MlflowException, OSError) as error:  # an upload raises the errors of `requests`
        if not team.mlflow:
            raise
        cause: BaseException = error
        while deeper := cause.__cause__ or cause.__context__:
            cause = deeper
        why = " ".join(str(cause).split())[:300]
        raise FraudopsError(f"team.mlflow: can't use the server at {team.mlflow}: {why}") from None


@contextmanager
def _impatient() -> Iterator[None]:
    """MLflow retries a dead server for minutes, and takes its limits only from the environment."""
    limits = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}
    added = {name: value for name, value in limits.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def _pages(search: Callable[..., Any], *arguments: Any) -> list[Any]:
    found = list(page := search(*arguments))
    while page.token:
        found += (page := search(*arguments, page_token=page.token))
    return found


class Mirror:
    """The team's tracking server or, without one, the workspace's own store."""

    def __init__(self, layout: Layout, team: Team) -> None:
        self.layout, self.shared = layout, bool(team.mlflow)
        self.name = team.name if self.shared else NAME
        if not self.shared:
            layout.mlruns.mkdir(exist_ok=True)
            if not store.database(layout).exists():
                # MLflow can't open a store whose making was cut short.
                with replacing(store.database(layout)) as draft:
                    mlflow.MlflowClient(f"sqlite:///{draft}")
            store.relocate(layout)
        uri = team.mlflow or store.uri(layout)
        self.client = mlflow.MlflowClient(uri, uri)
        with _impatient():
            self._model(Registry.load(layout))
        if found := self.client.get_experiment_by_name(self.name):
            self.experiment = found.experiment_id
            if found.lifecycle_stage == "deleted":
                self.client.restore_experiment(self.experiment)
        else:
            kind = {"mlflow.experimentKind": "custom_model_development"}  # the UI opens on runs
            artifacts = None if self.shared else store.artifacts(layout)
            self.experiment = self.client.create_experiment(self.name, artifacts, kind)

    def log(self, entry: dict[str, Any], settings: Settings, data_hash: str, results: Path) -> None:
        """One run for a line of the leaderboard, with its trials nested."""
        for run in self._runs(f"tags.`{DIGEST_TAG}` = '{entry['digest']}'"):
            if run.info.status == "FINISHED":
                return
            for part in [*self._runs(f"tags.mlflow.parentRunId = '{run.info.run_id}'"), run]:
                self.client.delete_run(part.info.run_id)

        name = entry["pipeline"]
        tags = {"pipeline": name, "dvc.data_hash": data_hash}
        params = {"pipeline": name, "data_hash": data_hash, "seed": settings.seed}
        params |= settings.policy.model_dump()  # what the money figures were counted with
        params |= entry["params"] or {
            f"share_{m}": round(s, 3) for m, s in entry["members"].items()
        }
        metrics = {"validation_ap": entry["validation_ap"], "threshold": entry["threshold"]}
        for metric, estimate in entry["test"].items():
            metrics[f"test_{metric}"] = estimate["value"]
            if metric in _WITH_INTERVALS:
                metrics |= {f"test_{metric}_{end}": estimate[end] for end in ("low", "high")}
        parent = self._start(name, tags | {DIGEST_TAG: entry["digest"]}, params, metrics)

        for trial in entry["trials"]:
            # A pruned trial saw only some folds, so its AP is not comparable with the others'.
            measured = {"trial_ap": trial["ap"]} if trial["state"] == "complete" else {}
            child = self._start(
                f"{name} trial {trial['number']}",
                tags | {"mlflow.parentRunId": parent, "state": trial["state"]},
                trial["params"],
                measured | {"seconds": trial["seconds"]},
            )
            self.client.set_terminated(child, _TRIAL_STATUS[trial["state"]])
        for artifact in (results / "curves.svg", results / "report.html"):
            self.client.log_artifact(parent, str(artifact))
        self.client.set_terminated(parent)

    def log_check(self, result: dict[str, Any], report: Path) -> None:
        """Each champion has one monitoring run, and each check is a step of it."""
        version = str(result["model_version"])
        found = self._runs(f"tags.monitored = '{version}'")
        tags, name = {"monitored": version}, f"monitor version {version}"
        run_id = found[0].info.run_id if found else self._start(name, tags, {}, {})
        step = int(found[0].data.metrics.get("checks", 0)) if found else 0
        figures = {f"live_{n}": e["value"] for n, e in result["performance"]["metrics"].items()}
        for signal in result["signals"]:
            figures["drift_" + re.sub(r"\W", "_", signal["name"])[:200]] = signal["excess"]
        figures |= {"alarm": result["verdict"] != "ok", "checks": step + 1}
        now = int(time.time() * 1000)
        metrics = [Metric(key, float(value), now, step) for key, value in figures.items()]
        self.client.log_batch(run_id, metrics, tags=[RunTag("verdict", result["verdict"])])
        self.client.log_artifact(run_id, str(report))
        self.client.set_terminated(run_id)

    def _runs(self, condition: str) -> list[Any]:
        return _pages(self.client.search_runs, [self.experiment], condition)

    def _start(
        self, name: str, tags: dict[str, str], params: dict[str, Any], metrics: dict[str, float]
    ) -> str:
        run_id = self.client.create_run(self.experiment, tags=tags, run_name=name).info.run_id
        now = int(time.time() * 1000)
        self.client.log_batch(
            run_id,
            [Metric(key, value, now, 0) for key, value in metrics.items()],
            [Param(key, str(value)) for key, value in params.items()],
        )
        return run_id

    def follow_registry(self) -> None:
        """Add the versions that MLflow lacks, in order, and move the aliases."""
        client, name, registry = self.client, self.name, Registry.load(self.layout)
        if not (model := self._model(registry)):
            tags = {_HISTORY_TAG: registry.history}
            model = client.create_registered_model(name, tags, "Card-fraud detector")
        elif model.tags.get(_HISTORY_TAG) != registry.history:
            client.set_registered_model_tag(name, _HISTORY_TAG, registry.history)
        entries = _pages(client.search_model_versions, f"name = '{name}'")
        numbers = {entry.tags.get("digest"): int(entry.version) for entry in entries}
        newest = max((v.version for v in registry.versions if v.digest in numbers), default=0)
        for version in registry.versions:
            # An older one that is missing was deleted in MLflow, and stays so unless it is in use.
            wanted = version.version > newest or version in registry.aliases.values()
            if wanted and version.digest not in numbers:
                numbers[version.digest] = self._register(version)
        for alias, holder in registry.aliases.items():
            if not holder and alias in model.aliases:
                client.delete_registered_model_alias(name, alias)
            elif holder and int(model.aliases.get(alias, 0)) != numbers[holder.digest]:
                client.set_registered_model_alias(name, alias, str(numbers[holder.digest]))

    def _model(self, registry: Registry) -> Any:
        """The registered model, if there is one. On a server it may be another workspace's."""
        try:
            model = self.client.get_registered_model(self.name)
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise
        if self.shared and not registry.follows(model.tags.get(_HISTORY_TAG, "")):
            raise InputError(
                f"The model {self.name!r} on the tracking server has versions or promotions that "
                "this workspace lacks. If they come from a copy of this workspace, run and push "
                "there, and pull here. Otherwise choose another team.name in params.yaml."
            )
        return model

    def _register(self, version: Version) -> int:
        source, tags = str(model_folder(self.layout, version.digest)), {"digest": version.digest}
        if runs := self._runs(f"tags.`{DIGEST_TAG}` LIKE '{version.digest}%'"):
            run_id = runs[0].info.run_id
        else:  # it was trained before this store was in use
            params = {"pipeline": version.pipeline, "data_hash": version.data_hash}
            metrics = version.model_dump(include={"validation_ap", "test_ap", "threshold"})
            run_id = self._start(f"version {version.version}", tags, params, metrics)
            self.client.set_terminated(run_id)
        if self.shared:
            self.client.log_artifacts(run_id, source, "model")
            source = f"{self.client.get_run(run_id).info.artifact_uri}/model"
        return int(self.client.create_model_version(self.name, source, run_id, tags).version)
