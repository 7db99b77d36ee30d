"""Running the rules of expectations.yaml through Great Expectations."""

import logging
import sys
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from importlib import import_module
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pandas as pd

from fraudops.errors import InputError
from fraudops.ledger import plain_rules
from fraudops.ledger.expectations import (
    BETWEEN,
    FEWEST_FOR_MEDIAN,
    MEDIAN,
    NOT_NULL,
    Rule,
    load,
    with_slack,
)

log = logging.getLogger(__name__)
_NULL = "expect_column_values_to_be_null"
_BURST_ROWS, _BURST_SHARE = 20, 0.1
Numbered = dict[int, Rule]  # by their places in the file, from 1


class Measured(NamedTuple):
    """One rule on one part of a table, without any of its values."""

    number: int
    rule: Rule
    passed: bool
    rows: int
    judged: int  # the rows that it applies to
    broken: int | None  # of those, if the rule is about single rows
    missing: bool  # whether the table lacks the rule's column


class Outcome(TypedDict):
    """One rule on a whole table, as data/validation.json has it."""

    column: str | None
    rule: str
    blocks: bool
    passed: bool
    found: str


class Breaches(NamedTuple):
    """One rule, row by row. A median is broken by the rows that lie outside its bounds."""

    rule: Rule
    judged: np.ndarray
    broken: np.ndarray


def measure(
    table: pd.DataFrame,
    path: Path,
    skip: Collection[str] = (),
    entities: Sequence[str] = (),
    quick: bool = False,
) -> list[Measured]:
    """The rules in `path` on one part of a table, for `outcomes`.

    Args:
        table: Typed rows.
        path: expectations.yaml.
        skip: The columns whose rules are left out.
        entities: Columns such as the card's. A burst at one of them doesn't count in a median.
        quick: Whether to skip Great Expectations for simple rules that the table clearly meets.
    """
    rules = _rules(path, skip)
    medians = {number: rule for number, rule in rules.items() if rule.type == MEDIAN}
    others = {n: _eased(rule, len(table)) for n, rule in rules.items() if n not in medians}
    groups = [(table, others)]
    if medians:
        bursting = bursts(table, entities, np.zeros(len(table), int))
        usual = table[~bursting] if bursting.any() else table
        groups.append((usual, {n: r for n, r in medians.items() if not _too_few(usual, r)}))
    met: list[Measured] = []
    results: dict[int, Any] = {}
    for rows, asked in groups:
        for number in list(asked):
            counts = _plainly_met(rows, asked[number]) if quick else None
            if counts:
                met.append(Measured(number, rules[number], True, len(table), *counts, False))
                del asked[number]
        results |= _run(rows, asked, "BASIC")
    return met + [
        Measured(
            number,
            rules[number],
            passed=bool(found.success) or _has_no_median(rules[number], found),
            rows=len(table),
            judged=found.result.get("element_count", 0) - (found.result.get("missing_count") or 0),
            broken=found.result.get("unexpected_count"),
            missing=_lacks_column(table, rules[number]),
        )
        for number, found in results.items()
    ]


def _plainly_met(table: pd.DataFrame, rule: Rule) -> tuple[int, int | None] | None:
    """The numbers of judged and of broken rows if the rule clearly holds, or else None."""
    if plain_rules.median_holds(table, rule):
        return 0, None
    if not (marks := plain_rules.marks(table, rule)):
        return None
    judged, broken = int(marks.judged.sum()), int(marks.broken.sum())
    met = not broken or broken < (1 - rule.arguments.get("mostly", 1)) * judged - 1e-6
    return (judged, broken) if met else None


def breaches(table: pd.DataFrame, path: Path, skip: Collection[str]) -> list[Breaches]:
    """The rows that break each rule in `path`, for the rules that apply to single rows."""
    table, rules = table.reset_index(drop=True), _rules(path, skip)
    by_row = {
        number: rule.model_copy(update={"type": BETWEEN}) if rule.type == MEDIAN else rule
        for number, rule in rules.items()
    }
    plain = {n: marks for n, rule in by_row.items() if (marks := plain_rules.marks(table, rule))}
    by_row = {number: rule for number, rule in by_row.items() if number not in plain}
    # The library lists the rows that break a rule, and not those that it applies to. Under a
    # condition, those are the ones that break "is null" under the same condition.
    condition = ("column", "row_condition", "condition_parser")
    domains = {
        -number: Rule(type=_NULL, **{k: v for k, v in rule.arguments.items() if k in condition})
        for number, rule in rules.items()
        if rule.arguments.get("row_condition") and "column" in rule.arguments
    }
    listed = {
        number: table.index.isin(found.result["unexpected_index_list"])
        for number, found in _run(table, by_row | domains, "COMPLETE").items()
        if "unexpected_index_list" in found.result
    }
    found = {number: Breaches(rules[number], *marks) for number, marks in plain.items()}
    for number in listed.keys() & rules.keys():
        rule, judged = rules[number], np.ones(len(table), bool)
        if -number in listed:
            judged = listed[-number] | listed[number]
        elif "column" in rule.arguments and rule.type not in (NOT_NULL, _NULL):
            judged = table[rule.arguments["column"]].notna().to_numpy()
        found[number] = Breaches(rule, judged, listed[number])
    return [found[number] for number in sorted(found)]


def bursts(table: pd.DataFrame, entities: Sequence[str], block: np.ndarray) -> np.ndarray:
    """The rows of any card or merchant that fills a tenth of their block of rows.

    Such rows can move a median with no fault of the feed, as when a stolen card is tested.
    """
    bursting, size = np.zeros(len(table), bool), np.bincount(block)[block]
    for name in (name for name in entities if name in table):
        codes = pd.factorize(table[name])[0]
        pairs = pd.factorize(block * (len(table) + 1) + codes + 1)[0]
        rows = np.bincount(pairs)[pairs]
        bursting |= (codes >= 0) & (rows >= np.maximum(_BURST_ROWS, _BURST_SHARE * size))
    return bursting


def outcomes(measured: Iterable[Measured]) -> list[Outcome]:
    """Combine what `measure` gave for a table's parts into one outcome for each rule."""
    rules = groupby(sorted(measured, key=attrgetter("number")), attrgetter("number"))
    return [_outcome(list(parts)) for _, parts in rules]


def require_passed(outcomes: list[Outcome]) -> None:
    """Raise if a rule that blocks has failed, and warn of the others that have."""
    blocking = []
    for outcome in (outcome for outcome in outcomes if not outcome["passed"]):
        line = f"{outcome['column'] or 'the table'}: {outcome['rule']}: {outcome['found']}"
        if outcome["blocks"]:
            blocking.append(line)
        else:
            log.warning("A warning from expectations.yaml: %s", line)
    if blocking:
        raise InputError(
            "\n  ".join(["The data fails these rules in expectations.yaml:", *blocking])
        )


class BadRule(InputError):
    """The fault is in expectations.yaml, and not in the data."""


def _rules(path: Path, skip: Collection[str]) -> Numbered:
    try:
        rules = enumerate(load(path), start=1)
    except InputError as error:
        raise BadRule(str(error)) from None
    return {n: rule for n, rule in rules if str(rule.arguments.get("column")) not in skip}


def _eased(rule: Rule, rows: int) -> Rule:
    if not isinstance(mostly := rule.arguments.get("mostly"), float):
        return rule
    return rule.model_copy(update={"mostly": float(with_slack(mostly, rows))})


def _too_few(table: pd.DataFrame, rule: Rule) -> bool:
    column = rule.arguments.get("column")
    return column in table and table[column].count() < FEWEST_FOR_MEDIAN


def _has_no_median(rule: Rule, found: Any) -> bool:
    """Whether a median rule had no value to judge, as when no row meets its condition."""
    return rule.type == MEDIAN and pd.isna(found.result.get("observed_value", 0))


def _lacks_column(table: pd.DataFrame, rule: Rule) -> bool:
    return "column" in rule.arguments and rule.arguments["column"] not in table


def _run(table: pd.DataFrame, rules: Numbered, detail: str) -> dict[int, Any]:
    """The library's result for each rule."""
    if not rules:
        return {}
    gx = _library()
    from great_expectations.data_context.types.base import ProgressBarsConfig
    from great_expectations.exceptions import GreatExpectationsError
    from great_expectations.expectations.registry import get_expectation_impl

    expectations = []
    for number, rule in rules.items():
        try:
            arguments = rule.arguments | {"meta": {"number": number}}
            expectations.append(get_expectation_impl(rule.type)(**arguments))
        except (GreatExpectationsError, ValueError) as error:
            problem = " ".join(str(error).split())
            raise BadRule(f"expectations.yaml: rule {abs(number)}: {problem}") from None

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("ledger").add_dataframe_asset("transactions")
    lent = table.copy(deep=False)
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": lent})
    quiet = {"partial_unexpected_count": 0, "return_unexpected_index_query": False}
    suite = gx.ExpectationSuite("transactions", expectations)
    report = batch.validate(suite, result_format={"result_format": detail, **quiet})
    for column in table.columns:  # the library keeps hold of its last table
        del lent[column]
    results = {found.expectation_config.meta["number"]: found for found in report.results}
    for number, found in results.items():
        # The library's own words are not passed on, as they may quote a value.
        raised = found.exception_info.get("raised_exception") is not False
        if raised and not _lacks_column(table, rules[number]):
            raise BadRule(
                f"expectations.yaml: rule {abs(number)} can't be evaluated. Check its "
                "row_condition, and that its arguments suit the column's type."
            )
    return results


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


def _outcome(parts: list[Measured]) -> Outcome:
    rule, rows = parts[0].rule, sum(part.rows for part in parts)
    passed = all(part.passed for part in parts)
    if parts[0].missing:
        found = "the column is missing"
    elif all(part.broken is not None for part in parts):
        broken = sum(part.broken or 0 for part in parts)
        judged = sum(part.judged for part in parts)
        least = with_slack(rule.arguments.get("mostly", 1), judged)
        passed |= bool(0 < broken <= (1 - least) * judged)
        found = f"{broken:,} of {rows:,} rows break it"
    elif rule.type == MEDIAN:
        passed = 2 * sum(part.rows for part in parts if part.passed) > rows
        found = "it holds" if passed else "its size is far from the usual: has its unit changed?"
    else:
        found = "it holds" if passed else "it does not hold"
    column = rule.arguments.get("column")
    return Outcome(column=column, rule=rule.type, blocks=rule.blocks, passed=passed, found=found)
