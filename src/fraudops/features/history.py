"""History features: the one implementation behind training, backtests and scoring."""

from functools import cached_property

import numpy as np
import pandas as pd

from fraudops.config.settings import SECOND, duration
from fraudops.data.history import History
from fraudops.features import kernels
from fraudops.features.spec import STEP_WIDTH, FeatureSpec


def fill(
    spec: FeatureSpec, history: History, rows: np.ndarray, blocks: dict[tuple[str, ...], np.ndarray]
) -> None:
    """Compute each block of `spec.blocks()` for `rows`, into its array."""
    slot = np.full(len(history.time), -1)
    slot[rows] = np.arange(len(rows))
    for name in spec.entities:
        entity = _Grouped(history, (name,), spec.roles.amount, slot)
        entity.activity(spec.settings.windows, blocks["activity", name])
        if spec.roles.amount:
            entity.habit(spec.long_windows, spec.settings.label_history, blocks["habit", name])
        if spec.settings.label_history:
            entity.outcomes(spec.long_windows, blocks["outcomes", name])
        for other in (other for by, other in spec.pairs if by == name):
            entity.pairs(other, spec.pair_windows, blocks["pairs", name, other])
        if spec.steps and name == spec.entities[0]:
            entity.sequence(spec.steps, spec.settings.windows[-1], blocks["sequence",])
    for number, extra in enumerate(spec.settings.extra):
        grouped = _Grouped(history, extra.by, extra.value or spec.roles.amount, slot)
        grouped.activity(extra.windows, blocks["extra", str(number)])


def _lengths(windows: tuple[str, ...]) -> np.ndarray:
    return np.array([duration(window) for window in windows])


def _running(values: np.ndarray) -> np.ndarray:
    """Sums from 0. They may wrap around; the difference of two is still exact."""
    return np.cumulative_sum(values, axis=-1, dtype=np.int64, include_initial=True)


class _Grouped:
    """A history's rows, gathered by entity. A row without its entity has no history."""

    def __init__(
        self, history: History, by: tuple[str, ...], value: str | None, slot: np.ndarray
    ) -> None:
        self.history = history
        codes = pd.factorize(history.table[by[0]])[0]
        for name in by[1:]:
            more = pd.factorize(history.table[name])[0]
            both = pd.factorize(codes * (len(more) + 1) + more)[0]
            codes = np.where((codes < 0) | (more < 0), -1, both)
        alone = codes < 0
        self.codes = np.where(alone, codes.max() + np.cumsum(alone), codes)
        self.count = int(self.codes.max()) + 1
        values = history.table[value].fillna(0).to_numpy() if value else np.zeros(len(codes))
        self.values = np.rint(values.clip(-1e12, 1e12) * kernels.SCALE).astype(np.int64)
        self.order, self.starts = kernels.group(self.codes, self.count)
        self.slot, self.time = slot[self.order], history.time[self.order]
        self.value = self.values[self.order]
        self.rows = (self.starts, self.slot, self.time)

    @cached_property
    def labels(self) -> tuple[np.ndarray, ...]:
        """Gathered like the rows: the groups' starts, and each label's row, value and time."""
        row, label, known_at = (self.history.labels[c].to_numpy() for c in self.history.labels)
        order, starts = kernels.group(self.codes[row], self.count)
        return starts, row[order], label[order], known_at[order]

    def activity(self, windows: tuple[str, ...], out: np.ndarray) -> None:
        kernels.activity(*self.rows, self.value, _running(self.value), _lengths(windows), out)

    def pairs(self, other: str, windows: tuple[str, ...], out: np.ndarray) -> None:
        codes, values = pd.factorize(self.history.table[other], use_na_sentinel=False)
        kernels.pairs(*self.rows, codes[self.order], len(values), _lengths(windows), out)

    def outcomes(self, windows: tuple[str, ...], out: np.ndarray) -> None:
        starts, row, label, known_at = self.labels
        paid = (self.history.time[row], self.values[row])
        kernels.outcomes(
            *self.rows, starts, known_at, *paid, _running(label), _lengths(windows), out
        )

    def habit(self, windows: tuple[str, ...], use_labels: bool, out: np.ndarray) -> None:
        """Usual payments are those known to be legitimate or, without labels, all earlier ones."""
        starts, known_at, usual = self.starts, self.time, self.value
        if use_labels:
            starts, row, label, known_at = self.labels
            legit = label == 0
            starts, known_at = _running(legit)[starts], known_at[legit]
            usual = self.values[row[legit]]
        usual = np.maximum(usual, 0)
        root = np.rint(np.sqrt(usual)).astype(np.int64)
        moments = _running(np.stack([usual, root, root * root]))
        kernels.habit(*self.rows, self.value, starts, known_at, moments, _lengths(windows), out)

    def sequence(self, steps: int, window: str, out: np.ndarray) -> None:
        """The amounts and ages of the last `steps` payments, oldest first."""
        here = np.flatnonzero(self.slot >= 0)
        first, horizon = self.starts[self.codes[self.order[here]]], duration(window)
        block = np.empty((len(here), steps, STEP_WIDTH), np.float32)
        for step in range(steps):
            earlier = here - (steps - step)
            age = self.time[here] - self.time[np.maximum(earlier, 0)]
            found = (earlier >= first) & (age < horizon)
            block[:, step, 0] = found * self.value[np.maximum(earlier, 0)] / kernels.SCALE
            block[:, step, 1] = np.where(found, age, horizon) / SECOND
        out[self.slot[here]] = block.reshape(len(here), -1)
