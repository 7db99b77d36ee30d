"""MLflow's registered model, kept equal to the workspace's registry."""

import re
from typing import Any

from fraudops.registry.versions import Registry, Version, model_folder
from fraudops.tracking import aliases, markdown, runs
from fraudops.tracking.connection import HISTORY_TAG, Connection

_ABOUT = (
    "Card-fraud detector. `champion` is the version that scores payments, and `challenger` the one "
    "that the gate is judging. Moving either alias here moves it in fraudops. MLflow's button "
    "*Promote model* doesn't: it only copies a version to another model."
)
_LONGEST_DESCRIPTION = 5000
# These head a description as plain text, because the list of versions shows its start unrendered.
_STATUS_TITLES = {aliases.REFUSAL_TAG: "Not taken up", "status": "Status", "gate": "The gate"}
_HEADING = re.compile(rf"\A(({'|'.join(_STATUS_TITLES.values())}): .*\s*)+")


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
            entries.append(by_digest[version.digest])
    for entry in entries:
        _describe(mlflow, entry, registry.with_digest(entry.tags.get("digest")), registry)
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
    """Add a version under our number for it.

    MLflow numbers versions itself, so any numbers that we have passed over are used up first.
    """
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


def _describe(mlflow: Connection, entry: Any, version: Version | None, registry: Registry) -> None:
    """Update a version's tags, and the status above its description. People may edit the rest."""
    client, name = mlflow.client, mlflow.name
    tags = _tags(entry, version, registry) if version else {}
    refusal = aliases.REFUSAL_TAG
    for key, value in tags.items():
        if entry.tags.get(key) != value:
            client.set_model_version_tag(name, entry.version, key, value)
    if refusal in entry.tags and version and version.version == registry.champion:
        client.delete_model_version_tag(name, entry.version, refusal)
    elif refusal in entry.tags:
        tags[refusal] = entry.tags[refusal]

    status = [
        f"{title}: {markdown.text(tags[key])}"
        for key, title in _STATUS_TITLES.items()
        if key in tags
    ]
    rest = _HEADING.sub("", entry.description or "")
    if version and not rest:
        from fraudops.tracking import card  # slow to load, and a promotion has no need of it

        rest = card.description(mlflow.layout, version)
    description = "".join(f"{line}\n\n" for line in status) + rest
    if description != (entry.description or "") and len(description) <= _LONGEST_DESCRIPTION:
        client.update_model_version(name, entry.version, description)


def _tags(entry: Any, version: Version, registry: Registry) -> dict[str, str]:
    tags = {
        "status": registry.status_of(version.version),
        "pipeline": version.pipeline,
        "data_hash": version.data_hash,
        "validation_ap": f"{version.validation_ap:.3f}",
        "test_ap": f"{version.test_ap:.3f}",
    }
    if judgement := registry.judgement_of(version.version):
        tags["gate"] = f"against version {judgement.champion}, {judgement.summary}"
    if int(entry.version) != version.version:  # its own number was deleted or taken here
        tags["fraudops_version"] = str(version.version)
    return tags
