"""`rules check`, `rules backtest`, `rules suggest` and `limits`. None changes a decision."""

from dataclasses import asdict
from typing import Any, TypedDict

import numpy as np
import pandas as pd
import yaml

from fraudops.config.layout import Layout
from fraudops.decisions.lists import Lists
from fraudops.decisions.rulebook import Rulebook
from fraudops.detector.detector import Manifest
from fraudops.errors import InputError
from fraudops.features.spec import FeatureSpec
from fraudops.ledger import draining
from fraudops.ledger.store import Ledger
from fraudops.monitoring import operating_points, rule_search
from fraudops.monitoring.observed import Observed
from fraudops.monitoring.rule_values import RuleBacktest
from fraudops.registry.versions import Registry, Version
from fraudops.report import operating_points as chart


class Rows(TypedDict):
    """The labelled rows that something was measured on."""

    rows: int
    frauds: int
    period: str | None


class Limits(Rows):
    model_version: int
    points: list[dict[str, Any]]  # the fields of each `monitoring.operating_points.Point`
    chart: str  # its path


def check(layout: Layout) -> dict[str, Any]:
    """Compile the rules against the champion's features or, without one, the ledger's columns."""
    settings, champion = layout.settings(), Registry.load(layout).find("champion")
    if champion:
        spec = Manifest.load(champion.folder(layout), settings.data).spec
    else:
        nothing = dict.fromkeys(("numbers", "categories", "dates", "clock", "pairs"), ())
        spec = FeatureSpec(roles=settings.data, settings=settings.features, kinds={}, **nothing)
    rulebook = Rulebook.of(layout, settings, Ledger(layout.ledger), spec)
    return {
        "rules": [rule.model_dump() for rule in rulebook.rules],
        "policy_version": rulebook.version,
        "unknown_lists": sorted({*rulebook.lists} - {*Lists(layout.lists).names()}),
    }


def backtest(layout: Layout) -> dict[str, Any]:
    """Measure each rule on the rows that the champion wasn't trained on."""
    observed, champion, scores = _out_of_sample(layout)
    trial = RuleBacktest(observed, champion, scores, observed.rulebook(champion).rules)
    values = [asdict(trial.value(number)) for number in range(len(trial.rules))]
    return {"model_version": champion.version, **_describe(observed, trial.rows), "rules": values}


def suggest(layout: Layout) -> dict[str, Any]:
    """Find rules on some of those rows, and keep the ones that pay on the others."""
    observed, champion, _ = _out_of_sample(layout)
    found = rule_search.search(observed, champion)
    rules = [one.rule.model_dump(include={"name", "when", "then"}) for one in found.suggestions]
    options: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": 1000}
    return {
        "model_version": champion.version,
        "missed": found.missed,
        "found_on": _describe(observed, found.found_on),
        "proven_on": _describe(observed, found.proven_on),
        "rules": [
            rule | asdict(one.proof) for rule, one in zip(rules, found.suggestions, strict=True)
        ],
        "yaml": yaml.safe_dump(rules, **options) if rules else "",
    }


def limits(layout: Layout) -> Limits:
    """Measure each pair of limits on those rows, and chart them."""
    observed, champion, scores = _out_of_sample(layout)
    live = observed.unseen(champion)
    if observed.eligible.label[live].sum() >= 3 * observed.settings.monitor.min_frauds:
        scores = scores[live]  # the refitted detector's own, which its test's may be far below
    observed.rulebook(champion)  # refuses faulty rules
    points = operating_points.points(observed, champion, scores)
    path = layout.monitor / "limits.svg"
    about = _describe(observed, scores.index.to_numpy())
    period = f", {about['period']}" if about["period"] else ""
    caption = (
        f"Version {champion.version} and your rules, on {about['rows']:,} rows with "
        f"{about['frauds']:,} frauds{period}. A dot is an alert_budget, and a line a decline_limit."
    )
    chart.write(points, path, caption, daily=bool(period))
    return {
        "model_version": champion.version,
        **about,
        "points": [asdict(point) for point in points],
        "chart": str(path),
    }


def _out_of_sample(layout: Layout) -> tuple[Observed, Version, pd.Series]:
    settings, champion = layout.settings(), Registry.load(layout).require("champion")
    draining.drain_if_free(layout, settings.data)
    observed = Observed(layout, settings)
    scores = observed.out_of_sample(champion)
    if not len(scores):
        raise InputError("The ledger has no labelled row that the champion wasn't trained on.")
    return observed, champion, scores


def _describe(observed: Observed, rows: np.ndarray) -> Rows:
    time, period = observed.history.time[rows], None
    if observed.roles.time and len(rows):
        period = f"{observed.moment(time.min())} to {observed.moment(time.max())}"
    return {"rows": len(rows), "frauds": int(observed.eligible.label[rows].sum()), "period": period}
