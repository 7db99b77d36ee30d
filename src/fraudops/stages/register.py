"""Register the detector, mirror the results into MLflow, and let the gate judge it.

Running it again changes nothing.
"""

import logging
from typing import Any

import pyarrow.parquet as pq

from fraudops.config.layout import read_json
from fraudops.config.registry import Registry, Version, timestamp
from fraudops.monitoring import gate
from fraudops.stages import Run
from fraudops.tracking import store
from fraudops.tracking.aliases import mirror_aliases

log = logging.getLogger(__name__)


def main(run: Run) -> None:
    layout, leaderboard = run.layout, read_json(run.path("evaluate", "summary.json"))["leaderboard"]
    store.relocate(layout)
    known = {version.digest: version for version in Registry.load(layout).versions}
    version = known.get(leaderboard[0]["digest"])
    if not version or not {entry["digest"] for entry in leaderboard} <= store.mirrored(layout):
        version = _mirror(run, leaderboard, version)
    Registry.update(layout, lambda registry: registry.offering(version))
    registry = gate.decide(layout, run.settings)
    mirror_aliases(layout)
    log.info(registry.explanation())


def _mirror(run: Run, leaderboard: list[dict[str, Any]], version: Version | None) -> Version:
    from fraudops.tracking.mirror import Mirror  # MLflow is slow to load

    mirror, best, results = Mirror(run.layout), leaderboard[0], run.path("evaluate")
    data_hash = str(run.layout.data_hash())
    run_ids = [mirror.log(entry, run.settings, data_hash, results) for entry in leaderboard]
    if version:
        return version
    transactions = pq.ParquetFile(max(run.path("snapshot").glob("*/transactions.parquet")))
    sample = transactions.read_row_group(transactions.num_row_groups - 1)[-200:].to_pandas()
    snapshot = read_json(run.path("snapshot", "snapshot.json"))
    return Version(
        version=mirror.register(results / "detector", best["digest"], run_ids[0], sample),
        digest=best["digest"],
        pipeline=best["pipeline"],
        data_hash=data_hash,
        ledger=run.layout.stamp(run.settings.data),
        frauds=snapshot["frauds"],
        trained_at=snapshot["now"],
        trained_through=snapshot["trained_through"],
        registered_at=timestamp(),
        threshold=best["threshold"],
        validation_ap=best["validation_ap"],
        test_ap=best["test"]["ap"]["value"],
    )
