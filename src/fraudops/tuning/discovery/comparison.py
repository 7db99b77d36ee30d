"""Saying, by quick trees, whether one set of features is better than another."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fraudops.evaluation.metrics import Cases
from fraudops.features.encoding import Category
from fraudops.features.matrix import Features
from fraudops.features.spec import FeatureSpec
from fraudops.ledger.splits import Split, sample
from fraudops.tuning.engine import HERE
from fraudops.tuning.quick_trees import QuickTrees

_FITTED_ROWS, _CHECKED_ROWS = 8000, 12_000


@dataclass(frozen=True)
class Performance:
    """How one set of features did on the checked rows."""

    logit: np.ndarray
    loss: np.ndarray  # summed by card, as a card's frauds come together
    importance: pd.Series  # by feature

    def lead_over(self, other: Performance) -> float:
        """In standard errors."""
        gains = other.loss - self.loss
        return float(gains.sum() / max(np.sqrt(gains @ gains), 1e-9))


@dataclass(frozen=True)
class _Fold:
    fit: np.ndarray  # encoded, a column for each of `names`
    label: np.ndarray
    weight: np.ndarray
    check: np.ndarray
    names: np.ndarray  # the feature that each column comes from
    is_rate: np.ndarray


class FeatureComparison:
    """Judges any part of a spec's features, on the same rows.

    Args:
        spec: All the features that may be asked about.
        features: Their values.
        cases: The same rows' labels.
        splits: Of those rows.
        seed: For the samples and the trees.
        whole: Whether to check every row, and not a sample.
    """

    def __init__(
        self,
        spec: FeatureSpec,
        features: Features,
        cases: Cases,
        splits: Sequence[Split],
        seed: int,
        whole: bool = False,
    ) -> None:
        self._seed, self._folds, checked, weights = seed, [], [], []
        for split in splits:
            most = len(split.check) if whole else _CHECKED_ROWS
            kept, stands_for = sample(cases.label[split.check], most, seed)
            checked.append(split.check[kept])
            weights.append(stands_for * cases.weight[checked[-1]])
            self._folds.append(_fold(spec, features, cases, split.fit, checked[-1], seed))
        self.has_rates = any(fold.is_rate.any() for fold in self._folds)
        self.rows = np.concatenate(checked)
        self._label, self._weight = cases.label[self.rows], np.concatenate(weights)
        self._card = pd.factorize(cases.card[self.rows])[0]

    def evaluate(self, names: Collection[str], rates: bool = True) -> Performance:
        """With these features, and with or without the fraud rates of large categories."""

        def check(fold: _Fold) -> tuple[np.ndarray, pd.Series]:
            used = np.flatnonzero(np.isin(fold.names, list(names)) & (rates | ~fold.is_rate))
            # A constant column comes first, as there may be no other.
            x, later = (np.pad(x[:, used], ((0, 0), (1, 0))) for x in (fold.fit, fold.check))
            trees = QuickTrees(x, fold.label, fold.weight, self._seed)
            return trees.margin(later) + trees.offset, pd.Series(trees.gains[1:], fold.names[used])

        logits, gains = zip(*HERE.map(check, self._folds), strict=True)
        logit = np.concatenate(logits)
        loss = self._weight * (np.logaddexp(0, logit) - self._label * logit)
        return Performance(
            logit, np.bincount(self._card, loss), pd.concat(gains).groupby(level=0).sum()
        )


def _fold(
    spec: FeatureSpec,
    features: Features,
    cases: Cases,
    fit: np.ndarray,
    check: np.ndarray,
    seed: int,
) -> _Fold:
    kept, stands_for = sample(cases.label[fit], _FITTED_ROWS, seed)
    fit = fit[kept]
    label, weight = cases.label[fit], stands_for * cases.weight[fit]
    fitted, checked = [features.numbers[fit]], [features.numbers[check]]
    names = [feature.name for block in spec.blocks().values() for feature in block]
    is_rate = [False] * len(names)
    for name, hashes in zip(spec.categories, features.categories.T, strict=True):
        rated = name not in spec.unrated
        category, rows = Category.fit(hashes[fit], label, cases.card[fit], rated)
        fitted.append(rows)
        checked.append(category.encode(hashes[check]))
        names += [name] * rows.shape[1]
        is_rate += [category.has_rate and n == 0 for n in range(rows.shape[1])]
    return _Fold(
        np.hstack(fitted, dtype=np.float32),
        label,
        weight,
        np.hstack(checked, dtype=np.float32),
        np.array(names, str),
        np.array(is_rate, bool),
    )
