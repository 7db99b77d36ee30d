"""The Great Expectations suite: derived once from the data, then the user's to edit."""

import math
import sys
from collections.abc import Collection, Iterable
from functools import cache
from importlib import import_module
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd
import yaml
from pydantic import RootModel, model_validator

from fraudops.config.settings import Roles, Strict, load_yaml
from fraudops.errors import InputError
from fraudops.reading.schema import Kind

_HEADER = """\
# Great Expectations checks these rules on each ingested batch and before each training run.
# Edit them freely: `type` is any of its expectations, and the other keys are its arguments.
"""
NOT_NULL = "expect_column_values_to_not_be_null"
MEDIAN = "expect_column_median_to_be_between"
FEWEST_FOR_MEDIAN = 30


class Rule(Strict, extra="allow"):
    type: str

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


def with_slack(mostly: float, rows: int) -> float:
    """The share of a few rows that chance alone could leave, where `mostly` of all rows hold."""
    return max(mostly - 4 * math.sqrt(mostly * (1 - mostly) / rows), 0)


def derive(table: pd.DataFrame, kinds: dict[str, Kind], roles: Roles, path: Path) -> None:
    """Write rules loose enough for ordinary new data and tight enough to catch a broken feed."""
    rules: list[dict[str, Any]] = []

    def expect(what: str, column: str, **arguments: Any) -> None:
        rules.append({"type": f"expect_column_values_to_{what}", "column": column, **arguments})

    expect("be_in_set", roles.label, value_set=[0, 1])
    if roles.id:
        expect("be_unique", roles.id)
    for name, kind in kinds.items():
        if name in (*roles.outcomes, *roles.ignore):
            continue
        column = table[name]
        filled = _least_filled(column)
        if name in (roles.id, roles.time, roles.weight):
            expect("not_be_null", name)
        elif filled > 0.05:
            expect("not_be_null", name, mostly=filled)
        # Ranges would give away ids, and can't hold for what only grows.
        if kind == "number" and name != roles.time and column.nunique() > 1:
            low, high = column.min(), column.max()
            if column.is_monotonic_increasing or high > 1e8:
                continue
            margin = 10 * (high - low)
            low, high = 0 if low >= 0 else math.floor(low - margin), math.ceil(high + margin)
            expect("be_between", name, min_value=low, max_value=high, mostly=0.99)
            if scale := _usual_scale(column):
                ends = dict(zip(("min_value", "max_value"), scale, strict=True))
                rules.append({"type": MEDIAN, "column": name, **ends})
    lines = (yaml.safe_dump(r, sort_keys=False, default_flow_style=True, width=999) for r in rules)
    path.write_text(_HEADER + "".join(f"- {line}" for line in lines))


class Measured(NamedTuple):
    """One rule on one part of a table, without any of its values."""

    number: int
    column: str | None
    type: str
    mostly: float
    passed: bool
    rows: int
    judged: int  # the rows that it applies to
    broken: int | None  # of those, if the rule is about single rows
    missing: bool  # whether the column is


def validate(table: pd.DataFrame, path: Path, skip: Collection[str] = ()) -> list[dict[str, Any]]:
    """Each rule's outcome. `skip` names columns."""
    return outcomes(measure(table, path, skip))


def measure(table: pd.DataFrame, path: Path, skip: Collection[str]) -> list[Measured]:
    gx = _library()
    from great_expectations.data_context.types.base import ProgressBarsConfig
    from great_expectations.exceptions import GreatExpectationsError
    from great_expectations.expectations.registry import get_expectation_impl

    expectations = []
    for number, rule in enumerate(load(path), start=1):
        arguments = dict(rule.model_extra or {})
        column = str(arguments.get("column"))
        few = rule.type == MEDIAN and column in table and table[column].count() < FEWEST_FOR_MEDIAN
        if column in skip or few:
            continue
        try:
            if isinstance(mostly := arguments.get("mostly"), float):
                arguments["mostly"] = with_slack(mostly, len(table))
            arguments["meta"] = {"number": number, "mostly": mostly or 1}
            expectations.append(get_expectation_impl(rule.type)(**arguments))
        except (GreatExpectationsError, ValueError) as error:
            raise InputError(
                f"{path.name}: rule {number}: {' '.join(str(error).split())}"
            ) from None

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("ledger").add_dataframe_asset("transactions")
    lent = table.copy(deep=False)
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": lent})
    report = batch.validate(
        gx.ExpectationSuite("transactions", expectations),
        result_format={"result_format": "BASIC", "partial_unexpected_count": 0},
    )
    for column in table.columns:  # the library keeps hold of its last table
        del lent[column]
    return [_measured(result, table) for result in report.results]


@cache
def _library() -> Any:
    """Great Expectations tries Spark Connect as it loads. Where that lacks a dependency, PySpark
    takes `python -c` for its own doctests, and ends the process."""
    connect = "pyspark.sql.connect"
    hidden = sys.modules.setdefault(connect, None) is None  # type: ignore[arg-type]
    try:
        return import_module("great_expectations")
    finally:
        if hidden:
            del sys.modules[connect]


def _measured(result: Any, table: pd.DataFrame) -> Measured:
    config, column = result.expectation_config, result.expectation_config.kwargs.get("column")
    return Measured(
        **config.meta,
        column=column,
        type=config.type,
        passed=bool(result.success),
        rows=len(table),
        judged=result.result.get("element_count", 0) - (result.result.get("missing_count") or 0),
        broken=result.result.get("unexpected_count"),
        missing=column is not None and column not in table,
    )


def outcomes(measured: Iterable[Measured]) -> list[dict[str, Any]]:
    """Each rule's outcome on a whole table, from those on its parts."""
    rules = groupby(sorted(measured, key=attrgetter("number")), attrgetter("number"))
    return [_outcome(list(parts)) for _, parts in rules]


def _outcome(parts: list[Measured]) -> dict[str, Any]:
    rule, rows = parts[0], sum(part.rows for part in parts)
    passed = all(part.passed for part in parts)
    if rule.missing:
        found = "the column is missing"
    elif all(part.broken is not None for part in parts):
        broken, judged = sum(p.broken or 0 for p in parts), sum(p.judged for p in parts)
        passed |= 0 < broken <= (1 - with_slack(rule.mostly, rows)) * judged
        found = f"{broken:,} of {rows:,} rows break it"
    elif rule.type == MEDIAN:
        passed = 2 * sum(part.rows for part in parts if part.passed) > rows
        found = "it holds" if passed else "its size is far from the usual: has its unit changed?"
    else:
        found = "it holds" if passed else "it does not hold"
    return {"column": rule.column, "rule": rule.type, "passed": passed, "found": found}


def require_passed(outcomes: list[dict[str, Any]]) -> None:
    if failed := [outcome for outcome in outcomes if not outcome["passed"]]:
        lines = [f"  {o['column'] or 'the table'}: {o['rule']}: {o['found']}" for o in failed]
        raise InputError("\n".join(["The data fails these rules in expectations.yaml:", *lines]))
