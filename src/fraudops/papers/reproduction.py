"""Measuring each row of a paper's tables under both protocols."""

import logging
import math
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from fraudops.config.layout import Layout
from fraudops.config.settings import Settings
from fraudops.errors import InputError
from fraudops.ledger import eligibility, splits
from fraudops.ledger.history import History
from fraudops.ledger.store import Ledger
from fraudops.papers import exhibits, leak_free
from fraudops.papers.design import Method, Paper
from fraudops.papers.measures import Tested, summarise
from fraudops.papers.own_protocol import OwnProtocol
from fraudops.tuning.attempt import attempt, require_one
from fraudops.tuning.dataset import Dataset

log = logging.getLogger(__name__)


@dataclass
class _Measurements:
    """One protocol's measurements. A method that is in several tables is measured once."""

    title: str
    test: Callable[[Method, Settings, Path], Tested]
    seeds: int
    identity: Callable[[Method], Any]  # the part of a method that this protocol depends on
    measured: dict[str, list[Tested]] = field(default_factory=dict)

    def repeats(self, method: Method, settings: Settings, study: Path) -> list[Tested]:
        """A method's test for each seed."""
        key = repr(self.identity(method))
        if key not in self.measured:
            self.measured[key] = [
                self.test(method, settings.model_copy(update={"seed": seed}), study / str(seed))
                for seed in range(settings.seed, settings.seed + self.seeds)
            ]
        return self.measured[key]


def reproduce(
    layout: Layout, pipeline: str, trials: int | None, seeds: int | None, tables: list[str]
) -> dict[str, Any]:
    """Measure a paper's tables, as `Workspace.reproduce` describes, and write their exhibits."""
    if any(count is not None and count < 1 for count in (trials, seeds)):
        raise InputError("--trials and --seeds must be at least 1.")
    settings, paper = layout.settings(), Paper.load(layout, pipeline)
    chosen = paper.chosen(tables)
    methods = {
        (name, label): paper.method(pipeline, table, row, trials)
        for name, table in chosen.items()
        for label, row in table.rows.items()
    }
    ledger, roles = Ledger(layout.ledger), settings.data
    history = eligibility.without_broken(ledger.history(roles), ledger, roles, layout.expectations)
    history = eligibility.mature_at(history, roles, history.now(roles))
    parts = splits.for_training(history, settings.data, settings.split, settings.seed)
    plain = settings.features.model_copy(update={"discover": False})  # the papers have no such step
    dataset = Dataset.build(history, parts, settings.model_copy(update={"features": plain}))
    columns = {
        "paper_protocol": _Measurements(
            "the paper's protocol",
            OwnProtocol(dataset, history).test,
            seeds or paper.seeds,
            lambda method: method,
        ),
        "leak_free": _Measurements(
            "leak-free",
            partial(leak_free.test, dataset),
            seeds or paper.leak_free_seeds,
            lambda method: method.recipe,
        ),
    }

    shown: dict[str, dict[str, Any]] = {
        name: {"title": table.title, "metrics": list(table.metrics), "rows": {}}
        for name, table in chosen.items()
    }
    curves: dict[str, dict[str, Tested]] = {}
    outcomes: dict[str, dict[str, Any]] = {}
    with tempfile.TemporaryDirectory() as studies:
        for number, ((name, label), method) in enumerate(methods.items()):
            table = chosen[name]
            row = {"trials": method.recipe.trials, "published": table.rows[label].published}
            for key, column in columns.items():
                what = f"{name}: {label}, {column.title}"
                log.info(what)
                study = Path(studies, key, f"table-{name}" if table.one_search else str(number))
                with attempt(what, math.inf) as outcome:
                    repeats = column.repeats(method, settings, study)
                    outcome |= summarise(repeats, table.metrics, settings.seed)
                    curves.setdefault(f"{table.title}: {column.title}", {})[label] = repeats[0]
                row[key] = outcomes[what] = outcome
            shown[name]["rows"][label] = row
    require_one(outcomes)

    folder = layout.data / "reproduce" / pipeline
    folder.mkdir(parents=True, exist_ok=True)
    files = {"curves": folder / "curves.html"}
    exhibits.write_curves(files["curves"], paper.title, curves)
    if first := next(iter(columns["leak_free"].measured.values()), None):
        files["alerts"] = folder / "alerts.csv"
        exhibits.write_alerts(files["alerts"], first[0], _test_ids(dataset, history))
    known = eligibility.Eligible(history).label
    return {
        "pipeline": pipeline,
        "paper": paper.model_dump(mode="json", include={"title", "data", "choices"}),
        "data": {"rows": int((known >= 0).sum()), "frauds": int((known == 1).sum())},
        "seeds": {key: column.seeds for key, column in columns.items()},
        "trials": trials,
        "tables": shown,
        "other_tables": [name for name in paper.tables if name not in chosen],
        "files": {name: str(path) for name, path in files.items()},
    }


def _test_ids(dataset: Dataset, history: History) -> pd.Series:
    """The test rows' ids or, without any, their places in time order, counted from 1."""
    source, name = dataset.source[dataset.splits.tests[0].check], dataset.spec.roles.id
    return history.table[name].iloc[source] if name else pd.Series(source + 1, name="row")
