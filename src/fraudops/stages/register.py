"""Mirror the results into MLflow and register the detector. Running it again changes nothing."""

import logging
from datetime import UTC, datetime

from fraudops.config.layout import read_json
from fraudops.config.registry import Registry, Version
from fraudops.data.history import History
from fraudops.detector.detector import Detector
from fraudops.stages import Run
from fraudops.tracking import store

log = logging.getLogger(__name__)


def main(run: Run) -> None:
    layout, results = run.layout, run.path("evaluate")
    summary = read_json(results / "summary.json")
    data_hash = str(layout.data_hash())
    store.relocate(layout)
    registry, best = Registry.load(layout), summary["leaderboard"][0]
    version = next((v for v in registry.versions if v.digest == best["digest"]), None)
    digests = {entry["digest"] for entry in summary["leaderboard"]}
    if version and registry.offering(version) == registry and digests <= store.mirrored(layout):
        return

    from fraudops.tracking.mirror import Mirror  # MLflow is slow to load

    mirror = Mirror(layout)
    run_ids = [
        mirror.log(entry, run.settings, data_hash, results) for entry in summary["leaderboard"]
    ]
    if version is None:
        sample = History.load(run.path("snapshot"), run.settings.data).table.tail(200)
        detector = Detector.load(results / "detector")
        version = Version(
            version=mirror.register(detector, best["digest"], run_ids[0], sample),
            digest=best["digest"],
            pipeline=best["pipeline"],
            data_hash=data_hash,
            registered_at=datetime.now(UTC).isoformat(timespec="seconds"),
            validation_ap=best["validation_ap"],
            test_ap=best["test"]["ap"]["value"],
        )
    registry = registry.offering(version)
    mirror.set_aliases(registry)
    registry.save(layout)
    role = "champion" if registry.champion == version.version else "challenger"
    log.info("Version %d (%s) is the %s.", version.version, version.pipeline, role)
