"""Any scikit-learn classifier, named in the recipe and stored with skops."""

from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

import numpy as np

from fraudops.errors import InputError
from fraudops.models.base import Job, Model

_SMALLEST = 1e-6  # a probability of 0 or 1 has no log-odds


def find_class(name: str | None) -> type:
    try:
        return resolve_name(name or "")
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Can't import the estimator {name!r}: {error}") from None


@dataclass
class Estimator(Model):
    estimator: Any

    @classmethod
    def build(cls, params: dict[str, Any], columns: int, job: Job) -> Any:
        return find_class(job.estimator)(**params)

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, weight: np.ndarray, params: dict[str, Any], job: Job
    ) -> Self:
        from sklearn.utils.validation import has_fit_parameter

        estimator = cls.build(params, x.shape[1], job)
        offered = estimator.get_params()
        if "random_state" in offered and "random_state" not in params:
            estimator.set_params(random_state=job.seed)
        if has_fit_parameter(estimator, "sample_weight"):
            return cls(estimator.fit(x, y, sample_weight=weight))
        if np.ptp(weight) > 1e-6:  # the same in expectation, for an estimator without weights
            chance = weight / weight.sum(dtype=np.float64)
            rows = np.random.default_rng(job.seed).choice(len(y), len(y), p=chance / chance.sum())
            x, y = x[rows], y[rows]
        return cls(estimator.fit(x, y))

    def margin(self, x: np.ndarray) -> np.ndarray:
        if not hasattr(self.estimator, "predict_proba"):
            return self.estimator.decision_function(x)
        legit, fraud = self.estimator.predict_proba(x).T + _SMALLEST
        return np.log(fraud / legit)

    def save(self, folder: Path) -> None:
        import skops.io

        skops.io.dump(self.estimator, folder / "estimator.skops")
        (folder / "estimator.txt").write_text(type(self.estimator).__module__.partition(".")[0])

    @classmethod
    def load(cls, folder: Path) -> Self:
        import skops.io

        packages = (
            "sklearn",
            "numpy",
            "scipy",
            "collections",
            (folder / "estimator.txt").read_text(),
        )
        needed = skops.io.get_untrusted_types(file=folder / "estimator.skops")
        trusted = [name for name in needed if name.partition(".")[0] in packages]
        return cls(skops.io.load(folder / "estimator.skops", trusted=trusted))
