"""An alias that a person moves in MLflow moves in the workspace too.

A tag on the model says where we last put each alias. That tells a person's move from an alias that
is only behind the workspace.
"""

import logging
from typing import Any

from fraudops.config.layout import Layout, timestamp
from fraudops.errors import FraudopsError
from fraudops.registry.versions import Registry, Version
from fraudops.tracking.connection import HISTORY_TAG, Connection

log = logging.getLogger(__name__)
ALIASES = ("champion", "challenger")
REFUSAL_TAG = "alias_refused"
_NOBODY = "none"


def holders(model: Any) -> dict[str, str]:
    """The number of the version that has each of our aliases."""
    return {alias: str(model.aliases[alias]) for alias in ALIASES if alias in model.aliases}


def place(mlflow: Connection, model: Any, wanted: dict[str, str]) -> None:
    """Put the aliases on the `wanted` versions, and take them off any others.

    While one moves, its tag names both places, so that a kill isn't mistaken for a person's move.
    """
    client, name = mlflow.client, mlflow.name
    for alias in ALIASES:
        tag = f"fraudops.{alias}"
        old, new = holders(model).get(alias, _NOBODY), wanted.get(alias, _NOBODY)
        if old != new:
            client.set_registered_model_tag(name, tag, f"{old} {new}")
            if new == _NOBODY:
                client.delete_registered_model_alias(name, alias)
            else:
                client.set_registered_model_alias(name, alias, new)
        if old != new or model.tags.get(tag) != new:
            client.set_registered_model_tag(name, tag, new)


def moved(model: Any, registry: Registry) -> dict[str, str | None]:
    """The aliases that a person has moved, each with its new version, or None if deleted."""
    now = holders(model)
    moves = {}
    for alias in ALIASES:
        placed = _placed(model, alias, registry)
        if placed and now.get(alias, _NOBODY) not in placed:
            moves[alias] = now.get(alias)
    return moves


def _placed(model: Any, alias: str, registry: Registry) -> list[str]:
    """The versions on which we may have left an alias: one, or two if we were moving it."""
    if tag := model.tags.get(f"fraudops.{alias}"):
        return list(tag.split())
    # The first release left no such tag, but its history tells the champion.
    then = registry.champion_at(model.tags.get(HISTORY_TAG, ""))
    return [str(then)] if then and alias == "champion" and alias in model.aliases else []


def apply_moves(mlflow: Connection) -> None:
    """Follow each move in the registry, or say on the version's page why that can't be."""
    layout, model = mlflow.layout, mlflow.model()
    registry = Registry.load(layout)
    moves = moved(model, registry) if model else {}
    if not moves:
        return
    entries = {str(entry.version): entry for entry in mlflow.versions()}
    by_digest = {version.digest: version for version in registry.versions}
    ours = {number: by_digest.get(entry.tags.get("digest")) for number, entry in entries.items()}
    for alias, number in moves.items():
        placed, version = _placed(model, alias, registry), ours.get(str(number))
        try:
            if registry.find(alias) not in [version, *map(ours.get, placed)]:
                raise FraudopsError(
                    f"the {alias} changed in the workspace too, before this was seen. Move it again"
                )
            if number and not version:
                raise FraudopsError("this version wasn't registered by the workspace")
            _move(layout, alias, version)
        except FraudopsError as error:
            why = f"{timestamp()}: the alias {alias} was put back, as {error}."
            page = number or placed[-1]
            log.warning("MLflow's version %s: %s", page, why)
            if page in entries:
                mlflow.client.set_model_version_tag(mlflow.name, page, REFUSAL_TAG, why[:2000])


def _move(layout: Layout, alias: str, version: Version | None) -> None:
    from fraudops.tracking import smoke_test

    if version:
        smoke_test.require_usable(layout, version)
    elif alias == "champion":
        raise FraudopsError("a detector must be live. Move the alias instead of deleting it")
    number = version.version if version else None
    registry = Registry.update(layout, lambda latest: latest.after_alias_move(alias, number))
    log.warning("%s was moved in MLflow. %s", alias, registry.explanation())
