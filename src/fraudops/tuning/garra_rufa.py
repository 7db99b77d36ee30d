"""Feature selection by Garra Rufa fish optimisation.

From "Sustainable Financial Fraud Detection Using Garra Rufa Fish Optimization Algorithm with
Ensemble Deep Learning". A fish is a point in the unit cube, and keeps the columns where it is past
a half. It swims like a particle, but follows its own group's leader. Followers migrate from the
other groups to the best one.
"""

from functools import cache

import numpy as np

_GROUPS, _FISH, _ROUNDS = 4, 28, 30
_MOST_MIGRANTS = 1  # from one group in one round
_ERROR_SHARE = 0.9  # of the fitness; the rest is the share of columns kept
_ROWS_PER_CLASS = 500
_NEIGHBOURS = 5


def select(x: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
    """The positions of the columns to keep."""
    from fraudops.tuning.particle_swarm import velocity

    rng = np.random.default_rng(seed)
    # Where fraud is rare, the lowest error is to call nothing fraud. So the classes are evened out.
    each = min(_ROWS_PER_CLASS, *np.bincount(y))
    rows = np.concatenate([rng.choice(np.flatnonzero(y == k), each, replace=False) for k in (0, 1)])
    x, y = x[rows], y[rows]
    x = (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-9)

    @cache
    def fitness(kept: tuple[bool, ...]) -> float:
        if not any(kept):
            return np.inf
        return _ERROR_SHARE * _error(x[:, kept], y) + (1 - _ERROR_SHARE) * np.mean(kept)

    place = rng.random((_FISH, x.shape[1]))
    speed = (rng.random(place.shape) - place) / 2
    best, least = place.copy(), np.full(_FISH, np.inf)
    group = np.arange(_FISH) % _GROUPS
    for _ in range(_ROUNDS):
        cost = np.array([fitness(tuple(kept)) for kept in (place > 0.5).tolist()])
        improved = cost < least
        best[improved], least[improved] = place[improved], cost[improved]
        leaders = _migrate(group, least, rng)
        speed = velocity(speed, best - place, best[leaders[group]] - place, rng)
        place = (place + speed).clip(0.3, 0.7)  # near the half, so a column can always come back
    return np.flatnonzero(best[least.argmin()] > 0.5)


def _migrate(group: np.ndarray, cost: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Move some of each group's worst followers to the best group. Returns each group's leader."""
    ranked = np.argsort(cost, kind="stable")
    members = [ranked[group[ranked] == number] for number in range(_GROUPS)]
    for fish in members:
        worst_followers_first = fish[1:][::-1]
        migrants = worst_followers_first[: rng.integers(_MOST_MIGRANTS + 1)]
        group[migrants] = group[ranked[0]]
    return np.array([fish[0] for fish in members])


def _error(x: np.ndarray, y: np.ndarray) -> float:
    """Of a nearest-neighbour vote, which leaves each row out of its own."""
    distance = (x * x).sum(axis=1) - 2 * x @ x.T
    np.fill_diagonal(distance, np.inf)
    # Every row as near as the last neighbour votes, so that ties aren't settled by the rows' order.
    last = min(_NEIGHBOURS, len(y) - 1) - 1
    near = distance <= np.partition(distance, last, axis=1)[:, last, None]
    votes = near @ (2 * y.astype(np.float32) - 1)
    return float(np.mean((votes > 0) != y))
