"""One module per stage of dvc.yaml. Each reads files and writes files."""

import os
import shutil
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path

from fraudops.config.environment import give_memory_back
from fraudops.config.layout import Layout
from fraudops.config.recipe import Recipe
from fraudops.config.settings import Settings
from fraudops.errors import InputError, unknown
from fraudops.registry import experiments
from fraudops.tuning.budget import Budget
from fraudops.tuning.engine import HERE, Engine

SHARED = ("plan", "validate", "preprocess", "evaluate", "register")
PER_PIPELINE = ("resample", "train")


@dataclass(frozen=True)
class Run:
    """What the stages of one run share."""

    layout: Layout
    settings: Settings
    recipes: dict[str, Recipe]
    budget: Budget
    spark: str | None = None  # the master
    experiment: str | None = None  # the name to keep the result under, in place of registering it

    @classmethod
    def of(
        cls,
        layout: Layout,
        pipelines: list[str] | None,
        budget: Budget,
        spark: str | None = None,
        experiment: str | None = None,
    ) -> Run:
        """Under `dvc exp run`, it is the experiment of DVC's name."""
        if experiment is not None:
            experiments.check_name(experiment)
        elif given := os.environ.get("DVC_EXP_NAME"):
            experiment = experiments.name_like(given)
        settings = layout.settings()
        recipes = {name: layout.recipe(name) for name in pipelines or settings.pipelines}
        return cls(layout, settings, recipes, budget, settings.spark.choose(spark), experiment)

    @property
    def home(self) -> Layout:
        """Where the ledger and the registry are. DVC may run an experiment in a copy without."""
        root = Path(os.environ.get("DVC_ROOT", self.layout.root)).resolve()
        in_copy = self.experiment and self.layout.root.is_relative_to(root / ".dvc" / "tmp")
        return Layout(root) if in_copy else self.layout

    @cached_property
    def engine(self) -> Engine:
        """Close it after the run."""
        if not self.spark:
            return HERE
        from fraudops.distributed.cluster import Cluster

        return Cluster(self.spark, self.layout, self.settings.spark)

    def is_rivalled(self, pipeline: str) -> bool:
        """Whether the pipeline must keep up with par, which the run's `gbdt` is sure to reach."""
        families = {recipe.model for recipe in self.recipes.values()}
        is_other = self.recipes[pipeline].model != "gbdt"
        is_free = not (self.settings.search.trials or self.budget.seconds)
        return "gbdt" in families and is_other and is_free

    def require_unedited(self) -> None:
        now = Run.of(self.layout, list(self.recipes), self.budget)
        if (now.settings, now.recipes) != (self.settings, self.recipes):
            raise InputError(
                "The settings changed during the run. Run again; finished trials are kept."
            )

    def path(self, *parts: str) -> Path:
        return self.layout.data.joinpath(*parts)

    def output(self, *parts: str) -> Path:
        """Where a stage is about to write, cleared."""
        shutil.rmtree(self.path(*parts), ignore_errors=True)
        return self.path(*parts)

    def stage(self, name: str, *pipeline: str) -> None:
        if name not in (*SHARED, *PER_PIPELINE):
            raise unknown("stage", name, (*SHARED, *PER_PIPELINE))
        if len(pipeline) != (name in PER_PIPELINE) or not self.recipes.keys() >= set(pipeline):
            raise InputError(
                f"Only {' and '.join(PER_PIPELINE)} take a pipeline, from params.yaml."
            )
        import_module(f"fraudops.stages.{name}").main(self, *pipeline)
        give_memory_back()
