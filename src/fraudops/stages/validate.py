"""Take a snapshot of the ledger as it was known "now", if it meets the expectations."""

from dataclasses import replace

import numpy as np

from fraudops.config.layout import read_json, write_json
from fraudops.data import expectations, feed
from fraudops.data.history import History
from fraudops.data.ledger import Ledger
from fraudops.data.splits import Timeline, newest
from fraudops.errors import InputError
from fraudops.stages import Run


def main(run: Run) -> None:
    roles, ledger = run.settings.data, Ledger(run.layout.ledger)
    history, position = History.of(*ledger.read(roles), roles)
    faults = feed.inspect(ledger, history, position, run.layout.expectations)
    history = faults.unlabel(history)
    label = history.outcomes()[0]
    table = history.table.assign(**{roles.label: np.where(label < 0, np.nan, label)})
    table = table[~faults.broken] if faults.broken.any() else table
    outcomes = expectations.validate(table, run.layout.expectations, skip=ledger.lapsed(roles))
    expectations.require_passed(outcomes)
    now = history.now(roles)
    snapshot = history.as_of(now)
    if not len(snapshot.time):
        raise InputError("params.yaml: data.now is before the first transaction.")
    clock, label = snapshot.clock(roles), Timeline(snapshot, roles.delay).label
    end = len(label)
    if gate := read_json(run.path("plan", "validate.json"))["gate"]:
        first = int(np.searchsorted(clock, gate["after"], side="right"))
        end = first + newest(label[first:], 2 * gate["frauds"], most=0.25)
        if end < len(label):
            end = int(np.searchsorted(clock, clock[end - 1], side="right"))
            snapshot = replace(snapshot, labels=snapshot.labels[snapshot.labels["row"] < end])

    out = run.output("snapshot")
    snapshot.save(out)
    np.save(out / "rows.npy", np.argsort(position, kind="stable")[: len(label)])
    through = clock[:end][label[:end] >= 0].max(initial=clock[0])
    facts = {"now": now, "trained_through": int(through), "frauds": int((label == 1).sum())}
    write_json(out / "snapshot.json", facts | {"lapsed": ledger.lapsed(roles)})
    write_json(run.path("validation.json"), outcomes)
