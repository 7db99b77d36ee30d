"""A day's work: `ingest` of a wide table, and the short commands beside the first release's."""

from statistics import median

import first_release
import inputs
import numpy as np
import pandas as pd
from inputs import LEDGER_DAYS
from measure import HERE, Measured, best, call

import fraudops

_DAYS = 3  # that are timed, after one that isn't


def speed_rows(bench):
    rows = bench.scaled(5000, 500)
    for form in ("parquet", "csv"):
        work, given = "`ingest` of 400 columns, in-process", f"{rows:,} rows of {form}"
        with bench.row(work, given, "10 columns", 40, 15, unit=" times") as row:
            row.ours, row.peer = (
                call(ingest_days, bench.scratch / f"{form}{width}", rows, width, form, bench.seed)
                for width in (400, 10)
            )
            row.growth = row.ours.seconds / row.peer.seconds
            row.note = f"{row.growth:.1f} times"
    _command_rows(bench)


def ingest_days(folder, rows, width, form, seed):
    """The simulator's columns, and as many more as it takes: numbers, and one in ten of text."""
    table = fraudops.simulate(rows * (_DAYS + 3), days=60, fraud_rate=0.02, seed=seed)
    random = np.random.default_rng(seed)

    def column(number):
        if number % 10 == 9:
            return random.choice(["red", "green", "blue"], len(table))
        values = random.lognormal(3, 1, len(table)).round(2)
        return np.where(random.random(len(table)) < 0.1 * (number % 3), np.nan, values)

    extra = {f"v{number}": column(number) for number in range(width - table.shape[1])}
    table = table.join(pd.DataFrame(extra))
    workspace, seconds = fraudops.init(folder, table[: 2 * rows]), []
    for day in range(2, _DAYS + 3):
        file = f"{folder}.{form}"
        getattr(table[day * rows : (day + 1) * rows], f"to_{form}")(file, index=False)
        seconds.append(best(lambda file=file: workspace.ingest(file))[0])
    return {"seconds": median(seconds[1:])}


def _command_rows(bench):
    """Each release makes its own workspace. They take turns, and the median of three counts."""
    size, first = bench.small, first_release.export(bench.scratch / "first-release")
    releases = [
        _Release(source, bench.scratch / name)
        for name, source in (("now", HERE.parent), ("then", first))
    ]
    for release in releases:
        release.prepare(size)

    def timed(work, turns):
        with bench.row(work, size.name, "the first release", 2, 4) as row:
            row.ours, row.peer = (_median([turn[side] for turn in turns]) for side in (0, 1))

    def both(*words):
        return [release(*words) for release in releases]

    judged, unjudged, back = [], [], []
    for _ in range(_DAYS):
        judged.append(both("promote", "--force"))
        back.append(both("rollback"))
        unjudged.append(both("promote", "--force"))  # a rollback leaves no judgement
        both("rollback")
        both("monitor")
    timed("`promote` after a run or a check, as a command", judged)
    timed("`promote` that has to judge first, as a command", unjudged)
    timed("`rollback`, as a command", back)
    days = range(LEDGER_DAYS + 1, LEDGER_DAYS + 1 + _DAYS)
    timed("`ingest` of a day, as a command", [both("ingest", size.days(d, d + 1)) for d in days])


class _Release:
    def __init__(self, source, root):
        self._cli, self._root = first_release.cli_of(source), root

    def __call__(self, *words):
        return self._cli("-C", self._root, *words)

    def prepare(self, size):
        """A champion, and a challenger that has seen a day more."""
        self._cli("init", self._root, "--data", size.past())
        inputs.edit(self._root, inputs.one_trial)
        self("run")
        self("ingest", size.days(LEDGER_DAYS, LEDGER_DAYS + 1))
        self("run")


def _median(measurements: list[Measured]):
    return sorted(measurements, key=lambda measured: measured.seconds)[len(measurements) // 2]
