"""`fraudops run` as it comes, on a small table and on a large one."""

import json

from inputs import Input
from measure import cli

import fraudops


def speed_rows(bench):
    work = "The default `run`"
    with bench.row(work, bench.tiny.name, floor=35, goal=20, unit="s") as row:
        row.ours, row.note = _default_run(bench.tiny)
    large = Input(bench.scratch / "million", bench.scaled(1_000_000, 12_000), 0.01, bench.seed + 3)
    # Within three times, and twice, the time of the shortest run that gives a detector.
    with bench.row(work, large.name, "One `gbdt` trial", floor=1 / 3, goal=1 / 2) as row:
        row.peer = large.training()
        row.peer_name += f", AP {_test_ap(fraudops.Workspace(large.root).results()):.3f}"
        row.ours, row.note = _default_run(large)


def _default_run(size):
    workspace = fraudops.init(size.folder / "default", size.past())
    measured = cli("-C", workspace.layout.root, "run", "--json")
    results = json.loads(measured.facts["stdout"])
    ranked = {entry["pipeline"] for entry in results["leaderboard"]}
    if lacking := set(workspace.layout.settings().pipelines) - ranked:
        raise RuntimeError(f"{min(lacking)} gave no model")
    return measured, f"AP {_test_ap(results):.3f}"


def _test_ap(results):
    return results["leaderboard"][0]["test"]["ap"]["value"]
