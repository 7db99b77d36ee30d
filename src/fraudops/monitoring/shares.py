"""Whether the share of rows with some trait has moved further than it does on ordinary days."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

_FEWEST_FOR_RHYTHM = 21  # ordinary days, to learn how the weekdays differ
_PRIOR = 4  # degrees of freedom granted to sampling noise, so that a short record can be used


@dataclass(frozen=True)
class DailyCounts:
    """Day by day, oldest first. Rows may be weighted; `count` is how many there really are."""

    hits: np.ndarray  # [day, trait]
    weight: np.ndarray
    count: np.ndarray
    ordinary: np.ndarray  # the days that the others are compared with

    @classmethod
    def of(
        cls, day: np.ndarray, traits: list[np.ndarray], weight: np.ndarray, ordinary: np.ndarray
    ) -> DailyCounts:
        """Neighbouring rows mostly share their day, so each stretch of them is summed first."""
        starts = np.flatnonzero(np.diff(day, prepend=-1))

        def daily(values: np.ndarray) -> np.ndarray:
            return np.bincount(day[starts], np.add.reduceat(values, starts), len(ordinary))

        hits = np.column_stack([daily(trait * weight) for trait in traits])
        count = np.bincount(day, minlength=len(ordinary))
        return cls(hits, daily(weight), count, ordinary & (count > 0))


@dataclass(frozen=True)
class Movement:
    """For the window that ends on each day, as [day, trait]."""

    share: np.ndarray
    usual: np.ndarray
    excess: np.ndarray  # how far it is from the usual, where 1 is the alarm's threshold


def movement(tally: DailyCounts, span: int, alpha: float, odds: float, least: float) -> Movement:
    """Compare each trait's share with its usual share, in the window that ends on each day.

    Args:
        tally: The daily counts.
        span: The window's length, in days.
        alpha: The chance of a false alarm for each trait.
        odds: The least change in the odds that matters, as a factor.
        least: The least change in the share that matters.
    """
    count, ordinary = tally.count[:, None], tally.ordinary
    share = tally.hits / np.maximum(tally.weight, 1e-300)[:, None]
    weekday = np.arange(len(ordinary)) % 7
    by_weekday = np.bincount(weekday[ordinary], minlength=7)
    rhythmic = ordinary.sum() >= _FEWEST_FOR_RHYTHM and by_weekday.min() >= 2
    phase = weekday if rhythmic else np.zeros_like(weekday)
    alike = (phase[:, None] == phase) * ordinary * tally.count
    usual = alike @ share / alike.sum(axis=1, keepdims=True)

    def spread(days: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, float]:
        """Windows' shares, usual shares and departures; the ordinary departures' size; its df."""
        day = np.arange(len(ordinary))
        lag = np.subtract.outer(day, day)
        window = (lag >= 0) & (lag < days)
        rows = np.maximum(window @ count, 1)
        seen, expected = window @ (share * count) / rows, window @ (usual * count) / rows
        # On the arcsine scale, sampling noise is the same at every share.
        departure = 2 * np.sqrt(rows) * (_angle(seen) - _angle(expected))
        whole = window @ ordinary.astype(int) == days
        fitted = 7 if rhythmic and days < 7 else 1
        freedom = max(ordinary.sum() / days - fitted, 0)
        variance = (departure[whole] ** 2).sum(axis=0) / max(whole.sum(), 1)
        variance *= (freedom + fitted) / freedom if freedom else 0
        # The usual share is itself an estimate.
        borrowed = 1 + rows * fitted / tally.count[ordinary].sum()
        return seen, expected, departure / np.sqrt(borrowed), variance, freedom

    seen, expected, departure, variance, freedom = spread(span)
    _, _, _, daily_variance, _ = spread(1)
    variance = np.maximum.reduce([variance, daily_variance, np.ones(len(variance))])
    # Overlapping windows tell half as much again as separate ones would.
    limit = stdtrit(freedom * (1.5 if span > 1 else 1) + _PRIOR, 1 - alpha / 2) * np.sqrt(variance)
    change = np.abs(_log_odds(seen) - _log_odds(expected)) / np.log(odds)
    excess = np.minimum.reduce([np.abs(departure) / limit, change, np.abs(seen - expected) / least])
    return Movement(seen, expected, excess)


def _angle(share: np.ndarray) -> np.ndarray:
    return np.arcsin(np.sqrt(share.clip(0, 1)))


def _log_odds(share: np.ndarray) -> np.ndarray:
    share = share.clip(1e-6, 1 - 1e-6)
    return np.log(share / (1 - share))
