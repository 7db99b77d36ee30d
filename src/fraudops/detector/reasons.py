"""Why a payment looks like fraud, for any model.

Features are grouped into topics. A topic's effect is how far the log-odds fall when its features
are replaced by those of a typical legitimate payment. A reason quotes the topic's oddest feature.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from fraudops.config.settings import Strict
from fraudops.features.feature import Feature
from fraudops.features.matrix import Features
from fraudops.features.spec import FeatureSpec

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_SPANS = (("days", 86_400), ("hours", 3600), ("minutes", 60))
_CELLS_AT_ONCE = 10_000_000
_MOST_REASONS = 3

Scorer = Callable[[Features], np.ndarray]
Words = Sequence[Sequence[object]]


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


class Explainer:
    """Reasons for one detector's scores.

    Attributes:
        topics: Their names, in the order of `effects`' columns.
    """

    def __init__(self, spec: FeatureSpec, typical: Typical) -> None:
        self._features, self._split = spec.features(), len(typical.numbers)
        self.topics = list(dict.fromkeys(feature.topic for feature in self._features))
        topic = np.array([self.topics.index(feature.topic) for feature in self._features])
        if spec.roles.names:
            self._features = [_displayed(feature, spec.roles.names) for feature in self._features]
        self._places = {feature.name: index for index, feature in enumerate(self._features)}
        # As [topic, member]. A topic with fewer features than the largest repeats its own.
        members = [np.flatnonzero(topic == number) for number in range(len(self.topics))]
        self._members = np.array([np.resize(own, max(map(len, members))) for own in members])
        bases = [self._places[feature.rests_on or feature.name] for feature in self._features]
        self._bases = np.array(bases)  # the feature that each rests on, or itself
        # As [variant, row, feature]. The first variant is the row as it is.
        self._replaced = (topic == np.arange(-1, len(self.topics))[:, None])[:, None]
        numbers, categories = typical.numbers, typical.categories
        self._usual = Features(np.array(numbers, np.float32), np.array(categories, np.uint64))
        # A category's value is taken as 0, which makes it one spread from the centre.
        self._centre = np.append(np.arcsinh(numbers), np.ones(len(categories)))
        self._spreads = np.append(typical.spreads, np.ones(len(categories)))

    def effects(self, logit: Scorer, rows: Features) -> np.ndarray:
        """Each topic's effect on each row, as [row, topic]."""
        replaced, split = self._replaced, self._split

        def block(part: Features) -> np.ndarray:
            numbers = np.where(replaced[..., :split], self._usual.numbers, part.numbers)
            hashes = np.where(replaced[..., split:], self._usual.categories, part.categories)
            count = len(replaced) * len(part)
            variants = Features(
                numbers.reshape(count, numbers.shape[2]), hashes.reshape(count, hashes.shape[2])
            )
            logits = logit(variants).reshape(-1, len(part))
            return (logits[0] - logits[1:]).T

        step = max(1, _CELLS_AT_ONCE // replaced.size)
        blocks = [block(rows[first : first + step]) for first in range(0, len(rows), step)]
        return np.concatenate([np.empty((0, len(self.topics))), *blocks])

    def explain(self, logit: Scorer, rows: Features, words: Words) -> list[str]:
        """Up to three reasons a row, the strongest first. `words` are its raw categories."""
        effects, row = self.effects(logit, rows), np.arange(len(rows))[:, None]
        topics = np.argsort(-effects, axis=1, kind="stable")[:, :_MOST_REASONS]
        values = np.concatenate([rows.numbers, np.zeros(rows.categories.shape, np.float32)], axis=1)
        quoted = self._oddest(values, topics)
        found = (
            effects[row, topics] > 0,
            quoted,
            values[row, quoted],
            values[row, self._bases[quoted]],
        )
        explained = []
        for own_words, *own in zip(words, *(part.tolist() for part in found), strict=True):
            reasons = [
                self._reason(index, value, base_value, own_words)
                for counts, index, value, base_value in zip(*own, strict=True)
                if counts
            ]
            explained.append("; ".join(reasons) or "nothing is unusual, but much money is at stake")
        return explained

    def _oddest(self, values: np.ndarray, topics: np.ndarray) -> np.ndarray:
        """For each of each row's topics, the feature that is furthest from the typical one."""
        members = self._members[topics]
        own = values[np.arange(len(values))[:, None, None], members]
        oddness = np.abs(np.arcsinh(own) - self._centre[members]) / self._spreads[members]
        oddness[np.isnan(oddness)] = np.inf
        return self._members[topics, oddness.argmax(axis=2)]

    def _reason(self, index: int, value: float, base_value: float, words: Sequence[object]) -> str:
        feature = self._features[index]
        if index >= self._split:
            word = words[index - self._split]
            return f"{feature.before} {word if isinstance(word, str) else 'missing'}"
        base = feature.rests_on and self._features[self._places[feature.rests_on]]
        return (base and _never(base, base_value)) or _sentence(feature, value)


def _displayed(feature: Feature, names: Mapping[str, str]) -> Feature:
    """With display names where its words name a column: first, or after this, the or different."""
    columns = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))

    def shown(words: str) -> str:
        pattern = rf"(^|\b(?:this|the|different|other) |\+ )({columns})(?=$|[ ':])"
        return re.sub(pattern, lambda match: match[1] + names[match[2]], words)

    return replace(
        feature,
        topic=shown(feature.topic),
        before=shown(feature.before),
        after=shown(feature.after),
        never=feature.never and (feature.never[0], shown(feature.never[1])),
    )


def _never(feature: Feature, value: float) -> str | None:
    """The feature's words for "never", if that is what the value means."""
    if not feature.never:
        return None
    mark, words = feature.never
    both_missing = math.isnan(mark) and math.isnan(value)
    return words if both_missing or math.isclose(value, mark, rel_tol=1e-6) else None


def _sentence(feature: Feature, value: float) -> str:
    if words := _never(feature, value):
        return words
    if math.isnan(value):
        return f"{feature.topic} is missing"
    return " ".join(filter(None, [feature.before, _quantity(value, feature.unit), feature.after]))


def _quantity(value: float, unit: str) -> str:
    if unit == "seconds":
        for name, length in _SPANS:
            if value >= 2 * length:
                return f"{value / length:.0f} {name}"
        return f"{value:.0f} seconds"
    if unit == "share":
        return f"{value:.0%}"
    if unit == "weekday":
        return _WEEKDAYS[int(value)]
    if unit == "hour":
        return f"{int(value):02d}:{int(value % 1 * 60):02d}"
    return f"{value:,.2f}".removesuffix(".00")
