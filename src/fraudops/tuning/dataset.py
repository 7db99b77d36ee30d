"""The features, labels and splits that every pipeline starts from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from fraudops.config.layout import read_json, write_json
from fraudops.config.settings import Settings
from fraudops.evaluation.metrics import Cases
from fraudops.features import screening
from fraudops.features.matrix import Features
from fraudops.features.spec import FeatureSpec
from fraudops.ledger.history import History
from fraudops.ledger.splits import Split, Splits, sampling_rates
from fraudops.tuning.engine import Parts, Whole


@dataclass(frozen=True)
class Dataset:
    spec: FeatureSpec
    left_out: dict[str, str]
    features: Features
    cases: Cases  # with the user's weights, by which test rows count
    pool_weight: np.ndarray  # the same, times the rows that a sampled row stands for
    source: np.ndarray  # each row's position in the history
    arrival: np.ndarray  # and its number in the ledger
    splits: Splits

    @property
    def test_rows(self) -> int:
        return sum(len(test.check) for test in self.splits.tests)

    @classmethod
    def build(
        cls, history: History, splits: Splits, settings: Settings, parts: Parts | None = None
    ) -> Self:
        """Test rows are all kept. The rest are sampled if they are many.

        `history` may be an outline of `parts`.
        """
        roles, label = settings.data, history.outcomes()[0]
        sides = [rows for fold in splits.folds for rows in (fold.fit, fold.check)]
        seen = np.flatnonzero(np.bincount(np.concatenate([*sides, splits.tests[0].fit])))
        spec, left_out = screening.choose(history, seen, label, roles, settings.features)

        rates = sampling_rates(label[seen], settings.split.max_rows, history.represented(seen))
        rate = np.minimum(rates[np.maximum(label, 0)] * history.represented(slice(None)), 1)
        pooled = np.random.default_rng(settings.seed).random(len(label)) < rate
        wanted = np.zeros(len(label), bool)
        for rows in (seen, splits.final, *(test.fit for test in splits.tests)):
            wanted[rows] = pooled[rows]
        for test in splits.tests:
            wanted[test.check] = True
        source, position = np.flatnonzero(wanted), np.cumsum(wanted) - 1

        def pool(rows: np.ndarray) -> np.ndarray:
            return position[rows[pooled[rows]]]

        card = -1 - source  # without a card, a row is a unit of its own
        for name in roles.entities[:1]:
            codes = pd.factorize(history.table[name].iloc[source])[0]
            card = np.where(codes >= 0, codes, card)
        weight = history.column(roles.weight, source, 1.0) * history.represented(source)
        amount = history.column(roles.amount, source, np.nan)
        return cls(
            spec,
            left_out,
            (parts or Whole(history)).features(spec, history, source),
            Cases(label[source], weight, amount, history.time[source], card),
            weight / rate[source],
            source,
            history.arrival[source],
            Splits(
                [Split(pool(fold.fit), pool(fold.check)) for fold in splits.folds],
                [Split(pool(test.fit), position[test.check]) for test in splits.tests],
                pool(splits.final),
            ),
        )

    def save(self, folder: Path) -> None:
        header = {"spec": self.spec.model_dump(mode="json"), "left_out": self.left_out}
        write_json(folder / "dataset.json", {**header, "folds": len(self.splits.folds)})
        arrays = {**vars(self.features), **vars(self.cases), "final": self.splits.final}
        for number, split in enumerate([*self.splits.folds, *self.splits.tests]):
            arrays |= {f"fit{number}": split.fit, f"check{number}": split.check}
        rows = {"pool_weight": self.pool_weight, "source": self.source, "arrival": self.arrival}
        save_arrays(folder, arrays | rows)

    @classmethod
    def load(cls, folder: Path) -> Self:
        header, a = read_json(folder / "dataset.json"), load_arrays(folder)
        count, folds = sum(name.startswith("fit") for name in a), header["folds"]
        splits = [Split(a[f"fit{k}"], a[f"check{k}"]) for k in range(count)]
        return cls(
            FeatureSpec(**header["spec"]),
            header["left_out"],
            Features(a["numbers"], a["categories"]),
            Cases(a["label"], a["weight"], a["amount"], a["time"], a["card"]),
            a["pool_weight"],
            a["source"],
            a["arrival"],
            Splits(splits[:folds], splits[folds:], a["final"]),
        )


def save_arrays(folder: Path, arrays: dict[str, np.ndarray]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, values in arrays.items():
        np.save(folder / f"{name}.npy", values, allow_pickle=False)


def load_arrays(folder: Path) -> dict[str, np.ndarray]:
    return {path.stem: np.asarray(np.load(path, mmap_mode="r")) for path in folder.glob("*.npy")}
