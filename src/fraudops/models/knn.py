"""A vote of the nearest training rows, in which each counts by its weight."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from fraudops.models.base import ArrayModel, Job


@dataclass
class Knn(ArrayModel):
    hyperparameters: ClassVar[frozenset[str]] = frozenset({"neighbours"})

    rows: np.ndarray
    votes: np.ndarray  # each row's weight, under its class
    neighbours: np.ndarray

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, weight: np.ndarray, params: dict[str, Any], job: Job
    ) -> Self:
        neighbours = min(params.get("neighbours", 10), len(y))
        return cls(x, np.eye(2)[y] * weight[:, None], np.array(neighbours))

    @cached_property
    def _index(self) -> Any:
        from sklearn.neighbors import NearestNeighbors

        return NearestNeighbors(n_neighbors=int(self.neighbours)).fit(self.rows)

    def margin(self, x: np.ndarray) -> np.ndarray:
        nearest = self._index.kneighbors(x, return_distance=False)
        votes = self.votes[nearest].sum(axis=1)
        # A tenth of a neighbour on each side, as a unanimous vote has no log-odds.
        legit, fraud = votes.T / votes.sum(axis=1) + 0.1 / self.neighbours
        return np.log(fraud / legit)
