"""History features: the one implementation behind training, backtests, batch and HTTP scoring."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from fraudops.config.environment import cores
from fraudops.features.grouping import Grouped, Grouping
from fraudops.features.kinds.base import Kind
from fraudops.features.spec import FeatureSpec, Key
from fraudops.ledger.history import History
from fraudops.ledger.labels import FOREVER, KnownLabels, StandingLabels, longest_wait, standing
from fraudops.reading.cells import folded

Blocks = Mapping[Key, np.ndarray]


class HistoryFeatures:
    """What a spec computes from history, worked out once.

    Attributes:
        groupings: The ways in which rows are gathered: by each entity, then by `features.extra`.
        coded: The columns whose values are told apart by `codes`.
        horizon: How far back, in microseconds, a payment or a label can matter.
    """

    def __init__(self, spec: FeatureSpec) -> None:
        self.spec, settings, amount = spec, spec.settings, spec.roles.amount
        self._exact = frozenset(spec.entities)
        self.groupings: list[Grouping] = []
        self._kinds: list[dict[Key, Kind]] = []  # by grouping
        kinds = spec.computations()
        for name in spec.entities:
            own = {k: kind for k, kind in kinds.items() if k[0] != "extra" and kind.entity == name}
            others = tuple(other for by, other in spec.pairs if by == name)
            measures = tuple(dict.fromkeys(n for kind in own.values() for n in kind.measures))
            self.groupings.append(Grouping((name,), amount, others, True, measures))
            self._kinds.append(own)
        for number, extra in enumerate(settings.extra):
            self.groupings.append(Grouping(extra.by, extra.value or amount))
            self._kinds.append(
                {k: kind for k, kind in kinds.items() if k == ("extra", str(number))}
            )
        self.coded = list(dict.fromkeys(n for g in self.groupings for n in (*g.by, *g.others)))
        # Without early labels, one may count from as much as a delay after it became known.
        self.horizon = spec.horizon + longest_wait(spec.roles, spec.early_labels)

    def blocks(self, number: int) -> list[Key]:
        """Which of `spec.blocks()` come from this grouping."""
        return list(self._kinds[number])

    def fill(self, groups: Iterable[Grouped], blocks: Blocks) -> None:
        """Compute each block of `spec.blocks()` into its array, from one `Grouped` a grouping."""
        for number, group in enumerate(groups):
            self.fill_one(number, group, blocks)

    def fill_one(self, number: int, group: Grouped, blocks: Blocks) -> None:
        """Compute the blocks of the grouping with this number."""
        for key, kind in self._kinds[number].items():
            kind.fill(group, blocks[key])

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
        """The labels that features count. Without `label_history`, each payment is legitimate."""
        if not self.spec.settings.label_history:
            rows = np.arange(len(time))
            return StandingLabels(rows, np.zeros_like(rows), time, np.full_like(rows, FOREVER))
        return standing(known, time, declined, self.spec.roles, self.spec.early_labels)

    def key(self, name: str, value: object) -> object:
        """Ids are exact. A category is the same in any case."""
        return folded(value) if isinstance(value, str) and name not in self._exact else value

    def codes(self, column: pd.Series) -> tuple[np.ndarray, Iterable[object]]:
        """A number from 1 for each distinct key, or 0 where it is missing; and those keys."""
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes, keys = column.cat.codes.to_numpy(np.int64), column.cat.categories
        else:
            codes, keys = pd.factorize(column)
        if column.name not in self._exact:
            same, keys = pd.factorize(keys.map(lambda value: self.key(str(column.name), value)))
            codes = np.append(same, -1)[codes]
        return codes + 1, keys
