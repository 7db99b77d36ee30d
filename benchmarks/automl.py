"""Average precision of fraudops beside AutoGluon and FLAML, which get twice its time.

    FRAUDOPS_DATA=... python benchmarks/automl.py --peers build/peers/bin/python

Finished cells are kept in --out, so an interrupted run goes on where it stopped.
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import peers
import tasks
from inputs import once
from measure import Measured, call, cli
from sklearn.metrics import average_precision_score

TOOLS = {"autogluon": "AutoGluon", "flaml": "FLAML"}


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


def judged(task, measured):
    """With its test AP in place of its scores."""
    facts = dict(measured.facts)
    facts["ap"] = average_precision_score(task.test[task.label], facts.pop("scores"))
    return replace(measured, facts=facts)


def speed_rows(bench):
    """Ours runs with the least budget and, if that falls short, with half the peers' limit."""
    limit = 60 if bench.full else bench.scaled(40, 8)
    # On a small scale, the Handbook's data would still take minutes.
    chosen = ["ulb_subset", "handbook"] if bench.options.scale >= 1 else ["small_card"]
    for name in [*tasks.PLAIN, *tasks.HISTORIES] if bench.full else chosen:
        task = tasks.load(name, bench.seed if name in tasks.PLAIN else bench.seed % 2)
        ours = once(lambda seconds, task=task: judged(task, run_ours(task, seconds)))
        *_, (variant, tables) = task.for_peers.items()
        for tool, title in TOOLS.items():
            given = f"`{name}`, {len(task.train):,} rows"
            with bench.row("Whole run, to the peer's best AP", given, title, 2, 5) as row:
                peer = judged(task, run_peer(bench.options.peers, tool, tables, task.label, limit))
                row.peer, target = replace(peer, seconds=peer.facts["to_best"]), peer.facts["ap"]
                helped = ", given the book's features" * (variant == "book")
                row.peer_name = f"{title}{helped}, AP {target:.3f}"
                row.ours = ours(0) if ours(0).facts["ap"] >= target else ours(limit / 2)
                row.void = row.ours.facts["ap"] < target
                row.note = f"AP {row.ours.facts['ap']:.3f}" + ", which falls short" * row.void


def measure(args, name, split):
    task = tasks.load(name, split)
    for tool in args.tools:
        for variant in ["raw"] if tool == "fraudops" else task.for_peers:
            cell = args.out / f"{name}-{split}-{tool}-{variant}.npz"
            if not cell.exists():
                if tool == "fraudops":
                    run = run_ours(task, task.pace * args.seconds // 2)
                else:
                    tables = task.for_peers[variant]
                    run = run_peer(args.peers, tool, tables, task.label, task.pace * args.seconds)
                np.savez(cell, scores=run.facts["scores"], seconds=run.seconds)
            result = np.load(cell)
            ap = average_precision_score(task.test[task.label], result["scores"])
            print(f"{cell.stem}: AP {ap:.3f} in {result['seconds']:.0f} s", file=sys.stderr)
            yield name, f"{tool} ({variant})", ap, float(result["seconds"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="the Python that has AutoGluon and FLAML")
    parser.add_argument("--out", type=Path, default=Path("build/automl"))
    parser.add_argument("--seconds", type=int, default=60, help="each peer's time limit")
    parser.add_argument("--tools", nargs="+", default=[*TOOLS, "fraudops"])
    parser.add_argument("--data", nargs="+", default=[tasks.IEEE, *tasks.PLAIN, *tasks.HISTORIES])
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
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
