"""The pelican optimisation algorithm.

As in equations 41 to 43 of "Sustainable Financial Fraud Detection Using Garra Rufa Fish
Optimization Algorithm with Ensemble Deep Learning".
"""

import numpy as np

from fraudops.tuning.unit_cube import Axis, UnitCubeSampler

_RADIUS = 0.2


class PelicanSampler(UnitCubeSampler):
    """The pelicans take turns, in rounds that alternate between the two phases.

    A pelican keeps a move only if it was an improvement, so its place is the best of its trials.
    """

    def __init__(self, seed: int | None = None, population: int = 10, trials: int = 100) -> None:
        super().__init__(seed, population)
        self._trials = trials

    def propose(self, tried: np.ndarray, merit: np.ndarray, axes: list[Axis]) -> np.ndarray:
        size, rng = self._startup, self._rng
        lap, turn = divmod(len(tried), size)
        # The prey is another pelican's place, whose fitness costs no further trial.
        pelicans = (turn, (turn + rng.integers(1, max(2, size))) % size)
        own, other = (k + size * merit[k::size].argmax() for k in pelicans)
        # The equations scale with the distance from zero, so that is the middle of each range.
        here, prey, r = tried[own] - 0.5, tried[other] - 0.5, rng.random(len(axes))
        if lap % 2 == 0:
            share_left = 1 - len(tried) / max(self._trials, len(tried) + 1)
            step = _RADIUS * share_left * (2 * r - 1) * here
        elif merit[other] > merit[own]:
            step = r * (prey - rng.integers(1, 3) * here)
        else:
            step = r * (here - prey)
        return tried[own] + step
