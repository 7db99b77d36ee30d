"""Ways to even out the classes of a training set, with imbalanced-learn."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fraudops.ledger.splits import sample

_MOST_SVM_ROWS = 4000  # fitting an SVM takes quadratic time


@dataclass(frozen=True)
class Resampled:
    """A training set as a change to the original, which is stored only once."""

    rows: np.ndarray
    synthetic: np.ndarray  # new frauds, which follow the rows
    fraud_weight: np.ndarray

    def changes(self, rows: int) -> bool:
        return len(self.rows) + len(self.synthetic) != rows or self.fraud_weight[0] != 1

    def apply(
        self, x: np.ndarray, y: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if not self.changes(len(y)):
            return x, y, weight / weight.mean()
        new = np.ones(len(self.synthetic), y.dtype)
        y = np.append(y[self.rows], new)
        weight = np.append(weight[self.rows], new) * np.where(y == 1, self.fraud_weight, 1)
        return np.vstack([x[self.rows], self.synthetic]), y, weight / weight.mean()


def _none(x: np.ndarray, y: np.ndarray, ratio: float, seed: int) -> Resampled:
    return Resampled(np.arange(len(y)), x[:0], np.ones(1))


def _class_weights(x: np.ndarray, y: np.ndarray, ratio: float, seed: int) -> Resampled:
    return Resampled(np.arange(len(y)), x[:0], ratio * np.array([(y == 0).sum() / y.sum()]))


def _undersample(x: np.ndarray, y: np.ndarray, ratio: float, seed: int) -> Resampled:
    from imblearn.under_sampling import RandomUnderSampler

    sampler = RandomUnderSampler(sampling_strategy=ratio, random_state=seed)
    sampler.fit_resample(x[:, :1], y)
    return Resampled(np.sort(sampler.sample_indices_), x[:0], np.ones(1))


def _oversample(x: np.ndarray, y: np.ndarray, ratio: float, seed: int) -> Resampled:
    from imblearn.over_sampling import RandomOverSampler

    sampler = RandomOverSampler(sampling_strategy=ratio, random_state=seed)
    sampler.fit_resample(x[:, :1], y)
    return Resampled(sampler.sample_indices_, x[:0], np.ones(1))


def _synthesise(
    method: type, x: np.ndarray, y: np.ndarray, seen: np.ndarray, ratio: float, seed: int
) -> Resampled:
    """Make the frauds that the whole set lacks, from its `seen` rows."""
    frauds, lacking = int(y[seen].sum()), int(ratio * (y == 0).sum()) - int(y.sum())
    sampler = method(
        sampling_strategy={1: frauds + lacking}, k_neighbors=min(5, frauds - 1), random_state=seed
    )
    synthetic = sampler.fit_resample(x[seen], y[seen])[0][len(seen) :]
    return Resampled(np.arange(len(y)), synthetic.astype(np.float32), np.ones(1))


def _smote(x: np.ndarray, y: np.ndarray, ratio: float, seed: int) -> Resampled:
    from imblearn.over_sampling import SMOTE

    return _synthesise(SMOTE, x, y, np.arange(len(y)), ratio, seed)


def _svm_smote(x: np.ndarray, y: np.ndarray, ratio: float, seed: int) -> Resampled:
    from imblearn.over_sampling import SVMSMOTE

    return _synthesise(SVMSMOTE, x, y, sample(y, _MOST_SVM_ROWS, seed)[0], ratio, seed)


RESAMPLERS: dict[str, Callable[[np.ndarray, np.ndarray, float, int], Resampled]] = {
    "none": _none,
    "class_weights": _class_weights,
    "undersample": _undersample,
    "oversample": _oversample,
    "smote": _smote,
    "svm_smote": _svm_smote,
}


def resample(name: str, x: np.ndarray, y: np.ndarray, ratio: float, seed: int) -> Resampled:
    """Bring frauds up to `ratio` per legitimate row. A set that is there already stays as it is."""
    enough = y.sum() + 1 >= ratio * (y == 0).sum()
    return RESAMPLERS["none" if enough else name](x, y, ratio, seed)
