"""`ingest`: a table goes into the ledger whole, or is set aside with the reason."""

import hashlib
import logging
import shutil
from pathlib import Path
from typing import Any

import pandas as pd

from fraudops.config.layout import Layout, read_json, timestamp, write_json
from fraudops.config.settings import Roles, Settings
from fraudops.errors import InputError
from fraudops.ledger import batch, decision_log, expectations, rejections
from fraudops.ledger.store import Ledger
from fraudops.reading import schema
from fraudops.reading.files import UNFINISHED, Source, read_table, settled
from fraudops.registry.versions import Registry

log = logging.getLogger(__name__)


def ingest(layout: Layout, source: Source) -> dict[str, Any]:
    settings = layout.settings()
    with layout.writing():
        decision_log.drain(layout, settings.data)
        delivery = _Delivery(layout, settings, source)
        try:
            return delivery.accept()
        except InputError as error:
            if isinstance(source, pd.DataFrame) or Path(source).exists():
                raise InputError(f"{error}\n{delivery.set_aside(error)}") from None
            raise


def ingest_inbox(layout: Layout) -> list[dict[str, Any]]:
    """Ingest the drop folder's files, oldest first, and move them out of it."""
    settings, results = layout.settings(), []
    inbox, done = layout.root / settings.schedule.inbox, layout.data / "ingested"
    with layout.writing():
        decision_log.drain(layout, settings.data)
        inbox.mkdir(parents=True, exist_ok=True)
        waiting = sorted(filter(_ready, inbox.iterdir()), key=lambda p: (p.stat().st_mtime, p))
        # Labels may be dropped before their transactions, so what fails gets a second turn.
        for last_turn in (False, True):
            for path in list(waiting):
                delivery = _Delivery(layout, settings, path)
                try:
                    results.append({"file": path.name, **delivery.accept()})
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


def _needed_columns(layout: Layout, ledger: Ledger, roles: Roles) -> list[str]:
    """What a new transaction must have: its roles, and what the live detectors read."""
    live = list(filter(None, Registry.load(layout).aliases.values()))
    read = [n for v in live for n in read_json(v.folder(layout) / "detector.json")["spec"]["kinds"]]
    if not live:
        read = [name for name in ledger.kinds(roles) if name not in roles.ignore]
    names = dict.fromkeys([*roles.special, *read])
    return [name for name in names if name not in (roles.label, roles.label_time)]


class _Delivery:
    def __init__(self, layout: Layout, settings: Settings, source: Source) -> None:
        self.layout, self.roles, self.source = layout, settings.data, source
        self.ledger, self.parts = Ledger(layout.ledger), ["transactions", "labels"]
        self.needed = _needed_columns(layout, self.ledger, self.roles)

    def accept(self) -> dict[str, Any]:
        ledger, roles, raw = self.ledger, self.roles, read_table(self.source)
        found = {name: schema.find_column(name, raw.columns) for name in ledger.stored_kinds}
        kinds = {name: kind for name, kind in ledger.stored_kinds.items() if found[name]}
        if kinds:
            self.parts = ["transactions" if sum(n in kinds for n in self.needed) > 1 else "labels"]
        table = schema.conform(raw, kinds, roles.notation)
        counts = dict.fromkeys(["transactions", "labels", "reversed", "decisions"], 0) | {
            "repeated": len(table)
        }
        digest = hashlib.sha256(str(list(kinds)).encode())
        digest.update(
            pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes() if kinds else b""
        )
        # A table that was no news must not become a reversal when it is sent again later.
        repeats = self.layout.data / "repeats.json"
        seen = read_json(repeats) if repeats.exists() else []
        if digest.hexdigest() not in [*seen, *(r.digest for r in ledger.batches.values())]:
            new = batch.against(ledger, table, roles, self.needed)
            if len(new.transactions):
                outcomes = expectations.validate(
                    table, self.layout.expectations, skip=ledger.stored_kinds.keys() - kinds.keys()
                )
                expectations.require_passed(outcomes)
            if len(new.transactions) or len(new.labels):
                ledger.append(new.transactions, new.labels, digest=digest.hexdigest())
            else:
                write_json(repeats, [*seen, digest.hexdigest()])
            counts = {
                "decisions": 0,
                "transactions": len(new.transactions),
                "labels": new.labels["row"].nunique(),
                "reversed": new.reversed,
                "repeated": new.repeated,
            }
        unknown = [name for name in raw.columns if name not in found.values()]
        return {**counts, "unknown_columns": unknown, "ledger_rows": ledger.rows}

    def set_aside(self, error: InputError) -> str:
        folder = rejections.keep(self.layout, self.ledger, self.source, error, self.parts)
        return f"Nothing was ingested. The batch is set aside in {folder}."
