"""A made-up payment that looks like the workspace's own, for the API's page."""

from typing import Any

import pandas as pd

from fraudops.config.settings import UNITS
from fraudops.serving.payments import Body
from fraudops.serving.state import State

_SAMPLE_ROWS = 5000
_FEWEST_ROWS, _MOST_VALUES = 20, 30  # a rarer value, or one of more, could name a person


def payment(state: State) -> dict[str, Any]:
    """Usual values for the columns that the champion reads. Its ids are nobody's."""
    roles, spec, ledger = state.settings.data, state.champion.spec, state.past.ledger
    made = ledger.derivation(roles)
    names = list(dict.fromkeys([*made.sources(roles.of_payment), *spec.inputs]))
    names = [name for name in names if name != roles.weight]
    ids = made.sources(filter(None, [roles.id, *roles.entities]))
    time_parts = made.sources(filter(None, [roles.time]))
    newest = range(max(ledger.rows - _SAMPLE_ROWS, 0), ledger.rows)
    table = ledger.transactions(roles, names, [newest])
    example: dict[str, Any] = {}
    for name in names:
        kind, values = ledger.stored_kinds[name], table[name].dropna()
        if name == roles.time:
            now = state.past.clock.now([])
            moment = pd.Timestamp(now, unit="us")
            example[name] = _iso(moment) if kind == "date" else now / UNITS[roles.time_unit]
        elif values.empty:
            example[name] = None
        elif name in time_parts:
            last = values.tail(1).item()
            example[name] = _iso(last) if kind == "date" else last
        elif name in ids and kind != "date":
            example[name] = _made_up(name) if kind == "text" else 0
        elif kind == "text":
            example[name] = _usual_category(values)
        elif kind == "date":
            example[name] = _iso(values.median().normalize().replace(day=1))
        else:
            example[name] = float(f"{values.quantile(0.5, 'lower'):.4g}")
    return example


def label(state: State) -> dict[str, Any]:
    """An example label, which marks the example payment as legitimate."""
    id = state.contract.id
    return {id: _made_up(id), state.settings.data.label: 0}


def is_example(body: Body, name: str | None) -> bool:
    """Whether a request is one of the examples, going by its value in the column of this name."""
    return name is not None and isinstance(body, dict) and body.get(name) == _made_up(name)


def _made_up(name: str) -> str:
    return f"example-{name}"


def _usual_category(values: pd.Series) -> str:
    counts = values.value_counts()
    usual = str(counts.index[0])
    common = counts.iloc[0] >= _FEWEST_ROWS and len(counts) <= _MOST_VALUES
    return usual if common and sum(map(str.isdigit, usual)) < 6 else "example"


def _iso(moment: pd.Timestamp) -> str:
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"
