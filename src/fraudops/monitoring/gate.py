"""Whether the challenger is better than the champion beyond chance."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from fraudops.config.layout import Layout
from fraudops.config.settings import DAY, Settings
from fraudops.decisions.rulebook import Rulebook
from fraudops.detector.detector import Manifest
from fraudops.detector.measures import measure
from fraudops.errors import InputError
from fraudops.evaluation import intervals
from fraudops.evaluation.metrics import Cases
from fraudops.ledger.store import Ledger
from fraudops.monitoring.observed import Observed
from fraudops.registry.versions import Judgement, Registry, Version

log = logging.getLogger(__name__)
# Standard errors. The gate looks again each day, and at two metrics: with 1.96, one equal
# challenger in three would be promoted within a month.
SURE = 2.8
_METRICS = {"ap": ("AP", "{:.3f}"), "money_saved": ("money saved", "{:,.0f}")}
_REPORTED = (
    *("ap", "money_saved", "share_saved", "fraud_amount"),
    *("reviews", "declines", "false_declines", "tn", "fp", "fn", "tp"),
)
_WINDOW = 28 * DAY


def decide(layout: Layout, settings: Settings, observed: Observed | None = None) -> Registry:
    """Judge the challenger, if there is one, and promote it if it has earned that."""
    registry = Registry.load(layout)
    if registry.challenger is None:
        return registry
    judgement = registry.judgement
    if not judgement or observed or due(layout, settings, registry):
        judgement = judge_challenger(layout, settings, registry, observed)
    automatic = settings.retrain.promotion == "automatic" and not registry.rolled_back
    earned = automatic and judgement.outcome == "better"
    earned = earned and _rules_fit(layout, settings, registry.require("challenger"))
    return Registry.update(
        layout, lambda r: r.after_judgement(judgement, "gate" if earned else None)
    )


def _rules_fit(layout: Layout, settings: Settings, challenger: Version) -> bool:
    """A rule may read a feature that only the champion has. Then nothing could be scored."""
    spec = Manifest.load(challenger.folder(layout), settings.data).spec
    try:
        Rulebook.of(layout, settings, Ledger(layout.ledger), spec)
    except InputError as error:
        log.warning("The challenger is better, but waits until the rules fit it. %s", error)
        return False
    return True


def due(layout: Layout, settings: Settings, registry: Registry) -> bool:
    """Whether there is a challenger that hasn't been judged on the ledger as it is."""
    judged = registry.judgement and registry.judgement.ledger
    return registry.challenger is not None and judged != layout.stamp(settings.data)


def judge_challenger(
    layout: Layout, settings: Settings, registry: Registry, observed: Observed | None = None
) -> Judgement:
    """Judge the challenger against the champion. Without `observed`, it reads the ledger."""
    champion, challenger = registry.require("champion"), registry.require("challenger")
    return judge(observed or Observed.for_check(layout, settings), champion, challenger)


def judge(observed: Observed, champion: Version, challenger: Version) -> Judgement:
    """Compare the two on rows that neither was trained on.

    Two from one snapshot are compared on their validation rows, while new rows lack frauds.
    """
    pair, fewest = (champion, challenger), observed.settings.monitor.min_frauds
    rows, time = observed.unseen(*pair), observed.history.time
    recent = rows[time[rows] > time[rows].max(initial=0) - _WINDOW]
    rows = recent if observed.eligible.label[recent].sum() >= 3 * fewest else rows
    cases, basis = observed.cases(rows, by_day=True), "new_data"
    if cases.label.sum() < fewest and champion.data_hash == challenger.data_hash:
        basis = "validation"
        rows, cases, scores = _shared_validation(observed, champion, challenger)
    frauds = int(cases.label.sum())
    where = "mature rows that neither was trained on" if basis == "new_data" else "validation rows"
    where = f"{len(cases.label):,} {where}, with {frauds:,} frauds"
    facts: dict[str, Any] = {
        "champion": champion.version,
        "challenger": challenger.version,
        "ledger": observed.layout.stamp(observed.roles),
        "basis": basis,
        "rows": len(cases.label),
        "frauds": frauds,
    }
    if observed.roles.time and len(cases.label):
        start, end = int(cases.time.min()), int(cases.time.max())
        facts |= {"start": observed.moment(start), "end": observed.moment(end)}
        facts["days"] = (end - start) / DAY
    if min(frauds, len(cases.label) - frauds) < fewest:
        summary = f"there is not enough evidence in {where}; it takes {fewest} of each class"
        return Judgement(outcome="not_enough_evidence", summary=summary, **facts)

    if basis == "new_data":
        scores = [observed.scores.probability(version, rows) for version in pair]
    draws, costs = intervals.draw(cases.card, observed.settings.seed), observed.settings.policy
    traffic = [observed.scores.manifest(version).traffic for version in pair]
    old, new = (
        measure(
            cases,
            score,
            draws,
            version.threshold,
            usual,
            costs,
            terms=observed.terms(version, rows, score),
        )
        for version, score, usual in zip(pair, scores, traffic, strict=True)
    )
    outcome, gains = compare(old, new)
    figures = " and ".join(
        f"{title} {form.format(gains[m]['challenger'])} against {form.format(gains[m]['champion'])}"
        for m, (title, form) in _METRICS.items()
    )
    words = {"not_enough_evidence": "there is not enough evidence"}
    summary = f"{words.get(outcome, f'it is {outcome} beyond chance')}: {figures}, on {where}"
    if "start" in facts:
        summary += ", {start} to {end}".format(**facts)
    facts["review_cost"] = observed.pricing.typical_review_cost
    facts["figures"] = {
        role: intervals.estimates({name: samples[name] for name in _REPORTED})
        for role, samples in (("champion", old), ("challenger", new))
    }
    return Judgement(outcome=outcome, summary=summary, gains=gains, **facts)


def compare(
    old: intervals.Samples, new: intervals.Samples
) -> tuple[str, dict[str, dict[str, float]]]:
    """Compare the champion's bootstrap samples (`old`) with the challenger's (`new`).

    Better means clearly ahead on one metric, and not a standard error behind on the other.

    Returns:
        The outcome, and for each metric both values, the gain and its standard error.
    """
    gains = {
        name: {
            "champion": float(old[name][0]),
            "challenger": float(new[name][0]),
            "gain": float(new[name][0] - old[name][0]),
            "error": float(np.std(new[name][1:] - old[name][1:])),
        }
        for name in _METRICS
    }
    z = np.array([gain["gain"] / max(gain["error"], 1e-9) for gain in gains.values()])
    if z.max() > SURE and z.min() > -1:
        return "better", gains
    if z.min() < -SURE:
        return "worse", gains
    return "not_enough_evidence", gains


def _shared_validation(
    observed: Observed, *pair: Version
) -> tuple[np.ndarray, Cases, list[np.ndarray]]:
    """The rows that both were validated on: all of them, unless the seed or the split changed."""
    old, new = (observed.held_out(version, "validation") for version in pair)
    label = observed.eligible.label
    old = old[label[old.index] >= 0]
    rows = old.index.intersection(new.index).to_numpy()
    weight = old["weight"][rows].to_numpy()
    whole = np.bincount(label[old.index], old["weight"], 2)
    weight = weight * whole[label[rows]] / np.bincount(label[rows], weight, 2)[label[rows]]
    cases = replace(observed.cases(rows, by_day=True), weight=weight)
    return rows, cases, [saved["probability"][rows].to_numpy() for saved in (old, new)]
