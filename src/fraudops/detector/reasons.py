"""Why a payment looks like fraud, for any model.

Features are grouped into topics. A topic's effect is how far the log-odds fall when its features
are replaced by those of a typical legitimate payment. A reason quotes the topic's oddest feature.
"""

import math
from collections.abc import Callable
from typing import Self

import numpy as np
import pandas as pd

from fraudops.config.settings import Strict
from fraudops.features.matrix import Features
from fraudops.features.spec import Feature, FeatureSpec

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_SPANS = (("days", 86_400), ("hours", 3600), ("minutes", 60), ("seconds", 1))
_CELLS_AT_ONCE = 10_000_000

Scorer = Callable[[Features], np.ndarray]


class Typical(Strict):
    """The typical legitimate payment. Spreads are on the arcsinh scale."""

    numbers: list[float]
    spreads: list[float]
    categories: list[int]

    @classmethod
    def of(cls, legit: Features) -> Self:
        numbers = pd.DataFrame(legit.numbers, dtype=float)
        counted = (np.unique(column, return_counts=True) for column in legit.categories.T)
        return cls(
            numbers=numbers.median().fillna(0).tolist(),
            spreads=np.arcsinh(numbers).std().fillna(0).clip(lower=1e-3).tolist(),
            categories=[int(values[counts.argmax()]) for values, counts in counted],
        )


def topics(spec: FeatureSpec) -> dict[str, list[int]]:
    """Each topic's positions in `spec.features()`."""
    found: dict[str, list[int]] = {}
    for index, feature in enumerate(spec.features()):
        found.setdefault(feature.topic, []).append(index)
    return found


def effects(spec: FeatureSpec, typical: Typical, logit: Scorer, rows: Features) -> np.ndarray:
    """Each topic's effect on each row, as [row, topic]."""
    groups, split = list(topics(spec).values()), len(typical.numbers)
    replaced = np.zeros((1 + len(groups), 1, split + len(typical.categories)), bool)
    for number, columns in enumerate(groups, start=1):
        replaced[number, 0, columns] = True

    usual = Features(np.array(typical.numbers, np.float32), np.array(typical.categories, np.uint64))

    def block(part: Features) -> np.ndarray:
        numbers = np.where(replaced[..., :split], usual.numbers, part.numbers)
        hashes = np.where(replaced[..., split:], usual.categories, part.categories)
        logits = logit(Features(np.vstack([*numbers]), np.vstack([*hashes]))).reshape(-1, len(part))
        return (logits[0] - logits[1:]).T

    step = max(1, _CELLS_AT_ONCE // replaced.size)
    blocks = [block(rows[first : first + step]) for first in range(0, len(rows), step)]
    return np.vstack([np.empty((0, len(groups))), *blocks])


def explain(
    spec: FeatureSpec, typical: Typical, logit: Scorer, rows: Features, table: pd.DataFrame
) -> list[str]:
    """Up to three reasons a row, the strongest first. `table` holds the rows as they came."""
    features, groups, split = spec.features(), list(topics(spec).values()), len(typical.numbers)
    oddness = np.abs(np.arcsinh(rows.numbers) - np.arcsinh(typical.numbers)) / typical.spreads
    oddness = np.hstack([np.nan_to_num(oddness, nan=np.inf), np.ones(rows.categories.shape)])
    words = table[list(spec.categories)].fillna("missing").to_numpy()

    def reason(row: int, topic: int) -> str:
        index = groups[topic][oddness[row, groups[topic]].argmax()]
        feature = features[index]
        if index >= split:
            return f"{feature.before} {words[row, index - split]}"
        return _sentence(feature, float(rows.numbers[row, index]))

    explained = []
    for row, effect in enumerate(effects(spec, typical, logit, rows)):
        strongest = [t for t in np.argsort(-effect, kind="stable")[:3] if effect[t] > 0]
        reasons = [reason(row, topic) for topic in strongest]
        explained.append("; ".join(reasons) or "nothing is unusual, but much money is at stake")
    return explained


def _sentence(feature: Feature, value: float) -> str:
    if np.isnan(value):
        return f"{feature.topic} is missing"
    if feature.never and math.isclose(value, feature.never[0], rel_tol=1e-6):
        return feature.never[1]
    return " ".join(filter(None, [feature.before, _quantity(value, feature.unit), feature.after]))


def _quantity(value: float, unit: str) -> str:
    if unit == "seconds":
        name, length = next((span for span in _SPANS if value >= 2 * span[1]), _SPANS[-1])
        return f"{value / length:.0f} {name}"
    if unit == "share":
        return f"{value:.0%}"
    if unit == "weekday":
        return _WEEKDAYS[int(value)]
    if unit == "hour":
        return f"{int(value):02d}:{int(value % 1 * 60):02d}"
    return f"{value:,.2f}".removesuffix(".00")
