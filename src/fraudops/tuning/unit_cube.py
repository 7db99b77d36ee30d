"""What our Optuna samplers share: they see the search space as a unit cube, and trials as ranks.

A sampler keeps no state of its own. It reads everything from the study, so a study can be resumed.
"""

from abc import abstractmethod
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

ENDED = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)

Space = dict[str, BaseDistribution]


class Axis:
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


class UnitCubeSampler(BaseSampler):
    def __init__(self, seed: int | None, n_startup_trials: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._random = RandomSampler(seed)
        self._startup = n_startup_trials

    @abstractmethod
    def propose(self, tried: np.ndarray, merit: np.ndarray, axes: list[Axis]) -> np.ndarray:
        """The next point, given the earlier ones in order, and how good each was."""

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> Space:
        self._raise_error_if_multi_objective(study)
        space = intersection_search_space(study.get_trials(deepcopy=False))
        return {name: values for name, values in space.items() if not values.single()}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: Any
    ) -> Any:
        self._raise_error_if_multi_objective(study)
        return self._random.sample_independent(study, trial, param_name, param_distribution)

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: Space
    ) -> dict[str, Any]:
        ended = study.get_trials(deepcopy=False, states=ENDED)
        trials = [t for t in ended if search_space.items() <= t.distributions.items()]
        if not search_space or len(trials) < self._startup:
            return {}
        axes = {name: Axis(values) for name, values in search_space.items()}
        tried = np.array([[axes[name].place(t.params[name]) for name in axes] for t in trials])
        point = self.propose(tried, _merits(trials, study.direction), list(axes.values()))
        return {name: axes[name].value(p) for name, p in zip(axes, point.clip(0, 1), strict=True)}


def _merits(trials: list[FrozenTrial], direction: StudyDirection) -> np.ndarray:
    """Normal scores of the ranks: failed trials lowest, then pruned ones, then complete ones.

    Ranks keep one disastrous trial from flattening the differences among good ones.
    """
    sign = 1 if direction == StudyDirection.MAXIMIZE else -1
    keys = [(-ENDED.index(t.state), sign * (t.value or 0)) for t in trials]
    ranks = rankdata(np.unique(keys, axis=0, return_inverse=True)[1])
    return norm.ppf(ranks / (len(trials) + 1))
