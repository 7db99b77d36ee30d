"""`monitor`, `promote` and `rollback`: the checks, with their records and their consequences."""

import hashlib
import json
import logging
from typing import Any

from fraudops.config.layout import Layout, read_json, timestamp, write_json
from fraudops.errors import InputError
from fraudops.evaluation.results import Check
from fraudops.registry.versions import Registry
from fraudops.tracking import updates

log = logging.getLogger(__name__)
_KEPT_CHECKS = 2000


def monitor(layout: Layout) -> Check:
    """Let the gate judge the challenger, then check whichever detector is live."""
    from fraudops.ledger import draining
    from fraudops.monitoring import gate, notifications, verdict
    from fraudops.monitoring.observed import Observed
    from fraudops.report import monitoring
    from fraudops.report.days import Days

    settings = layout.settings()
    Registry.load(layout).require("champion")
    with layout.writing(wait=True):
        follow_mlflow(layout)
        before = Registry.load(layout)
        draining.drain(layout, settings.data)
        observed = Observed.for_check(layout, settings)
        result = verdict.check(observed, gate.decide(layout, settings, observed))
        observed.scores.save_cache()

        path = layout.monitor / "checks.json"
        record: Any = read_json(path) if path.exists() else {"told": "ok", "checks": []}
        check = {
            "verdict": result["verdict"],
            "now": result["now"],
            "model_version": result["model_version"],
            "time": timestamp(),
            "clock": observed.now,
            "metrics": result["performance"]["metrics"],
        }
        earlier = [old for old in record["checks"] if not _repeats(old, check)][-_KEPT_CHECKS:]
        record["checks"] = [*earlier, check]
        silence = notifications.silence(record, observed.scores.ledger.rows)
        result["feed"] = "stopped" if silence else "running"
        result["notes"] += silence
        notifications.tell_changes(settings.monitor.webhook, layout.root.name, result, record)
        write_json(path, record)

        report = layout.monitor / "report.html"
        champion = Registry.load(layout).require(result["model_version"])
        spec = observed.scores.manifest(champion).spec
        days = Days.of(spec) if settings.data.time else None
        monitoring.write(layout, result, days, observed.pricing.typical_review_cost)
        for signal in result["signals"]:
            del signal["series"]
        findings = hashlib.sha256(json.dumps(result).encode()).hexdigest()
        news = record.get("logged") != findings  # MLflow takes seconds to load
        if news and updates.log_check(layout, settings.team, result, report):
            write_json(path, record | {"logged": findings})
        if Registry.load(layout) != before:
            announce(layout)
    return {**result, "report": str(report)}


def _repeats(earlier: dict[str, Any], check: dict[str, Any]) -> bool:
    return all(earlier[name] == check[name] for name in ("verdict", "clock", "model_version"))


def promote(layout: Layout, force: bool) -> None:
    """Make the challenger the champion.

    A person may promote on less evidence than the gate needs. A challenger that was judged worse
    is promoted only with `force`.
    """
    settings, meant = layout.settings(), Registry.load(layout).challenger
    follow_mlflow(layout)
    registry = Registry.load(layout)
    if meant and meant == registry.champion:  # someone has just done it in MLflow
        return
    registry.require("challenger")
    judgement = registry.judgement
    if not judgement or judgement.ledger != layout.stamp(settings.data):
        from fraudops.monitoring import gate  # it takes longer to load than all the rest

        judgement = gate.judge_challenger(layout, settings, registry)
    if judgement.outcome == "worse" and not force:
        raise InputError(
            f"Version {judgement.challenger} is not promoted, as {judgement.summary}. "
            "To promote it all the same, add --force."
        )
    Registry.update(layout, lambda latest: latest.after_judgement(judgement, "promote"))
    announce(layout)


def rollback(layout: Layout) -> None:
    """Restore the previous champion. A move in MLflow counts as the newest promotion."""
    follow_mlflow(layout)
    Registry.update(layout, Registry.after_rollback)
    announce(layout)


def follow_mlflow(layout: Layout) -> bool:
    """Take up the aliases that were moved in MLflow. Says whether MLflow could be used."""
    team, before = layout.settings().team, Registry.load(layout)
    reached = updates.synchronise(layout, team)
    if Registry.load(layout) != before:
        announce(layout)
    return reached


def announce(layout: Layout) -> None:
    """Bring the reports and MLflow up to date with a change in the registry."""
    from fraudops.report import current

    updates.log_reports(layout, layout.settings().team, *current.refresh(layout))
