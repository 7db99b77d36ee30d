"""A history in parts on the executors, and the sample of it that the driver works on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import isqrt
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from fraudops.config.settings import Roles, Settings
from fraudops.distributed import features
from fraudops.distributed.pieces import Pieces
from fraudops.errors import InputError
from fraudops.features.matrix import Builder, Features
from fraudops.features.spec import FeatureSpec
from fraudops.ledger.clock import NEWEST
from fraudops.ledger.history import History
from fraudops.tuning.engine import Splitter

_SPARE = 2  # times split.max_rows, since the final sample is drawn from this one
_MOST_TESTED = 5_000_000  # test rows come to the driver, with their features


class Span(NamedTuple):
    start: float
    end: float
    rate: float  # the share of its rows to keep


@dataclass(frozen=True)
class DistributedHistory:
    """A `History` in parts, with the methods that `tuning.engine` asks of one."""

    pieces: Pieces
    partition_rows: int

    @classmethod
    def of(cls, records: Pieces, roles: Roles, partition_rows: int) -> Self:
        return cls(records.map(lambda part: History.of(part, roles)[0]), partition_rows)

    def map(self, change: Callable[[History], History]) -> Self:
        return replace(self, pieces=self.pieces.map(change))

    def each[Result](self, work: Callable[[History], Result]) -> list[Result]:
        return self.pieces.each(work)

    def sample(
        self, settings: Settings, split: Splitter | None = None, keeping: np.ndarray | None = None
    ) -> History:
        """Bring a weighted sample of the rows to the driver, or all of them if they are few.

        Args:
            settings: The workspace's, whose split.max_rows sets the sample's size.
            split: Gives the splits of a history. With it, the test rows are all kept.
            keeping: The ledger's numbers of rows that must be in the sample.
        """
        limit = _SPARE * settings.split.max_rows
        rows = sum(self.each(lambda part: len(part.time)))
        if rows <= limit:
            return History.joined(self.each(lambda part: part))
        spans = [Span(-np.inf, np.inf, limit / rows)]
        sample = History.joined(self.each(partial(_sampled, spans, keeping, settings.seed)))
        if not (split and settings.data.time):
            return sample
        # The first sample shows where the splits fall, and the second is dense there.
        splits = split(sample)
        fitted = np.unique(np.concatenate([part.fit for part in [*splits.folds, *splits.tests]]))
        tested = sum(sample.represented(test.check).sum() for test in splits.tests)
        if tested > _MOST_TESTED:
            raise InputError(
                f"The tests hold about {tested:,.0f} rows, and on Spark the limit is "
                f"{_MOST_TESTED:,}. Shorten --test, or lower --folds."
            )
        spans += [_span_of(sample, test.check, 1) for test in splits.tests]
        if len(fitted):
            spans.append(_span_of(sample, fitted, limit / sample.represented(fitted).sum()))
        del sample
        return History.joined(self.each(partial(_sampled, spans, keeping, settings.seed)))

    def features(self, spec: FeatureSpec, sample: History, rows: np.ndarray) -> Features:
        """The features of some rows of a sample, computed from the whole history."""
        built, blocks = Builder(spec).begin(
            sample.table[list(spec.kinds)].iloc[rows], sample.time[rows]
        )
        if spec.has_history and len(rows):
            order = np.argsort(sample.arrival[rows])
            slotted = self.map(partial(_with_slots, sample.arrival[rows][order], order))
            with features.compute(spec, slotted.pieces, self.partition_rows).kept() as computed:
                computed.each(lambda _: None)  # side by side, before they are fetched in turn
                for piece in computed:
                    piece.fill(blocks)
        return built


def _span_of(sample: History, rows: np.ndarray, rate: float) -> Span:
    """The time of these rows, and a little more, as the true ends lie between sampled rows."""
    margin = 10 + 6 * isqrt(len(rows))
    first, last = max(rows[0] - margin, 0), min(rows[-1] + margin, len(sample.time) - 1)
    return Span(sample.time[first], sample.time[last], rate)


def _sampled(spans: list[Span], keeping: np.ndarray | None, seed: int, part: History) -> History:
    """A part's rows, drawn at each span's rate. Every fraud and every decline is kept."""
    chance = np.zeros(len(part.time))
    for start, end, rate in spans:
        inside = (start <= part.time) & (part.time <= end)
        chance[inside] = np.maximum(chance[inside], min(rate, 1))
    labelled = part.labels.row
    chance[labelled[part.labels.label == 1]] = 1
    chance[part.declined | (part.decisions["chance"] > 0)] = 1
    if keeping is not None:
        chance[np.isin(part.arrival, keeping)] = 1
    # The rows that say when the history begins, what "now" is, and how far the labels reach.
    last_labelled = np.sort(labelled[~part.unfit[labelled]])[-1:]
    chance[:1] = chance[-NEWEST:] = chance[last_labelled] = 1
    kept = pd.util.hash_array(part.arrival + (seed << 32)) / 2.0**64 < chance
    return replace(part.where(kept), stands_for=1 / chance[kept])


def _with_slots(numbers: np.ndarray, slots: np.ndarray, part: History) -> History:
    """The part, with these slots on the rows of these ledger numbers, and -1 on the others."""
    place = numbers.searchsorted(part.arrival).clip(max=len(numbers) - 1)
    slot = np.where(numbers[place] == part.arrival, slots[place], -1)
    return replace(part, table=part.table.assign(**{features.SLOT: slot}))
