"""Fitted preprocessing: missing values, categories and scaling. Its state is plain JSON."""

import calendar
from collections.abc import Collection
from functools import cache, cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from fraudops.config.recipe import Recipe
from fraudops.config.settings import Strict
from fraudops.features import matrix
from fraudops.features.matrix import Features
from fraudops.features.spec import STEP_WIDTH

if TYPE_CHECKING:
    from fraudops.features.encoding_passes import Plan

# name: scikit-learn's class, and its attributes for the centre and the width
SCALERS = {
    "none": None,
    "minmax": ("MinMaxScaler", "data_min_", "data_range_"),
    "minmax_large": ("MinMaxScaler", "data_min_", "data_range_"),
    "zscore": ("StandardScaler", "mean_", "scale_"),
    "robust": ("RobustScaler", "center_", "scale_"),
}
_LARGE = 5  # `minmax_large` leaves alone a column whose root mean square is less
_MOST_ONE_HOT = 24
_PARTS = 5
_ROWS_AT_ONCE = 4096  # keeps the copies small
_FEWEST_ROWS = 3  # rarer values are treated as unseen


class Category(Strict):
    """A row of `table` for each known value, and a last one for all others."""

    values: list[int]
    table: list[list[float]]

    @classmethod
    def fit(
        cls,
        hashes: np.ndarray,
        label: np.ndarray,
        card: np.ndarray,
        rated: bool = True,
        weight: np.ndarray | None = None,
    ) -> tuple[Self, np.ndarray]:
        """The category, and these rows encoded without any seeing its own card's labels.

        Few values are one-hot, and names of months or weekdays also give their place in the
        calendar. Many values become their fraud rate, if `rated`, and their frequency.
        Each row counts as its `weight`, by default 1.
        """
        values, rows = np.unique(hashes, return_counts=True)
        values = values[rows >= _FEWEST_ROWS]
        codes = pd.Index(values).get_indexer(hashes)
        weights = np.ones(len(label)) if weight is None else weight
        counts = np.bincount(codes + 1, weights, len(values) + 1)[1:]
        few = len(values) <= _MOST_ONE_HOT
        table = _one_hot(values) if few else np.log(np.append(np.maximum(counts, 1), 1))[:, None]
        if few or not rated:
            return cls(values=values.tolist(), table=table.tolist()), table[codes]

        overall = np.average(label, weights=weights)

        def rates(rows: np.ndarray) -> np.ndarray:
            """Each value's fraud rate over the overall one, shrunk by two frauds' worth of rows."""
            rows = rows & (codes >= 0)
            frauds = np.bincount(codes[rows], (label * weights)[rows], len(values))
            expected = np.bincount(codes[rows], weights[rows], len(values)) * overall
            return np.append(np.log((frauds + 2) / (expected + 2)), 0)

        table = np.column_stack([rates(np.ones(len(label), bool)), table])
        rows = table[codes]
        # Out-of-fold target encoding, with all of a card's rows in one fold.
        folds = pd.util.hash_array(card) % _PARTS
        for fold in range(_PARTS):
            in_fold = folds == fold
            rows[in_fold, 0] = rates(~in_fold)[codes[in_fold]]
        return cls(values=values.tolist(), table=table.tolist()), rows

    @property
    def has_rate(self) -> bool:
        """Whether the first column is a fraud rate."""
        return len(self.values) > _MOST_ONE_HOT and len(self.table[0]) == 2

    def encode(self, hashes: np.ndarray) -> np.ndarray:
        from fraudops.features.encoding_passes import look_up  # Numba is slow to load

        table = np.array(self.table, np.float32)
        encoded = np.empty((len(hashes), table.shape[1]), np.float32)
        look_up(np.array(self.values, np.uint64), table.ravel(), hashes, encoded)
        return encoded


def _one_hot(values: np.ndarray) -> np.ndarray:
    """A row for each value, and a last one for all others."""
    table = np.eye(len(values) + 1, len(values))
    places = np.array([_calendar_places().get(value, 0) for value in values.tolist()])
    if 2 * np.count_nonzero(places) <= len(values):
        return table
    return np.column_stack([table, np.append(places, 0)])


@cache
def _calendar_places() -> dict[int, int]:
    """The number of each month and weekday, from 1, by the hash of its name."""
    months = (calendar.month_name[1:], calendar.month_abbr[1:])
    return {
        hashed: place
        for names in (*months, calendar.day_name[:], calendar.day_abbr[:])
        for place, hashed in enumerate(matrix.hashes(names).tolist(), 1)
    }


class Encoder(Strict):
    skip: int  # leading columns that hold the card's sequence, if this model doesn't read it
    fill: list[float]
    flagged: list[int]  # columns that also get an "is missing" flag
    squashed: list[int]
    knees: list[float]  # a squashed column is about linear below its knee, and logarithmic above
    categories: list[Category]
    centre: list[float] = []
    width: list[float] = []
    selected: list[int] = []  # the encoded columns that a selector kept; without one, all

    @classmethod
    def fit(
        cls,
        features: Features,
        label: np.ndarray,
        card: np.ndarray,
        recipe: Recipe,
        steps: int,
        unrated: Collection[int] = (),
        weight: np.ndarray | None = None,
    ) -> tuple[Self, np.ndarray]:
        """The encoder, and these rows encoded without any seeing its own card's labels.

        `steps` is the length of the card's sequence. The `unrated` categories give no fraud rate.
        In a category's rate and frequency, a row counts as its `weight`.
        """
        skip = 0 if recipe.sequence else steps * STEP_WIDTH
        stride = max(1, len(label) // 20_000)  # that many rows tell a median or a spread
        frame = pd.DataFrame(features.numbers[::stride, skip:], dtype=float)
        heavy = np.flatnonzero(frame.kurt() > 3) if recipe.squash else np.array([], int)
        size = frame.iloc[:, heavy].abs()
        fitted = [
            Category.fit(column, label, card, number not in unrated, weight)
            for number, column in enumerate(features.categories.T)
        ]
        encoder = cls(
            skip=skip,
            fill=frame.median().fillna(0).tolist(),
            flagged=np.flatnonzero(np.isnan(features.numbers[:, skip:]).any(axis=0)).tolist(),
            squashed=heavy.tolist(),
            knees=size.where(size > 0).median().tolist(),
            categories=[category for category, _ in fitted],
        )
        x = encoder._unscaled(features)
        spans = pairwise(encoder._plan.starts[:, 2])  # each category's encoded columns
        for (first, end), (_, rows) in zip(spans, fitted, strict=True):
            x[:, first:end] = rows
        encoder = encoder.model_copy(update=_fit_scaler(recipe.scaler, x[::stride]))
        return encoder, encoder._scaled(x)

    def transform(self, features: Features) -> np.ndarray:
        """The rows as a model takes them: finite float32 numbers."""
        x = self._scaled(self._unscaled(features))
        return x.take(self.selected, axis=1) if self.selected else x

    @cached_property
    def _plan(self) -> Plan:
        from fraudops.features.encoding_passes import Plan  # Numba is slow to load

        tables = [np.array(category.table, np.float32) for category in self.categories]
        sizes = [(len(table) - 1, table.size, table.shape[1]) for table in tables]
        return Plan(
            self.skip,
            np.array(self.fill, np.float32),
            np.array(self.flagged, np.int64),
            np.array(self.squashed, np.int64),
            np.array(self.knees, np.float32),
            np.array([value for own in self.categories for value in own.values], np.uint64),
            np.concatenate([np.empty(0, np.float32), *(table.ravel() for table in tables)]),
            np.cumsum([(0, 0, len(self.fill) + len(self.flagged)), *sizes], axis=0),
        )

    @cached_property
    def _scaling(self) -> np.ndarray:
        return np.array([self.centre, self.width], np.float32)

    def _unscaled(self, features: Features) -> np.ndarray:
        from fraudops.features.encoding_passes import lay_out, put_columns

        plan = self._plan
        if features.numbers.shape[1] != self.skip + len(self.fill):
            raise ValueError("These features are not those that the encoder was fitted on.")
        x = np.empty((len(features), plan.starts.item(-1)), np.float32)
        for first in range(0, len(x), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            numbers = np.ascontiguousarray(features.numbers[rows], np.float32)
            categories = np.ascontiguousarray(features.categories[rows], np.uint64)
            ratios = np.empty((len(numbers), len(plan.squashed)), np.float32)
            lay_out(plan, numbers, categories, x[rows], ratios)
            if self.squashed:
                put_columns(x[rows], plan.squashed, np.arcsinh(ratios, out=ratios))
        return x

    def _scaled(self, x: np.ndarray) -> np.ndarray:
        if self.centre:
            x -= self._scaling[0]
            x /= self._scaling[1]
        return x


def _fit_scaler(name: str, x: np.ndarray) -> dict[str, Any]:
    from sklearn import preprocessing

    if (scaler := SCALERS[name]) is None:
        return {}
    class_name, centre_attribute, width_attribute = scaler
    fitted = getattr(preprocessing, class_name)().fit(x)
    centre, width = getattr(fitted, centre_attribute), getattr(fitted, width_attribute)
    if name == "minmax_large":
        small = np.square(x, dtype=float).mean(axis=0) < _LARGE**2
        centre, width = np.where(small, 0, centre), np.where(small, 1, width)
    return {"centre": centre.tolist(), "width": np.where(width > 1e-9, width, 1).tolist()}
