"""Gradient-boosted trees: "LightGBM: A Highly Efficient Gradient Boosting Decision Tree"."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from fraudops.models.base import Job, Model

_BINNED_ROWS = 4000
_DEFAULTS = {
    "objective": "binary",
    "max_bin": 127,
    "feature_pre_filter": False,
    "bagging_freq": 1,
    "max_delta_step": 2.0,  # with few frauds, one unbounded Newton step can wreck the fit
    "deterministic": True,
    "force_row_wise": True,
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
        # Fraud lives in the tails, which bins of equal size blur. So the bins are cut on a sample
        # in which frauds are as common as legitimate rows.
        rng = np.random.default_rng(job.seed)
        even = np.concatenate([rng.choice(np.flatnonzero(y == k), _BINNED_ROWS) for k in (0, 1)])
        bins = lightgbm.Dataset(x[even], y[even], params=options)
        data = lightgbm.Dataset(x, y, reference=bins, weight=weight, params=options)
        try:
            booster = lightgbm.Booster(options, data)
            for _ in range(trees):
                booster.update()
                if job.overdue:
                    break
        except lightgbm.basic.LightGBMError as error:
            raise ValueError(str(error)) from None
        return cls(lightgbm.Booster(model_str=booster.model_to_string()))

    def margin(self, x: np.ndarray, threads: int = 1) -> np.ndarray:
        return self.booster.predict(x, raw_score=True, num_threads=threads)

    def save(self, folder: Path) -> None:
        self.booster.save_model(folder / "lightgbm.txt")

    @classmethod
    def load(cls, folder: Path) -> Self:
        import lightgbm

        return cls(lightgbm.Booster(model_file=folder / "lightgbm.txt"))
