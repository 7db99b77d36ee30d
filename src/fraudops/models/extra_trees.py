"""Extra trees: "Extremely randomized trees"."""

from typing import Any, ClassVar

from fraudops.models.base import Job
from fraudops.models.estimator import Estimator


class ExtraTrees(Estimator):
    forest: ClassVar[str] = "ExtraTreesClassifier"

    @classmethod
    def build(cls, params: dict[str, Any], columns: int, job: Job) -> Any:
        from sklearn import ensemble

        forest = getattr(ensemble, cls.forest)(**params)
        if isinstance(forest.max_features, int):
            forest.max_features = min(forest.max_features, columns)
        return forest

    def _floor(self) -> float:
        """A forest can't tell apart probabilities far below one tree's vote."""
        return 0.1 / self.estimator.n_estimators
