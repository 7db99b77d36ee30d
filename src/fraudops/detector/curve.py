"""A piecewise-linear curve in one compiled call, where NumPy would take eight."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def heights(lines: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The curve at each x. `lines` is [stretch, (its knot, its height there, its slope)].

    The first stretch ends at its knot, and each other begins at its own.
    """
    found = np.empty(len(x))
    for row in range(len(x)):
        stretch = 0
        for later in range(1, len(lines)):
            stretch += lines[later, 0] < x[row]
        found[row] = lines[stretch, 1] + lines[stretch, 2] * (x[row] - lines[stretch, 0])
    return found
