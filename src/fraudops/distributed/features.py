"""History features on the executors: each grouping's rows are shuffled by entity to the kernels.

Only the columns that a grouping reads travel, and only the rows that a wanted one can see.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from fraudops.distributed.pieces import Pieces
from fraudops.features.grouping import Grouping
from fraudops.features.history import Blocks, HistoryFeatures
from fraudops.features.spec import FeatureSpec
from fraudops.ledger.history import History
from fraudops.reading.files import ranges

SLOT = "\0slot"  # a column of each part: where a row's features go, or -1 if it is only history
_SLICES_A_WINDOW = 4  # more would copy a busy entity's history more often than they save


class Computed(NamedTuple):
    """One grouping's blocks, for some of the wanted rows."""

    slots: np.ndarray  # ascending
    blocks: Blocks

    def fill(self, blocks: Blocks) -> None:
        """Write these values into their slots of a whole table's blocks."""
        for key, values in self.blocks.items():
            blocks[key][self.slots] = values


class Slice(NamedTuple):
    """A stretch of one busy entity's time, which is a task of its own."""

    key: int
    start: int
    end: int


@dataclass(frozen=True)
class Plan:
    """Which task gets each row, in one grouping."""

    features: HistoryFeatures
    number: int
    start: int  # the wanted rows' times
    end: int
    buckets: int
    slices: list[Slice]
    only: np.ndarray | None  # the wanted rows' keys, if they are few


def compute(spec: FeatureSpec, parts: Pieces, most: int) -> Pieces:
    """Compute the history features of the rows that have a slot.

    Args:
        spec: Says which features.
        parts: Pieces of `History`, each with a `SLOT` column.
        most: How many rows a task should hold.

    Returns:
        Pieces of `Computed`, each of at most `most` rows.
    """
    features = HistoryFeatures(spec)
    plans = _plans(features, parts, most)
    ends = np.cumsum([0, *(plan.buckets + len(plan.slices) for plan in plans)]).tolist()

    def route(part: History) -> Iterator[tuple[int, tuple[int, History]]]:
        for plan in plans:
            for task, rows in _routed(plan, part):
                yield ends[plan.number] + task, (plan.number, rows)

    return (
        parts.flat_map(route)
        .shuffled(ends[-1])
        .flat_map(lambda parts: _compute_task(features, parts, most))
    )


def _keys(features: HistoryFeatures, grouping: Grouping, part: History) -> np.ndarray:
    """A hash of each row's entity. A row that has none is its own."""
    keys, lacking = np.zeros(len(part.time), np.uint64), np.zeros(len(part.time), bool)
    for name in grouping.by:
        codes, values = features.codes(part.table[name])
        hashes = pd.util.hash_array(np.asarray(pd.Index(values)), categorize=False)
        keys = pd.util.hash_array(keys + np.append(np.uint64(0), hashes)[codes])
        lacking |= codes == 0
    return np.where(lacking, pd.util.hash_array(part.arrival), keys)


class _Counts(NamedTuple):
    """What planning needs to know of one part."""

    rows: int
    times: np.ndarray  # the first and last wanted
    wanted: int
    common: list[dict[int, int]]  # by grouping: the keys that may be busy, and their rows
    keys: list[np.ndarray]  # by grouping: the wanted rows' keys, if they are few


def _plans(features: HistoryFeatures, parts: Pieces, most: int) -> list[Plan]:
    """For each grouping: hash buckets for the usual entities, and slices for the busy ones."""
    # An entity with `most` rows in all has at least half of them in parts where it has this many.
    often = most / 2 / parts.rdd.getNumPartitions()

    def count(part: History) -> _Counts:
        wanted = part.table[SLOT].to_numpy() >= 0
        keys = [_keys(features, grouping, part) for grouping in features.groupings]
        counts = (pd.Series(hashes).value_counts() for hashes in keys)
        return _Counts(
            len(wanted),
            part.time[wanted][[0, -1]] if wanted.any() else part.time[:0],
            int(wanted.sum()),
            [rows[rows >= often].to_dict() for rows in counts],
            [hashes[wanted] for hashes in keys if wanted.sum() <= most // 10],
        )

    counted = parts.each(count)
    times = np.concatenate([c.times for c in counted])
    start, end = int(times.min()), int(times.max())
    rows = sum(c.rows for c in counted)
    plans = []
    few = sum(own.wanted for own in counted) <= most // 10
    for number in range(len(features.groupings)):
        only = np.unique(np.concatenate([c.keys[number] for c in counted])) if few else None
        totals: Counter[int] = Counter()
        for own in counted:
            totals.update(own.common[number])
        slices = []
        finest = 1 + _SLICES_A_WINDOW * (end - start) // features.horizon
        for key, total in totals.items():
            if total > most / 2:
                tasks = min(1 + total // most, finest)
                cuts = [start + (end + 1 - start) * n // tasks for n in range(tasks + 1)]
                slices += [Slice(key, first, after - 1) for first, after in pairwise(cuts)]
        plans.append(Plan(features, number, start, end, -(-rows // most), slices, only))
    return plans


def _routed(plan: Plan, part: History) -> Iterator[tuple[int, History]]:
    """The part's rows that each of the plan's tasks needs, under the task's number."""
    features, grouping = plan.features, plan.features.groupings[plan.number]
    keys = _keys(features, grouping, part)
    labels = part.labels if grouping.labelled else part.labels[:0]
    part = replace(part, table=part.table[[*grouping.columns, SLOT]], labels=labels)

    usual = part.within(plan.start - features.horizon, plan.end)
    if plan.only is not None:
        usual &= pd.Series(keys).isin(plan.only).to_numpy()
    for task, (key, start, end) in enumerate(plan.slices, start=plan.buckets):
        own = keys == np.uint64(key)
        usual &= ~own
        rows = part.where(own & part.within(start - features.horizon, end))
        slot = rows.table[SLOT].where((start <= rows.time) & (rows.time <= end), -1)
        if len(slot):
            yield task, replace(rows, table=rows.table.assign(**{SLOT: slot}))
    yield from part.partition(np.where(usual, (keys % plan.buckets).astype(np.int64), -1))


def _compute_task(
    features: HistoryFeatures, parts: list[tuple[int, History]], most: int
) -> Iterator[Computed]:
    number, history = parts[0][0], History.joined([rows for _, rows in parts])
    parts.clear()
    grouping, slot = features.groupings[number], history.table[SLOT].to_numpy()
    codes = {n: features.codes(history.table[n])[0] for n in (*grouping.by, *grouping.others)}
    known = features.standing(history.labels, history.time, history.declined)
    group, widths = grouping.gather(history, known, slot, codes), features.spec.blocks()
    slots = np.sort(slot[slot >= 0])
    turn = np.where(group.slot >= 0, slots.searchsorted(group.slot), -1)
    for run in ranges(len(slots), most) if len(slots) else []:
        # A spare row and column make these strided like one machine's, which Numba has compiled.
        blocks = {
            key: np.zeros((len(run) + 1, len(widths[key]) + 1), np.float32)[:, :-1]
            for key in features.blocks(number)
        }
        group.slot = np.where((run.start <= turn) & (turn < run.stop), turn - run.start, -1)
        features.fill_one(number, group, blocks)
        yield Computed(slots[run.start : run.stop], {key: a[:-1] for key, a in blocks.items()})
