"""What quick trees can tell a run before any pipeline is tried.

They say which rows are risky, which `thinning` favours, and what AP is to be had without effort.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fraudops.config.recipe import Recipe
from fraudops.detector.calibration import sigmoid
from fraudops.evaluation.metrics import average_precision
from fraudops.tuning.dataset import Dataset
from fraudops.tuning.engine import HERE
from fraudops.tuning.folds import TrainingSet, known_for, validation_rows
from fraudops.tuning.quick_trees import QuickTrees

_WORTH_THINNING = 60_000  # rows before the test
_LEAST_RISK = 1e-6
_BLOCK = 50_000  # rows that are encoded at once
_UNSCALED = Recipe(model="gbdt", scaler="none")


class _Size(NamedTuple):
    rows: int
    trees: int
    leaves: int


_FOR_RISKS, _FOR_PAR = _Size(12_000, 40, 16), _Size(30_000, 100, 32)


def with_risks(dataset: Dataset, seed: int) -> Dataset:
    """With its rows' risks as they could be told at the first fold, at the first test, and now."""
    splits, test = dataset.splits, dataset.splits.tests[0]
    if len(test.fit) <= _WORTH_THINNING:
        return dataset
    fitted = {test.fit_as_of: test.fit}
    if dataset.spec.roles.time:
        fitted[splits.folds[0].fit_as_of] = splits.folds[0].fit
        if len(splits.final):
            fitted[np.inf] = splits.final
    moments, every = sorted(fitted), np.arange(len(dataset.features))

    def risks(moment: float) -> np.ndarray:
        margin = _fit(dataset.as_of(moment), fitted[moment], _FOR_RISKS, seed)
        return np.maximum(sigmoid(margin(every)), _LEAST_RISK).astype(np.float32)

    return replace(dataset, risks=np.array(HERE.map(risks, moments)), risks_as_of=np.array(moments))


def par(dataset: Dataset, fold_rows: int, seed: int) -> float:
    """The mean AP of untuned trees, on the rows that the pipelines are validated on."""
    size = _FOR_PAR._replace(rows=min(_FOR_PAR.rows, fold_rows))
    checks = validation_rows(dataset, fold_rows, seed)

    def ap(number: int) -> float:
        fold, (rows, cases) = dataset.splits.folds[number], checks[number]
        margin = _fit(known_for(dataset, fold), fold.fit, size, seed)
        return average_precision(cases.label, margin(rows), cases.weight)

    return float(np.mean(HERE.map(ap, range(len(checks)))))


def _fit(
    dataset: Dataset, rows: np.ndarray, size: _Size, seed: int
) -> Callable[[np.ndarray], np.ndarray]:
    """A function that gives the margins of any of the dataset's rows."""
    training, encoder = TrainingSet.prepare(dataset, rows, size.rows, _UNSCALED, seed)
    fitted = QuickTrees(training.x, training.y, training.weight, seed, size.trees, size.leaves)

    def margin(rows: np.ndarray) -> np.ndarray:
        blocks = np.array_split(rows, 1 + len(rows) // _BLOCK)
        encoded = (encoder.transform(dataset.features[block]) for block in blocks)
        return np.concatenate([fitted.margin(x) for x in encoded])

    return margin
