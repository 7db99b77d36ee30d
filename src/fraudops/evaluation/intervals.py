"""95% intervals, from a bootstrap that keeps together the frauds that come together."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import pdtr

from fraudops.evaluation.metrics import Cases, Ranking, at_threshold, tally
from fraudops.evaluation.results import Estimate

DRAWS = 400
_MOST_UNITS = 20_000
_MOST_CODES = np.int64(2**32)  # of one entity

Samples = dict[str, np.ndarray]  # per metric: the value itself, then its value in each draw


def units(card: np.ndarray) -> np.ndarray:
    """Number the resampled units from 0, given each row's card.

    Very many cards are pooled at random, which bounds the memory and leaves the variance alone.
    """
    number, distinct = pd.factorize(card, sort=True)
    return (np.random.default_rng(0).permutation(len(distinct)) % _MOST_UNITS)[number]


def fixed_units(card: np.ndarray) -> np.ndarray:
    """Like `units`, but a card has the same number whichever other cards are given."""
    return (pd.util.hash_array(card) % _MOST_UNITS).astype(np.int64)


def episodes(parties: list[np.ndarray], label: np.ndarray) -> np.ndarray:
    """Give each row the unit that it is resampled with: its card, or a compromised merchant.

    A merchant counts as compromised if it has several frauds, at a rate far above the table's.

    Args:
        parties: Each entity's codes, the card's first, with -1 where a row has none.
        label: Each row's label.

    Returns:
        A code for each row's unit. A row without a card is a unit of its own.
    """
    unit = -1 - np.arange(len(label))
    compromised_rate = max(0.25, 3 * label.sum() / max(len(label), 1))
    for number, codes in enumerate(parties):
        joins = codes >= 0
        if number:
            rows, frauds = np.bincount(codes + 1), np.bincount(codes + 1, label)
            joins &= ((frauds >= 2) & (frauds >= compromised_rate * rows))[codes + 1]
        unit = np.where(joins, codes + number * _MOST_CODES, unit)
    return unit


def draw(card: np.ndarray, seed: int) -> np.ndarray:
    """Draw a Poisson bootstrap of the units that `units` numbered.

    Returns:
        How often each unit is in each draw, by [unit, draw]. Draw 0 is the data as it is.
    """
    # Poisson counts with a mean of 1. Looking them up is several times quicker than NumPy's way.
    quantiles = pdtr(np.arange(12), 1).searchsorted((np.arange(2**16) + 0.5) / 2**16).astype(float)
    shape = (card.max() + 1, 1 + DRAWS)
    counts = quantiles[np.random.default_rng(seed).integers(2**16, size=shape, dtype=np.uint16)]
    counts[:, 0] = 1
    return counts


def ranked(cases: Cases, score: np.ndarray, draws: np.ndarray) -> Ranking:
    """The rows' ranking by score. Each of its metrics has one value for each draw."""
    bucket = Ranking.buckets(cases.label, score)
    fraud = tally(cases, bucket, cases.label, draws)
    legit = tally(cases, bucket, 1 - cases.label, draws)
    return Ranking(fraud, legit)


def total(cases: Cases, value: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """The weighted sum of a value over the rows, in each draw."""
    return np.bincount(cases.card, value * cases.weight, len(draws)) @ draws


def classified(cases: Cases, flagged: np.ndarray, draws: np.ndarray) -> Samples:
    """The confusion matrix of the `flagged` rows and its metrics, in each draw."""
    cell = 2 * cases.label + flagged
    names = ("tn", "fp", "fn", "tp")
    counts = {name: total(cases, cell == k, draws) for k, name in enumerate(names)}
    return at_threshold(**counts) | counts


def estimates(samples: Samples) -> dict[str, Estimate]:
    """Each metric's own value, with the middle 95% of its draws."""

    def estimate(values: np.ndarray) -> Estimate:
        low, high = np.quantile(values[1:], [0.025, 0.975])
        return {"value": float(values[0]), "low": float(low), "high": float(high)}

    return {name: estimate(values) for name, values in samples.items()}


def combine(samples: list[Samples], how: Callable[[list[np.ndarray]], np.ndarray]) -> Samples:
    """Combine results draw by draw, which pairs them if they share their draws."""
    return {name: how([sample[name] for sample in samples]) for name in samples[0]}
