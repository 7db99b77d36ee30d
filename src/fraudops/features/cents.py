"""How round an amount is. Gift cards and top-ups are round sums, and converted amounts are not."""

import numpy as np

from fraudops.features.kernels import compiled

_STEPS = (1, 5, 10, 50, 100, 500, 1000, 5000, 10_000)  # in cents
# An amount may have been through a 32-bit float, which moves it by up to this share of itself.
_FLOAT32_ERROR = 1e-7
_LEAST_FRACTION = 0.05  # of a cent


@compiled
def multiple_of(amounts: np.ndarray) -> np.ndarray:
    """The largest of 0.01, 0.05, 0.1, 0.5 and so on to 100 that divides each amount.

    It is 0 for an amount with a fraction of a cent, and for a missing one.
    """
    multiples = np.zeros(len(amounts))
    for row in range(len(amounts)):
        cents = abs(np.float64(amounts[row])) * 100
        whole = np.rint(cents)
        if abs(cents - whole) <= _LEAST_FRACTION + cents * _FLOAT32_ERROR:
            remainder = int(whole % _STEPS[-1])
            for step in _STEPS:
                if remainder % step == 0:
                    multiples[row] = step / 100
    return multiples
