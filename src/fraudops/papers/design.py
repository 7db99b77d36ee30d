"""The `paper` section of a pipeline's file: what to measure, how, and what was published."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from fraudops.config.layout import Layout
from fraudops.config.parsing import parse
from fraudops.config.recipe import Recipe
from fraudops.config.settings import Strict
from fraudops.errors import InputError, unknown
from fraudops.papers.measures import Metric
from fraudops.tuning import recipes


class Protocol(Strict):
    """How a paper split its rows. All of its splits are random and stratified."""

    balanced_rows: int | None = Field(None, ge=20)  # draw this many first, half of them frauds
    prepare_first: bool = False  # scale, select and resample before any split
    deep_features: bool = False  # fit text2img's CNN on the first split, and test only its head
    test_share: float = Field(0.3, gt=0, lt=1)
    tuning_folds: int = Field(3, ge=2)  # within the training part
    folds: int | None = Field(None, ge=2)  # instead, tune and test on these same folds


class Variation(Strict):
    """Changes to the recipe and the protocol. A row's override its table's, then the paper's."""

    recipe: dict[str, Any] = {}
    protocol: dict[str, Any] = {}


class Row(Variation):
    published: dict[Metric, float] = {}


class Table(Variation):
    """One comparison in a paper."""

    title: str
    metrics: Annotated[tuple[Metric, ...], Field(min_length=1)]
    rows: Annotated[dict[str, Row], Field(min_length=1)]
    default: bool = True  # otherwise it runs only when named
    one_search: bool = False  # each row carries on the search of the row before

    @model_validator(mode="after")
    def _shown(self) -> Self:
        if hidden := {m for row in self.rows.values() for m in row.published} - set(self.metrics):
            raise ValueError(f"{min(hidden)} is published, but is not among the metrics.")
        return self


@dataclass(frozen=True)
class Method:
    """What one row of a table measures, once every override is applied."""

    recipe: Recipe
    protocol: Protocol


class Paper(Variation):
    title: str
    data: str
    choices: tuple[str, ...] = ()  # where the paper is vague
    seeds: int = Field(5, ge=1)
    leak_free_seeds: int = Field(1, ge=1)
    tables: Annotated[dict[str, Table], Field(min_length=1)]

    @classmethod
    def load(cls, layout: Layout, pipeline: str) -> Self:
        """Read a pipeline's `paper` section.

        It may name another pipeline whose section it `extends`, and replace some of its keys.
        """
        recipe = layout.recipe(pipeline)
        section = dict(recipe.paper)
        if not section:
            files = sorted((layout.root / "pipelines").glob("*.yaml"))
            others = ", ".join(path.stem for path in files if "\npaper:" in path.read_text())
            raise InputError(f"{pipeline}.yaml has no `paper` section. These have: {others}.")
        if "extends" in section:
            section = layout.recipe(str(section.pop("extends"))).paper | section
        paper = parse(cls, section, f"{pipeline}.yaml: paper")
        own = recipe.model_dump(include={"model", "estimator"})
        return paper.model_copy(update={"recipe": own | paper.recipe})

    def chosen(self, names: list[str]) -> dict[str, Table]:
        """The tables of these names, every one for "all", or the default ones for no names."""
        if misspelt := set(names) - {"all", *self.tables}:
            raise unknown("table", min(misspelt), [*self.tables, "all"])
        if not names:
            return {name: table for name, table in self.tables.items() if table.default}
        return {name: t for name, t in self.tables.items() if name in names or "all" in names}

    def method(self, pipeline: str, table: Table, row: Row, trials: int | None) -> Method:
        """A row's recipe and protocol, checked. `trials` overrides the number in a search."""
        source = f"{pipeline}.yaml: paper"
        recipe = parse(Recipe, self.recipe | table.recipe | row.recipe, source)
        recipes.check(pipeline, recipe)
        protocol = parse(Protocol, self.protocol | table.protocol | row.protocol, source)
        if len(recipe.resamplers) > 1:
            raise InputError(f"{source}: A row has one resampler.")
        if protocol.deep_features and (recipe.model != "text2img" or recipe.searches):
            raise InputError(f"{source}: deep_features needs text2img with a space of constants.")
        trials = (trials or recipe.trials) if recipe.searches else 1
        return Method(recipe.model_copy(update={"trials": trials}), protocol)
