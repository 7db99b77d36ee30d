"""How round an amount is. Gift cards and top-ups are round sums, and converted amounts are not."""

from functools import cache

import numpy as np

_STEPS = (1, 5, 10, 50, 100, 500, 1000, 5000, 10_000)  # in cents
# An amount may have been through a 32-bit float, which moves it by up to this share of itself.
_FLOAT32_ERROR = 1e-7
_LEAST_FRACTION = 0.05  # of a cent


def multiple_of(amounts: np.ndarray) -> np.ndarray:
    """The largest of 0.01, 0.05, 0.1, 0.5 and so on to 100 that divides each amount.

    It is 0 for an amount with a fraction of a cent, and for a missing one.
    """
    cents = np.abs(amounts, dtype=np.float64) * 100
    whole = np.rint(cents)
    is_whole = np.abs(cents - whole) <= _LEAST_FRACTION + cents * _FLOAT32_ERROR
    remainder = np.where(is_whole, whole, 0) % _STEPS[-1]
    return _largest_steps()[remainder.astype(np.intp)] * is_whole


@cache
def _largest_steps() -> np.ndarray:
    """For each number of cents below the last step."""
    largest = np.zeros(_STEPS[-1])
    for step in _STEPS:
        largest[::step] = step / 100
    return largest
