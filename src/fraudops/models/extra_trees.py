"""Extra trees: "Extremely randomized trees"."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from fraudops.models.base import Job
from fraudops.models.estimator import Estimator

if TYPE_CHECKING:
    from fraudops.models.forest import Forest, Trees


class ExtraTrees(Estimator):
    """Only its trees are stored, so scoring needs neither scikit-learn nor the seconds it takes."""

    forest: ClassVar[str] = "ExtraTreesClassifier"

    @classmethod
    def build(cls, params: dict[str, Any], columns: int, job: Job) -> Any:
        from sklearn import ensemble

        forest = getattr(ensemble, cls.forest)(**params)
        if isinstance(forest.max_features, int):
            forest.max_features = min(forest.max_features, columns)
        return forest

    @cached_property
    def _trees(self) -> Trees:
        from fraudops.models.forest import Trees  # Numba is slow to load

        def plain(tree: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            value = np.where(tree.feature < 0, tree.value[:, 0, 1], tree.threshold)
            return tree.feature, value, np.array([tree.children_left, tree.children_right])

        return Trees.of(plain(estimator.tree_) for estimator in self.estimator.estimators_)

    @cached_property
    def _compiled(self) -> Forest:
        from fraudops.models.forest import Forest

        return Forest(self._trees)

    def margin(self, x: np.ndarray) -> np.ndarray:
        # A forest can't tell apart probabilities far below one tree's vote.
        votes = self._compiled.total(x)
        return np.log((votes + 0.1) / (len(self._trees.sizes) - votes + 0.1))

    def save(self, folder: Path) -> None:
        np.savez(folder / "trees.npz", allow_pickle=False, **self._trees._asdict())

    @classmethod
    def load(cls, folder: Path) -> Self:
        from fraudops.models.forest import Trees

        forest = cls(estimator=None)
        with np.load(folder / "trees.npz") as arrays:
            forest._trees = Trees(**arrays)
        return forest
