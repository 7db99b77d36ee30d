"""Register the detector, let the gate judge it, and mirror the results into MLflow.

Running it again changes nothing.
"""

import logging
from typing import Any

from fraudops.config.layout import read_json, timestamp
from fraudops.monitoring import gate
from fraudops.monitoring.observed import Observed
from fraudops.registry import sharing
from fraudops.registry.versions import Registry, Version
from fraudops.stages import Run
from fraudops.tracking import updates
from fraudops.tuning.dataset import Dataset

log = logging.getLogger(__name__)


def main(run: Run) -> None:
    sharing.adopt(run.layout)  # run alone after a pull, it must not publish over what came
    layout, best = run.layout, read_json(run.path("evaluate", "summary.json"))["leaderboard"][0]
    known = {version.digest: version for version in Registry.load(layout).versions}
    number = 1 + max((version.version for version in known.values()), default=0)
    version = known.get(best["digest"]) or _store(run, best, number)
    registry, observed = Registry.update(layout, lambda known: known.offering(version)), None
    if run.spark and gate.due(layout, run.settings, registry):
        from fraudops.distributed.sampled import Sampled  # it loads Numba, which takes a while

        observed = Observed(layout, run.settings, Sampled(layout, run.settings, run.engine))
    registry = gate.decide(layout, run.settings, observed)
    sharing.publish(layout)
    updates.mirror_results(layout, run.settings, run.path("evaluate"))
    log.info(registry.explanation())


def _store(run: Run, best: dict[str, Any], number: int) -> Version:
    from fraudops.tracking import model  # MLflow is slow to load

    snapshot = read_json(run.path("snapshot", "snapshot.json"))
    version = Version(
        version=number,
        digest=best["digest"],
        pipeline=best["pipeline"],
        data_hash=str(run.layout.data_hash()),
        ledger=run.layout.stamp(run.settings.data),
        frauds=snapshot["frauds"],
        trained_at=snapshot["now"],
        trained_through=snapshot["trained_through"],
        registered_at=timestamp(),
        threshold=best["threshold"],
        validation_ap=best["validation_ap"],
        test_ap=best["test"]["ap"]["value"],
    )
    sample = Dataset.load(run.path("preprocess")).features[-200:]
    model.save(run.layout, run.path("evaluate", "detector"), version, sample)
    return version
