"""Scoring on the executors. The driver holds the alerts, and one piece of the result at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from fraudops.config.settings import Policy, Settings
from fraudops.decisions import policy
from fraudops.detector import context
from fraudops.detector.detector import Detector, Manifest
from fraudops.distributed import features
from fraudops.distributed.cluster import Cluster
from fraudops.distributed.features import Computed
from fraudops.distributed.matching import Matching
from fraudops.distributed.pieces import Pieces
from fraudops.distributed.spread import Spread
from fraudops.errors import InputError
from fraudops.features.matrix import Builder
from fraudops.features.spec import FeatureSpec
from fraudops.ledger.store import Ledger
from fraudops.reading.schema import event_times

Reader = Callable[[], pd.DataFrame]
_detector = lru_cache(1)(Detector.load)  # a registered detector's folder never changes


class _Survey(NamedTuple):
    rows: int
    times: list[int]  # the first and the last, if it has rows
    identity: tuple[str, ...]


@dataclass(frozen=True)
class Scoring:
    cluster: Cluster
    folder: Path  # the detector's
    ledger: Ledger
    settings: Settings

    @property
    def manifest(self) -> Manifest:
        return Manifest.load(self.folder)

    def __call__(
        self,
        readers: Sequence[Reader],
        earlier: Sequence[Reader] = (),
        spent: Mapping[int, int] | None = None,
    ) -> Iterator[pd.DataFrame]:
        """What `Detector.score` gives, a piece for each reader. `earlier` rows are only history."""
        manifest, costs, first = self.manifest, self.settings.policy, len(earlier)
        spec, notation = manifest.spec, self.settings.data.notation
        typing = partial(context.typed, spec=spec, ledger=self.ledger, notation=notation)
        with ExitStack() as stack:
            jobs = self.cluster.deal(enumerate([*earlier, *readers]))
            typed = stack.enter_context(jobs.map(lambda job: (job[0], typing(job[1]()))).kept())
            surveys = typed.each(lambda piece: _survey(spec, piece[1]))
            if len({survey.identity for survey in surveys}) > 1:
                raise InputError(f"Only some of the files have the column {spec.roles.id!r}.")
            edges = [0, *accumulate(survey.rows for survey in surveys)]

            work = typed.flat_map(lambda piece: [(piece[0] - first, piece[1])][: piece[0] >= first])
            if spec.has_history and edges[-1] > edges[first]:
                placed = typed.map(lambda piece: (edges[piece[0]], piece[1]))
                rows = stack.enter_context(
                    self._matched(spec, placed, surveys, edges[first]).kept()
                )
                most = self.settings.spark.partition_rows
                computed = features.compute(spec, Spread.of(rows, spec.roles, most).pieces, most)
                work += computed.flat_map(partial(_homeward, edges[first:]))
            answers = work.shuffled(len(readers)).map(partial(_answer, self.folder, costs))
            alerts = stack.enter_context(answers.kept()).each(lambda answer: answer[1])

            # A day's budget is spent in time order, whichever pieces its alerts are in.
            every = pd.concat(alerts)
            probability, amount, time = (every[name].to_numpy() for name in every)
            final = policy.decide(probability, amount, time, costs, manifest.traffic, spent)
            ends = pairwise([0, *accumulate(map(len, alerts))])
            for (start, end), (result, own) in zip(ends, answers, strict=True):
                refused = own.index[final[start:end] == policy.APPROVE]
                result.loc[refused, ["decision", "reasons"]] = ["approve", ""]
                yield result

    def _matched(
        self, spec: FeatureSpec, tables: Pieces, surveys: list[_Survey], first_wanted: int
    ) -> Pieces:
        times = [time for survey in surveys for time in survey.times]
        rows = self.ledger.rows + sum(survey.rows for survey in surveys)
        matching = Matching(
            spec,
            context.ledger_columns(spec, surveys[0].identity),
            self.ledger.rows,
            first_wanted,
            (min(times), max(times)),
            -(-rows // self.settings.spark.partition_rows),
        )
        return matching(self.cluster.arrivals(self.ledger, spec.roles, matching.columns), tables)


def _survey(spec: FeatureSpec, table: pd.DataFrame) -> _Survey:
    time = event_times(table, spec.roles)
    times = [int(time.min()), int(time.max())] if len(time) else []
    return _Survey(len(table), times, tuple(context.identity(spec, table.columns)))


def _homeward(edges: list[int], computed: Computed) -> Iterator[tuple[int, Computed]]:
    """To each piece of the table, the features of its own rows."""
    for number, (first, last) in enumerate(pairwise(computed.slots.searchsorted(edges))):
        if first < last:
            blocks = {key: values[first:last] for key, values in computed.blocks.items()}
            yield number, Computed(computed.slots[first:last] - edges[number], blocks)


def _answer(folder: Path, costs: Policy, got: list[Any]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The result without a budget, and its alerts' probabilities, amounts and times."""
    detector = _detector(folder)
    spec, table = detector.manifest.spec, next(p for p in got if isinstance(p, pd.DataFrame))
    built, blocks = Builder(spec).begin(table, time := event_times(table, spec.roles))
    while got:
        if isinstance(piece := got.pop(), Computed):
            piece.fill(blocks)
    unbounded = costs.model_copy(update={"alert_budget": None})
    result = detector.answer(table, built, unbounded).reset_index(drop=True)
    facts = result[["fraud_probability"]].assign(
        amount=context.amounts(table, spec.roles), time=time
    )
    return result, facts[result["decision"] != "approve"]
