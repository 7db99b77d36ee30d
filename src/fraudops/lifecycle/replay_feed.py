"""The real ledger's rows, fed to a replay's workspace as they would have come to it."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fraudops.config.layout import Layout
from fraudops.config.settings import Settings
from fraudops.decisions.rulebook import Rulebook
from fraudops.detector import rule_inputs
from fraudops.detector.detector import Detector
from fraudops.detector.scoring import Bookings, score_typed
from fraudops.ledger import decided
from fraudops.ledger.records import Records
from fraudops.ledger.store import Batch, Ledger
from fraudops.monitoring.observed import Observed
from fraudops.reading.schema import event_times
from fraudops.registry.versions import Version


class Decided(NamedTuple):
    """What a champion made of some rows."""

    numbers: np.ndarray  # the rows', in the real ledger
    probability: np.ndarray
    decision: np.ndarray


class Feed:
    """The rows of the real workspace at `layout`. `observed` is the monitor's view of them."""

    def __init__(self, layout: Layout, settings: Settings, observed: Observed) -> None:
        self._real, self._settings = Ledger(layout.ledger), settings
        roles, made = settings.data, self._real.derivation(settings.data)
        unread = [name for name in self._real.lapsed(roles) if name not in made.reads(made.made)]
        records = self._real.read(roles, [n for n in self._real.columns(roles) if n not in unread])
        self.rows = len(records)
        time = event_times(records.table, settings.data)
        # In the replay's ledger, nothing would show that these rows came from a broken feed.
        broken = observed.scores.history.arrival[observed.scores.faults.broken]
        sound = np.flatnonzero(~np.isin(records.arrival, broken))
        self._records = records.take(sound)
        self._time = time[sound]
        self._detector = lru_cache(1)(Detector.load)

    def begin(self, layout: Layout, start: int) -> None:
        """Make the workspace's ledger, of the rows up to that moment."""
        records = self._records.take(np.flatnonzero(self._time <= start))
        columns = {*records.table, *self._settings.data.outcomes}
        as_read = self._real.kinds(self._settings.data)
        kinds = {name: as_read[name] for name in self._real.stored_kinds if name in columns}
        side_tables = {name: self._real.side_table(name) for name in self._real.side_tables}
        header = self._real.header.model_copy(update={"columns": kinds, "format_1_batches": 0})
        Ledger.start(
            layout.ledger, header, replace(_numbered_from(0, records), side_tables=side_tables)
        )

    def decide_between(self, layout: Layout, champion: Version, after: int, until: int) -> Decided:
        """Decide the rows from `after` to `until`, and append them to the replay's ledger.

        The labels of those that the champion declines are held back, as they would have been. A
        payment that was really declined has no label, whatever is decided here. So it stays on
        record as it was, and so does an explored one that stands for it.
        """
        day = self._records.take(np.flatnonzero((after < self._time) & (self._time <= until)))
        if not len(day):
            return Decided(day.arrival, np.empty(0), np.empty(0, int))
        ledger, bookings = Ledger(layout.ledger), Bookings()
        detector = self._detector(champion.folder(layout))
        as_recorded = day.declined | (day.decisions["chance"] > 0)
        detector = detector.for_feed(self._settings.data)
        rulebook = Rulebook.of(layout, self._settings, ledger, detector.manifest.spec)
        table = day.table.join(rule_inputs.marked(day.table, rulebook.columns))
        results = score_typed(detector, table, ledger, rulebook, bookings)
        own = np.asarray(bookings.decided)
        hidden = decided.is_declined(own) & ~as_recorded
        labels = day.labels[~hidden[day.labels.row]]
        decisions = np.where(as_recorded, day.decisions, own)
        replayed = Records(day.table, labels, decisions, day.arrival)
        ledger.append(_numbered_from(ledger.rows, replayed))
        return Decided(day.arrival, results["fraud_probability"].to_numpy(), own["decision"])


def _numbered_from(first: int, records: Records) -> Batch:
    return Batch.of(replace(records, arrival=first + np.arange(len(records))))
