"""The Great Expectations suite: derived once from the data, then the user's to edit."""

import math
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import yaml
from pydantic import RootModel, model_validator

from fraudops.config.parsing import load_yaml
from fraudops.config.settings import Roles, Strict
from fraudops.reading.schema import Kind

_HEADER = """\
# Great Expectations checks these rules on each ingested batch and before each training run.
# Edit them freely: `type` is any of its expectations, and the other keys are its arguments.
"""
NOT_NULL = "expect_column_values_to_not_be_null"
BETWEEN = "expect_column_values_to_be_between"
IN_SET = "expect_column_values_to_be_in_set"
UNIQUE = "expect_column_values_to_be_unique"
MEDIAN = "expect_column_median_to_be_between"
FEWEST_FOR_MEDIAN = 30


class Rule(Strict, extra="allow"):
    """A line of expectations.yaml: an expectation's type, and its arguments."""

    type: str

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @property
    def blocks(self) -> bool:
        """A rule of a lower severity is only reported."""
        return self.arguments.get("severity", "critical") == "critical"

    @model_validator(mode="after")
    def _a_share(self) -> Self:
        mostly = (self.model_extra or {}).get("mostly", 1)
        if not (isinstance(mostly, int | float) and 0 <= mostly <= 1):
            raise ValueError("`mostly` is a share, from 0 to 1.")
        return self


def load(path: Path) -> list[Rule]:
    return load_yaml(RootModel[list[Rule]], path).root


def _least_filled(column: pd.Series) -> float:
    """The share of values below which a column like this one has broken."""
    filled = float(column.notna().mean())
    return round(filled * (0.9 if filled > 0.99 else 0.5), 2)


def _usual_scale(column: pd.Series) -> tuple[float, float] | None:
    """Where the median of a positive measure like this one stays, unless its unit changes."""
    low, high = column.quantile([0.25, 0.75])
    if not (low > 0 and high < 1e8 and column.nunique() > 20):
        return None
    return float(f"{low / 10:.2g}"), float(f"{high * 10:.2g}")


def with_slack(mostly: float, rows: Any) -> Any:
    """Lower the required share `mostly` by four standard errors for a sample of `rows`."""
    return np.maximum(mostly - 4 * np.sqrt(mostly * (1 - mostly) / np.maximum(rows, 1)), 0)


def derive(table: pd.DataFrame, kinds: dict[str, Kind], roles: Roles, path: Path) -> None:
    """Write rules loose enough for ordinary new data and tight enough to catch a broken feed."""
    rules: list[dict[str, Any]] = []

    def expect(kind: str, column: str, **arguments: Any) -> None:
        rules.append({"type": kind, "column": column, **arguments})

    expect(IN_SET, roles.label, value_set=[0, 1])
    if roles.id:
        expect(UNIQUE, roles.id)
    for name, kind in kinds.items():
        if name in (*roles.outcomes, *roles.ignore):
            continue
        column = table[name]
        filled = _least_filled(column)
        if name in (roles.id, roles.time, roles.weight):
            expect(NOT_NULL, name)
        elif filled > 0.05:
            expect(NOT_NULL, name, mostly=filled)
        # Ranges would give away ids, and can't hold for what only grows.
        if kind == "number" and name != roles.time and column.nunique() > 1:
            low, high = column.min(), column.max()
            if column.is_monotonic_increasing or high > 1e8:
                continue
            margin = 10 * (high - low)
            low = 0 if low >= 0 else math.floor(low - margin)
            high = math.ceil(high + margin)
            expect(BETWEEN, name, min_value=low, max_value=high, mostly=0.99)
            if scale := _usual_scale(column):
                lowest, highest = scale
                expect(MEDIAN, name, min_value=lowest, max_value=highest)
    lines = (yaml.safe_dump(r, sort_keys=False, default_flow_style=True, width=999) for r in rules)
    path.write_text(_HEADER + "".join(f"- {line}" for line in lines))
