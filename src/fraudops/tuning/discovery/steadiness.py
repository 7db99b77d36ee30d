"""Columns whose link to fraud doesn't hold over time."""

import numpy as np

from fraudops.evaluation.metrics import Cases

_BINS = 8
_SURE = 4  # standard errors


def reverses(values: np.ndarray, cases: Cases) -> bool:
    """Whether the values that marked fraud in the older rows mark legitimate newer ones.

    Each half has as many frauds, and both links must be beyond chance. A card counts as one piece
    of evidence, however many frauds it had.
    """
    filled = values[~np.isnan(values)]
    if not len(filled):
        return False
    edges = np.unique(np.quantile(filled, np.arange(1, _BINS) / _BINS, method="lower"))
    band = np.where(np.isnan(values), _BINS, edges.searchsorted(values))
    frauds = np.flatnonzero(cases.label)
    halves = np.split(np.arange(len(band)), [frauds[len(frauds) // 2]])
    older, newer = ((band[half], cases[half]) for half in halves)
    forwards, backwards = _agreement(_excess(*older), *newer), _agreement(_excess(*newer), *older)
    return max(forwards, backwards) < -_SURE


def _surprise(cases: Cases) -> np.ndarray:
    return cases.weight * (cases.label - np.average(cases.label, weights=cases.weight))


def _excess(band: np.ndarray, cases: Cases) -> np.ndarray:
    """Each band's fraud rate, less the overall one."""
    rows = np.bincount(band, cases.weight, _BINS + 1)
    return np.bincount(band, _surprise(cases), _BINS + 1) / (rows + 20 * cases.weight.mean())


def _agreement(excess: np.ndarray, band: np.ndarray, cases: Cases) -> float:
    """How well those excesses foretell these rows' frauds, in standard errors."""
    foretold = excess[band] - np.average(excess[band], weights=cases.weight)
    by_card = np.bincount(cases.card, foretold * _surprise(cases))
    return float(by_card.sum() / max(np.sqrt(by_card @ by_card), 1e-12))
