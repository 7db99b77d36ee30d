"""Samples that keep the legitimate rows which look like fraud.

Nearly all that a model learns from legitimate payments, it learns from the few that it could
mistake for fraud. A sample that favours those, and weights them down to match, does the work of a
far larger one ("Local Case-Control Sampling: Efficient Subsampling in Imbalanced Data Sets").
"""

import numpy as np

from fraudops.ledger.splits import sampling_rates

_EVEN_SHARE = 0.5  # of the legitimate rows, drawn whatever their risk, as the risk may be wrong


def thin(
    label: np.ndarray,
    weight: np.ndarray,
    risk: np.ndarray,
    limit: int,
    seed: int,
    spared: np.ndarray | bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw about `limit` rows, sparing the frauds as `ledger.splits.sample` does.

    Args:
        label: Each row's label.
        weight: How many real transactions each stands for so far.
        risk: A rough probability of fraud for each.
        limit: The size of the sample.
        seed: For the draw.
        spared: Marks the rows that must be kept.

    Returns:
        The positions of the kept rows, and how many of the given rows each stands for.
    """
    rate, legit = sampling_rates(label, limit)[label], label == 0
    if legit.any() and rate[legit][0] < 1:
        even, risky = weight[legit], weight[legit] * risk[legit]
        appeal = _EVEN_SHARE * even / even.sum() + (1 - _EVEN_SHARE) * risky / risky.sum()
        rate[legit] = _in_proportion(appeal, rate[legit].sum())
    rate = np.maximum(rate, spared)
    kept = np.flatnonzero(np.random.default_rng(seed).random(len(label)) < rate)
    return kept, 1 / rate[kept]


def _in_proportion(appeal: np.ndarray, total: float) -> np.ndarray:
    """Chances that add up to `total`, and follow the appeal as far as a chance can."""
    descending = np.sort(appeal)[::-1]
    certain = np.arange(len(appeal))  # if that many of the first are sure to be drawn,
    scale = (total - certain) / np.cumsum(descending[::-1])[::-1]  # the rest share what is left
    return np.minimum(appeal * scale[np.argmax(scale * descending <= 1)], 1)
