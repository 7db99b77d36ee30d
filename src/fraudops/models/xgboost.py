"""Gradient-boosted trees: "XGBoost: A Scalable Tree Boosting System". An optional extra."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from fraudops.errors import unknown
from fraudops.models.base import Job, Model, optional


@dataclass
class XgBoost(Model):
    """`trees` is the number of rounds. Other hyperparameters go to XGBoost as they are."""

    booster: Any

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, weight: np.ndarray, params: dict[str, Any], job: Job
    ) -> Self:
        xgboost = optional("xgboost")
        options = {"objective": "binary:logistic", **params, "seed": job.seed}
        trees = options.pop("trees", 100)
        if "n_estimators" in options:  # XGBoost would pass over it
            raise unknown("hyperparameter", "n_estimators", ["trees"])
        data = xgboost.DMatrix(x, y, weight=weight, nthread=job.threads)
        booster = xgboost.Booster(options | {"nthread": job.threads}, [data])
        for number in range(trees):
            booster.update(data, number)
            if job.overdue:
                break
        return cls(booster.copy())  # which lets go of the training rows

    def margin(self, x: np.ndarray) -> np.ndarray:
        return self.booster.inplace_predict(x, predict_type="margin").astype(float)

    def save(self, folder: Path) -> None:
        self.booster.save_model(folder / "xgboost.json")

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(optional("xgboost").Booster({"nthread": 1}, model_file=folder / "xgboost.json"))
