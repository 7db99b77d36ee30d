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
from typing import TypedDict

import numpy as np
import pandas as pd
import yaml
from tqdm import tqdm

from fraudops.config.layout import Layout
from fraudops.config.settings import DAY, Settings
from fraudops.errors import InputError
from fraudops.evaluation import intervals
from fraudops.evaluation.results import Estimate
from fraudops.lifecycle.creation import copy_template
from fraudops.lifecycle.replay_feed import Feed
from fraudops.monitoring import gate, verdict
from fraudops.monitoring.observed import Observed
from fraudops.registry.versions import Registry
from fraudops.report import replay as replay_chart

log = logging.getLogger(__name__)
STRATEGIES = ("never", "weekly", "triggered")

Trainer = Callable[[Layout], object]


class Strategy(TypedDict):
    metrics: dict[str, Estimate]  # money_saved, gain over never retraining, and ap
    retrains: list[int]  # in days since the start
    promotions: list[int]


class Replay(TypedDict):
    start: str
    days: int
    rows: int
    frauds: int
    strategies: dict[str, Strategy]
    verdicts: list[str]  # each day's, under triggered retraining
    plot: str  # its path


@dataclass
class _Record:
    """What one strategy decided, and when it acted, in days since the start."""

    probability: np.ndarray  # by each row's number in the real ledger
    decision: np.ndarray
    retrains: list[int] = field(default_factory=list)
    promotions: list[int] = field(default_factory=list)
    verdicts: list[str] = field(default_factory=list)


def replay(layout: Layout, start: str | None, pipelines: list[str], train: Trainer) -> Replay:
    """Run each strategy over the ledger's past, and plot what it saved.

    Args:
        layout: The real workspace.
        start: The first day. Default: two fifths of the way through the mature rows.
        pipelines: Those that `train` uses, whose own classes the scratch workspaces need.
        train: Runs the training graph in a scratch workspace.
    """
    settings = layout.settings()
    if not settings.data.time:
        raise InputError("A replay needs a time column: set data.time in params.yaml.")
    real = Observed(layout, settings)
    time, end = real.history.time, real.now - settings.data.delay
    if start:
        first = real.history.parse_moment(start, settings.data, "--start")
    else:
        first = (time[0] + (end - time[0]) * 2 // 5) // DAY * DAY
    if not time[0] < first < end - 7 * DAY:
        raise InputError(
            f"The ledger's labels reach from {real.moment(time[0])} to {real.moment(end)}. "
            "The replay must start inside that, and more than a week before its end."
        )
    # A day's work is done just before midnight.
    nights = np.arange(first, end, DAY) - 1
    feed = Feed(layout, settings, real)
    with layout.scratch() as scratch:
        origin = _scratch_workspace(layout, Path(scratch, "origin"), pipelines)
        feed.begin(origin, nights[0])
        log.info("Training the first detector, as of %s.", real.moment(first))
        _set_clock(origin, settings, nights[0])
        train(origin)
        records = {}
        for name in STRATEGIES:
            copy = Layout(shutil.copytree(origin.root, Path(scratch, name), symlinks=True))
            records[name] = _simulate(name, copy, settings, feed, nights, train)
    return _summary(layout, real, records, nights)


def _scratch_workspace(layout: Layout, root: Path, pipelines: list[str]) -> Layout:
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


def _set_clock(layout: Layout, settings: Settings, now: int) -> Settings:
    """Give a scratch workspace the real one's settings, with its clock at `now`."""
    content = settings.model_dump(mode="json")
    content["data"]["now"] = pd.Timestamp(now, unit="us").isoformat()
    content["retrain"]["promotion"] = "automatic"
    content["team"] = {"enabled": False}  # a rehearsal must not reach the team's servers
    (layout.root / "params.yaml").write_text(yaml.safe_dump(content))
    return layout.settings()


def _simulate(
    strategy: str,
    layout: Layout,
    settings: Settings,
    feed: Feed,
    nights: np.ndarray,
    train: Trainer,
) -> _Record:
    """Take one strategy through every day: check and retrain, then decide the day's payments."""
    record = _Record(np.zeros(feed.rows), np.zeros(feed.rows, int))
    for day, night in enumerate(tqdm(nights, strategy, unit="day", leave=False, disable=None)):
        before = Registry.load(layout)
        if day and strategy != "never":
            today = _set_clock(layout, settings, night)
            observed = cache(partial(Observed, layout, today))
            registry = gate.decide(layout, today, observed() if before.challenger else None)
            due = day % 7 == 0
            if strategy == "triggered":
                result = verdict.check(observed(), registry)
                observed().scores.save_cache()
                record.verdicts.append(result["verdict"])
                due = result["retrain"]["due"]
            if due:
                log.info("%s: retraining on day %d.", strategy, day)
                train(layout)
                record.retrains.append(day)
        champion = Registry.load(layout).require("champion")
        if champion.version != before.champion:
            record.promotions.append(day)
        outcome = feed.decide_between(layout, champion, night, night + DAY)
        record.probability[outcome.numbers] = outcome.probability
        record.decision[outcome.numbers] = outcome.decision
    return record


def _summary(
    layout: Layout, real: Observed, records: dict[str, _Record], nights: np.ndarray
) -> Replay:
    rows = real.eligible.between(nights[0] + 1, nights[-1] + DAY + 1)
    cases, settings = real.cases(rows), real.settings
    draws = intervals.draw(cases.card, settings.seed)
    day = (cases.time - nights[0] - 1) // DAY
    numbers = real.history.arrival[rows]
    samples, daily = {}, {}
    prices = real.pricing.of_ledger_rows(real.scores.ledger, settings, numbers)
    for name, record in records.items():
        saved = prices.savings(record.decision[numbers], cases.label, cases.amount)
        ranking = intervals.ranked(cases, record.probability[numbers], draws)
        money = intervals.total(cases, saved, draws)
        samples[name] = {"money_saved": money, "ap": ranking.average_precision()}
        samples[name]["gain"] = money - samples["never"]["money_saved"]
        daily[name] = np.bincount(day, saved * cases.weight, len(nights))
    result: Replay = {
        "start": real.moment(nights[0] + 1),
        "days": len(nights),
        "rows": len(rows),
        "frauds": int(cases.label.sum()),
        "strategies": {
            name: {
                "metrics": intervals.estimates(samples[name]),
                "retrains": record.retrains,
                "promotions": record.promotions,
            }
            for name, record in records.items()
        },
        "verdicts": records["triggered"].verdicts,
        "plot": str(layout.monitor / "replay.svg"),
    }
    lines = {
        name: replay_chart.Strategy(daily[name], len(record.retrains), record.promotions)
        for name, record in records.items()
    }
    replay_chart.write(result["start"], lines, Path(result["plot"]))
    return result
