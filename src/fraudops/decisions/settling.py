"""Deciding payments together, though each may see the declines of those before it."""

from collections.abc import Callable

import numpy as np


def settle[Result](attempt: Callable[[np.ndarray], tuple[Result, np.ndarray]]) -> Result:
    """The result that the payments would get one after another.

    `attempt` decides them all, supposing that the given rows are declined. It returns its result,
    and the rows that it declined, in ascending order; it may leave out those that no other can see.

    A payment depends only on earlier ones, so each attempt is right for longer than the last.
    """
    supposed = np.arange(0)
    while True:
        result, declined = attempt(supposed)
        if declined.tolist() == supposed.tolist():
            return result
        supposed = declined
