"""The figures of docs/scale.md: a search on Spark's workers, and how time grows with the table."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext, suppress
from pathlib import Path

import inputs
import pandas as pd
import psutil
from measure import BIN, cli

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from standalone import standalone


def watched(*words):
    """A command's seconds, and the peak size of its Python process and of its JVM, in GB."""
    started, python, java = time.perf_counter(), 0, 0
    command = [BIN / "fraudops", *map(str, words)]
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error, IndexError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                python = int(status.split("VmHWM:")[1].split()[0]) * 1024
                java = max(java, sum(child.memory_info().rss for child in process.children()))
            time.sleep(0.2)
    if process.returncode:
        raise RuntimeError(f"{words} failed")
    return f"{time.perf_counter() - started:.0f} s, {python / 1e9:.1f} GB + {java / 1e9:.1f} GB"


def workspace(folder, rows):
    table = folder / f"{rows}.parquet"
    cli("simulate", "-o", table, "--rows", rows, "--seed", 11)
    print(f"{rows:,} rows, init:", watched("init", folder / str(rows), "--data", table), flush=True)
    return folder / str(rows), table


def tuning(folder, options):
    root, _ = workspace(folder, 100_000)
    for workers in (0, 1, 2):
        with standalone(folder, workers) if workers else nullcontext() as cluster:
            master = cluster and cluster.url
            inputs.edit(root, lambda settings, url=master: settings["spark"].update(master=url))
            if not workers:
                for stage in ("plan", "validate", "preprocess", "resample gbdt"):
                    cli("-C", root, "stage", *stage.split())
            shutil.rmtree(root / "data/studies", ignore_errors=True)
            whole = watched("-C", root, "stage", "train", "gbdt")
        trials = json.loads((root / "data/train/gbdt/result.json").read_text())["trials"]
        seconds, ap = sum(t["seconds"] for t in trials), max(t["ap"] or 0 for t in trials)
        print(f"{workers} workers: trials {seconds:.0f} s, stage {whole}, AP {ap:.6f}", flush=True)


def growth(folder, options):
    driver = {"spark.driver.memory": "2g"}
    for rows in options.rows:
        root, table = workspace(folder, rows)
        out, both = folder / "scores.parquet", folder / "spark.parquet"
        inputs.edit(root, lambda settings: settings["spark"].update(config=driver))
        fresh = shutil.copytree(root, folder / "on-spark", symlinks=True)
        print("  run:", watched("-C", root, "run"), flush=True)
        print("  score:", watched("-C", root, "score", table, "-o", out), flush=True)
        with standalone(folder) as cluster:
            spark = ("--spark", cluster.url)
            chosen = ("--pipelines", options.pipelines) if options.pipelines else ()
            print("  run on Spark:", watched("-C", fresh, "run", *chosen, *spark), flush=True)
            scoring = watched("-C", root, "score", table, "-o", both, *spark)
            print("  score on Spark:", scoring, flush=True)
        ours, theirs = pd.read_parquet(both), pd.read_parquet(out)
        gap = (ours.pop("fraud_probability") - theirs.pop("fraud_probability")).abs().max()
        print(f"  largest difference {gap:.1e}; all else equal: {ours.equals(theirs)}", flush=True)
        for name, home in {"one machine": root, "Spark": fresh}.items():
            summary = json.loads((home / "data/evaluate/summary.json").read_text())
            ap = {e["pipeline"]: round(e["test"]["ap"]["value"], 3) for e in summary["leaderboard"]}
            print(f"  test AP on {name}: {ap}", flush=True)
            shutil.rmtree(home)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["tuning", "growth"])
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--pipelines", help="those to train on Spark; default: all five")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        globals()[options.what](Path(scratch), options)
