"""Listing experiments, comparing two detectors on their shared test rows, and registering one."""

import time
from typing import Any, TypedDict

import numpy as np

from fraudops.config.layout import Layout
from fraudops.config.parsing import parse
from fraudops.config.settings import Settings
from fraudops.errors import FraudopsError, InputError
from fraudops.evaluation.results import Comparison, PairedMetric, formatted
from fraudops.lifecycle import watch
from fraudops.registry import experiments, sharing
from fraudops.registry.experiments import Experiment
from fraudops.registry.versions import Registry, Version
from fraudops.tracking import updates

_COMPARED = {
    "ap": ("AP", ".3f"),
    "roc_auc": ("ROC AUC", ".3f"),
    "money_saved": ("money saved", ",.0f"),
    "reviews": ("reviews", ",.0f"),
    "declines": ("declines", ",.0f"),
}


class ListedExperiment(TypedDict):
    name: str
    pipeline: str  # the chosen one
    data_hash: str
    validation_ap: float
    test_ap: float
    ended: str
    version: int | None  # that it became, if it has been registered
    report: str  # its path


def listed(layout: Layout) -> list[ListedExperiment]:
    """The workspace's experiments, the oldest first."""
    layout.settings()  # refuses a folder that is no workspace
    registry = Registry.load(layout)
    entries = []
    for experiment in experiments.listed(layout):
        version = registry.with_digest(experiment.digest)
        entry = ListedExperiment(
            pipeline=experiment.pipeline,
            data_hash=experiment.data_hash,
            validation_ap=experiment.validation_ap,
            test_ap=experiment.test_ap,
            name=experiment.name,
            ended=experiment.registered_at,
            version=version.version if version else None,
            report=str(experiment.results(layout) / "report.html"),
        )
        entries.append(entry)
    return entries


def register(layout: Layout, name: str) -> None:
    """Offer an experiment's detector as `run` would have, with nothing trained again."""
    from fraudops.monitoring import gate
    from fraudops.stages.register import offer
    from fraudops.tracking import smoke_test

    settings, experiment = layout.settings(), experiments.require(layout, name)
    with layout.writing():
        sharing.require_adopted(layout)
        updates.require_server(layout, settings.team)
        watch.follow_mlflow(layout)
        try:
            smoke_test.require_usable(layout, experiment)
        except FraudopsError as error:
            raise InputError(f"The experiment {name} can't be registered, as {error}.") from None
        trained_with = parse(Settings, experiment.settings, f"The experiment {name}")
        offer(layout, trained_with, experiment.results(layout), experiment)
        gate.decide(layout, settings)
        watch.announce(layout)


def compare(layout: Layout, first: str, second: str) -> Comparison:
    """Measure two detectors on the same test rows and bootstrap draws, and log that in MLflow.

    Each name is an experiment's, a version's number, "champion" or "challenger".
    """
    from fraudops.detector.measures import measure
    from fraudops.evaluation import intervals
    from fraudops.monitoring.observed import Observed

    started, settings = time.time(), layout.settings()
    pair = _find(layout, first), _find(layout, second)
    observed = Observed(layout, settings)
    tested = [observed.held_out(detector, "test")["probability"] for detector in pair]
    rows = tested[0].index.intersection(tested[1].index).to_numpy()
    rows = np.sort(rows[observed.eligible.label[rows] >= 0])
    titles = [_title(detector) for detector in pair]
    if len(np.unique(observed.eligible.label[rows])) < 2:
        raise InputError(
            f"The tests of {titles[0]} and {titles[1]} share too few rows. Run both on the same "
            "data, or register the newer and let the gate judge it."
        )
    cases = observed.cases(rows)
    draws = intervals.draw(cases.card, settings.seed)
    one, other = (
        measure(
            cases,
            probability[rows].to_numpy(),
            draws,
            detector.threshold,
            observed.scores.manifest(detector).traffic,
            settings.policy,
            terms=observed.terms(detector, rows, probability[rows].to_numpy()),
        )
        for detector, probability in zip(pair, tested, strict=True)
    )
    differences = intervals.estimates({name: one[name] - other[name] for name in _COMPARED})
    result: Comparison = {
        "first": titles[0],
        "second": titles[1],
        "rows": len(rows),
        "frauds": int(cases.label.sum()),
        "start": observed.moment(cases.time.min()) if settings.data.time else None,
        "end": observed.moment(cases.time.max()) if settings.data.time else None,
        "validation_ap": [detector.validation_ap for detector in pair],
        "metrics": {
            name: PairedMetric(
                first=float(one[name][0]), second=float(other[name][0]), difference=gap
            )
            for name, gap in differences.items()
        },
        "settings": _differing_settings(layout, *pair),
        "table": [],
        "summary": "",
    }
    result["table"] = _table(result)
    result["summary"] = _summary(result)
    updates.log_comparison(layout, settings.team, result, started)
    return result


def _find(layout: Layout, name: str) -> Version:
    if name != experiments.name_like(name):
        return Registry.load(layout).require(name)
    return experiments.require(layout, name)


def _title(detector: Version) -> str:
    return detector.name if isinstance(detector, Experiment) else f"version {detector.version}"


def _differing_settings(layout: Layout, *pair: Version) -> dict[str, list[Any]]:
    """The settings that differ, among those that are known of both."""
    from fraudops.detector.detector import Manifest

    known = []
    for detector in pair:
        spec = Manifest.load(detector.folder(layout)).spec.model_dump(mode="json")
        facts = {"data": spec["roles"], "features": spec["settings"]}
        facts |= {"chosen pipeline": detector.pipeline, "data hash": detector.data_hash[:8]}
        if isinstance(detector, Experiment):
            facts |= detector.settings | {"recipes": detector.recipes}
        known.append(_flat(facts))
    first, second = known
    shared = (name for name in first if name in second)
    return {name: [first[name], second[name]] for name in shared if first[name] != second[name]}


def _flat(nested: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under names with dots, such as features.windows."""
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        if isinstance(value, dict) and value:
            flat |= _flat(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = value
    return flat


def _table(result: Comparison) -> list[list[str]]:
    rows = [["validation AP", *(f"{ap:.3f}" for ap in result["validation_ap"]), "", ""]]
    for name, (title, spec) in _COMPARED.items():
        metric = result["metrics"][name]
        first, second = format(metric["first"], spec), format(metric["second"], spec)
        gap = formatted(metric["difference"], f"+{spec}")
        rows.append([f"test {title}", first, second, gap.value, f"{gap.low} to {gap.high}"])
    return rows


def _summary(result: Comparison) -> str:
    period = " from {start} to {end}".format(**result) if result["start"] else ""
    text = f"On {result['rows']:,} shared test rows{period}, with {result['frauds']:,} frauds:"
    findings = []
    for name in ("ap", "money_saved"):
        gap, title = result["metrics"][name]["difference"], _COMPARED[name][0]
        if gap["low"] <= 0 <= gap["high"]:
            findings.append(f"the difference in {title} could be chance")
        else:
            ahead = result["first"] if gap["value"] > 0 else result["second"]
            findings.append(f"{ahead} is ahead on {title} beyond chance")
    return f"{text} {', and '.join(findings)}."
