"""One verdict on the champion, with its evidence, and whether to retrain."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

from fraudops.config.environment import blas
from fraudops.config.settings import DAY, duration
from fraudops.evaluation.results import WATCHED, Check
from fraudops.ledger import rejections
from fraudops.monitoring import decisions, drift, performance, rule_values
from fraudops.monitoring.observed import Observed
from fraudops.monitoring.scope import ORDINARY_DAYS
from fraudops.registry.versions import Registry, Version

VERDICTS = ("bad_data", "degraded", "drift")  # the first that has a finding wins
_SLIPPED = 0.75  # of a figure's tested value: worth a note, though it is no finding
_LONGEST_WAIT = 8  # cooldowns


def check(observed: Observed, registry: Registry) -> Check:
    """Check the champion for bad data, decay and drift, and say whether to retrain."""
    champion = registry.require("champion")
    calendar = drift.Calendar(observed, champion, int(observed.history.time[-1]))
    since = champion.trained_through - (ORDINARY_DAYS + 1) * DAY
    # Scoring the new rows takes as long as all the rest, so each has a core.
    with blas().limit(limits=1), ThreadPoolExecutor(1) as pool:
        scores = pool.submit(drift.scores, calendar, champion)
        label = performance.comparable_labels(observed, champion, since)
        rates = drift.fraud_rate(observed, champion, label)
        columns = drift.columns(calendar, champion)
        suspect = any(rate.excess >= 1 for rate in rates)
        measured = performance.assess(observed, champion, label, suspect)
    signals = [*scores.result(), *rates, *columns]
    faults = rejections.outstanding(observed.layout, observed.scores.ledger)
    faults |= observed.scores.faults.ongoing
    findings: dict[str, Sequence[Mapping[str, object]]] = {
        "bad_data": [{"name": name, "message": text} for name, text in faults.items()],
        "degraded": measured.falls,
        "drift": [
            {"name": s.name, "message": s.message, "value": s.share, "usual": s.usual}
            for s in sorted(signals, key=lambda signal: -signal.excess)
            if s.excess >= 1
        ],
    }
    verdict = next((name for name in VERDICTS if findings[name]), "ok")
    rules, rule_notes = rule_values.watch(observed, champion)
    decided = decisions.lately(observed, rules)
    due, why = _retraining(observed, registry, verdict)
    return {
        "verdict": verdict,
        "evidence": [{"kind": kind, **finding} for kind in findings for finding in findings[kind]],
        "notes": _notes(observed, champion, measured) + rule_notes,
        "now": observed.moment(observed.now),
        "model_version": champion.version,
        "performance": {name: value for name, value in vars(measured).items() if name != "falls"},
        "decided": vars(decided) if decided else None,
        "signals": [vars(signal) for signal in signals],
        "retrain": {"due": due, "reason": why},
    }


def _slipped(measured: performance.Performance, name: str) -> bool:
    return measured.metrics[name]["value"] < _SLIPPED * measured.tested[name]["value"]


def _notes(observed: Observed, champion: Version, measured: performance.Performance) -> list[str]:
    notes = list(observed.scores.faults.warnings)
    if not measured.metrics:
        notes.append(
            f"Decay can't be judged yet: {measured.frauds:,} frauds have matured since the "
            f"champion was trained, and it takes {observed.settings.monitor.min_frauds}."
        )
    watched = WATCHED if measured.metrics else {}
    for name, title in watched.items():
        now, before = measured.metrics[name]["value"], measured.tested[name]["value"]
        # A threshold that has shifted only trades precision for recall.
        traded = name in ("precision", "recall") and not _slipped(measured, "f1")
        if _slipped(measured, name) and not (traded or measured.falls):
            notes.append(
                f"{title} is {now:.2f}, and was {before:.2f} in its {measured.reference}. "
                f"With {measured.frauds:,} frauds, that could still be chance."
            )
    mature = observed.history.time <= observed.now - observed.roles.delay - DAY
    expected = mature & ~observed.history.declined & (observed.clock > champion.trained_through)
    label = observed.eligible.label[expected & ~observed.history.unfit]
    if observed.roles.time and len(label) and (label < 0).mean() > 0.5:
        notes.append(
            f"{(label < 0).sum():,} mature transactions can't be judged or trained on, for lack of "
            "labels. If only frauds get one, set data.unlabelled to legitimate in params.yaml."
        )
    return notes


def _retraining(observed: Observed, registry: Registry, verdict: str) -> tuple[bool, str]:
    wins, losses = _streaks(registry)
    # A detector that is trained soon after a change has seen little of it.
    if verdict == "ok" and not wins:
        return False, "nothing calls for it"
    if verdict == "bad_data":
        return False, "a broken feed is never learnt from"
    newest = max(registry.versions, key=lambda version: version.trained_at)
    frauds = observed.frauds_since(newest)
    if frauds <= 0:
        return False, "no fraud has matured since the last training"
    # Each further retraining that isn't urgent, or that fails, waits twice as long as the last.
    turn = wins if verdict == "ok" else losses
    wait = duration(observed.settings.retrain.cooldown) * min(2 ** max(turn - 1, 0), _LONGEST_WAIT)
    left = newest.trained_at + wait - observed.now - DAY // 24  # a day's last row comes early
    if observed.roles.time and newest.trained_at > registry.versions[0].trained_at and left > 0:
        return False, f"the cooldown has {left / DAY:.1f} days to run"
    cause = "the last retraining paid" if verdict == "ok" else f"the verdict is {verdict}"
    return True, f"{cause}, and {frauds:,} frauds have newly matured"


def _streaks(registry: Registry) -> tuple[int, int]:
    """How many of the last retrainings in a row won on new data, and how many in a row didn't."""
    judged = (change.evidence for change in registry.changes if change.evidence)
    winners = {j.challenger for j in judged if (j.outcome, j.basis) == ("better", "new_data")}
    by_data = {v.ledger: v.version in winners - {registry.challenger} for v in registry.versions}
    newest_first = list(by_data.values())[1:][::-1]  # the first training was no retraining
    won, streak = next(groupby(newest_first), (False, ()))
    length = len(list(streak))
    return (length, 0) if won else (0, length)
