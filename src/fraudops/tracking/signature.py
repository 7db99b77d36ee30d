"""A model's signature, by which MLflow reads CSV and checks a table.

MLflow refuses a `string` column that holds integers or categories, and a `double` one that holds
integers, though the detector reads them all. So a column is of any type, unless MLflow's CSV reader
would change its meaning. That one is a `string`, which reaches the detector as it was written.
"""

import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema
from mlflow.types.schema import AnyType

from fraudops.config.settings import Roles
from fraudops.features.spec import FeatureSpec
from fraudops.ledger.store import Ledger
from fraudops.reading import derivation, side_tables

_ANSWER = {
    "fraud_probability": "double",
    "decision": "string",
    "model_version": "long",
    "reasons": "string",
    "cause": "string",
    "rules": "string",
    "policy_version": "string",
    "expected_saving": "double",
}
_SAMPLE_ROWS = 100_000  # from each end of the ledger
_NUMBER, _PLAIN_INTEGER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", r"0|-?[1-9]\d*"


def of(spec: FeatureSpec, ledger: Ledger) -> ModelSignature:
    """The columns that the detector needs, those that it can use, and those of its answer."""
    roles, needed = spec.roles, spec.inputs
    # MLflow drops the columns that aren't listed, and a rule may read any of the ledger's.
    joined_from = derivation.side_table_by_column(roles)
    joined = {name: kind for name, kind in ledger.kinds(roles).items() if name in joined_from}
    kinds = {**needed, **ledger.stored_kinds, **joined}
    as_written = _codes(ledger, roles, [name for name in kinds if name not in roles.outcomes])
    as_written |= _joined_codes(ledger, roles)
    # Beside a blank cell, card numbers would be read as floats, which can't hold the longest.
    as_written |= set(ledger.cards.columns)
    if roles.decimal == "comma":  # 1.234 is then over a thousand
        as_written |= {name for name, kind in kinds.items() if kind == "number"} - {*roles.outcomes}
    inputs = [
        ColSpec("string" if name in as_written else AnyType(), name, required=name in needed)
        for name in kinds
    ]
    outputs = [ColSpec("string", name, required=False) for name in filter(None, [roles.id])]
    outputs += [ColSpec(type_, name) for name, type_ in _ANSWER.items()]
    return ModelSignature(Schema(inputs), Schema(outputs))


def _codes(ledger: Ledger, roles: Roles, names: list[str]) -> set[str]:
    """The columns with text such as 007 or 1.50, which reading it as a number would change."""
    text = [name for name in names if ledger.stored_kinds.get(name) == "text"]
    ends = [ledger.kept[:_SAMPLE_ROWS], ledger.kept[_SAMPLE_ROWS:][-_SAMPLE_ROWS:]]
    table = ledger.transactions(roles, text, [rows for rows in ends if rows])

    return {name for name in text if _has_codes(table[name])}


def _joined_codes(ledger: Ledger, roles: Roles) -> set[str]:
    """The same for side tables' columns, which are sent to a model away from its workspace."""
    codes = set()
    for table_name, table in roles.join.items():
        rows = ledger.side_table(table_name)
        for name, own in side_tables.joined_names(table_name, table).items():
            if table.columns[own] == "text" and _has_codes(rows[own]):
                codes.add(name)
    return codes


def _has_codes(column: pd.Series) -> bool:
    text = column.dropna()
    return bool((text.str.fullmatch(_NUMBER) & ~text.str.fullmatch(_PLAIN_INTEGER)).any())
