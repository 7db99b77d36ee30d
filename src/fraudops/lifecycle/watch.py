"""`monitor`, `promote` and `rollback`: the checks, with their records and their consequences."""

import hashlib
import json
import logging
import time
import urllib.request
from itertools import pairwise
from typing import Any

from fraudops.config.layout import Layout, read_json, write_json
from fraudops.config.registry import Registry, timestamp
from fraudops.config.settings import Settings
from fraudops.errors import InputError
from fraudops.tracking import updates

log = logging.getLogger(__name__)
_KEPT_CHECKS = 2000
_HOUR = 3600
_ARRIVALS, _FEWEST_ARRIVALS = 200, 8  # that tell the feed's rhythm; hourly ones span a weekend


def monitor(layout: Layout) -> dict[str, Any]:
    """Let the gate judge the challenger, then check whichever detector is live."""
    from fraudops.data import journal
    from fraudops.monitoring import gate, verdict
    from fraudops.monitoring.observed import Observed
    from fraudops.report import monitoring

    settings = layout.settings()
    Registry.load(layout).require("champion")
    with layout.writing():
        journal.drain(layout, settings.data)
        observed = Observed(layout, settings)
        result = verdict.check(observed, gate.decide(layout, settings, observed))
        observed.scores.remember()

        path = layout.monitor / "checks.json"
        record: Any = read_json(path) if path.exists() else {"told": "ok", "checks": []}
        metrics = result["performance"]["metrics"]
        check = {name: result[name] for name in ("verdict", "now", "model_version")}
        check |= {"time": timestamp(), "clock": observed.now, "metrics": metrics}
        earlier = [c for c in record["checks"] if not _repeats(c, check)][-_KEPT_CHECKS:]
        record["checks"] = [*earlier, check]
        result["notes"] += _silence(record, observed.scores.ledger.rows)
        if record["told"] != result["verdict"] and _tell(settings, layout, result, record["told"]):
            record["told"] = result["verdict"]
        write_json(path, record)

        report = layout.monitor / "report.html"
        monitoring.write(result, record["checks"], Registry.load(layout), report)
        for signal in result["signals"]:
            del signal["series"]
        findings = hashlib.sha256(json.dumps(result).encode()).hexdigest()
        if record.get("logged") == findings:  # MLflow takes seconds to load
            updates.mirror_registry(layout, settings.team)
        elif updates.mirror_check(layout, settings.team, result, report):
            write_json(path, record | {"logged": findings})
    return {**result, "report": str(report)}


def _silence(record: dict[str, Any], rows: int) -> list[str]:
    """A note if the feed has been still for unusually long. Each arrival goes into the record.

    The transactions' own clock stops with the feed, so this goes by the machine's.
    """
    if record.get("rows") != rows:
        arrivals = [*record.get("arrivals", []), time.time()]
        record |= {"rows": rows, "arrivals": arrivals[-_ARRIVALS:]}
    waits = [later - earlier for earlier, later in pairwise(record["arrivals"])]
    usual = max(_HOUR, *waits) if len(waits) >= _FEWEST_ARRIVALS else max([24 * _HOUR, *waits])
    if (still := time.time() - record["arrivals"][-1]) <= 2 * usual:
        return []
    return [f"No transaction has come for {still / _HOUR:,.0f} hours. Has the feed stopped?"]


def _repeats(earlier: dict[str, Any], check: dict[str, Any]) -> bool:
    return all(earlier[name] == check[name] for name in ("verdict", "clock", "model_version"))


def _tell(settings: Settings, layout: Layout, result: dict[str, Any], previous: str) -> bool:
    """Post a change of verdict. One that isn't delivered is posted again by the next check."""
    if not settings.monitor.webhook:
        return True
    lines = [f"fraudops, {layout.root.name}: {result['verdict']} (was {previous})"]
    lines += [finding["message"] for finding in result["evidence"]]
    body = {name: result[name] for name in ("verdict", "evidence", "now", "model_version")}
    body |= {"previous": previous, "text": "\n".join(lines)}
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(settings.monitor.webhook, json.dumps(body).encode(), headers)
    try:
        with urllib.request.urlopen(request, timeout=10):
            return True
    except OSError as error:
        log.warning("The webhook failed (%s). The next check will try again.", error)
        return False


def promote(layout: Layout, force: bool) -> None:
    """A person may promote on less evidence than the gate needs, but not unawares against it."""
    from fraudops.monitoring import gate

    settings, registry = layout.settings(), Registry.load(layout)
    registry.require("challenger")
    judgement = gate.current(layout, settings, registry)
    if judgement.outcome == "worse" and not force:
        raise InputError(
            f"Version {judgement.challenger} is not promoted, as {judgement.summary}. "
            "To promote it all the same, add --force."
        )
    Registry.update(layout, lambda latest: latest.judging(judgement, "promote"))
    updates.mirror_registry(layout, settings.team)


def rollback(layout: Layout) -> None:
    team = layout.settings().team
    Registry.update(layout, Registry.rolling_back)
    updates.mirror_registry(layout, team)
