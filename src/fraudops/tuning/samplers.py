"""The samplers that a recipe can name. Each loads its libraries only when it is made."""

import math
from collections.abc import Callable
from typing import Any


def _gp(seed: int, trials: int) -> Any:
    from fraudops.tuning.gaussian_process import GaussianProcessSampler

    return GaussianProcessSampler(seed)


def _tpe(seed: int, trials: int) -> Any:
    from optuna.samplers import TPESampler

    # The "constant liar" would steer away from a killed trial, which stays running for ever.
    return TPESampler(seed=seed, n_startup_trials=4, constant_liar=False)


def _particle_swarm(seed: int, trials: int) -> Any:
    from fraudops.tuning.particle_swarm import ParticleSwarmSampler

    return ParticleSwarmSampler(seed, _population(trials))


def _pelican(seed: int, trials: int) -> Any:
    from fraudops.tuning.pelican import PelicanSampler

    return PelicanSampler(seed, _population(trials), trials)


def _random(seed: int, trials: int) -> Any:
    from optuna.samplers import RandomSampler

    return RandomSampler(seed)


def _population(trials: int) -> int:
    """Leaves each member about twice as many moves as there are members."""
    return max(3, math.isqrt(trials // 2))


SAMPLERS: dict[str, Callable[[int, int], Any]] = {
    "gp": _gp,
    "tpe": _tpe,
    "particle_swarm": _particle_swarm,
    "pelican": _pelican,
    "random": _random,
}
IN_TURN = {"particle_swarm", "pelican"}  # each move needs the outcome of the one before
