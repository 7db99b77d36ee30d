"""95% intervals, from a bootstrap that resamples whole cards, since their frauds come together."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import pdtr

from fraudops.evaluation.metrics import Cases, Ranking, at_threshold, tally

DRAWS = 400
_MOST_UNITS = 20_000

Samples = dict[str, np.ndarray]  # per metric: the value itself, then its value in each draw
Estimate = dict[str, float]  # value, low, high


def units(card: np.ndarray) -> np.ndarray:
    """Number the cards from 0. Very many are pooled at random, which leaves the variance alone."""
    number, distinct = pd.factorize(card, sort=True)
    return (np.random.default_rng(0).permutation(len(distinct)) % _MOST_UNITS)[number]


def episodes(parties: list[np.ndarray], label: np.ndarray) -> np.ndarray:
    """What is resampled with each row: its card, or its merchant if that was compromised.

    `parties` holds each entity's codes, the card's first, and -1 where a row has none.
    """
    unit = -1 - np.arange(len(label))
    high = max(0.25, 3 * label.sum() / max(len(label), 1))
    for number, codes in enumerate(parties):
        joins = codes >= 0
        if number:
            rows, frauds = np.bincount(codes + 1), np.bincount(codes + 1, label)
            joins &= ((frauds >= 2) & (frauds >= high * rows))[codes + 1]
        unit = np.where(joins, codes + number * len(label), unit)
    return unit


def draw(card: np.ndarray, seed: int) -> np.ndarray:
    """How often each card is in each draw. The first draw is the data as it is."""
    # Poisson counts with a mean of 1. Looking them up is several times quicker than NumPy's way.
    quantiles = pdtr(np.arange(12), 1).searchsorted((np.arange(2**16) + 0.5) / 2**16).astype(float)
    shape = (card.max() + 1, 1 + DRAWS)
    counts = quantiles[np.random.default_rng(seed).integers(2**16, size=shape, dtype=np.uint16)]
    counts[:, 0] = 1
    return counts


def ranked(cases: Cases, score: np.ndarray, draws: np.ndarray) -> Ranking:
    bucket = Ranking.buckets(cases.label, score)
    return Ranking(*(tally(cases, bucket, kind, draws) for kind in (cases.label, 1 - cases.label)))


def total(cases: Cases, value: np.ndarray, draws: np.ndarray) -> np.ndarray:
    return np.bincount(cases.card, value * cases.weight, len(draws)) @ draws


def classified(cases: Cases, flagged: np.ndarray, draws: np.ndarray) -> Samples:
    cell = 2 * cases.label + flagged
    names = ("tn", "fp", "fn", "tp")
    counts = {name: total(cases, cell == k, draws) for k, name in enumerate(names)}
    return at_threshold(**counts) | counts


def estimates(samples: Samples) -> dict[str, Estimate]:
    def estimate(values: np.ndarray) -> Estimate:
        low, high = np.quantile(values[1:], [0.025, 0.975])
        return {"value": float(values[0]), "low": float(low), "high": float(high)}

    return {name: estimate(values) for name, values in samples.items()}


def combine(samples: list[Samples], how: Callable[[list[np.ndarray]], np.ndarray]) -> Samples:
    """Combine results draw by draw, which pairs them if they share their draws."""
    return {name: how([sample[name] for sample in samples]) for name in samples[0]}
