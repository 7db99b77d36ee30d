"""The transactions' clock: what "now" is, judged so that a few wrong times can't move it."""

import time as wall_clock

import numpy as np
import pandas as pd

from fraudops.config.settings import DAY, SECOND, Roles
from fraudops.reading import schema

NEWEST = 500  # "now" depends on this many of the newest times, and on no others
_QUORUM = 50  # payments that it takes to move the clock across a pause
_SHORTEST_PAUSE = 3 * 3600 * SECOND
_FURTHEST_AHEAD = 31 * DAY


def newest(times: np.ndarray) -> np.ndarray:
    """The times that "now" depends on, in ascending order."""
    if len(times) > NEWEST:
        times = np.partition(times, -NEWEST)[-NEWEST:]
    return np.sort(times)


def present(times: np.ndarray) -> int:
    """The newest of these times that enough other payments confirm.

    Pauses cut the times into runs, and the answer is the end of the newest run of 50 payments. A
    pause is a gap of over three hours, and longer than 50 payments usually take.
    """
    times = newest(times)
    if len(times) <= _QUORUM:
        return int(times[-1])
    usual = np.median(times[_QUORUM:] - times[:-_QUORUM])
    pauses = np.flatnonzero(np.diff(times) > max(usual, _SHORTEST_PAUSE))
    ends = np.append(pauses, len(times) - 1)
    vouched = ends[np.diff(ends, prepend=-1) >= _QUORUM]
    return int(times[vouched[-1] if len(vouched) else -1])


def fixed(roles: Roles) -> int | None:
    """The present moment, if the settings give it."""
    if not (roles.now and roles.time):
        return None
    return int(schema.microseconds(schema.as_date(pd.Series([roles.now])), "s")[0])


def latest_believable(now: int) -> int:
    """A payment after this time is refused. Simulated times may run ahead of the machine's."""
    return max(int(wall_clock.time() * SECOND) + DAY, now + _FURTHEST_AHEAD)


class Clock:
    """`present`, kept up to date as payments arrive."""

    def __init__(self, times: np.ndarray) -> None:
        self._newest = newest(times)
        self._arrived: list[int] = []

    def advance(self, times: list[int]) -> None:
        self._arrived += times
        if len(self._arrived) > NEWEST:
            self._newest, self._arrived = newest(self._with([])), []

    def now(self, arriving: list[int]) -> int:
        """The present time, counting the times in `arriving` without recording them."""
        return present(self._with(arriving))

    def believes(self, time: int) -> bool:
        """Whether a payment's time is not too far in the future to accept."""
        # The first test is cheap, and nearly every payment passes it.
        return time <= latest_believable(0) or time <= latest_believable(self.now([]))

    def _with(self, arriving: list[int]) -> np.ndarray:
        return np.append(self._newest, np.array(self._arrived + arriving, np.int64))
