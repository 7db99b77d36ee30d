"""One module per stage of dvc.yaml. Each reads files and writes files."""

import shutil
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from fraudops.config.layout import Layout
from fraudops.config.recipe import Recipe
from fraudops.config.settings import Settings
from fraudops.errors import InputError, unknown
from fraudops.tuning.budget import Budget

SHARED = ("plan", "validate", "preprocess", "evaluate", "register")
PER_PIPELINE = ("resample", "train")


@dataclass(frozen=True)
class Run:
    """What the stages of one run share."""

    layout: Layout
    settings: Settings
    recipes: dict[str, Recipe]
    budget: Budget

    @classmethod
    def of(cls, layout: Layout, pipelines: list[str] | None, budget: Budget) -> "Run":
        settings = layout.settings()
        recipes = {name: layout.recipe(name) for name in pipelines or settings.pipelines}
        return cls(layout, settings, recipes, budget)

    def require_unedited(self) -> None:
        if Run.of(self.layout, list(self.recipes), self.budget) != self:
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
