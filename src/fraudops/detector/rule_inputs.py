"""What the rules and costs read of a table.

Their columns follow params.yaml as it is now, and the detector's follow it as it was at training.
So a typed table carries both, and marks theirs with a prefix.
"""

import logging
from collections.abc import Iterable

import numpy as np
import pandas as pd

from fraudops.config.settings import Kind, Notation, Roles
from fraudops.decisions.rule_features import Wanted
from fraudops.features.spec import FeatureSpec
from fraudops.ledger.store import Ledger
from fraudops.reading import schema

log = logging.getLogger(__name__)
_PREFIX = "\0rule "


def typed(
    raw: pd.DataFrame, columns: dict[str, Kind], ledger: Ledger, roles: Roles, notation: Notation
) -> pd.DataFrame:
    """These columns of a user's table, marked. One that it lacks is missing in every row."""
    if not columns:
        return pd.DataFrame(index=raw.index)
    found = ledger.derivation(roles).typed(raw, [], columns, notation, ledger.lookups)
    if lacking := {name: kind for name, kind in columns.items() if name not in found}:
        log.warning("Rules or costs read %s, which the table lacks.", ", ".join(lacking))
        blank = pd.DataFrame(dict.fromkeys(lacking), raw.index, dtype="str")
        found = found.assign(**schema.conform(blank, lacking))
    return marked(found, columns)


def marked(table: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
    """These columns, under names that none of the detector's can have."""
    return table[list(columns)].add_prefix(_PREFIX)


def shared(wanted: Wanted, detector: FeatureSpec) -> Wanted | None:
    """The same features among the detector's own, if it has them all. They need no second pass."""
    places = {feature.name: place for place, feature in enumerate(detector.features())}
    if wanted.spec.settings != detector.settings or wanted.columns.keys() - places.keys():
        return None
    return Wanted(detector, {name: places[name] for name in wanted.columns})


def facts(table: pd.DataFrame, features: Iterable[tuple[Wanted, np.ndarray]]) -> pd.DataFrame:
    """A table's marked columns under their own names, and the rules' features for its rows."""
    own = {name.removeprefix(_PREFIX): table[name] for name in table if name.startswith(_PREFIX)}
    for wanted, numbers in features:
        own |= {name: numbers[:, place].astype(float) for name, place in wanted.columns.items()}
    return pd.DataFrame(own, table.index)
