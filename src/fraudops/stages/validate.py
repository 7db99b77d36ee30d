"""Take a snapshot of the ledger as it was known "now", if it meets the expectations."""

import numpy as np

from fraudops.config.layout import write_json
from fraudops.data import expectations
from fraudops.data.ledger import Ledger
from fraudops.errors import InputError
from fraudops.stages import Run


def main(run: Run) -> None:
    roles = run.settings.data
    history = Ledger(run.layout.ledger).history(roles)
    label = history.outcomes()[0]
    table = history.table.assign(**{roles.label: np.where(label < 0, np.nan, label)})
    outcomes = expectations.validate(table, run.layout.expectations)
    expectations.require_passed(outcomes)
    snapshot = history.as_of(history.now(roles))
    if not len(snapshot.time):
        raise InputError("params.yaml: data.now is before the first transaction.")
    snapshot.save(run.output("snapshot"))
    write_json(run.path("validation.json"), outcomes)
