"""Print the speed table, each ratio measured side by side. docs/performance.md gives the method."""

import argparse
import json
import signal
import sys
import tempfile
import time
import traceback
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from pkgutil import resolve_name

import table
import timings
from inputs import Input, once
from measure import cli

from fraudops.config import environment

# Each is a function of a `Bench`, to which it adds rows.
GROUPS = {
    "search": "search:speed_rows",
    "run": "default_run:speed_rows",
    "automl": "automl:speed_rows",
    "features": "features:speed_rows",
    "scoring": "scoring:speed_rows",
    "http": "serving:speed_rows",
    "blend": "blend:speed_rows",
    "requests": "busy_merchant:speed_rows",
    "derived": "derived:speed_rows",
    "rules": "rules:speed_rows",
    "replicas": "failover:speed_rows",
    "desk": "desk:speed_rows",
    "monitoring": "monitoring:speed_rows",
    "daily": "daily:speed_rows",
    "overhead": "commands:overhead_rows",
    "memory": "search:memory_rows",
    "commands": "commands:command_rows",
    "doors": "commands:door_rows",
    "families": "families:speed_rows",
    "spark": "spark:speed_rows",
}


class Bench:
    def __init__(self, options, scratch):
        self.options, self.scratch, self.rows, self.kept = options, scratch, [], None
        self.seed, self.full = options.seed, options.full
        self.tiny = Input(scratch / "tiny", 2000, 0.05, self.seed)
        self.small = Input(scratch / "small", self.scaled(40_000, 6000), 0.02, self.seed + 1)
        self.large = Input(scratch / "large", self.scaled(1_500_000, 12_000), 0.01, self.seed + 2)
        self.sizes = (self.small, self.large)

    def scaled(self, amount, least=1):
        return max(round(amount * self.options.scale), least)

    @contextmanager
    def row(self, *arguments, **fields):
        """A `table.Row` for the block to fill. An error in the block fails this row alone."""
        row = table.Row(*arguments, **fields)
        try:
            yield row
        except Exception as error:
            traceback.print_exc()
            row.error = (str(error).strip() or repr(error)).splitlines()[-1][:160]
        self.rows.append(row)
        print(table.line(row.cells()), file=sys.stderr, flush=True)
        self.keep(finished=False)

    @once
    def warm(self):
        """Numba compiles its kernels at their first use in an installation, which no row times."""
        cli("-C", self.tiny.workspace(), "score", self.tiny.future(), "-o", self.scratch / "w.csv")

    def keep(self, finished):
        record = {"finished": finished, "rows": [asdict(row) for row in self.rows]}
        self.kept.with_suffix(".new").write_text(json.dumps(record, indent=1))
        self.kept.with_suffix(".new").replace(self.kept)

    def group(self, name, folder):
        self.rows, self.kept = [], folder / f"{name}.json"
        record = json.loads(self.kept.read_text()) if self.kept.exists() else None
        if self.options.resume and record and record["finished"]:
            return [table.Row.load(row) for row in record["rows"]]
        started = time.perf_counter()
        try:
            self.warm()
            resolve_name(GROUPS[name])(self)
        except Exception:
            with self.row(f"The rest of the group `{name}`", ""):
                raise
        self.keep(finished=True)
        print(f"{name} took {time.perf_counter() - started:.0f} s.", file=sys.stderr, flush=True)
        return self.rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(GROUPS), help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=7300, help="of the inputs and the trials")
    parser.add_argument("--scale", type=float, default=1.0, help="0.01 only tries the rows out")
    parser.add_argument("--full", action="store_true", help="no estimates, and every task")
    parser.add_argument("--resume", action="store_true", help="keep the groups that finished")
    parser.add_argument("--out", type=Path, default=Path("build/bench"))
    parser.add_argument("--peers", help="a Python with benchmarks/peers.txt installed")
    parser.add_argument("--monitors", help="one with benchmarks/monitoring_peers.txt installed")
    options = parser.parse_args()
    if strangers := set(names := options.only.split(",")) - set(GROUPS):
        parser.error(f"{min(strangers)} is no group. Choose from {', '.join(GROUPS)}.")
    environment.prepare()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that children end too
    folder = options.out / f"seed-{options.seed}-scale-{options.scale:g}{'-full' * options.full}"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.resolve()) as scratch:
        bench = Bench(options, Path(scratch))
        by_group = {name: bench.group(name, folder) for name in names}
    if options.scale == 1:
        timings.update(by_group, GROUPS)
    rows = [row for own in by_group.values() for row in own]
    print(table.markdown(rows))
    return any(row.error for row in rows)


if __name__ == "__main__":
    sys.exit(main())
