"""Particle swarm optimisation, with Clerc's constriction coefficients."""

import numpy as np

from fraudops.tuning.unit_cube import Axis, UnitCubeSampler

_INERTIA, _PULL = 0.7298, 1.4962
_FASTEST = 0.25  # of a range in one move; faster particles pile up on the walls


def velocity(
    last: np.ndarray, to_own_best: np.ndarray, to_leader: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    own, social = rng.random((2, *last.shape))
    wanted = _INERTIA * last + _PULL * (own * to_own_best + social * to_leader)
    return wanted.clip(-_FASTEST, _FASTEST)


class ParticleSwarmSampler(UnitCubeSampler):
    """The particles take turns: each trial is one move. The first moves are random."""

    def __init__(self, seed: int | None = None, population: int = 10) -> None:
        super().__init__(seed, population)

    def propose(self, tried: np.ndarray, merit: np.ndarray, axes: list[Axis]) -> np.ndarray:
        own = slice(len(tried) % self._startup, None, self._startup)
        path = tried[own]
        here, own_best, leader = path[-1], path[merit[own].argmax()], tried[merit.argmax()]
        # A particle sets off towards a random point, or the leader would never leave its place.
        last = here - path[-2] if len(path) > 1 else (self._rng.random(len(axes)) - here) / 2
        return here + velocity(last, own_best - here, leader - here, self._rng)
