"""One table on its way into the ledger: payments, labels, decisions or a side table's rows."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import TypedDict

import numpy as np
import pandas as pd

from fraudops.config.layout import Layout
from fraudops.config.settings import DAY, FileOptions, Query, Settings
from fraudops.errors import InputError
from fraudops.ledger import (
    clock,
    decided,
    rejections,
    unmatched,
)
from fraudops.ledger.index import Ids, Times
from fraudops.ledger.store import Batch, Ledger
from fraudops.lifecycle.cursors import Cursor
from fraudops.lifecycle.entry import Added, Entry, Typed, digest
from fraudops.reading import labelling, schema, side_tables
from fraudops.reading.files import Source, read_since
from fraudops.reading.pieces import Pieces
from fraudops.registry.needs import needed_columns
from fraudops.registry.versions import Registry

log = logging.getLogger(__name__)
# What `score` writes beside the id.
_OF_A_DECISION = (
    "decision",
    "cause",
    "policy_version",
    "fraud_probability",
    "model_version",
    "reasons",
    "rules",
    "expected_saving",
)


class Ingested(TypedDict):
    """What one table added to the ledger."""

    transactions: int
    labels: int
    reversed: int  # payments whose label changed
    decisions: int
    repeated: int  # rows that the ledger had already
    unmatched: int  # labels that are kept aside until their payments come
    side_table: str | None  # its name, if the table was one
    side_rows: int
    unknown_columns: list[str]
    ledger_rows: int  # afterwards


class Delivery:
    """Ingests one table, after telling which kind it is. Only for the workspace's writer."""

    def __init__(
        self, layout: Layout, settings: Settings, source: Source, options: FileOptions
    ) -> None:
        self.layout, self.settings, self.roles = layout, settings, settings.data
        self.source, self._options = source, options
        self.ledger = Ledger(layout.ledger)
        self.parts = ["transactions", "labels"]
        self.needed = needed_columns(layout, self.ledger, self.roles)
        self.is_kept = False
        if self.ledger.cards.columns:
            self.ledger.cards.require_key()

    def accept(self, labels: bool = False, only_side_table: bool = False) -> Ingested | None:
        """Take the table whole, or raise InputError and change nothing.

        Args:
            labels: Whether the user says that it is a list of chargebacks or labels.
            only_side_table: Whether to leave any other table for later, and return None.
        """
        cursor = None
        if isinstance(self.source, Query):
            cursor = Cursor(self.layout, self.source, self.roles)
            pieces = Pieces.of_table(read_since(self.source, cursor.since))
        else:
            pieces = Pieces.read(self.source, self._options)
        raw = pieces.sample
        side_table = None if labels else self._side_table(raw)
        if side_table:
            added = self._take_side_table(side_table, pieces.whole())
        elif only_side_table:
            return None
        elif cursor and raw.empty:
            added = Added()
        elif labels or self._lists_chargebacks(raw, pieces.rows):
            added = self._take_list(pieces.whole())
        else:
            added = self._take_table(pieces)
        if cursor:
            cursor.advance(raw)
        if not side_table:
            added.labels += self._take_waiting_labels()
        return Ingested(
            transactions=added.transactions,
            labels=added.labels,
            reversed=added.reversed,
            decisions=added.decisions,
            repeated=added.repeated,
            unmatched=added.unmatched,
            side_table=added.side_table,
            side_rows=added.side_rows,
            unknown_columns=added.unknown_columns,
            ledger_rows=self.ledger.rows,
        )

    def _lacking(self, raw: pd.DataFrame) -> list[str]:
        """The columns that it would need to hold payments."""
        return [name for name in self.needed if not schema.find_column(name, raw.columns)]

    def _side_table(self, raw: pd.DataFrame) -> str | None:
        roles = self.roles
        if not self._lacking(raw) or not (name := side_tables.recognise(raw.columns, roles)):
            return None
        # Payments that lack a column may have the key and a column of the table's too.
        own = [*roles.join[name].key.values(), *roles.join[name].columns]
        marks = filter(None, (roles.id, roles.amount, roles.label))
        of_payments = [mark for mark in marks if not schema.find_column(mark, own)]
        return None if any(schema.find_column(n, raw.columns) for n in of_payments) else name

    def _take_side_table(self, name: str, raw: pd.DataFrame) -> Added:
        ledger, roles = self.ledger, self.roles
        self.parts = ["side_tables"]
        time_kind = ledger.kinds(roles).get(roles.time or "", "date")
        sent = side_tables.typed(raw, roles.join[name], roles, time_kind)
        sent = side_tables.hidden(sent, name, roles.join[name], ledger.cards)
        times = Times(ledger, roles).newest
        # The newest payment, unless it lies so far ahead that it would hold the rows back.
        now = int(times[times <= clock.present(times) + DAY].max())
        rows, late = side_tables.update(ledger.side_table(name), sent, now)
        if late:
            log.warning(
                f"{late:,} rows of {name} are dated before the ledger's newest payment. They hold "
                "only for later payments, as the earlier ones were made without them."
            )
        if len(rows):
            ledger.append(Batch.for_side_table(name, rows), digest=digest(rows))
        return Added(side_table=name, side_rows=len(rows), repeated=len(raw) - len(rows))

    def _lists_chargebacks(self, raw: pd.DataFrame, rows: int) -> bool:
        """Each row of such a list is taken for a fraud, so its names must leave no doubt."""
        roles = self.roles
        if not (roles.id and self._lacking(raw) and schema.find_column(roles.id, raw.columns)):
            return False
        own = [n for n in raw.columns if not schema.find_column(n, self.ledger.stored_kinds)]
        if schema.find_column("decision", own) or schema.find_column(roles.decision or "", raw):
            return False
        dated = any(labelling.dates_a_label(raw[name]) for name in own)
        if schema.find_column(roles.label, raw.columns):
            return dated and len(self._lacking(raw)) == len(self.needed) - 1
        if roles.label_time and schema.find_column(roles.label_time, raw.columns):
            dated |= self.ledger.header.only_frauds_dated or roles.unlabelled == "legitimate"
        named = isinstance(self.source, str | Path) and labelling.names_chargebacks(self.source)
        return (dated or named) and rows < self.ledger.rows / 2

    def _take_list(self, raw: pd.DataFrame) -> Added:
        roles = self.roles
        self.parts = ["labels"]
        if not roles.id:
            raise InputError("A list of labels needs the payments' id, and this ledger has none.")
        own = labelling.describe_file(raw, roles.id, roles.label, roles.label_time)
        own = own if roles.time else own._replace(time=None)
        time_kind = self.ledger.kinds(roles).get(roles.time or "", "date")
        labels = unmatched.dated(labelling.read_file(raw, own, roles.notation, time_kind), roles)
        labels["id"] = self.ledger.cards.column(labels["id"], roles.id)
        added = self._take_typed([Typed(unmatched.for_admission(labels, roles))])
        added.unknown_columns = [name for name in raw.columns if name not in own]
        return added

    def _take_table(self, pieces: Pieces) -> Added:
        raw = pieces.sample
        ledger, roles, made = self.ledger, self.roles, self.ledger.derivation(self.roles)
        unknown = [n for n in raw.columns if not schema.find_column(n, ledger.stored_kinds)]
        if len(unknown) < len(raw.columns):
            present = len(self.needed) - len(self._lacking(raw))
            self.parts = ["transactions" if present > 1 else "labels"]
        of_decisions = _decision_columns(raw, unknown)

        def typed(piece: pd.DataFrame) -> pd.DataFrame:
            table = made.typed(
                piece, [], made.kinds, roles.notation, ledger.lookups, as_stored=True
            )
            says_nothing = (
                not of_decisions and roles.label not in table and roles.decision not in table
            )
            if says_nothing and (lacking := ", ".join(self._lacking(raw))):
                problem = f"The table lacks these columns: {lacking}."
                if roles.id in table:
                    problem += " If each row is a chargeback, say so with `ingest --labels`."
                raise InputError(problem)
            return table

        added = self._take_typed(
            Typed(table, self._decisions(piece, of_decisions)) for piece, table in pieces.map(typed)
        )
        added.unknown_columns = [name for name in unknown if name not in of_decisions.values()]
        return added

    def _take_typed(self, pieces: Iterable[Typed]) -> Added:
        try:
            return Entry(self.layout, self.settings, self.ledger, self.needed).make(pieces)
        except InputError:
            self.ledger = Ledger(self.layout.ledger)  # without the pieces that had passed
            raise

    def _take_waiting_labels(self) -> int:
        """Ingest the unmatched labels whose payments have now arrived, and count them."""
        waiting = unmatched.load(self.layout)
        if waiting.empty:
            return 0
        ready = Ids(self.ledger, self.roles).find(waiting["id"]) >= 0
        if not ready.any():
            return 0
        added = self._take_typed([Typed(unmatched.for_admission(waiting[ready], self.roles))])
        unmatched.save(self.layout, waiting[~ready])
        return added.labels

    def _decisions(self, raw: pd.DataFrame, columns: dict[str, str]) -> np.ndarray | None:
        if not columns:
            return None
        given = {name: raw[own] for name, own in columns.items()}
        return decided.parse(
            given["decision"],
            given.get("cause"),
            self._explored_share() if "cause" in given else 0,
            given.get("policy_version"),
        )

    def _explored_share(self) -> float:
        """Of the champion's would-be declines. A tight budget makes it less than the policy's."""
        policy, champion = self.settings.policy, Registry.load(self.layout).find("champion")
        if not (champion and policy.alert_budget):
            return policy.exploration
        # Loading these takes longer than most ingests.
        from fraudops.decisions.pricing import Pricing
        from fraudops.detector.detector import Manifest

        traffic = Manifest.load(champion.folder(self.layout)).traffic
        return traffic.forecast(policy, Pricing.of(self.settings, self.ledger).typical).exploration

    def set_aside(self, error: InputError) -> str:
        """Copy the rejected batch to data/rejected/, and return a message for the user.

        Afterwards, `is_kept` says whether its rows could be copied.
        """
        folder = rejections.keep(
            self.layout, self.ledger, self.source, self._options, error, self.parts
        )
        self.is_kept = any((folder / "batch").iterdir())
        if not (self.is_kept or isinstance(self.source, Query)):
            return "Nothing was ingested. No copy is kept, as it may hold card numbers."
        return f"Nothing was ingested. The batch is set aside in {folder}."


def _decision_columns(raw: pd.DataFrame, unknown: list[str]) -> dict[str, str]:
    """The table's names for the columns that `score` writes, if it has `decision` among them."""
    found = {name: schema.find_column(name, unknown) for name in _OF_A_DECISION}
    if found["cause"]:  # the ledger may have a column of that name, from another system
        found["decision"] = schema.find_column("decision", raw.columns)
    return {name: own for name, own in found.items() if own} if found["decision"] else {}
