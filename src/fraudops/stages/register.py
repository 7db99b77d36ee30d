"""Register the detector, let the gate judge it, and mirror the results into MLflow.

An experiment's results are only kept under its name. Running it again changes nothing.
"""

import logging
from pathlib import Path

from fraudops.config.layout import Layout, read_json, timestamp
from fraudops.config.settings import Settings
from fraudops.features.matrix import Features
from fraudops.monitoring import gate
from fraudops.monitoring.observed import Observed
from fraudops.registry import experiments, sharing
from fraudops.registry.experiments import Experiment
from fraudops.registry.versions import Registry, Version
from fraudops.report import current
from fraudops.stages import Run
from fraudops.tracking import updates
from fraudops.tracking.store import SyncState
from fraudops.tuning.dataset import Dataset

log = logging.getLogger(__name__)


def main(run: Run) -> None:
    if run.experiment:
        _keep(run, run.experiment)
    else:
        _register(run)


def _register(run: Run) -> None:
    layout, settings, results = run.layout, run.settings, run.path("evaluate")
    sharing.require_adopted(layout)
    before = Registry.load(layout)
    updates.synchronise(layout, settings.team)
    sample = Dataset.load(run.path("preprocess")).features[-200:]
    version, observed = offer(layout, settings, results, _described(run), sample), None
    if run.spark and gate.due(layout, settings, Registry.load(layout)):
        from fraudops.distributed.sampled import Sampled  # it loads Numba, which takes a while

        observed = Observed(layout, settings, Sampled(layout, settings, run.engine))
    registry = gate.decide(layout, settings, observed)
    if sharing.is_stage_output(layout):
        sharing.publish(layout)
    reports = current.refresh(layout)
    title = f"version {version.version}"
    updates.log_results(layout, settings, results, version.data_hash, title, registered=True)
    if before.versions and before != registry:
        updates.log_reports(layout, settings.team, *reports)
    log.info(registry.explanation())


def offer(
    layout: Layout,
    settings: Settings,
    results: Path,
    described: Version,
    sample: Features | None = None,
) -> Version:
    """Make the detector in `results` the challenger, or the first champion.

    Args:
        layout: The workspace, whose writer this process must be.
        settings: Those that it was trained with.
        results: A folder that `evaluate` wrote.
        described: The detector, without its number.
        sample: Rows to try the stored detector on.
    """
    registry = Registry.load(layout)
    version = registry.with_digest(described.digest)
    if not version:
        from fraudops.tracking import model  # MLflow is slow to load

        # A number that someone else has taken in MLflow is passed over, so that ours match its.
        taken = SyncState.load(layout, layout.settings().team).highest if registry.versions else 0
        number = 1 + max([taken, *(known.version for known in registry.versions)])
        facts = described.model_dump(include=set(Version.model_fields))
        version = Version(**facts | {"version": number, "registered_at": timestamp()})
        model.save(layout, settings, results, version, sample)
        current.keep(layout, version, results)
    Registry.update(layout, lambda latest: latest.after_registering(version))
    return version


def _keep(run: Run, name: str) -> None:
    settings = run.settings.model_dump(mode="json", exclude={"team", "monitor", "spark", "stream"})
    settings["pipelines"] = list(run.recipes)
    recipes = {name: recipe.model_dump(mode="json") for name, recipe in run.recipes.items()}
    facts = _described(run).model_dump()
    experiment = Experiment(name=name, settings=settings, recipes=recipes, **facts)
    current.write_training(run.home, run.path("evaluate"), name)
    experiments.keep(run.home, experiment, run.path("evaluate"))
    if sharing.is_stage_output(run.layout):  # DVC wants it to exist
        (run.layout.root / sharing.FOLDER).mkdir(exist_ok=True)
    results, title = experiment.results(run.home), f"experiment {name}"
    updates.log_results(
        run.home, run.settings, results, experiment.data_hash, title, registered=False
    )
    log.info("Kept as the experiment %s. Nothing was registered.", name)


def _described(run: Run) -> Version:
    """The run's detector, which has no number yet."""
    best = read_json(run.path("evaluate", "summary.json"))["leaderboard"][0]
    snapshot = read_json(run.path("snapshot", "snapshot.json"))
    return Version(
        version=0,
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
