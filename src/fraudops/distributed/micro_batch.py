"""One batch of a stream: its files are typed, scored after the earlier ones, and kept as history.

Its outputs and the state that it leaves depend only on its input and on the state before it. So a
batch that Spark runs again after a restart counts once.
"""

import logging
import shutil
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fraudops.config.formats import Format
from fraudops.config.layout import read_json, write_json
from fraudops.config.settings import DAY, Roles, Strict, parse
from fraudops.decisions import policy
from fraudops.detector import context
from fraudops.distributed.cluster import Cluster
from fraudops.distributed.scoring import Reader, Scoring
from fraudops.errors import InputError
from fraudops.features.spec import FeatureSpec
from fraudops.ledger.history import LEAP, take_labels
from fraudops.ledger.store import Ledger
from fraudops.reading import schema
from fraudops.reading.cells import refuse
from fraudops.reading.files import pieces, write_table
from fraudops.registry.versions import Registry

FORMAT = Format("The stream", 1)
log = logging.getLogger(__name__)


class Stored(NamedTuple):
    """A file of typed transactions."""

    name: str
    rows: int
    middle: int  # its median time
    last: int  # when its last payment or label became known


class State(Strict):
    format: int = FORMAT.number
    history: tuple[Stored, ...] = ()
    spent: dict[int, int] = {}  # alerts, by the day's number


class MicroBatch:
    def __init__(self, cluster: Cluster, number: int) -> None:
        self._number, self._name, layout = number, f"{number:010d}", cluster.layout
        self._home, self._history = layout.stream, layout.stream / "history"
        for part in ("history", "scores", "alerts", "rejected"):
            (self._home / part).mkdir(exist_ok=True)
        champion = Registry.load(layout).require("champion").folder(layout)
        self._scoring = Scoring(cluster, champion, Ledger(layout.ledger), layout.settings())
        self._settings, self._spec = self._scoring.settings, self._scoring.manifest.spec

    def run(self, files: list[Path], keep_rejected: bool) -> None:
        before = self._state(self._number - 1)
        new = self._unseen(self._admit(files, keep_rejected), before.history)
        spent = Counter(before.spent)
        if new:
            spent.update(self._score(new, before))
        history = self._compacted([*before.history, *new]) if self._spec.roles.time else []
        if history:
            # Going by the middle row leaves room for late rows, and no wrong clock can move it far.
            middles, rows = zip(*((stored.middle, stored.rows) for stored in history), strict=True)
            middle = np.quantile(middles, 0.5, weights=rows, method="inverted_cdf")
            history = [s for s in history if s.last >= middle - self._spec.horizon - LEAP]
        after = State(history=tuple(history), spent=spent)
        write_json(self._state_path(self._number), after.model_dump(mode="json"))
        self._state_path(self._number - 2).unlink(missing_ok=True)
        needed = {stored.name for stored in (*before.history, *after.history)}
        for path in [path for path in self._history.iterdir() if path.name not in needed]:
            path.unlink()

    def _state_path(self, number: int) -> Path:
        return self._home / "state" / f"{number:010d}.json"

    def _state(self, number: int) -> State:
        stored = read_json(self._state_path(number)) if number >= 0 else {}
        return parse(State, stored, "The stream's state")

    def _admit(self, files: list[Path], keep_rejected: bool) -> list[Stored]:
        """A file that can't be scored is reported, and the stream goes on."""
        jobs, errors = [], {}
        for file in files:
            try:
                jobs += [(file, read) for read in pieces(file, self._settings.spark.partition_rows)]
            except InputError as error:
                errors[file] = error
        roles = self._settings.data
        store = partial(_store, self._scoring.ledger.kinds(roles), roles, self._spec)
        targets = [self._history / f"{self._name}-{n:05d}.parquet" for n in range(len(jobs))]
        work = [(read, target) for (_, read), target in zip(jobs, targets, strict=True)]
        done = list(zip(jobs, self._scoring.cluster.map(store, work), strict=True))
        errors |= {file: got for (file, _), got in done if isinstance(got, InputError)}
        for number, (file, problem) in enumerate(errors.items()):
            log.warning("%s was not scored. %s", file.name, problem)
            note = self._home / "rejected" / f"{self._name}-{number}.json"
            if keep_rejected:
                file = Path(shutil.copy(file, note.with_suffix(file.suffix)))
            write_json(note, {"file": str(file), "reason": str(problem)})
        stored = [got for (file, _), got in done if file not in errors]
        return [got for got in stored if isinstance(got, Stored) and got.rows]

    def _unseen(self, new: list[Stored], history: tuple[Stored, ...]) -> list[Stored]:
        """Without the transactions whose id has come before, as when a sender tries again."""
        if not (new and (name := self._settings.data.id)):
            return new
        cluster, folder = self._scoring.cluster, self._history

        def ids(stored: Stored) -> pd.Series:
            column = pd.read_parquet(folder / stored.name, columns=[name])[name]
            return pd.util.hash_pandas_object(column, index=False, categorize=False)

        fresh = np.concatenate(cluster.map(ids, new))
        seen = cluster.map(lambda stored: np.intersect1d(ids(stored), fresh), history)
        again = pd.Index(fresh).duplicated() | np.isin(fresh, np.concatenate([fresh[:0], *seen]))
        if not again.any():
            return new
        log.warning(f"{again.sum():,} rows repeat an earlier id, and are passed over.")
        masks = np.split(again, np.cumsum([stored.rows for stored in new])[:-1])
        return [
            _written(self._reader(stored)()[~mask], self._settings.data, folder / stored.name)
            for stored, mask in zip(new, masks, strict=True)
            if not mask.all()
        ]

    def _score(self, new: list[Stored], before: State) -> list[int]:
        """Write the scores and the ranked alerts. Returns each alert's day."""
        roles, costs, found = self._spec.roles, self._settings.policy, []
        readers = [self._reader(stored) for stored in new]
        earlier = [self._reader(stored) for stored in before.history if self._spec.has_history]

        def results() -> Iterator[pd.DataFrame]:
            scored = self._scoring(readers, earlier, before.spent)
            for result, read in zip(scored, readers, strict=True):
                facts = read()[list(filter(None, [roles.time, roles.amount, *roles.entities]))]
                found.append(
                    facts.join(result, suffixes=("_", ""))[result["decision"] != "approve"]
                )
                yield result

        write_table(results(), self._home / "scores" / f"{self._name}.parquet")
        alerts = pd.concat(found)
        stake = policy.at_stake(context.amounts(alerts, roles), costs)
        alerts = alerts.assign(expected_loss=alerts["fraud_probability"] * stake)
        ranked = alerts.sort_values("expected_loss", ascending=False, kind="stable")
        if len(ranked):
            ranked.insert(0, "rank", np.arange(1, len(ranked) + 1))
            write_table(ranked, self._home / "alerts" / f"{self._name}.csv")
        else:  # an earlier run of this batch, with another champion, may have had some
            (self._home / "alerts" / f"{self._name}.csv").unlink(missing_ok=True)
        rows = sum(stored.rows for stored in new)
        log.info(f"Batch {self._number}: {rows:,} rows, {len(ranked):,} alerts.")
        return (schema.event_times(alerts, roles) // DAY).tolist()

    def _reader(self, stored: Stored) -> Reader:
        return partial(pd.read_parquet, self._history / stored.name)

    def _compacted(self, history: list[Stored]) -> list[Stored]:
        """Neighbours are joined, so that many small batches don't become many small tasks."""
        runs: list[list[Stored]] = []
        for stored in history:
            room = runs and self._settings.spark.partition_rows - sum(s.rows for s in runs[-1])
            if room and stored.rows <= room:
                runs[-1].append(stored)
            else:
                runs.append([stored])
        for number, run in enumerate(runs):
            if len(run) > 1:
                retyped = partial(self._scoring.ledger.retyped, roles=self._settings.data)
                table = pd.concat(retyped(self._reader(stored)()) for stored in run)
                path = self._history / f"{self._name}-joined-{number:05d}.parquet"
                run[:] = [_written(table, self._settings.data, path)]
        return [run[0] for run in runs]


def _store(
    kinds: dict[str, schema.Kind], roles: Roles, spec: FeatureSpec, job: tuple[Reader, Path]
) -> Stored | InputError:
    """The ledger's other columns are kept where they can be: the next champion may read them."""
    needed = {*spec.kinds, *roles.special} - {roles.label, roles.label_time, roles.weight}
    try:
        raw = job[0]()
        needed |= {n for n in (roles.label, roles.label_time) if n and schema.find_column(n, raw)}
        table = schema.conform(raw, {n: k for n, k in kinds.items() if n in needed}, roles.notation)
        schema.event_times(table, roles)
        if roles.id:
            refuse(table[roles.id], table[roles.id].isna(), "is missing its id")
    except InputError as error:
        return error
    for name in (name for name in kinds if name not in (*needed, *roles.ignore)):
        try:
            table[name] = schema.conform(raw, {name: kinds[name]}, roles.notation)[name]
        except InputError:
            blank = pd.DataFrame({name: None}, raw.index, dtype="str")
            table[name] = schema.conform(blank, {name: kinds[name]})[name]
    return _written(table, roles, job[1])


def _written(table: pd.DataFrame, roles: Roles, path: Path) -> Stored:
    time, labels = schema.event_times(table, roles), take_labels(table, roles)[1]
    if not len(time):
        return Stored(path.name, 0, 0, 0)
    write_table(table, path)
    last = labels["known_at"].to_numpy().max(initial=time.max() + roles.delay)
    return Stored(path.name, len(time), int(np.median(time)), int(last))
