"""A support vector machine. Its margin is a distance, which calibration turns into log-odds."""

from typing import Any

from fraudops.models.base import Job
from fraudops.models.estimator import Estimator


class Svm(Estimator):
    @classmethod
    def build(cls, params: dict[str, Any], columns: int, job: Job) -> Any:
        from sklearn.svm import SVC

        return SVC(**params)
