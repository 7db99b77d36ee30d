"""Adding discovered entities to a spec, and their columns to a history."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from fraudops.features.spec import FeatureSpec
from fraudops.ledger.history import History
from fraudops.reading import derivation
from fraudops.reading.schema import Kind
from fraudops.tuning.discovery import parts
from fraudops.tuning.discovery.keys import Confirmed


@dataclass(frozen=True)
class Entity:
    name: str
    sql: str | None  # none for a column of text that is an entity as it is
    columns: tuple[str, ...]  # that it holds whole
    share: float  # by which it lowered the log loss

    @classmethod
    def all_of(cls, keys: Sequence[Confirmed], table: pd.DataFrame) -> list[Entity]:
        found: list[Entity] = []
        for key in keys:
            first, *rest = key.parts
            columns = tuple(part.name for part in key.parts if part.is_column)
            if not rest and columns and first.is_text:
                found.append(cls(first.name, None, columns, key.share))
            else:
                name = parts.name_for(key.parts, [*table, *(entity.name for entity in found)])
                found.append(cls(name, _as_text(key), columns, key.share))
        return found

    def __str__(self) -> str:
        made = f" = {self.sql}" if self.sql else ""
        return (
            f"Found the entity {self.name}{made}. "
            f"Its known fraud lowers the log loss of the newer validation rows by {self.share:.0%}."
        )


def _as_text(key: Confirmed) -> str:
    """Whatever reads the SQL, an entity must come out as text."""
    first, *rest = key.parts
    if not first.is_text:
        first = replace(first, sql=f"CAST({first.sql} AS TEXT)")
    return parts.as_sql([first, *rest])


def following(spec: FeatureSpec, found: Sequence[Entity], kinds: dict[str, Kind]) -> FeatureSpec:
    """The spec with these entities, in a table that has these columns."""
    derive = spec.roles.derive | {entity.name: entity.sql for entity in found if entity.sql}
    roles = spec.roles.model_copy(update={"derive": derive})
    own: dict[str, Kind] = {entity.name: "text" for entity in found}
    needed = spec.kinds | own
    made_id = [name for name in roles.derive if name == roles.id]
    sources = derivation.sources_of([*needed, *made_id], roles, kinds | own)
    return spec.model_copy(
        update={
            "roles": roles,
            "found": tuple(own),
            "kinds": needed,
            "sources": {} if sources.keys() == needed.keys() else sources,
        }
    )


def with_columns(spec: FeatureSpec, history: History) -> History:
    """The history, with a column for each of the spec's discovered entities."""
    lacking = tuple(name for name in spec.found if name not in history.table)
    if not lacking:
        return history
    made = derivation.of(spec.roles, spec.inputs, lacking)
    return replace(history, table=made.complete(history.table, lacking, {}))
