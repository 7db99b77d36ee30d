"""False alarms beside Evidently and NannyML, the days to detect each change, and a replay.

python benchmarks/monitoring.py alarms --peers build/monitors/bin/python
python benchmarks/monitoring.py changes
python benchmarks/monitoring.py replay
"""

import argparse
import os
import tempfile
from pathlib import Path

import monitoring_peers
import numpy as np
import pandas as pd
import yaml
from inputs import LEDGER_DAYS, day_of
from measure import best, call

import fraudops
from fraudops.monitoring import verdict
from fraudops.monitoring.observed import Observed, Scores
from fraudops.registry.versions import Registry

ROWS_A_DAY, TRAINED_DAYS, WATCHED_DAYS, ONSET = 4000, 65, 90, 75
DAY = pd.Timedelta("1D")


def simulated(days, seed, **options):
    return fraudops.simulate(ROWS_A_DAY * days, days=days, seed=seed, **options)


def prepared(folder, table, trials):
    workspace = fraudops.init(folder, table)
    settings = yaml.safe_load((folder / "params.yaml").read_text())
    # Small searches, as there are dozens of them.
    settings["pipelines"] = ["gbdt"]
    settings["search"] |= {"trials": trials, "fold_rows": 12_000}
    settings["split"]["max_rows"] = 50_000
    (folder / "params.yaml").write_text(yaml.safe_dump(settings))
    recipe = yaml.safe_load((folder / "pipelines/gbdt.yaml").read_text())
    recipe["start"][0] |= {"trees": 120, "learning_rate": 0.06, "feature_fraction": 0.4}
    (folder / "pipelines/gbdt.yaml").write_text(yaml.safe_dump(recipe))
    return workspace


def trained(folder, table, trials):
    """A champion from the first days. The rest of the table is not ingested yet."""
    workspace = prepared(folder, table[day_of(table) < TRAINED_DAYS], trials)
    workspace.run()
    return workspace


def checks(workspace, table, days):
    """The monitor's result at the end of each day, as it knew the ledger then."""
    layout, settings = workspace.layout, workspace.layout.settings()
    scores, registry = Scores(layout, settings), Registry.load(layout)
    midnight = table[settings.data.time].min().normalize()
    for day in days:
        now = midnight + (day + 1) * DAY - pd.Timedelta("1us")
        roles = settings.data.model_copy(update={"now": now.to_pydatetime()})
        observed = Observed(layout, settings.model_copy(update={"data": roles}), scores)
        yield verdict.check(observed, registry)


def stream(workspace, table, days, path):
    """What the peers watch: the champion's columns, its scores, and its test as the reference."""
    layout, settings = workspace.layout, workspace.layout.settings()
    observed, champion = Observed(layout, settings), Registry.load(layout).require("champion")
    spec, day = observed.scores.manifest(champion).spec, day_of(table).to_numpy()
    tested = observed.held_out(champion, "test")["probability"]
    new = np.flatnonzero(np.isin(day, days))
    rows = np.append(tested.index, new)
    observed.history.table[[*spec.numbers, *spec.categories]].iloc[rows].assign(
        score=np.append(tested, observed.scores.probability(champion, new)),
        label=table[settings.data.label].to_numpy()[rows],
        time=table[settings.data.time].to_numpy()[rows],
        reference=np.arange(len(rows)) < len(tested),
    ).to_parquet(path)


def speed_rows(bench):
    days = range(LEDGER_DAYS, LEDGER_DAYS + 4)
    for size in bench.sizes:
        given = f"{size.rows // LEDGER_DAYS:,} rows, after {size.rows:,}"
        with bench.row("Monitoring a day, in-process", given, "Evidently", 3, 10) as row:
            root, path = size.copy(), size.folder / "stream.parquet"
            row.ours = call(daily, root, [size.days(day, day + 1) for day in days])
            stream(fraudops.Workspace(root), size.table(), days, path)
            row.peer = call(monitoring_peers.evidently, path, python=bench.options.monitors)


def daily(root, files):
    """The first day loads the libraries, and isn't counted on either side."""
    workspace, seconds = fraudops.Workspace(root), []
    for file in files:
        workspace.ingest(file)
        seconds.append(best(workspace.monitor)[0])
    return {"seconds": float(np.median(seconds[1:]))}


def alarms(scratch, options):
    streams = {
        f"simulated, seed {s}": simulated(160, s) for s in range(options.seed, options.seed + 5)
    }
    if folder := os.environ.get("FRAUDOPS_DATA"):
        streams["handbook"] = pd.read_parquet(Path(folder, "handbook.parquet"))
    for name, table in streams.items():
        workspace = trained(scratch / name, table, options.trials)
        workspace.ingest(table[day_of(table) >= TRAINED_DAYS])
        days = range(TRAINED_DAYS, TRAINED_DAYS + WATCHED_DAYS)
        results = list(checks(workspace, table, days))
        raised = [r["evidence"][0]["message"] for r in results if r["verdict"] != "ok"]
        row = {"fraudops": len(raised)}
        if options.peers:
            stream(workspace, table, days, path := scratch / "stream.parquet")
            row |= call(monitoring_peers.alarms, path, python=options.peers).facts
        print(name, row, *raised, sep="\n  ", flush=True)


def changes(scratch, options):
    """Day by day through `ingest` where that may refuse the batch, and all at once otherwise."""
    for seed in range(options.seed, options.seed + 3):
        for drift in ("amount", "category", "fraud_rate", "pattern"):
            table = simulated(ONSET + 21, seed, drift=drift, drift_day=ONSET)
            workspace = trained(scratch / f"{drift}{seed}", table, options.trials)
            workspace.ingest(table[day_of(table) >= TRAINED_DAYS])
            said = [r["verdict"] for r in checks(workspace, table, range(ONSET, ONSET + 21))]
            first = {name: said.index(name) + 1 for name in dict.fromkeys(said) if name != "ok"}
            print(f"seed {seed}, {drift}: first on day {first}", flush=True)
        table = simulated(TRAINED_DAYS + 2, seed)
        workspace, day = trained(scratch / f"faults{seed}", table, options.trials), day_of(table)
        for number, fault in enumerate(["cents", "null"], start=TRAINED_DAYS):
            batch = table[day == number]
            broken = {"cents": {"amount": batch["amount"] * 100}, "null": {"channel": None}}
            try:
                workspace.ingest(batch.assign(**broken[fault]))
            except fraudops.InputError:
                print(f"seed {seed}, {fault}: set aside;", end=" ")
            said = workspace.monitor()["verdict"]
            workspace.ingest(batch)
            print(f"{said} on day 1; {workspace.monitor()['verdict']} once mended", flush=True)


def replay(scratch, options):
    for drift in options.drifts.split(","):
        table = simulated(TRAINED_DAYS + 91, options.seed, drift=drift, drift_day=ONSET)
        start = table["time"].min().normalize() + TRAINED_DAYS * DAY
        result = prepared(scratch / drift, table, options.trials).replay(str(start))
        print(drift, "".join(name[:2] if name != "ok" else "." for name in result["verdicts"]))
        for name, course in result["strategies"].items():
            figures = {
                m: [round(v, 3) for v in e.values()] for m, e in course.pop("metrics").items()
            }
            print(f"  {name}: {figures} {course}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["alarms", "changes", "replay"])
    parser.add_argument("--peers", help="a Python with benchmarks/monitoring_peers.txt installed")
    parser.add_argument("--seed", type=int, default=1, help="the first of the simulator's")
    parser.add_argument("--trials", type=int, default=1)
    parser.add_argument("--drifts", default="pattern,amount")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        globals()[options.what](Path(scratch), options)
