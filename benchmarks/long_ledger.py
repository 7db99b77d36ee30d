"""Peak memory and seconds on a long ledger, and on one a tenth as long.

python benchmarks/long_ledger.py [--rows 30000000] [--form parquet|csv] [--scratch FOLDER]

Both have 10,000 payments a day. Their champion is trained on the first 60 days, which they share.
"""

import argparse
import resource
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import httpx
import inputs
import numpy as np
import pandas as pd
import psutil
from measure import BIN, cli, high_water

import fraudops
from fraudops.reading.files import write_table

ROWS_A_DAY, TURN_DAYS, TRAINED_DAYS, TIMED_DAYS = 10_000, 60, 60, 3
START = pd.Timestamp("2005-01-03")


class Traffic:
    """The same 60 simulated days again and again, with new times and unordered ids."""

    def __init__(self):
        table = fraudops.simulate(ROWS_A_DAY * TURN_DAYS, days=TURN_DAYS, seed=1)
        self._table, self._day = table, inputs.day_of(table)

    def days(self, first, end):
        for turn in range(first // TURN_DAYS, -(-end // TURN_DAYS)):
            rows = self._table[(self._day + turn * TURN_DAYS).between(first, end - 1)]
            shift = (
                START - self._table["time"].min().normalize() + pd.Timedelta(days=turn * TURN_DAYS)
            )
            ids = pd.util.hash_array(rows.index.to_numpy() + turn * len(self._table)) >> 1
            times = {name: rows[name] + shift for name in ("time", "label_time")}
            yield rows.assign(transaction_id=ids.astype(np.int64), **times)


def measured(*words):
    """A command's CPU seconds, wall seconds and peak bytes."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = cli(*words, timeout=7200)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return cpu, done.seconds, done.memory


def served(root, payments):
    """The same for a scorer, from its start until it has answered these one by one."""
    started, command = time.perf_counter(), [BIN / "fraudops", "-C", root, "serve", "--port=0"]
    rows = payments.drop(columns=inputs.LABELS).astype({"time": str, "transaction_id": str})
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(w for w in server.stderr.readline().split() if w.startswith("http"))
            with httpx.Client(
                base_url=address.rstrip(".,;"), timeout=60, trust_env=False
            ) as client:
                for row in rows.to_dict("records"):
                    client.post("/score", json=row).raise_for_status()
            cpu = sum(psutil.Process(server.pid).cpu_times()[:2])
            return cpu, time.perf_counter() - started, high_water(server.pid)
        finally:
            server.terminate()


def course(scratch, traffic, days, form, trained):
    """Each step's figures on a ledger of this many days. A day's are the median of three."""
    root, table, day = scratch / f"w{days}", scratch / f"table.{form}", scratch / f"day.{form}"
    write_table(traffic.days(0, days), table)
    yield "`init`", measured("init", root, "--data", table)
    table.unlink()
    shutil.copytree(trained / "mlruns", root / "mlruns", dirs_exist_ok=True)
    yield "the first `monitor`", measured("-C", root, "monitor")
    daily = []
    for number in range(days, days + TIMED_DAYS):
        write_table(traffic.days(number, number + 1), day)
        daily.append([measured("-C", root, "ingest", day), measured("-C", root, "monitor")])
    yield from zip(("a day's `ingest`", "a day's `monitor`"), np.median(daily, axis=0), strict=True)
    payments = next(traffic.days(number + 1, number + 2))[:1000]
    yield "`serve`, and 1,000 requests", served(root, payments)
    yield "`audit`", measured("-C", root, "audit", payments["transaction_id"].iloc[-1])
    shutil.rmtree(root)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=30_000_000)
    parser.add_argument("--form", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--scratch", help="a folder with room for the table and the ledger")
    options = parser.parse_args()
    traffic, longest = Traffic(), options.rows // ROWS_A_DAY
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        trained = fraudops.init(Path(folder, "trained"), next(traffic.days(0, TRAINED_DAYS)))
        inputs.edit(trained.layout.root, inputs.one_trial)
        inputs.edit(trained.layout.root, lambda settings: settings["split"].update(max_rows=50_000))
        cli("-C", trained.layout.root, "run")
        print("| rows | step | CPU s | wall s | peak GB |\n|---|---|---|---|---|")
        for days in (max(longest // 10, TRAINED_DAYS), longest):
            steps = course(Path(folder), traffic, days, options.form, trained.layout.root)
            for step, (cpu, wall, peak) in steps:
                figures = f"{cpu:.1f} | {wall:.1f} | {peak / 1e9:.2f}"
                print(f"| {days * ROWS_A_DAY:,} | {step} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
