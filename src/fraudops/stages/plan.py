"""Check the settings, and write down what DVC can't see: the code, and the run's options.

Each stage depends on its own file here, so it re-runs when, and only when, that file changes.
"""

import shutil
from typing import Any

from fraudops import models
from fraudops.config.fingerprint import fingerprint
from fraudops.config.layout import read_json, write_json
from fraudops.detector.detector import BEST_TRIALS
from fraudops.errors import InputError, unknown
from fraudops.ledger import draining
from fraudops.ledger.store import Ledger
from fraudops.models.estimator import find_class
from fraudops.registry import sharing
from fraudops.registry.versions import Registry
from fraudops.stages import Run
from fraudops.tracking import databases, updates
from fraudops.tuning import recipes


def find_ledger(run: Run) -> None:
    """A fresh clone takes the ledger that it pulled, and DVC's temporary copy its workspace's."""
    layout = run.layout
    if (layout.ledger / "ledger.json").exists():
        return
    if run.home != layout:
        with run.home.writing(wait=True):
            draining.drain(run.home, run.home.settings().data)
            shutil.copytree(run.home.ledger, layout.ledger)
    elif sharing.exists(layout):
        sharing.adopt(layout)
    elif layout.data_hash():
        raise InputError(
            "This copy of a workspace has no ledger. Run `fraudops share` and `dvc push` in the "
            "original and commit, then `git pull` and `dvc pull` here."
        )


def check(run: Run) -> None:
    ledger, roles = Ledger(run.layout.ledger), run.settings.data
    kinds = [name for name in ledger.kinds(roles) if name not in ledger.lapsed(roles)]
    if (segment := run.settings.report.segment) and segment not in kinds:
        raise unknown("column", segment, kinds)
    if "blend" in run.recipes:
        raise InputError("No pipeline can be named 'blend', which is what their mix is called.")
    for name, recipe in run.recipes.items():
        recipes.check(name, recipe)


def main(run: Run) -> None:
    find_ledger(run)
    if not run.experiment:
        sharing.require_adopted(run.layout)
    check(run)
    if database := run.settings.team.optuna_database:
        databases.require(database, "optuna_database")
    updates.require_server(run.home, run.settings.team)
    if not run.experiment:
        updates.synchronise(run.layout, run.settings.team)
    draining.drain(run.layout, run.settings.data)

    def write(stage: str, *modules: str, **options: Any) -> None:
        code = fingerprint(f"fraudops.stages.{stage.partition('@')[0]}", *modules)
        write_json(run.path("plan", f"{stage}.json"), {"code": code, **options})

    # A run on newer data than the champion's starts from its study, and leaves the gate some
    # mature rows that neither has seen.
    before = Registry.load(run.home).predecessor(run.layout.stamp(run.settings.data))
    warm = read_json(before.folder(run.home) / BEST_TRIALS) if before else {}
    gate = before and {"after": before.trained_through, "frauds": run.settings.monitor.min_frauds}
    # On Spark, a large table is sampled in another way.
    write("validate", gate=gate, parts=run.spark and run.settings.spark.partition_rows)
    write("preprocess", sampled=bool(run.spark))
    write("evaluate", pipelines=list(run.recipes))
    budget = run.budget.seconds and {"seconds": run.budget.seconds, "shared": list(run.recipes)}
    for name, recipe in run.recipes.items():
        # The module of a class from the workspace is named after its text.
        estimator = find_class(recipe.estimator).__module__ if recipe.estimator else None
        modules = filter(None, [models.FAMILIES[recipe.model].rpartition(".")[0], estimator])
        write(f"resample@{name}", budget=budget, attempt=_attempt(run, "resample", name))
        write(
            f"train@{name}",
            *modules,
            estimator=estimator,
            budget=budget,
            attempt=_attempt(run, "train", name),
            start=warm.get(name, []),
            weigh_recent=bool(before),
            rivalled=run.is_rivalled(name),
        )


def _attempt(run: Run, stage: str, name: str) -> int:
    """A failure may have been the machine's, so DVC must not keep it as the stage's result."""
    plan, result = run.path("plan", f"{stage}@{name}.json"), run.path(stage, name, "result.json")
    failed = result.exists() and read_json(result)["status"] == "failed"
    return (read_json(plan)["attempt"] if plan.exists() else 0) + failed
