"""A look inside a detector: the features that it sees, and how much each topic counts."""

import numpy as np
import pandas as pd

from fraudops.config.layout import Layout, read_json
from fraudops.detector import context
from fraudops.detector.detector import IMPORTANCES, Detector
from fraudops.errors import InputError
from fraudops.features import matrix
from fraudops.features.spec import FeatureSpec
from fraudops.ledger import draining
from fraudops.registry.versions import Registry


def features(layout: Layout, model: str | int, raw: pd.DataFrame) -> pd.DataFrame:
    """A row of features for each row, with the ledger and the earlier rows as its history."""
    roles = layout.settings().data
    ledger = draining.as_if_drained(layout, roles)
    folder = Registry.load(layout).require(model).folder(layout)
    spec = Detector.load(folder).for_feed(roles).manifest.spec
    table = context.typed(raw, spec, ledger, roles.notation).reset_index(drop=True)
    distinct, place = table, np.arange(len(table))
    if roles.id in table and not table[roles.id].hasnans:  # a payment that is repeated counts once
        distinct, place = table.drop_duplicates(roles.id), pd.factorize(table[roles.id])[0]
    placed = context.place(distinct.reset_index(drop=True), spec, ledger)
    built = matrix.build(spec, distinct, placed.history, placed.rows)
    return as_table(spec, built, distinct).iloc[place].reset_index(drop=True)


def as_table(spec: FeatureSpec, built: matrix.Features, rows: pd.DataFrame) -> pd.DataFrame:
    """The numbers by their names, and then the rows' categories as text."""
    names = [feature.name for block in spec.blocks().values() for feature in block]
    categories = rows[list(spec.categories)].reset_index(drop=True)
    return pd.concat([pd.DataFrame(built.numbers, columns=names), categories], axis=1)


def importances(layout: Layout, model: str | int) -> pd.Series:
    """How far each topic moves the log-odds of the test's frauds on average, the largest first."""
    path = Registry.load(layout).require(model).folder(layout) / IMPORTANCES
    if not path.exists():
        raise InputError("That version was stored without importances. Its report shows them.")
    return pd.Series(read_json(path), name="importance").sort_values(ascending=False)
