"""Bayesian optimisation with a Gaussian process and expected improvement.

The method of "An Optimized Deep Learning Approach for Detecting Fraudulent Transactions". Optuna's
own sampler for it needs PyTorch; this one is built on scikit-learn.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.search_space import intersection_search_space
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState
from scipy.stats import norm, rankdata
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

_CANDIDATES = 2000
_ENDED = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)

Space = dict[str, BaseDistribution]


class GaussianProcessSampler(BaseSampler):
    def __init__(self, seed: int | None = None, n_startup_trials: int = 4) -> None:
        self._rng = np.random.default_rng(seed)
        self._random = RandomSampler(seed)
        self._startup = n_startup_trials

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> Space:
        space = intersection_search_space(study.get_trials(deepcopy=False))
        return {name: values for name, values in space.items() if not values.single()}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: Any
    ) -> Any:
        return self._random.sample_independent(study, trial, param_name, param_distribution)

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: Space
    ) -> dict[str, Any]:
        ended = study.get_trials(deepcopy=False, states=_ENDED)
        trials = [t for t in ended if search_space.keys() <= t.params.keys()]
        if not search_space or len(trials) < self._startup:
            return {}
        axes = [_Axis(values) for values in search_space.values()]
        named = list(zip(search_space, axes, strict=True))
        tried = np.array([[axis.place(t.params[name]) for name, axis in named] for t in trials])
        merit = _merits(trials, study.direction)

        # Half the candidates lie anywhere, and half near the best trial.
        shape = (_CANDIDATES // 2, len(axes))
        steps = self._rng.normal(size=shape) * self._rng.choice([0.03, 0.1, 0.3], (shape[0], 1))
        near = (tried[merit.argmax()] + steps).clip(0, 1)
        candidates = np.vstack([self._rng.random(shape), near])

        def inputs(points: np.ndarray) -> np.ndarray:
            return np.hstack([axis.inputs(points[:, k]) for k, axis in enumerate(axes)])

        kernel = ConstantKernel(1, (0.1, 10)) * Matern(0.7, (0.1, 10), nu=2.5)
        process = GaussianProcessRegressor(kernel + WhiteKernel(0.05, (1e-4, 1)), normalize_y=True)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            process.fit(inputs(tried), merit)
        mean, deviation = process.predict(inputs(candidates), return_std=True)
        z = (mean - merit.max()) / deviation
        best = candidates[(deviation * (z * norm.cdf(z) + norm.pdf(z))).argmax()]
        return {name: axis.value(place) for (name, axis), place in zip(named, best, strict=True)}


def _merits(trials: list[FrozenTrial], direction: StudyDirection) -> np.ndarray:
    """Normal scores of the ranks: failed trials lowest, then pruned ones, then complete ones.

    Ranks keep one disastrous trial from flattening the differences among good ones.
    """
    sign = 1 if direction == StudyDirection.MAXIMIZE else -1
    keys = [(-_ENDED.index(t.state), sign * (t.value or 0)) for t in trials]
    ranks = rankdata([sorted(keys).index(key) for key in keys])
    return norm.ppf(ranks / (len(trials) + 1))


class _Axis:
    """One hyperparameter, laid out on [0, 1]."""

    warp: Callable[[Any], Any]
    unwarp: Callable[[Any], Any]

    def __init__(self, values: Any) -> None:
        self.values = values
        self.choices = values.choices if isinstance(values, CategoricalDistribution) else ()
        if not self.choices:
            self.warp, self.unwarp = (np.log, np.exp) if values.log else (float, float)
            self.low, self.high = self.warp(values.low), self.warp(values.high)

    def place(self, value: Any) -> float:
        if self.choices:
            return (self.values.to_internal_repr(value) + 0.5) / len(self.choices)
        return (self.warp(value) - self.low) / (self.high - self.low)

    def value(self, place: float) -> Any:
        if self.choices:
            return self.choices[min(int(place * len(self.choices)), len(self.choices) - 1)]
        values, value = self.values, self.unwarp(self.low + place * (self.high - self.low))
        if values.step:
            value = values.low + round((value - values.low) / values.step) * values.step
        value = min(max(value, values.low), values.high)
        return int(value) if isinstance(values, IntDistribution) else float(value)

    def inputs(self, places: np.ndarray) -> np.ndarray:
        """What the process sees: choices have no order, so they are one-hot."""
        if not (count := len(self.choices)):
            return places[:, None]
        return np.eye(count)[np.minimum((places * count).astype(int), count - 1)] / 2
