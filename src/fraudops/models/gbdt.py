"""Gradient-boosted trees: "LightGBM: A Highly Efficient Gradient Boosting Decision Tree"."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from fraudops.models.base import Job, Model

_DEFAULTS = {
    "objective": "binary",
    "max_bin": 127,
    "bagging_freq": 1,
    "max_delta_step": 2.0,  # with few frauds, one unbounded Newton step can wreck the fit
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


@dataclass
class Gbdt(Model):
    """`trees` is the number of rounds. Other hyperparameters go to LightGBM as they are."""

    booster: Any

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, weight: np.ndarray, params: dict[str, Any], job: Job
    ) -> Self:
        import lightgbm

        options = {**_DEFAULTS, **params, "seed": job.seed, "num_threads": job.threads}
        trees = options.pop("trees", 100)
        booster = lightgbm.Booster(options, lightgbm.Dataset(x, y, weight=weight, params=options))
        for _ in range(trees):
            booster.update()
            if job.overdue:
                break
        return cls(lightgbm.Booster(model_str=booster.model_to_string()))

    def margin(self, x: np.ndarray, threads: int = 1) -> np.ndarray:
        return self.booster.predict(x, raw_score=True, num_threads=threads)

    def save(self, folder: Path) -> None:
        self.booster.save_model(folder / "lightgbm.txt")

    @classmethod
    def load(cls, folder: Path) -> Self:
        import lightgbm

        return cls(lightgbm.Booster(model_file=folder / "lightgbm.txt"))
