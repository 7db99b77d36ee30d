"""Each command as a whole process, and the other doors to a run."""

import os
import sys
import time

import inputs
import pandas as pd
import serving
import tasks
from inputs import LEDGER_DAYS
from measure import BIN, call, cli, command, free_port, quickest

import fraudops


def overhead_rows(bench):
    with bench.row("`--help`", "", floor=0.3, unit="s") as row:
        row.ours = quickest(*(cli("--help") for _ in range(3)))
    for size in bench.sizes:
        with bench.row("`status`", size.name, floor=1, unit="s") as row:
            row.ours = quickest(*(cli("-C", size.workspace(), "status") for _ in range(3)))
        with bench.row("`run`, with nothing to do", size.name, floor=5, goal=2, unit="s") as row:
            before = _versions(size.workspace())
            row.ours = cli("-C", size.workspace(), "run")
            row.require(_versions(size.workspace()) == before, "it registered a detector")


def _versions(root):
    status = fraudops.Workspace(root).status()
    return status["champion"], status["challenger"]


def command_rows(bench):
    """`score`, `status` and `serve` are in other groups."""

    def timed(work, size, measure):
        with bench.row(work, size.name) as row:
            row.ours = measure()

    for size in bench.sizes:
        timed("`simulate`, a third more rows", size, size.simulation)
        timed("`init`", size, size.creation)
        timed("`run`, one `gbdt` trial", size, size.training)
        root = size.copy()

        def on(*words, root=root):
            return lambda: cli("-C", root, *words)

        timed("`backtest`, two weeks", size, on("backtest", "--train=28d", "--folds=2"))
        timed("`ingest`, a day", size, on("ingest", size.days(LEDGER_DAYS, LEDGER_DAYS + 1)))
        timed("`monitor`", size, on("monitor"))
        if size is bench.small or bench.full:
            # The first `run` in this copy trains on a day more, so it makes a challenger.
            with bench.row("`promote`", size.name) as row:
                on("run")()
                row.ours = on("promote", "--force")()
            timed("`rollback`", size, on("rollback"))
            start = size.table()["time"].min() + pd.Timedelta(days=LEDGER_DAYS - 15)
            timed("`replay`, eight days", size, on("replay", f"--start={start:%Y-%m-%d}"))
            with bench.row("`audit`", size.name) as row:
                payment = pd.read_parquet(size.future())[-1:]
                with serving.ours(fraudops.Workspace(root)) as (port, *_):
                    list(serving.exchange(port, "/score", serving.bodies(payment)))
                row.ours = on("audit", payment["transaction_id"].item())()
    with bench.row("`up`, until all answer", bench.small.name) as row:
        row.ours = call(start_services, bench.small.copy())
    with bench.row("`reproduce tp_ert`, one table, two trials", "`small_card.csv`") as row:
        root = fraudops.init(bench.scratch / "paper", tasks.shared("small_card.csv")).layout.root
        short = ["--tables=optimisers", "--trials=2", "--seeds=1"]
        row.ours = cli("-C", root, "reproduce", "tp_ert", *short)


def start_services(root):
    started = time.perf_counter()
    with fraudops.Workspace(root).up(free_port(), free_port()):
        return {"seconds": time.perf_counter() - started}


def door_rows(bench):
    """The same run through each door, which must give the same detector."""
    path = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    doors = {
        "`Workspace.run`": lambda root: call(run, root),
        "`dvc repro`": lambda root: command(BIN / "dvc", "repro", cwd=root, env=path),
        "The Prefect flow": lambda root: command(sys.executable, root / "flows/train.py"),
    }
    for size in bench.sizes if bench.full else [bench.small]:
        for number, (name, door) in enumerate(doors.items()):
            with bench.row(f"{name}, one `gbdt` trial", size.name, "`fraudops run`") as row:
                root = fraudops.init(size.folder / f"door{number}", size.past()).layout.root
                inputs.edit(root, inputs.one_trial)
                row.ours, row.peer = door(root), size.training()
                scores = [fraudops.Workspace(r).score(size.future()) for r in (root, size.root)]
                row.require(scores[0].equals(scores[1]), "it made another detector")
    idle = cli("-C", bench.large.workspace(), "run")
    for name, door in doors.items():
        with bench.row(f"{name}, with nothing to do", bench.large.name, "`fraudops run`") as row:
            row.ours, row.peer = door(bench.large.workspace()), idle


def run(root):
    fraudops.Workspace(root).run()
