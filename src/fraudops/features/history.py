"""History features: the one implementation behind training, backtests, batch and HTTP scoring."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fraudops.config.environment import cores
from fraudops.config.settings import duration
from fraudops.features import kernels
from fraudops.features.spec import FeatureSpec
from fraudops.ledger.history import History
from fraudops.ledger.labels import FOREVER, KnownLabels, StandingLabels, standing
from fraudops.reading.cells import folded

Blocks = Mapping[tuple[str, ...], np.ndarray]


class Grouping(NamedTuple):
    """One way to gather rows, and what is read of them."""

    by: tuple[str, ...]
    value: str | None
    others: tuple[str, ...] = ()  # the columns that it is paired with
    labelled: bool = False

    def gather(
        self,
        history: History,
        known: StandingLabels,
        slot: np.ndarray,
        codes: Mapping[str, np.ndarray],
    ) -> "Grouped":
        key = codes[self.by[0]]
        for more in (codes[name] for name in self.by[1:]):
            both = pd.factorize(key * (len(more) + 1) + more)[0] + 1
            key = np.where((key == 0) | (more == 0), 0, both)
        if not key.all():
            key = np.where(key == 0, key.max() + np.cumsum(key == 0), key)  # each is on its own
        wanted = np.zeros(key.max() + 1, bool)
        wanted[key[slot >= 0]] = True
        place, starts = kernels.group(key, wanted)
        value = counted(history.table.get(self.value, np.zeros(len(key))))
        labels = None
        if self.labelled:
            turn, first = kernels.group(key[known.row], wanted)
            paid = (history.time[known.row], value[known.row])
            fields = (known.known_at, known.until, known.label, *paid)
            labels = GroupedLabels(first, *(kernels.placed(field, turn, first) for field in fields))
        own = (slot, history.time, value, history.declined, *(codes[name] for name in self.others))
        slot, time, value, declined, *paired = (kernels.placed(f, place, starts) for f in own)
        others = [(other, scratch(other.max(initial=0) + 1)) for other in paired]
        return Grouped(starts, slot, time, value, declined, others, labels)


class GroupedLabels(NamedTuple):
    """Standing labels, gathered like their rows, with each one's payment."""

    starts: np.ndarray
    known_at: np.ndarray
    until: np.ndarray
    label: np.ndarray
    paid_at: np.ndarray
    paid: np.ndarray


@dataclass(slots=True)
class Grouped:
    """Rows gathered by a grouping, as the kernels take them."""

    starts: np.ndarray
    slot: np.ndarray
    time: np.ndarray
    value: np.ndarray
    declined: np.ndarray
    others: list[tuple[np.ndarray, np.ndarray]]  # codes, and two rows of zeros as long as any code
    labels: GroupedLabels | None

    def all_as_legitimate(self) -> GroupedLabels:
        forever = np.full(len(self.time), FOREVER)
        return GroupedLabels(self.starts, self.time, forever, 0 * self.time, self.time, self.value)


class HistoryFeatures:
    """What a spec computes from history, worked out once."""

    def __init__(self, spec: FeatureSpec) -> None:
        self.spec, settings, amount = spec, spec.settings, spec.roles.amount
        paired = {name: tuple(o for by, o in spec.pairs if by == name) for name in spec.entities}
        self.groupings = [
            *(Grouping((n,), amount, paired[n], settings.label_history) for n in spec.entities),
            *(Grouping(extra.by, extra.value or amount) for extra in settings.extra),
        ]
        self._entities = len(spec.entities)
        self.coded = list(dict.fromkeys(n for g in self.groupings for n in (*g.by, *g.others)))
        lengths = map(_lengths, (settings.windows, spec.long_windows, spec.pair_windows))
        self._windows, self._long, self._pair = lengths
        self._extra = [_lengths(extra.windows) for extra in settings.extra]
        # Without early labels, one may count from as much as a delay after it became known.
        self.horizon = spec.horizon + (0 if spec.early_labels else spec.roles.delay)

    def blocks(self, number: int) -> list[tuple[str, ...]]:
        """Which of `spec.blocks()` come from this grouping."""
        if (extra := number - self._entities) >= 0:
            return [("extra", str(extra))]
        name, keys = self.groupings[number].by[0], self.spec.blocks()
        own = [key for key in keys if key[0] != "extra" and key[1:2] == (name,)]
        return own + [("sequence",)] * (number == 0 and ("sequence",) in keys)

    def fill(self, groups: Iterable[Grouped], blocks: Blocks) -> None:
        """Compute each block of `spec.blocks()` into its array, from one `Grouped` a grouping."""
        for number, group in enumerate(groups):
            self.fill_one(number, group, blocks)

    def fill_one(self, number: int, group: Grouped, blocks: Blocks) -> None:
        grouping = self.groupings[number]
        rows, name = (group.starts, group.slot, group.time), grouping.by[0]
        if (extra := number - self._entities) >= 0:
            kernels.activity(*rows, group.value, self._extra[extra], blocks["extra", str(extra)])
            return
        kernels.activity(*rows, group.value, self._windows, blocks["activity", name])
        if grouping.value:
            # Without labels, every earlier payment counts as a usual one.
            known = group.labels or group.all_as_legitimate()
            usual = (known.starts, known.known_at, known.until, known.label, known.paid)
            kernels.habit(*rows, group.value, *usual, self._long, blocks["habit", name])
        if group.labels:
            kernels.outcomes(*rows, *group.labels, self._long, blocks["outcomes", name])
        for other, codes in zip(grouping.others, group.others, strict=True):
            kernels.pairs(*rows, *codes, self._pair, blocks["pairs", name, other])
        if ("declines", name) in blocks:
            kernels.declines(*rows, group.declined, self._windows, blocks["declines", name])
        if number == 0 and ("sequence",) in blocks:
            kernels.sequence(*rows, group.value, self._windows[-1], blocks["sequence",])

    def compute(self, history: History, rows: np.ndarray, blocks: Blocks) -> None:
        """Fill the blocks for these rows of a history, a grouping on each core."""
        history, rows = history.seen_from(rows, self.horizon)
        slot = np.full(len(history.time), -1)
        slot[rows] = np.arange(len(rows))
        known = self.standing(history.labels, history.time, history.declined)

        def work(number: int) -> None:
            group = self.groupings[number].gather(history, known, slot, codes)
            self.fill_one(number, group, blocks)

        with ThreadPoolExecutor(cores()) as pool:
            coded = pool.map(lambda name: self.codes(history.table[name])[0], self.coded)
            codes = dict(zip(self.coded, coded, strict=True))
            list(pool.map(work, range(len(self.groupings))))

    def standing(
        self, known: KnownLabels, time: np.ndarray, declined: np.ndarray
    ) -> StandingLabels:
        return standing(known, time, declined, self.spec.roles, self.spec.early_labels)

    def key(self, name: str, value: object) -> object:
        """Ids are exact. A category is the same in any case."""
        return folded(value) if isinstance(value, str) and name not in self.spec.entities else value

    def codes(self, column: pd.Series) -> tuple[np.ndarray, Iterable[object]]:
        """A number from 1 for each distinct key, or 0 where it is missing; and those keys."""
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes, keys = column.cat.codes.to_numpy(np.int64), column.cat.categories
        else:
            codes, keys = pd.factorize(column)
        if column.name not in self.spec.entities:
            same, keys = pd.factorize(keys.map(lambda value: self.key(str(column.name), value)))
            codes = np.append(same, -1)[codes]
        return codes + 1, keys


def counted(values: ArrayLike) -> np.ndarray:
    return kernels.counted(np.array(values, np.float64))


def scratch(codes: int) -> np.ndarray:
    return np.zeros((2, codes), np.int64)


def _lengths(windows: tuple[str, ...]) -> np.ndarray:
    return np.array([duration(window) for window in windows])
