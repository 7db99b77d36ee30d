"""How never retraining, weekly retraining and triggered retraining would have done.

Each strategy has a scratch workspace, which gets the real ledger's rows a day at a time. It decides
them, and never gets the labels of those that it declines. The monitor, the training graph and the
gate are the ones that run in production.
"""

import logging
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from tqdm import tqdm

from fraudops.config.layout import Layout
from fraudops.config.settings import DAY, Settings
from fraudops.errors import InputError
from fraudops.evaluation import intervals
from fraudops.lifecycle.creation import copy_template
from fraudops.lifecycle.replay_feed import Feed
from fraudops.monitoring import gate, verdict
from fraudops.monitoring.observed import Observed
from fraudops.registry.versions import Registry
from fraudops.report import monitoring

log = logging.getLogger(__name__)
STRATEGIES = ("never", "weekly", "triggered")

Trainer = Callable[[Layout], object]


@dataclass
class _Course:
    """What one strategy decided, and when it acted, in days since the start."""

    probability: np.ndarray  # by each row's number in the real ledger
    decision: np.ndarray
    retrains: list[int] = field(default_factory=list)
    promotions: list[int] = field(default_factory=list)
    verdicts: list[str] = field(default_factory=list)


def replay(
    layout: Layout, start: str | None, pipelines: list[str], train: Trainer
) -> dict[str, Any]:
    settings = layout.settings()
    if not settings.data.time:
        raise InputError("A replay needs a time column: set data.time in params.yaml.")
    whole = Observed(layout, settings)
    time, end = whole.history.time, whole.now - settings.data.delay
    first = whole.history.parse_moment(start, settings.data, "--start") if start else None
    first = (time[0] + (end - time[0]) * 2 // 5) // DAY * DAY if first is None else first
    if not time[0] < first < end - 7 * DAY:
        raise InputError(
            f"The ledger's labels reach from {whole.moment(time[0])} to {whole.moment(end)}. "
            "The replay must start inside that, and more than a week before its end."
        )
    # A day's work is done just before midnight.
    nights = np.arange(first, end, DAY) - 1
    feed = Feed(layout, settings, whole)
    with layout.scratch() as scratch:
        origin = _scratch(layout, Path(scratch, "origin"), pipelines)
        feed.begin(origin, nights[0])
        log.info("Training the first detector, as of %s.", whole.moment(first))
        _at(origin, settings, nights[0])
        train(origin)
        courses = {}
        for name in STRATEGIES:
            copy = Layout(shutil.copytree(origin.root, Path(scratch, name), symlinks=True))
            courses[name] = _follow(name, copy, settings, feed, nights, train)
    return _summary(layout, whole, courses, nights)


def _scratch(layout: Layout, root: Path, pipelines: list[str]) -> Layout:
    """A workspace with the user's recipes and expectations, but no rules, stages or remotes."""
    shutil.copytree(layout.root / "pipelines", root / "pipelines")
    shutil.copy(layout.expectations, root)
    for name in pipelines:
        own = Path((layout.recipe(name).estimator or "").rpartition(":")[0])
        if own.suffix == ".py":
            (root / own.relative_to(layout.root)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(own, root / own.relative_to(layout.root))
    copy_template(root)
    return Layout(root)


def _at(layout: Layout, settings: Settings, now: int) -> Settings:
    content = settings.model_dump(mode="json")
    content["data"]["now"] = pd.Timestamp(now, unit="us").isoformat()
    content["retrain"]["promotion"] = "automatic"
    content["team"] = {"enabled": False}  # a rehearsal must not reach the team's servers
    (layout.root / "params.yaml").write_text(yaml.safe_dump(content))
    return layout.settings()


def _follow(
    strategy: str,
    layout: Layout,
    settings: Settings,
    feed: Feed,
    nights: np.ndarray,
    train: Trainer,
) -> _Course:
    course = _Course(np.zeros(feed.rows), np.zeros(feed.rows, int))
    for day, night in enumerate(tqdm(nights, strategy, unit="day", leave=False, disable=None)):
        before = Registry.load(layout)
        if day and strategy != "never":
            today = _at(layout, settings, night)
            observed = cache(partial(Observed, layout, today))
            registry = gate.decide(layout, today, observed() if before.challenger else None)
            due = day % 7 == 0
            if strategy == "triggered":
                result = verdict.check(observed(), registry)
                observed().scores.remember()
                course.verdicts.append(result["verdict"])
                due = result["retrain"]["due"]
            if due:
                log.info("%s: retraining on day %d.", strategy, day)
                train(layout)
                course.retrains.append(day)
        champion = Registry.load(layout).require("champion")
        course.promotions += [day] * (champion.version != before.champion)
        lived = feed.live_through(layout, champion, night, night + DAY)
        course.probability[lived.numbers] = lived.probability
        course.decision[lived.numbers] = lived.decision
    return course


def _summary(
    layout: Layout, whole: Observed, courses: dict[str, _Course], nights: np.ndarray
) -> dict[str, Any]:
    rows = whole.eligible.between(nights[0] + 1, nights[-1] + DAY + 1)
    cases, settings = whole.cases(rows), whole.settings
    draws, day = intervals.draw(cases.card, settings.seed), (cases.time - nights[0] - 1) // DAY
    samples, daily, numbers = {}, {}, whole.history.arrival[rows]
    prices = whole.pricing.of_ledger_rows(whole.scores.ledger, settings, numbers)
    for name, course in courses.items():
        saved = prices.savings(course.decision[numbers], cases.label, cases.amount)
        ranking = intervals.ranked(cases, course.probability[numbers], draws)
        money = intervals.total(cases, saved, draws)
        samples[name] = {"money_saved": money, "ap": ranking.average_precision()}
        samples[name]["gain"] = money - samples["never"]["money_saved"]
        daily[name] = np.bincount(day, saved * cases.weight, len(nights))
    result = {
        "start": whole.moment(nights[0] + 1),
        "days": len(nights),
        "rows": len(rows),
        "frauds": int(cases.label.sum()),
        "strategies": {
            name: {
                "metrics": intervals.estimates(samples[name]),
                "retrains": course.retrains,
                "promotions": course.promotions,
            }
            for name, course in courses.items()
        },
        "verdicts": courses["triggered"].verdicts,
        "plot": str(layout.monitor / "replay.svg"),
    }
    monitoring.write_replay(result, daily, layout.monitor / "replay.svg")
    return result
