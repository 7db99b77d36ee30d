"""Take a snapshot of the ledger as it was known "now", if it meets the expectations."""

from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from fraudops.config.layout import read_json, write_json
from fraudops.config.settings import Roles
from fraudops.errors import InputError
from fraudops.ledger import expectations, feed
from fraudops.ledger.history import History
from fraudops.ledger.splits import Timeline, newest
from fraudops.ledger.store import Ledger
from fraudops.stages import Run


def main(run: Run) -> None:
    roles, ledger, rules = run.settings.data, Ledger(run.layout.ledger), run.layout.expectations
    parts = run.engine.read(ledger, roles)
    outcomes = expectations.outcomes(chain(*parts.each(partial(_measure, ledger, roles, rules))))
    expectations.require_passed(outcomes)
    now = parts.sample(run.settings).now(roles)
    parts = parts.map(lambda part: feed.inspect(ledger, part, rules).unlabel(part).as_of(now))
    outline = parts.sample(run.settings)
    if not len(outline.time):
        raise InputError("params.yaml: data.now is before the first transaction.")
    clock, label = outline.clock(roles), Timeline(outline, roles.delay).label
    last = clock[-1]  # later rows keep their labels for the gate
    if gate := read_json(run.path("plan", "validate.json"))["gate"]:
        first = int(np.searchsorted(clock, gate["after"], side="right"))
        last = clock[first + newest(label[first:], 2 * gate["frauds"], most=0.25) - 1]

    out = run.output("snapshot")
    parts.each(partial(_save, roles, last, out))
    through = clock[(clock <= last) & (label >= 0)].max(initial=clock[0])
    facts = {"now": now, "trained_through": int(through), "frauds": int((label == 1).sum())}
    write_json(out / "snapshot.json", facts | {"lapsed": ledger.lapsed(roles)})
    write_json(run.path("validation.json"), outcomes)


def _measure(
    ledger: Ledger, roles: Roles, rules: Path, part: History
) -> list[expectations.Measured]:
    broken, label = feed.inspect(ledger, part, rules).broken, part.outcomes()[0]
    table = part.table.assign(**{roles.label: np.where(label < 0, np.nan, label)})
    table = table[~broken] if broken.any() else table
    return expectations.measure(table, rules, ledger.lapsed(roles)) if len(table) else []


def _save(roles: Roles, last: int, folder: Path, part: History) -> None:
    learnt = part.clock(roles)[part.labels["row"]] <= last
    replace(part, labels=part.labels[learnt]).save(folder)
