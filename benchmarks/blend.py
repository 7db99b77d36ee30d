"""The champion of the default run: over HTTP with ten rules, and `score` beside the first release.

python benchmarks/bench.py --only blend
"""

import first_release
import inputs
import numpy as np
import pandas as pd
from measure import cli
from rules import give_rules
from serving import http_rows

import fraudops


def speed_rows(bench):
    size = bench.small

    def with_rules():
        root = inputs.copy(size.default_run(), size.folder / "ruled")
        give_rules(fraudops.Workspace(root), 10, 1000)
        return root

    work = f"HTTP, a request to {members(size.default_run())} and ten rules"
    http_rows(bench, size, with_rules, work, {1: (2, 5), 16: (4, 10)})
    score_rows(bench, size)


def members(root):
    """The champion's models, in words."""
    (manifest,) = root.glob("mlruns/detectors/*/data/detector/detector.json")
    bags = {
        path.parent: len([*path.parent.glob("other*")]) + 1
        for path in manifest.parent.glob("*/member.json")
    }
    return " + ".join(f"{count} `{folder.name}`" for folder, count in sorted(bags.items()))


def later_payments(size, rows, path):
    """Four months that follow the ledger's, with their labels."""
    table = fraudops.simulate(rows, days=120, seed=size.seed + 1, fraud_rate=0.01)
    past = pd.read_parquet(size.past())
    shift = past["time"].max().ceil("D") - table["time"].min().floor("D")
    table[["time", "label_time"]] += shift
    table["transaction_id"] += past["transaction_id"].max() + 1
    table.to_parquet(path, index=False)


def score_rows(bench, size):
    rows, folder = bench.scaled(1_000_000, 5000), size.folder
    new, scores, old_root = folder / "later.parquet", folder / "scores.parquet", folder / "old"
    later_payments(size, rows, new)
    old = first_release.cli_of(first_release.export(folder / "first-release"))
    old("init", old_root, "--data", size.past())
    old("-C", old_root, "run")

    def timed(run, root):
        run("-C", root, "score", size.days(120, 122), "-o", scores)  # Numba compiles, once
        return run("-C", root, "score", new, "-o", scores), pd.read_parquet(scores)

    peer, expected = timed(old, old_root)
    given, peer_name = f"{rows:,} rows", f"the first release, on {members(old_root)}"
    with bench.row("`score` with reasons, on the same models", given, peer_name, 3, 6) as row:
        (row.ours, scored), row.peer = timed(cli, old_root), peer
        same = np.allclose(*(own["fraud_probability"] for own in (scored, expected)), atol=1e-6)
        row.require(same, "the two releases give other probabilities")
    work = f"`score` with reasons, on the default run's {members(size.default_run())}"
    with bench.row(work, given, peer_name, 3, 6) as row:
        row.ours, row.peer = timed(cli, size.default_run())[0], peer
