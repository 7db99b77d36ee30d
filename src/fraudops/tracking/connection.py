"""A connection to the team's tracking server or, without one, to the workspace's own store."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mlflow
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from fraudops.config.layout import Layout, replacing
from fraudops.config.team import NAME, Team
from fraudops.errors import InputError
from fraudops.registry.versions import Registry
from fraudops.tracking import store

HISTORY_TAG = "fraudops.history"  # of the registry that the model last followed


class Connection:
    """The workspace's experiment and registered model, which have the same `name`."""

    def __init__(self, layout: Layout, team: Team) -> None:
        self.layout, self.shared = layout, bool(team.mlflow)
        self.name = team.name if self.shared else NAME
        if not self.shared:
            _prepare_own_store(layout)
        uri = team.mlflow or store.uri(layout)
        self.client = mlflow.MlflowClient(uri, uri)
        with _short_timeouts():
            self.model()
        if found := self.client.get_experiment_by_name(self.name):
            self.experiment = found.experiment_id
            if found.lifecycle_stage == "deleted":
                self.client.restore_experiment(self.experiment)
        else:
            kind = {"mlflow.experimentKind": "custom_model_development"}  # the UI opens on runs
            artifacts = None if self.shared else store.artifacts(layout)
            self.experiment = self.client.create_experiment(self.name, artifacts, kind)

    def model(self) -> Any:
        """The registered model, if there is one. On a server it may be another workspace's."""
        try:
            model = self.client.get_registered_model(self.name)
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise
        if self.shared and not Registry.load(self.layout).follows(model.tags.get(HISTORY_TAG, "")):
            raise InputError(
                f"The model {self.name!r} on the tracking server has versions or promotions that "
                "this workspace lacks. If they come from a copy of this workspace, share and push "
                "there, and pull and adopt here. Otherwise choose another team.name in params.yaml."
            )
        return model

    def upload(self, run_id: str, file: Path) -> None:
        """Add a file to a run's artifacts.

        The client's own call caches a run's folder by its id, which a copy of a workspace shares.
        """
        folder = self.client.get_run(run_id).info.artifact_uri
        get_artifact_repository(folder, self.client.tracking_uri).log_artifact(str(file))

    def versions(self) -> list[Any]:
        """Every version of the registered model."""
        return _all_pages(self.client.search_model_versions, f"name = '{self.name}'")

    def runs(self, condition: str) -> list[Any]:
        """Every run of the experiment that meets a condition in MLflow's search syntax."""
        return _all_pages(self.client.search_runs, [self.experiment], condition)


def _prepare_own_store(layout: Layout) -> None:
    layout.mlruns.mkdir(exist_ok=True)
    if not store.database(layout).exists():
        # MLflow can't open a store whose making was cut short, nor make two at one path.
        with layout.scratch() as folder, replacing(store.database(layout)) as draft:
            mlflow.MlflowClient(f"sqlite:///{folder / 'mlflow.db'}")
            shutil.copyfile(folder / "mlflow.db", draft)
    store.database(layout).open("rb").close()  # MLflow would try an unreadable one for minutes
    store.relocate(layout)


@contextmanager
def _short_timeouts() -> Iterator[None]:
    """Give up on a dead server in seconds. MLflow takes its limits only from the environment."""
    limits = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}
    added = {name: value for name, value in limits.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def _all_pages(search: Callable[..., Any], *arguments: Any) -> list[Any]:
    page = search(*arguments)
    found = list(page)
    while page.token:
        page = search(*arguments, page_token=page.token)
        found += page
    return found
