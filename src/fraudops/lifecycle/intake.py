"""`ingest`: a table goes into the ledger whole, or is set aside with the reason."""

import hashlib
import logging
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fraudops.config.layout import Layout, read_json, timestamp, write_json
from fraudops.config.settings import Settings
from fraudops.errors import InputError
from fraudops.ledger import (
    admission,
    decided,
    decision_log,
    draining,
    identity,
    rejections,
    validation,
)
from fraudops.ledger.decision_log import Review
from fraudops.ledger.store import Batch, Ledger
from fraudops.reading import schema
from fraudops.reading.files import UNFINISHED, Source, read_table, settled
from fraudops.registry.needs import needed_columns

log = logging.getLogger(__name__)


def ingest(layout: Layout, source: Source) -> dict[str, Any]:
    settings = layout.settings()
    with layout.writing():
        draining.drain(layout, settings.data)
        delivery = _Delivery(layout, settings, source)
        try:
            return delivery.accept()
        except validation.BadRule:
            raise
        except InputError as error:
            if isinstance(source, pd.DataFrame) or Path(source).exists():
                raise InputError(f"{error}\n{delivery.set_aside(error)}") from None
            raise


def ingest_inbox(layout: Layout) -> list[dict[str, Any]]:
    """Ingest the drop folder's files, oldest first, and move them out of it."""
    settings, results = layout.settings(), []
    inbox, done = layout.root / settings.schedule.inbox, layout.data / "ingested"
    with layout.writing():
        draining.drain(layout, settings.data)
        inbox.mkdir(parents=True, exist_ok=True)
        waiting = sorted(filter(_ready, inbox.iterdir()), key=lambda p: (p.stat().st_mtime, p))
        # Labels may be dropped before their transactions, so what fails gets a second turn.
        for last_turn in (False, True):
            for path in list(waiting):
                delivery = _Delivery(layout, settings, path)
                try:
                    results.append({"file": path.name, **delivery.accept()})
                except validation.BadRule:
                    raise  # the files are not at fault, and stay in the inbox
                except InputError as error:
                    if not last_turn:
                        continue
                    log.warning("%s: %s\n%s", path.name, error, delivery.set_aside(error))
                    results.append({"file": path.name, "rejected": str(error)})
                    path.unlink()
                else:
                    done.mkdir(exist_ok=True)
                    shutil.move(path, done / f"{timestamp()[:19].replace(':', '')}-{path.name}")
                waiting.remove(path)
    return results


def _ready(path: Path) -> bool:
    named = not path.name.startswith((".", "~")) and path.suffix not in UNFINISHED
    return named and path.is_file() and settled(path)


class _Delivery:
    def __init__(self, layout: Layout, settings: Settings, source: Source) -> None:
        self.layout, self.settings, self.source = layout, settings, source
        self.ledger, self.parts = Ledger(layout.ledger), ["transactions", "labels"]
        self.needed = needed_columns(layout, self.ledger, settings.data)

    def accept(self) -> dict[str, Any]:
        ledger, roles, raw = self.ledger, self.settings.data, read_table(self.source)
        found = {name: schema.find_column(name, raw.columns) for name in ledger.stored_kinds}
        kinds = {name: kind for name, kind in ledger.stored_kinds.items() if found[name]}
        if kinds:
            self.parts = ["transactions" if sum(n in kinds for n in self.needed) > 1 else "labels"]
        table = schema.conform(raw, kinds, roles.notation)
        unknown = [name for name in raw.columns if name not in found.values()]
        decisions, used = self._decisions(raw[unknown])
        digest = hashlib.sha256(str(list(kinds)).encode())
        digest.update(
            pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes() if kinds else b""
        )
        digest.update(b"" if decisions is None else decisions["decision"].tobytes())
        counts = dict.fromkeys(["transactions", "labels", "reversed", "decisions"], 0)
        counts["repeated"] = len(table)
        # A table that was no news must not become a reversal when it is sent again later.
        repeats = self.layout.data / "repeats.json"
        seen = read_json(repeats) if repeats.exists() else []
        if digest.hexdigest() not in [*seen, *(r.digest for r in ledger.batches.values())]:
            news = admission.admit(ledger, table, roles, self.needed, decisions)
            batch = news.batch
            if news.new.any():
                skipped = ledger.stored_kinds.keys() - kinds.keys()
                distinct = table.iloc[np.sort(np.unique(news.numbers, return_index=True)[1])]
                rules = self.layout.expectations
                validation.require_passed(
                    validation.validate(distinct, rules, skipped, roles.entities)
                )
            if batch:
                self._book_reviews(batch)
                ledger.append(batch, digest=digest.hexdigest())
            else:
                write_json(repeats, [*seen, digest.hexdigest()])
            counts = {
                "transactions": len(batch.transactions),
                "labels": len(np.unique(batch.labels.row)),
                "reversed": news.reversals,
                "decisions": len(batch.decisions),
                "repeated": len(table) - len(batch.transactions),
            }
        unknown = [name for name in unknown if name not in used]
        return {**counts, "unknown_columns": unknown, "ledger_rows": ledger.rows}

    def _decisions(self, others: pd.DataFrame) -> tuple[np.ndarray | None, list[str]]:
        """From a column named `decision`, as `score` writes it; and the columns that it used."""
        decision, cause = (
            schema.find_column(name, others.columns) for name in ("decision", "cause")
        )
        if not decision:
            return None, []
        if not cause:
            return decided.parse(others[decision]), [decision]
        chance = self.settings.policy.exploration
        return decided.parse(others[decision], others[cause], chance), [decision, cause]

    def _book_reviews(self, batch: Batch) -> None:
        """Reviews that were decided elsewhere count against the budget too."""
        roles, reviewed = self.settings.data, batch.decisions["decision"] == decided.REVIEW
        if not (self.settings.policy.alert_budget and reviewed.any()):
            return
        table = self.ledger.including(batch).fetch(
            roles, roles.of_payment, batch.decided_rows[reviewed]
        )
        times = schema.event_times(table, roles).tolist()
        reviews = [
            Review(identity.key(row, roles, ()), time, row.get(roles.weight or "") or 1)
            for row, time in zip(draining.as_inputs(table), times, strict=True)
        ]
        with decision_log.opened(self.layout) as log, log.transaction():
            log.book(reviews)

    def set_aside(self, error: InputError) -> str:
        folder = rejections.keep(self.layout, self.ledger, self.source, error, self.parts)
        return f"Nothing was ingested. The batch is set aside in {folder}."
