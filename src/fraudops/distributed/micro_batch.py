"""One batch of a stream: its files are typed, admitted as by `ingest`, scored, and recorded.

The decision log notes the stream's progress in the same commit as its decisions. So a batch that
Spark runs again after a restart counts once.
"""

import logging
import shutil
from collections import deque
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fraudops.config.layout import write_json
from fraudops.decisions.budget import Watched
from fraudops.decisions.rulebook import RunningRules
from fraudops.detector import context
from fraudops.detector.detector import Manifest
from fraudops.detector.scoring import Bookings
from fraudops.distributed import messages, recording
from fraudops.distributed.arrivals import Incoming
from fraudops.distributed.cluster import Cluster
from fraudops.distributed.scoring import Scoring
from fraudops.errors import InputError
from fraudops.ledger import admission, draining
from fraudops.ledger.admission import Admission
from fraudops.ledger.decision_log import DecisionLog
from fraudops.ledger.store import Ledger
from fraudops.reading import schema
from fraudops.reading.cards import NoKey
from fraudops.reading.files import ranges, read_table, write_table
from fraudops.registry.needs import needed_columns
from fraudops.registry.versions import Registry

log = logging.getLogger(__name__)


class _TypedFile(NamedTuple):
    source: Incoming
    table: pd.DataFrame  # typed
    has_payments: bool  # or only labels


class MicroBatch:
    """The batch of this `number`, in the stream that the decision log knows as `stream`."""

    def __init__(
        self, cluster: Cluster, record: DecisionLog, rules: RunningRules, stream: str, number: int
    ) -> None:
        self._rules = rules
        self._cluster, self._log, self._stream = cluster, record, stream
        self._layout, self._name = cluster.layout, f"{number:010d}"
        for part in ("scores", "alerts", "rejected"):
            (self._layout.stream / part).mkdir(exist_ok=True)
        self._settings = self._layout.settings()
        self._roles = roles = self._settings.data
        needed = needed_columns(self._layout, Ledger(self._layout.ledger), roles)
        self._needed = [name for name in needed if name != roles.weight]
        self._rejections = 0

    def run(self, files: list[Incoming]) -> None:
        """Files of payments that follow one another are taken together, as are those of labels."""
        arrivals = chain.from_iterable(map(self._read, files))
        for turn, (_, alike) in enumerate(groupby(arrivals, lambda arrival: arrival.has_payments)):
            name = f"{self._name}_{turn:04d}" if turn else self._name
            if name > self._log.progress(self._stream):
                files_in_turn, rejections = list(alike), self._rejections
                while not self._score_and_record(name, files_in_turn):
                    self._rejections = rejections  # the same notes are written again

    def _read(self, source: Incoming) -> list[_TypedFile]:
        try:
            return [self._typed(source)]
        except NoKey:
            raise
        except InputError as error:
            return self._split_or_reject(source, error)

    def _split_or_reject(self, source: Incoming, error: InputError) -> list[_TypedFile]:
        """A faulty file is refused whole. Messages are halved, until the faulty ones are alone."""
        if not (halves := messages.halves(source)):
            self._reject(source, f"It was not scored. {error}")
        return [arrival for half in halves for arrival in self._read(half)]

    def _typed(self, source: Incoming) -> _TypedFile:
        """Read and type a file. Optional columns are kept where possible, for the next champion."""
        roles, ledger = self._roles, Ledger(self._layout.ledger)
        made, kinds = ledger.derivation(roles), ledger.stored_kinds
        raw = read_table(source.file, roles.file_options)
        present = [n for n in kinds if schema.find_column(n, raw) and n != roles.decision]
        about_a_label = made.reads(filter(None, [roles.id, roles.label]))
        has_payments = roles.label not in made.possible(present) or bool(
            {*present} & {*self._needed} - {*about_a_label}
        )
        required = [*self._needed, *roles.of_payment] if has_payments else [roles.id]
        table = made.typed(
            raw,
            [name for name in required if name and name != roles.weight],
            [name for name in roles.special if name != roles.decision],
            roles.notation,
            ledger.lookups,
            as_stored=True,
        )
        if has_payments:
            schema.event_times(table, roles)
        for name in (name for name in present if name not in table):
            try:
                table[name] = schema.conform(raw, {name: kinds[name]}, roles.notation)[name]
            except InputError:
                blank = pd.DataFrame({name: None}, raw.index, dtype="str")
                table[name] = schema.conform(blank, {name: kinds[name]})[name]
        table = ledger.cards.hidden(table)
        if roles.weight and has_payments and roles.weight not in table:
            table[roles.weight] = 1.0
        return _TypedFile(source, table, has_payments)

    def _score_and_record(self, name: str, arrivals: list[_TypedFile]) -> bool:
        """Score and record these files, and say whether that is done.

        Scorers can't wait for Spark, so the day's limits are read outside the log's lock. If
        they have been used up meanwhile, nothing is recorded.
        """
        roles, stored = self._roles, Ledger(self._layout.ledger)
        pending = draining.pending(self._log, stored, roles)
        ledger = stored.including(pending.batch)
        table, admitted = self._admit(ledger, arrivals)
        if not admitted:
            return True
        # A retry is passed over. A payment that was only ingested is scored in its place.
        rows = np.sort(np.unique(admitted.numbers, return_index=True)[1])
        if not arrivals[0].has_payments:
            rows = rows[:0]
        if roles.id:
            sent = table[roles.id].iloc[rows]
            rows = rows[~sent.isin(list(self._log.find_all(sent))).to_numpy()]
        payments, booked = table.iloc[rows].reset_index(drop=True), Watched(self._log.bookings)
        bookings = Bookings(booked)
        results, good_declines = self._score(name, ledger, payments, bookings)

        # Without ids, the log could not tell that the ledger has a payment already.
        recorded = admitted.new[rows] | bool(roles.id)
        with self._log.transaction():
            if booked.is_outrun(bookings.made, self._settings.policy.alert_budget, good_declines):
                return False
            new_ids, drained = [], draining.drained(stored)
            if recorded.any():
                decided = np.asarray(bookings.decided)[recorded]
                named = recording.record(
                    self._log, roles, payments[recorded], results[recorded], decided, drained
                )
                new_ids = pd.Series(named, dtype="str")[admitted.new[rows][recorded]].tolist()
            recording.record_labels(self._log, pending, new_ids, admitted.batch.labels, drained)
            self._log.book(bookings.made, bookings.released)
            self._log.note_progress(self._stream, name)
        return True

    def _admit(
        self, ledger: Ledger, arrivals: list[_TypedFile]
    ) -> tuple[pd.DataFrame, Admission | None]:
        """The files as one table. What the ledger would refuse is reported, and left out."""
        try:
            table = pd.concat([arrival.table for arrival in arrivals], ignore_index=True)
            return table, admission.admit(ledger, table, self._roles, self._needed)
        except InputError:
            pass  # one by one, to find where the fault is
        sound: list[pd.DataFrame] = []
        admitted = None
        waiting = deque(arrivals)
        while waiting:
            source, own, _ = waiting.popleft()
            while len(own):
                try:
                    joined = pd.concat([*sound, own])
                    admitted = admission.admit(ledger, joined, self._roles, self._needed)
                except admission.ReusedId as error:
                    count = len(error.rows)
                    self._reject(source, f"{count:,} of its rows were not scored. {error}")
                    own = own[~np.isin(np.arange(len(own)), error.rows - sum(map(len, sound)))]
                    continue
                except InputError as error:
                    waiting.extendleft(reversed(self._split_or_reject(source, error)))
                else:
                    sound.append(own)
                break
        return pd.concat([table[:0], *sound], ignore_index=True), admitted

    def _score(
        self, name: str, ledger: Ledger, payments: pd.DataFrame, bookings: Bookings
    ) -> tuple[pd.DataFrame, float | None]:
        """Write the scores and the ranked alerts.

        Returns:
            The scores, and how many good payments a day may decline under this detector.
        """
        home, roles = self._layout.stream, self._roles
        for stale in (home / "scores" / f"{name}.parquet", home / "alerts" / f"{name}.csv"):
            stale.unlink(missing_ok=True)  # from a run of this batch that was cut short
        if payments.empty:
            return payments, None
        champion = Registry.load(self._layout).require("champion").folder(self._layout)
        parts = ranges(len(payments), self._settings.spark.partition_rows)
        readers = [payments[part.start : part.stop].copy for part in parts]
        spec = Manifest.load(champion, roles).spec
        rulebook = self._rules.rulebook(self._layout, self._settings, ledger, spec)
        self._log.note_policy(rulebook.version, rulebook.document)
        typed = roles.notation._replace(label_words=())  # the labels are 0 and 1 by now
        scoring = Scoring(self._cluster, champion, ledger, self._settings, rulebook, typed)
        results = pd.concat(scoring(readers, bookings), ignore_index=True)
        write_table(results, home / "scores" / f"{name}.parquet")

        facts = payments[list(filter(None, [roles.time, roles.amount, *roles.entities]))]
        alerts = facts.join(results, suffixes=("_", ""))[results["decision"] != "approve"]
        stake = rulebook.pricing.typical.at_stake(context.amounts(alerts, roles))
        alerts = alerts.assign(expected_loss=alerts["fraud_probability"] * stake)
        ranked = alerts.sort_values("expected_loss", ascending=False, kind="stable")
        if len(ranked):
            ranked.insert(0, "rank", np.arange(1, len(ranked) + 1))
            write_table(ranked, home / "alerts" / f"{name}.csv")
        log.info(f"Batch {int(self._name)}: {len(payments):,} rows, {len(ranked):,} alerts.")
        forecast = scoring.manifest.traffic.forecast(rulebook.policy, rulebook.pricing.typical)
        return results, forecast.good_declines

    def _reject(self, source: Incoming, reason: str) -> None:
        file = source.origin or source.file
        log.warning("%s: %s", file.name, reason)
        note = self._layout.stream / "rejected" / f"{self._name}-{self._rejections}.json"
        self._rejections += 1
        if not source.origin:
            file = Path(shutil.copy(file, note.with_suffix(file.suffix)))
        write_json(note, {"file": str(file), "reason": reason})
