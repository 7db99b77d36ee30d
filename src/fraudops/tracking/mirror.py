"""Runs and models in MLflow. Each step can be repeated after an interruption."""

import logging
import re
import shutil
import time
from importlib.metadata import version as installed
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
from mlflow.entities import Metric, Param, RunTag

from fraudops.config.layout import Layout, read_json, replacing, write_json
from fraudops.config.registry import model_folder
from fraudops.config.settings import Settings
from fraudops.errors import FraudopsError
from fraudops.tracking import pyfunc, store
from fraudops.tracking.store import DIGEST_TAG, NAME

_WITH_INTERVALS = ("ap", "roc_auc", "money_saved")
_TRIAL_STATUS = {"complete": "FINISHED", "pruned": "KILLED", "fail": "FAILED"}


class Mirror:
    def __init__(self, layout: Layout) -> None:
        layout.mlruns.mkdir(exist_ok=True)
        if not store.database(layout).exists():
            # MLflow can't open a store whose making was cut short.
            with replacing(store.database(layout)) as draft:
                mlflow.MlflowClient(f"sqlite:///{draft}")
        store.relocate(layout)
        self.layout = layout
        self.client = mlflow.MlflowClient(store.uri(layout), store.uri(layout))
        if found := self.client.get_experiment_by_name(NAME):
            self.experiment = found.experiment_id
            if found.lifecycle_stage == "deleted":
                self.client.restore_experiment(self.experiment)
        else:
            kind = {"mlflow.experimentKind": "custom_model_development"}  # the UI opens on runs
            self.experiment = self.client.create_experiment(NAME, store.artifacts(layout), kind)

    def log(self, entry: dict[str, Any], settings: Settings, data_hash: str, results: Path) -> str:
        """One run for a line of the leaderboard, with its trials nested. Returns the run's id."""
        for run in self._runs(f"tags.`{DIGEST_TAG}` = '{entry['digest']}'"):
            if run.info.status == "FINISHED":
                return run.info.run_id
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
        return parent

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
        return self.client.search_runs([self.experiment], condition, max_results=50_000)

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

    def register(self, source: Path, digest: str, run_id: str, sample: pd.DataFrame) -> int:
        """Store the detector, prove that it loads back and scores, and register it."""
        folder = model_folder(self.layout, digest)
        shutil.rmtree(folder, ignore_errors=True)
        # It warns of an environment without pip, such as uv makes, though nothing here needs pip.
        logging.getLogger("mlflow.utils.environment").setLevel(logging.ERROR)
        mlflow.pyfunc.save_model(
            folder,
            loader_module=pyfunc.__name__,
            data_path=str(source),
            pip_requirements=[f"fraudops=={installed('fraudops')}"],
        )
        scored = mlflow.pyfunc.load_model(str(folder)).predict(sample)
        if not scored["fraud_probability"].between(0, 1).all():
            raise FraudopsError("The stored detector doesn't give probabilities.")

        if not self.client.search_registered_models(f"name = '{NAME}'"):
            self.client.create_registered_model(NAME, description="Card-fraud detector")
        found = self.client.search_model_versions(f"name = '{NAME}' and tag.digest = '{digest}'")
        entry = (
            found[0]
            if found
            else self.client.create_model_version(
                NAME, str(folder), run_id, tags={"digest": digest}
            )
        )
        number = int(entry.version)
        manifest = folder / "data" / "detector" / "detector.json"
        write_json(manifest, read_json(manifest) | {"version": number})
        return number
