"""MLflow's registered model, kept equal to the workspace's registry."""

from typing import Any

from fraudops.registry.versions import Registry, Version, model_folder
from fraudops.tracking import aliases, card, runs
from fraudops.tracking.connection import HISTORY_TAG, Connection

_ABOUT = (
    "Card-fraud detector. `champion` is the version that scores payments, and `challenger` the one "
    "that the gate is judging. Moving either alias here moves it in fraudops."
)


def follow_registry(mlflow: Connection, registry: Registry) -> dict[str, str]:
    """Add the versions that MLflow lacks, say where each stands, and move the aliases.

    Returns the aliases as they were left.
    """
    client, name = mlflow.client, mlflow.name
    model = mlflow.model() or client.create_registered_model(
        name, {HISTORY_TAG: registry.history}, _ABOUT
    )
    entries = mlflow.versions()
    by_digest = {entry.tags.get("digest"): entry for entry in entries}
    newest = max((v.version for v in registry.versions if v.digest in by_digest), default=0)
    for version in registry.versions:
        # An older one that is missing was deleted in MLflow, and stays so unless it is in use.
        wanted = version.version > newest or version in registry.aliases.values()
        if wanted and version.digest not in by_digest:
            by_digest[version.digest] = _register(mlflow, version)
        if entry := by_digest.get(version.digest):
            _describe(mlflow, entry, version, registry)
    holders = {
        alias: str(by_digest[version.digest].version)
        for alias, version in registry.aliases.items()
        if version
    }
    aliases.place(mlflow, model, holders)
    if model.tags.get(HISTORY_TAG) != registry.history:
        client.set_registered_model_tag(name, HISTORY_TAG, registry.history)
    return holders


def _register(mlflow: Connection, version: Version) -> Any:
    """MLflow numbers its versions itself, so numbers that we have passed over are used up first."""
    client, run_id = mlflow.client, runs.of_version(mlflow, version)
    source = str(model_folder(mlflow.layout, version.digest))
    if mlflow.shared:
        client.log_artifacts(run_id, source, "model")
        source = f"{client.get_run(run_id).info.artifact_uri}/model"
    while True:
        entry = client.create_model_version(mlflow.name, source, run_id, {"digest": version.digest})
        if int(entry.version) >= version.version:
            return entry
        client.delete_model_version(mlflow.name, entry.version)


def _describe(mlflow: Connection, entry: Any, version: Version, registry: Registry) -> None:
    """The description is written once, as people may add to it. What changes is in the tags."""
    client, judgement = mlflow.client, registry.judgement_of(version.version)
    if not entry.description:
        description = card.description(mlflow.layout, version)
        client.update_model_version(mlflow.name, entry.version, description)
    tags = {
        "status": registry.standing(version.version),
        "pipeline": version.pipeline,
        "data_hash": version.data_hash,
        "validation_ap": f"{version.validation_ap:.3f}",
        "test_ap": f"{version.test_ap:.3f}",
    }
    if judgement:
        tags["gate"] = f"against version {judgement.champion}, {judgement.summary}"
    if int(entry.version) != version.version:  # its own number was deleted or taken here
        tags["fraudops_version"] = str(version.version)
    for key, value in tags.items():
        if entry.tags.get(key) != value:
            client.set_model_version_tag(mlflow.name, entry.version, key, value)
    if aliases.REFUSAL_TAG in entry.tags and version.version == registry.champion:
        client.delete_model_version_tag(mlflow.name, entry.version, aliases.REFUSAL_TAG)
