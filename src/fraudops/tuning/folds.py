"""Fitting preprocessing and resamplers on a split's training rows, and on nothing else."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from fraudops import models
from fraudops.config.recipe import Recipe
from fraudops.config.settings import Settings
from fraudops.evaluation.metrics import Cases
from fraudops.features.encoding import Encoder
from fraudops.ledger.splits import Split
from fraudops.models.base import Job
from fraudops.tuning import recency, thinning
from fraudops.tuning.dataset import Dataset, load_arrays, save_arrays
from fraudops.tuning.resampling import Resampled, resample
from fraudops.tuning.selectors import narrow

_CELLS_PER_SECOND = 300_000


@dataclass(frozen=True)
class TrainingSet:
    """Encoded rows to fit on, with each resampler's change to them."""

    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray  # how many real transactions each row stands for
    variants: dict[str, Resampled]
    level: float = 0.0  # by which the log-odds of fraud have lately exceeded those of all the rows
    # How many times more of the legitimate rows than of the frauds were thinned away.
    thinned: float = 1.0
    risk: np.ndarray | None = None  # for thinning it further

    @classmethod
    def prepare(
        cls,
        dataset: Dataset,
        rows: np.ndarray,
        limit: int,
        recipe: Recipe,
        seed: int,
        level: float = 0.0,
    ) -> tuple[Self, Encoder]:
        """Sample about `limit` of these rows, and fit the recipe's preprocessing on them."""
        offered = dataset.cases.label[rows]
        rows, weight = dataset.sample(rows, limit, seed)
        y, card = dataset.cases.label[rows], dataset.cases.card[rows]
        spec = dataset.spec
        unrated = [spec.categories.index(name) for name in spec.unrated]
        features, counts_as = dataset.features[rows], _within_class(y, weight)
        encoder, x = Encoder.fit(features, y, card, recipe, spec.steps, unrated, counts_as)
        encoder, x = narrow(encoder, x, y, recipe, spec.steps, seed)
        variants = {name: resample(name, x, y, recipe.ratio, seed) for name in recipe.resamplers}
        if dataset.risk is None:
            return cls(x, y, weight, variants, level), encoder
        thinned = _odds(y) / _odds(offered)
        return cls(x, y, weight, variants, level, thinned, dataset.risk[rows]), encoder

    def thinned_to(self, limit: int, resampler: str, ratio: float, seed: int) -> Self:
        """About `limit` of its rows, for one model of a bag."""
        if self.risk is None or len(self.y) <= limit:
            return self
        kept, stands_for = thinning.thin(self.y, self.weight, self.risk, limit, seed)
        x, y = self.x[kept], self.y[kept]
        return replace(
            self,
            x=x,
            y=y,
            weight=self.weight[kept] * stands_for,
            variants={resampler: resample(resampler, x, y, ratio, seed)},
            thinned=self.thinned * _odds(y) / _odds(self.y),
            risk=None,
        )

    def fit(self, recipe: Recipe, params: dict[str, Any], job: Job) -> tuple[models.Model, float]:
        """The model, and what to add to its margin to get back to the true odds of fraud."""
        params = recipe.constants | params
        # Weights count within a class. Between classes, the resampler sets the balance.
        weight = _within_class(self.y, self.weight)
        variant = self.variants[params.pop("resampler")]
        if not variant.changes(len(self.y)):
            # Thinning made fraud common. Giving half of that back fits better than none, or all.
            weight[self.y == 0] *= np.sqrt(self.thinned)
        x, y, weight = variant.apply(self.x, self.y, weight)
        model = models.family(recipe.model).fit(x, y, weight, params, job)
        return model, float(np.log(_odds(self.y, self.weight) / _odds(y, weight))) + self.level


def _within_class(y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The weights, scaled to a mean of 1 in each class."""
    class_mean = np.bincount(y, weight) / np.bincount(y)
    return weight / class_mean[y]


def _odds(y: np.ndarray, weight: np.ndarray | None = None) -> float:
    legit, fraud = np.bincount(y, weight)
    return float(fraud / legit)


@dataclass(frozen=True)
class Fold:
    training: TrainingSet
    x: np.ndarray  # the validation rows, encoded and never resampled
    y: np.ndarray
    weight: np.ndarray

    def save(self, folder: Path) -> None:
        training = self.training
        save_arrays(folder, {"x": self.x, "y": self.y, "weight": self.weight})
        save_arrays(folder / "fit", {"x": training.x, "y": training.y, "weight": training.weight})
        save_arrays(folder / "fit", {"odds": np.array([training.level, training.thinned])})
        for name, variant in training.variants.items():
            save_arrays(folder / "fit" / name, vars(variant))

    @classmethod
    def load(cls, folder: Path) -> Self:
        variants = {p.name: Resampled(**load_arrays(p)) for p in (folder / "fit").glob("*/")}
        fit = load_arrays(folder / "fit")
        level, thinned = fit["odds"].tolist()
        training = TrainingSet(fit["x"], fit["y"], fit["weight"], variants, level, thinned)
        return cls(training, **load_arrays(folder))


def validation_rows(dataset: Dataset, limit: int, seed: int) -> list[tuple[np.ndarray, Cases]]:
    """Each fold's validation rows. They are the same for every pipeline, so all can be compared.

    They are drawn evenly, so that the gate can also compare two runs on the rows that they share.
    """
    chosen = []
    for split in dataset.splits.folds:
        known = dataset.as_of(split.check_as_of).without_risks()
        rows, weight = known.sample(split.check, limit, seed)
        chosen.append((rows, replace(known.cases[rows], weight=weight)))
    return chosen


def sampled_for(recipe: Recipe, dataset: Dataset) -> Dataset:
    """A recipe that always resamples gets even samples, which is what resamplers are made for."""
    return dataset if "none" in recipe.resamplers else dataset.without_risks()


def known_for(dataset: Dataset, fold: Split) -> Dataset:
    """What a fold may be fitted with. Without times, its checked rows went into the risks."""
    known = dataset.as_of(fold.fit_as_of)
    return known if dataset.spec.roles.time else known.without_risks()


def prepare(dataset: Dataset, recipe: Recipe, settings: Settings, seconds: float) -> list[Fold]:
    """Folds small enough for a first trial to end well within `seconds`."""
    limit, seed, folds = settings.search.fold_rows, settings.seed, []
    affordable = max(seconds, 5) * _CELLS_PER_SECOND / len(dataset.spec.features())
    most = int(min(limit, recipe.max_rows, affordable))
    checks = validation_rows(dataset, limit, seed)
    for split, (rows, cases) in zip(dataset.splits.folds, checks, strict=True):
        known = known_for(sampled_for(recipe, dataset), split)
        level = recency.level(known, split.fit)
        training, encoder = TrainingSet.prepare(known, split.fit, most, recipe, seed, level)
        x = encoder.transform(dataset.features[rows])
        folds.append(Fold(training, x, cases.label, cases.weight))
    return folds
