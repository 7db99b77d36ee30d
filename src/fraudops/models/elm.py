"""An extreme learning machine: one random hidden layer, and a least-squares output."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from fraudops.models.base import ArrayModel, Job

_DEFAULTS: dict[str, Any] = {"units": 200, "ridge": 0.01}
_BLOCK = 8192
_SHARPNESS = 30


@dataclass
class Elm(ArrayModel):
    hyperparameters: ClassVar[frozenset[str]] = frozenset(_DEFAULTS)

    inner: np.ndarray
    bias: np.ndarray
    outer: np.ndarray

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, weight: np.ndarray, params: dict[str, Any], job: Job
    ) -> Self:
        params, rng = _DEFAULTS | params, np.random.default_rng(job.seed)
        units, columns = params["units"], x.shape[1]
        inner = rng.normal(size=(columns, units)) / np.sqrt(columns)
        machine = cls(inner, rng.normal(size=units), np.zeros(units))
        # The normal equations are summed by block, so memory doesn't grow with the rows.
        gram, moment = params["ridge"] * weight.sum() * np.eye(units), np.zeros(units)
        for rows in np.array_split(np.arange(len(y)), len(y) // _BLOCK + 1):
            hidden = machine._hidden(x[rows])
            gram += (hidden.T * weight[rows]) @ hidden
            moment += (weight[rows] * (2 * y[rows] - 1)) @ hidden
        machine.outer = np.linalg.solve(gram, moment)
        return machine

    def _hidden(self, x: np.ndarray) -> np.ndarray:
        return np.maximum(x @ self.inner + self.bias, 0)

    def margin(self, x: np.ndarray) -> np.ndarray:
        # The output estimates 2p - 1, but can pass -1 and 1. Softplus keeps both chances above 0.
        output = self._hidden(x) @ self.outer
        legit, fraud = np.logaddexp(0, _SHARPNESS * np.array([1 - output, 1 + output])) + 1e-9
        return np.log(fraud / legit)
