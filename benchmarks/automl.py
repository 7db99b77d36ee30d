"""Average precision of fraudops beside AutoGluon and FLAML, which get twice its time.

    FRAUDOPS_DATA=... python benchmarks/automl.py --peers build/peers/bin/python

Finished cells are kept in --out, so an interrupted run goes on where it stopped.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import tasks
from sklearn.metrics import average_precision_score


def run_peer(python, tool, tables, label, seconds, cell):
    with tempfile.TemporaryDirectory() as folder:
        train, test = Path(folder, "train.parquet"), Path(folder, "test.parquet")
        tables[0].reset_index(drop=True).to_parquet(train)
        tables[1].drop(columns=label).reset_index(drop=True).to_parquet(test)
        script = Path(__file__).with_name("peers.py")
        subprocess.run([python, script, tool, train, test, label, str(seconds), cell], check=True)


def run_ours(task, seconds, cell):
    def fraudops(*args):
        subprocess.run([sys.executable, "-m", "fraudops", *args], check=True, capture_output=True)

    with tempfile.TemporaryDirectory() as folder:
        train, test, out = (Path(folder, f"{name}.parquet") for name in ("train", "test", "out"))
        task.train.to_parquet(train, index=False)
        task.test.drop(columns=task.label).to_parquet(test, index=False)
        workspace = Path(folder, "w")
        started = time.perf_counter()
        fraudops("init", workspace, "--data", train, "--label", task.label)
        left = seconds - (time.perf_counter() - started)
        fraudops("-C", workspace, "run", "--budget", f"{left:.1f}s")
        took = time.perf_counter() - started
        fraudops("-C", workspace, "score", test, "-o", out)
        np.savez(cell, scores=pd.read_parquet(out)["fraud_probability"], seconds=took)


def measure(args, name, split):
    task = tasks.load(name, split)
    for tool in args.tools:
        for variant in ["raw"] if tool == "fraudops" else task.for_peers:
            cell = args.out / f"{name}-{split}-{tool}-{variant}.npz"
            if not cell.exists() and tool == "fraudops":
                run_ours(task, args.seconds // 2, cell)
            elif not cell.exists():
                run_peer(args.peers, tool, task.for_peers[variant], task.label, args.seconds, cell)
            result = np.load(cell)
            ap = average_precision_score(task.test[task.label], result["scores"])
            print(f"{cell.stem}: AP {ap:.3f} in {result['seconds']:.0f} s", file=sys.stderr)
            yield name, f"{tool} ({variant})", ap, float(result["seconds"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="the Python that has AutoGluon and FLAML")
    parser.add_argument("--out", type=Path, default=Path("build/automl"))
    parser.add_argument("--seconds", type=int, default=60, help="each peer's time limit")
    parser.add_argument("--tools", nargs="+", default=["autogluon", "flaml", "fraudops"])
    parser.add_argument("--data", nargs="+", default=[*tasks.PLAIN, *tasks.HISTORIES])
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    rows = [
        row
        for name in args.data
        for split in range(3 if name in tasks.PLAIN else 2)
        for row in measure(args, name, split)
    ]
    table = pd.DataFrame(rows, columns=["data", "tool", "ap", "seconds"])
    summary = table.groupby(["data", "tool"], sort=False).agg(
        ap=("ap", "mean"), lowest=("ap", "min"), highest=("ap", "max"), seconds=("seconds", "mean")
    )
    print(summary.round(3).to_string())


if __name__ == "__main__":
    main()
