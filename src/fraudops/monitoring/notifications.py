"""Telling the webhook when the verdict changes, and when the feed stops or comes back."""

import json
import logging
import time
import urllib.request
from itertools import pairwise
from typing import Any

from fraudops.evaluation.results import Check

log = logging.getLogger(__name__)
_HOUR = 3600
_ARRIVALS, _FEWEST_ARRIVALS = 200, 8  # that tell the feed's rhythm; hourly ones span a weekend


def silence(record: dict[str, Any], rows: int) -> list[str]:
    """A note if the feed has been still for unusually long. Each arrival goes into the record.

    The transactions' own clock stops with the feed, so this goes by the machine's.
    """
    if record.get("rows") != rows:
        arrivals = [*record.get("arrivals", []), time.time()]
        record |= {"rows": rows, "arrivals": arrivals[-_ARRIVALS:]}
    waits = [later - earlier for earlier, later in pairwise(record["arrivals"])]
    usual = max(_HOUR, *waits) if len(waits) >= _FEWEST_ARRIVALS else max([24 * _HOUR, *waits])
    still = time.time() - record["arrivals"][-1]
    if still <= 2 * usual:
        return []
    return [f"No transaction has come for {still / _HOUR:,.0f} hours. Has the feed stopped?"]


def tell_changes(
    webhook: str | None, workspace: str, result: Check, record: dict[str, Any]
) -> None:
    """Post a check's `result` if it differs from what the `record` says was last told.

    The record is updated once the post is delivered, so the next check repeats one that failed.
    """
    previous, previous_feed = record["told"], record.get("told_feed", "running")
    if (result["verdict"], result["feed"]) == (previous, previous_feed):
        return
    headline = f"{result['verdict']} (was {previous})"
    if result["feed"] != previous_feed:
        change = "has stopped" if result["feed"] == "stopped" else "is running again"
        headline = f"the feed {change}; the verdict is {result['verdict']}"
    lines = [f"fraudops, {workspace}: {headline}"]
    lines += [finding["message"] for finding in result["evidence"]]
    lines += result["notes"]
    body = {
        "verdict": result["verdict"],
        "feed": result["feed"],
        "evidence": result["evidence"],
        "now": result["now"],
        "model_version": result["model_version"],
        "previous": previous,
        "text": "\n".join(lines),
    }
    if not webhook or _post(webhook, body):
        record |= {"told": result["verdict"], "told_feed": result["feed"]}


def _post(url: str, body: dict[str, Any]) -> bool:
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    try:
        with urllib.request.urlopen(request, timeout=10):
            return True
    except OSError as error:
        log.warning("The webhook failed (%s). The next check will try again.", error)
        return False
