"""A subspace ensemble: linear discriminants, each on a random share of the columns."""

from typing import Any

from fraudops.models.base import Job
from fraudops.models.estimator import Estimator


class Subspace(Estimator):
    @classmethod
    def build(cls, params: dict[str, Any], columns: int, job: Job) -> Any:
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
        from sklearn.ensemble import BaggingClassifier

        # Least squares copes with columns that are constant, or that repeat each other.
        learner = LinearDiscriminantAnalysis(solver="lsqr")
        return BaggingClassifier(learner, **{"n_estimators": 30, "max_features": 0.5, **params})
