"""The features, labels and splits that every pipeline starts from."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from fraudops.config.layout import read_json, write_json
from fraudops.config.settings import Roles, Settings
from fraudops.evaluation import intervals
from fraudops.evaluation.metrics import Cases
from fraudops.features import screening
from fraudops.features.matrix import Features
from fraudops.features.spec import FeatureSpec
from fraudops.ledger.eligibility import Eligible
from fraudops.ledger.history import History
from fraudops.ledger.labels import reversals
from fraudops.ledger.splits import Split, Splits, sample, sampling_rates
from fraudops.tuning import discovery, thinning
from fraudops.tuning.engine import Parts, Whole

_FEWEST_DECLINES = 20  # before the test, for earlier declines to become features
_JUDGED_ROWS = 50_000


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
    explored: np.ndarray  # rows that stand for declined ones, and so are never sampled away
    revisions: np.ndarray  # [row, label, until; revision]: labels that were reversed, latest first
    parties: np.ndarray  # [entity, row]: codes, the card's first, with -1 where a row has none
    findings: tuple[str, ...] = ()  # what discovery changed, in words
    # These come from `pilot.with_risks`.
    risks: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))  # [moment, row]
    risks_as_of: np.ndarray = field(default_factory=lambda: np.empty(0))  # those moments, in order

    def as_of(self, moment: float) -> Self:
        """With the labels as they stood at that moment, and no risks that were told later."""
        told = self.risks_as_of.searchsorted(moment, side="right")
        then = replace(self, risks=self.risks[:told], risks_as_of=self.risks_as_of[:told])
        row, earlier, _ = self.revisions[:, self.revisions[2] > moment]
        if not len(row):
            return then
        label = self.cases.label.copy()
        label[row] = earlier
        return replace(then, cases=replace(self.cases, label=label))

    def without_risks(self) -> Self:
        """Its samples are even within each class, and owe nothing to any model."""
        return replace(self, risks=self.risks[:0], risks_as_of=self.risks_as_of[:0])

    @property
    def risk(self) -> np.ndarray | None:
        """The newest rough probability of fraud for each row. A small table has none."""
        return self.risks[-1] if len(self.risks) else None

    def sample(self, rows: np.ndarray, limit: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """About `limit` of these rows, and how many real transactions each stands for."""
        label, weight = self.cases.label[rows], self.pool_weight[rows]
        spared = np.isin(rows, self.explored)
        if self.risk is None:
            kept, stands_for = sample(label, limit, seed, spared)
        else:
            kept, stands_for = thinning.thin(label, weight, self.risk[rows], limit, seed, spared)
        return rows[kept], weight[kept] * stands_for

    def episodes(self, rows: np.ndarray) -> np.ndarray:
        """What each of these test rows is resampled with: its card, or a compromised merchant."""
        return intervals.episodes([*self.parties[:, rows]], self.cases.label[rows])

    @property
    def test_rows(self) -> int:
        return sum(len(test.check) for test in self.splits.tests)

    @classmethod
    def build(
        cls, history: History, splits: Splits, settings: Settings, parts: Parts | None = None
    ) -> Self:
        """Choose the features and compute them, for every test row and a sample of the rest.

        Args:
            history: The transactions, or a sample of `parts`.
            splits: Positions in `history`.
            settings: The workspace's.
            parts: The whole history, where it is too large for this process.
        """
        roles, eligible = settings.data, Eligible(history)
        label, before_test = eligible.label, eligible.label_at(splits.tests[0].fit_as_of)
        sides = [rows for fold in splits.folds for rows in (fold.fit, fold.check)]
        seen = np.flatnonzero(np.bincount(np.concatenate([*sides, splits.tests[0].fit])))

        spec, left_out = screening.choose(history, seen, before_test, roles, settings.features)
        has_declines = history.declined[: seen[-1]].sum() >= _FEWEST_DECLINES
        rows, cases = _for_discovery(history, seen, before_test, eligible, settings)
        judged = discovery.JudgedRows(
            history, parts or Whole(history), rows, cases, splits.folds, settings.seed
        )
        refined = discovery.refine(discovery.standard(spec, has_declines), left_out, judged)

        pool = _Pool.draw(history, eligible, splits, seen, settings)
        source = pool.source
        weight = history.column(roles.weight, source, 1.0) * eligible.weight[source]
        amount = history.column(roles.amount, source, np.nan)
        parties = _parties(history, source, roles)
        card = _cards(parties, source)
        revised = reversals(history.labels)
        revised = revised[pool.is_held[revised.row]][::-1]
        return cls(
            spec=refined.spec,
            left_out=refined.left_out,
            features=replace(judged, rows=source).features(refined.spec),
            cases=Cases(label[source], weight, amount, history.time[source], card),
            pool_weight=weight / pool.rate[source],
            source=source,
            arrival=history.arrival[source],
            splits=pool.renumbered(splits),
            explored=np.flatnonzero(eligible.explored[source]),
            revisions=np.array([pool.position[revised.row], revised.label, revised.until]),
            parties=parties,
            findings=tuple(refined.findings),
        )

    def save(self, folder: Path) -> None:
        header = {"spec": self.spec.model_dump(mode="json"), "left_out": self.left_out}
        facts = {"findings": self.findings, "folds": len(self.splits.folds)}
        write_json(folder / "dataset.json", {**header, **facts})
        arrays = {**vars(self.features), **vars(self.cases), "final": self.splits.final}
        for number, split in enumerate([*self.splits.folds, *self.splits.tests]):
            arrays |= {f"fit{number}": split.fit, f"check{number}": split.check}
            arrays[f"as_of{number}"] = np.array([split.fit_as_of, split.check_as_of])
        own = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        save_arrays(folder, arrays | own)

    @classmethod
    def load(cls, folder: Path) -> Self:
        header, arrays = read_json(folder / "dataset.json"), load_arrays(folder)
        count, folds = sum(name.startswith("fit") for name in arrays), header["folds"]
        splits = [
            Split(arrays[f"fit{n}"], arrays[f"check{n}"], *arrays[f"as_of{n}"])
            for n in range(count)
        ]

        def arrays_of(kind: type) -> dict[str, Any]:
            return {own.name: arrays[own.name] for own in fields(kind) if own.name in arrays}

        return cls(
            spec=FeatureSpec(**header["spec"]),
            left_out=header["left_out"],
            features=Features(**arrays_of(Features)),
            cases=Cases(**arrays_of(Cases)),
            splits=Splits(splits[:folds], splits[folds:], arrays["final"]),
            findings=tuple(header["findings"]),
            **arrays_of(cls),
        )


@dataclass(frozen=True)
class _Pool:
    """Which of a history's rows a dataset holds. Each array has a place for every row."""

    rate: np.ndarray  # the chance of being drawn for training
    is_drawn: np.ndarray
    is_held: np.ndarray  # drawn and in some split, or in a test

    @classmethod
    def draw(
        cls,
        history: History,
        eligible: Eligible,
        splits: Splits,
        seen: np.ndarray,
        settings: Settings,
    ) -> Self:
        """About `split.max_rows` of the rows that are `seen` before the test, and so on after."""
        label = eligible.label
        by_class = sampling_rates(label[seen], settings.split.max_rows, history.represented(seen))
        rate = np.minimum(by_class[np.maximum(label, 0)] * history.represented(slice(None)), 1)
        rate[eligible.explored] = 1
        is_drawn = np.random.default_rng(settings.seed).random(len(label)) < rate
        is_held = np.zeros(len(label), bool)
        for rows in (seen, splits.final, *(test.fit for test in splits.tests)):
            is_held[rows] = is_drawn[rows]
        for test in splits.tests:
            is_held[test.check] = True
        return cls(rate, is_drawn, is_held)

    @property
    def source(self) -> np.ndarray:
        return np.flatnonzero(self.is_held)

    @cached_property
    def position(self) -> np.ndarray:
        """Of each held row, in the dataset."""
        return np.cumsum(self.is_held) - 1

    def renumbered(self, splits: Splits) -> Splits:
        def drawn(rows: np.ndarray) -> np.ndarray:
            return self.position[rows[self.is_drawn[rows]]]

        return Splits(
            [replace(fold, fit=drawn(fold.fit), check=drawn(fold.check)) for fold in splits.folds],
            [replace(t, fit=drawn(t.fit), check=self.position[t.check]) for t in splits.tests],
            drawn(splits.final),
        )


def _parties(history: History, rows: np.ndarray, roles: Roles) -> np.ndarray:
    codes = [pd.factorize(history.table[name].iloc[rows])[0] for name in roles.entities]
    return np.array(codes, np.int64).reshape(len(codes), len(rows))


def _cards(parties: np.ndarray, rows: np.ndarray) -> np.ndarray:
    alone = -1 - rows  # without a card, a row is a unit of its own
    return np.where(parties[0] >= 0, parties[0], alone) if len(parties) else alone


def _for_discovery(
    history: History, seen: np.ndarray, label: np.ndarray, eligible: Eligible, settings: Settings
) -> tuple[np.ndarray, Cases]:
    """A sample of the rows before the test, for discovery, with their labels as they stood then."""
    kept, stands_for = sample(label[seen], _JUDGED_ROWS, settings.seed)
    rows = seen[kept]
    card = pd.factorize(_cards(_parties(history, rows, settings.data), rows))[0]
    weight, amount = stands_for * eligible.weight[rows], np.full(len(rows), np.nan)
    return rows, Cases(label[rows], weight, amount, history.time[rows], card)


def save_arrays(folder: Path, arrays: dict[str, np.ndarray]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, values in arrays.items():
        np.save(folder / f"{name}.npy", values, allow_pickle=False)


def load_arrays(folder: Path) -> dict[str, np.ndarray]:
    return {path.stem: np.asarray(np.load(path, mmap_mode="r")) for path in folder.glob("*.npy")}
