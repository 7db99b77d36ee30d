"""Register the detector, mirror the results into MLflow, and let the gate judge it.

Running it again changes nothing.
"""

import hashlib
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
    logged = {_costed(run, entry)["digest"] for entry in leaderboard}
    if not version or not logged <= store.mirrored(layout):
        version = _mirror(run, leaderboard, version)
    Registry.update(layout, lambda registry: registry.offering(version))
    registry = gate.decide(layout, run.settings)
    mirror_aliases(layout)
    log.info(registry.explanation())


def _costed(run: Run, entry: dict[str, Any]) -> dict[str, Any]:
    """Other costs give the same detector other money figures, and so an MLflow run of their own."""
    costs = hashlib.sha256(run.settings.policy.model_dump_json().encode()).hexdigest()[:8]
    return entry | {"digest": f"{entry['digest']}-{costs}"}


def _mirror(run: Run, leaderboard: list[dict[str, Any]], version: Version | None) -> Version:
    from fraudops.tracking.mirror import Mirror  # MLflow is slow to load

    mirror, best, results = Mirror(run.layout), leaderboard[0], run.path("evaluate")
    data_hash = str(run.layout.data_hash())
    run_ids = [mirror.log(_costed(run, e), run.settings, data_hash, results) for e in leaderboard]
    if version:
        return version
    transactions = pq.ParquetFile(run.path("snapshot", "transactions.parquet"))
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
