"""Bayesian optimisation with a Gaussian process and expected improvement.

The method of "An Optimized Deep Learning Approach for Detecting Fraudulent Transactions". Optuna's
own sampler for it needs PyTorch; this one is built on scikit-learn.
"""

import warnings

import numpy as np
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from fraudops.tuning.unit_cube import Axis, UnitCubeSampler

_CANDIDATES = 2000


class GaussianProcessSampler(UnitCubeSampler):
    def __init__(self, seed: int | None = None, n_startup_trials: int = 4) -> None:
        super().__init__(seed, n_startup_trials)

    def propose(self, tried: np.ndarray, merit: np.ndarray, axes: list[Axis]) -> np.ndarray:
        # Half the candidates lie anywhere, and half near the best trial.
        shape = (_CANDIDATES // 2, len(axes))
        steps = self._rng.normal(size=shape) * self._rng.choice([0.03, 0.1, 0.3], (shape[0], 1))
        near = (tried[merit.argmax()] + steps).clip(0, 1)
        candidates = np.vstack([self._rng.random(shape), near])

        def inputs(points: np.ndarray) -> np.ndarray:
            return np.hstack([_inputs(axis, points[:, k]) for k, axis in enumerate(axes)])

        kernel = ConstantKernel(1, (0.1, 10)) * Matern(0.7, (0.1, 10), nu=2.5)
        process = GaussianProcessRegressor(kernel + WhiteKernel(0.05, (1e-4, 1)), normalize_y=True)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            process.fit(inputs(tried), merit)
        mean, deviation = process.predict(inputs(candidates), return_std=True)
        z = (mean - merit.max()) / deviation
        return candidates[(deviation * (z * norm.cdf(z) + norm.pdf(z))).argmax()]


def _inputs(axis: Axis, places: np.ndarray) -> np.ndarray:
    """What the process sees: choices have no order, so they are one-hot."""
    if not (count := len(axis.choices)):
        return places[:, None]
    return np.eye(count)[np.minimum((places * count).astype(int), count - 1)] / 2
