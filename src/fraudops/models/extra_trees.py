"""Extra trees: "Extremely randomized trees"."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fraudops.models.base import Job
from fraudops.models.estimator import Estimator

if TYPE_CHECKING:
    from fraudops.models.forest import Forest


class ExtraTrees(Estimator):
    forest: ClassVar[str] = "ExtraTreesClassifier"

    @classmethod
    def build(cls, params: dict[str, Any], columns: int, job: Job) -> Any:
        from sklearn import ensemble

        forest = getattr(ensemble, cls.forest)(**params)
        if isinstance(forest.max_features, int):
            forest.max_features = min(forest.max_features, columns)
        return forest

    @cached_property
    def _compiled(self) -> "Forest":
        from fraudops.models.forest import Forest, Tree  # Numba is slow to load

        def plain(tree: Any) -> Tree:
            value = np.where(tree.feature < 0, tree.value[:, 0, 1], tree.threshold)
            return Tree(tree.feature, value, np.array([tree.children_left, tree.children_right]))

        return Forest([plain(estimator.tree_) for estimator in self.estimator.estimators_])

    def margin(self, x: np.ndarray) -> np.ndarray:
        # A forest can't tell apart probabilities far below one tree's vote.
        votes = self._compiled.total(x)
        return np.log((votes + 0.1) / (self.estimator.n_estimators - votes + 0.1))
