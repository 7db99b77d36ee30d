"""Boosted symmetric trees: "CatBoost: unbiased boosting with categorical features". An extra."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from fraudops.models.base import Job, Model, optional

_DEFAULTS = {"iterations": 100, "border_count": 63, "allow_writing_files": False, "verbose": False}


@dataclass
class CatBoost(Model):
    """Hyperparameters go to CatBoost as they are."""

    booster: Any

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, weight: np.ndarray, params: dict[str, Any], job: Job
    ) -> Self:
        catboost = optional("catboost")
        options = {**_DEFAULTS, **params, "random_seed": job.seed, "thread_count": job.threads}
        try:
            return cls(catboost.CatBoostClassifier(**options).fit(x, y, sample_weight=weight))
        except catboost.CatBoostError as error:
            raise ValueError(str(error)) from None

    def margin(self, x: np.ndarray) -> np.ndarray:
        # A view, because CatBoost makes the array that it is given read-only.
        return self.booster.predict(x.view(), "RawFormulaVal", thread_count=1)

    def save(self, folder: Path) -> None:
        self.booster.save_model(str(folder / "catboost.cbm"))

    @classmethod
    def load(cls, folder: Path) -> Self:
        booster = optional("catboost").CatBoostClassifier()
        return cls(booster.load_model(str(folder / "catboost.cbm")))
