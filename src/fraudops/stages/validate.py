"""Take a snapshot of the ledger as it was known "now", if it meets the expectations."""

from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from fraudops.config.layout import read_json, write_json
from fraudops.config.settings import Roles
from fraudops.errors import InputError
from fraudops.ledger import eligibility, validation
from fraudops.ledger.eligibility import Eligible
from fraudops.ledger.history import History
from fraudops.ledger.splits import newest
from fraudops.ledger.store import Ledger
from fraudops.stages import Run


def main(run: Run) -> None:
    roles, ledger, rules = run.settings.data, Ledger(run.layout.ledger), run.layout.expectations
    parts = run.engine.read(ledger, roles)
    now = parts.sample(run.settings).now(roles)
    parts = parts.map(partial(eligibility.without_broken, ledger=ledger, roles=roles, rules=rules))
    outcomes = validation.outcomes(chain(*parts.each(partial(_measure, ledger, roles, rules))))
    validation.require_passed(outcomes)
    parts = parts.map(partial(eligibility.mature_at, roles=roles, now=now))
    sample = parts.sample(run.settings)
    if not len(sample):
        raise InputError("params.yaml: data.now is before the first transaction.")
    clock, label = sample.clock(roles), Eligible(sample).label
    last = clock[-1]  # later rows are kept for the gate
    gate = read_json(run.path("plan", "validate.json"))["gate"]
    if gate:
        first = int(np.searchsorted(clock, gate["after"], side="right"))
        last = clock[first + newest(label[first:], 2 * gate["frauds"], most=0.25) - 1]

    out = run.output("snapshot")
    parts.each(partial(_save, roles, last, out))
    through = clock[(clock <= last) & (label >= 0)].max(initial=clock[0])
    facts = {"now": now, "trained_through": int(through), "frauds": int((label == 1).sum())}
    write_json(out / "snapshot.json", facts | {"lapsed": ledger.lapsed(roles)})
    write_json(run.path("validation.json"), outcomes)


def _measure(ledger: Ledger, roles: Roles, rules: Path, part: History) -> list[validation.Measured]:
    label = part.outcomes()
    table = part.table.assign(**{roles.label: np.where(label < 0, np.nan, label)})
    table = table[~part.unfit] if part.unfit.any() else table
    skipped = [*ledger.lapsed(roles), *(name for name in roles.outcomes if name not in table)]
    return validation.measure(table, rules, skipped, roles.entities) if len(table) else []


def _save(roles: Roles, last: int, folder: Path, part: History) -> None:
    eligibility.excluding(part, part.clock(roles) > last).save(folder)
