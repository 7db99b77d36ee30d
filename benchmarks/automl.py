"""Average precision of fraudops beside AutoGluon and FLAML, which get twice its time.

    FRAUDOPS_DATA=... python benchmarks/automl.py --peers build/peers/bin/python

Finished cells are kept in --out, so an interrupted run goes on where it stopped.
"""

import argparse
import json
import shutil
import sys
import tempfile
from dataclasses import asdict, replace
from functools import lru_cache, partial
from pathlib import Path

import pandas as pd
import peers
import tasks
from measure import Measured, call, cli
from sklearn.metrics import average_precision_score

TOOLS = {"autogluon": "AutoGluon", "flaml": "FLAML"}
DATA = [tasks.IEEE, *tasks.PLAIN, *tasks.HISTORIES]
SECONDS = 60  # each peer's time limit
load = lru_cache(maxsize=1)(tasks.load)


def run_peer(python, tool, tables, label, seconds):
    with tempfile.TemporaryDirectory() as folder:
        train, test = Path(folder, "train.parquet"), Path(folder, "test.parquet")
        tables[0].reset_index(drop=True).to_parquet(train)
        tables[1].drop(columns=label).reset_index(drop=True).to_parquet(test)
        return call(peers.fit, tool, train, test, label, seconds, python=python)


def run_ours(task, seconds):
    """`init` and `run` share the seconds."""
    with tempfile.TemporaryDirectory() as folder:
        train, test, out = (Path(folder, f"{name}.parquet") for name in ("train", "test", "out"))
        task.train.to_parquet(train, index=False)
        task.test.drop(columns=task.label).to_parquet(test, index=False)
        workspace = Path(folder, "w")
        init = cli("init", workspace, "--data", train, "--label", task.label, *task.options)
        run = cli("-C", workspace, "run", "--budget", f"{max(seconds - init.seconds, 1):.1f}s")
        cli("-C", workspace, "score", test, "-o", out)
        scores = {"scores": pd.read_parquet(out)["fraud_probability"]}
        return Measured(init.seconds + run.seconds, max(init.memory, run.memory), scores)


def cell(folder, name, split, tool, variant, run):
    """`run()`, with its test AP in place of its scores. It is kept in `folder`, and run once."""
    path = folder / f"{name}-{split}-{tool}-{variant}.json"
    if not path.exists():
        task, measured = load(name, split), run()
        facts = dict(measured.facts)
        facts["ap"] = average_precision_score(task.test[task.label], facts.pop("scores"))
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(replace(measured, facts=facts))))
    measured = Measured(**json.loads(path.read_text()))
    print(f"{path.stem}: AP {measured.facts['ap']:.3f}, {measured.seconds:.0f} s", file=sys.stderr)
    return measured


def peer_cell(folder, python, name, split, tool, limit):
    task = load(name, split)
    run = partial(run_peer, python, tool, task.for_peers, task.label, task.pace * limit)
    return cell(folder, name, split, tool, f"{limit}s", run)


def our_cell(folder, name, split, budget):
    task = load(name, split)
    run = partial(run_ours, task, task.pace * budget)
    return cell(folder, name, split, "fraudops", f"{budget}s", run)


def speed_rows(bench):
    """Ours runs with the least budget and, if that falls short, with half the peers' limit."""
    folder, limit = bench.kept.with_name("automl"), bench.scaled(SECONDS, 8)
    if not bench.options.resume:
        shutil.rmtree(folder, ignore_errors=True)
    # On a small scale, the Handbook's data would still take minutes.
    chosen = ["handbook", tasks.IEEE, "ulb_subset"] if bench.options.scale >= 1 else ["small_card"]
    for name in DATA if bench.full else chosen:
        split = bench.seed % len(tasks.splits(name))
        given = f"`{name}`, {len(load(name, split).train):,} rows"
        with bench.row("`init` and `run`, to the better peer's AP", given, "", 2, 5) as row:
            rivals = {
                t: peer_cell(folder, bench.options.peers, name, split, t, limit) for t in TOOLS
            }
            tool = max(rivals, key=lambda tool: rivals[tool].facts["ap"])
            target = rivals[tool].facts["ap"]
            row.peer = replace(rivals[tool], seconds=rivals[tool].facts["to_best"])
            row.peer_name = f"{TOOLS[tool]}, AP {target:.3f}"
            row.ours = our_cell(folder, name, split, 0)
            if row.ours.facts["ap"] < target:
                row.ours = our_cell(folder, name, split, limit // 2)
            row.void = row.ours.facts["ap"] < target
            row.note = f"AP {row.ours.facts['ap']:.3f}" + ", which falls short" * row.void


def measure(args, name, split):
    for tool in args.tools:
        if tool == "fraudops":
            measured = our_cell(args.out, name, split, args.seconds // 2)
        else:
            measured = peer_cell(args.out, args.peers, name, split, tool, args.seconds)
        yield name, tool, measured.facts["ap"], measured.seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="the Python that has AutoGluon and FLAML")
    parser.add_argument("--out", type=Path, default=Path("build/automl"))
    parser.add_argument("--seconds", type=int, default=SECONDS, help="each peer's time limit")
    parser.add_argument("--tools", nargs="+", default=[*TOOLS, "fraudops"])
    parser.add_argument("--data", nargs="+", default=DATA)
    args = parser.parse_args()
    rows = [
        row
        for name in args.data
        for split in tasks.splits(name)
        for row in measure(args, name, split)
    ]
    table = pd.DataFrame(rows, columns=["data", "tool", "ap", "seconds"])
    summary = table.groupby(["data", "tool"], sort=False).agg(
        ap=("ap", "mean"), lowest=("ap", "min"), highest=("ap", "max"), seconds=("seconds", "mean")
    )
    print(summary.round(3).to_string())


if __name__ == "__main__":
    main()
