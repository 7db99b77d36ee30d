"""`ingest`: a table goes into the ledger whole, or is set aside with the reason."""

import logging
from itertools import chain, count
from pathlib import Path
from typing import Any

import pandas as pd

from fraudops.config.layout import Layout, timestamp
from fraudops.config.settings import FileOptions
from fraudops.errors import InputError
from fraudops.ledger import draining, validation
from fraudops.lifecycle import card_migration, retention
from fraudops.lifecycle.delivery import Delivery, Ingested
from fraudops.reading import card_files
from fraudops.reading.cards import NoKey
from fraudops.reading.files import UNFINISHED, Source, settled

log = logging.getLogger(__name__)


def ingest(layout: Layout, source: Source, options: FileOptions, labels: bool) -> Ingested:
    """Add one table to the ledger, and say what it added."""
    settings = layout.settings()
    with layout.writing():
        card_migration.migrate(layout)
        draining.drain(layout, settings.data)
        delivery = Delivery(layout, settings, source, options)
        try:
            added = delivery.accept(labels)
        except validation.BadRule, NoKey:
            raise
        except InputError as error:
            is_file = isinstance(source, str | Path) and Path(source).exists()
            if is_file or isinstance(source, pd.DataFrame):
                raise InputError(f"{error}\n{delivery.set_aside(error)}") from None
            raise
        retention.apply(layout, settings)
    assert added is not None  # only `only_side_table` leaves a table for later
    return added


def ingest_inbox(layout: Layout) -> list[dict[str, Any]]:
    """Ingest the queries in params.yaml, and the drop folder's files, which are moved out of it."""
    settings, results = layout.settings(), []
    inbox, done = layout.root / settings.schedule.inbox, layout.data / "ingested"
    with layout.writing():
        card_migration.migrate(layout)
        draining.drain(layout, settings.data)
        inbox.mkdir(parents=True, exist_ok=True)
        files = sorted(filter(_ready, inbox.iterdir()), key=lambda p: (p.stat().st_mtime, p))
        waiting: dict[str, Source] = {
            f"database {n}": q for n, q in enumerate(settings.databases, 1)
        }
        waiting |= {path.name: path for path in files}
        as_listed = {path: _size_and_time(path) for path in files}
        # Side tables go before the payments that should see them. Labels may come before their
        # payments, so what fails gets another turn.
        turns = ["side tables", "first", "last"] if settings.data.join else ["first", "last"]
        for turn in turns:
            for name, source in list(waiting.items()):
                delivery = Delivery(layout, settings, source, settings.data.file_options)
                try:
                    if not (added := delivery.accept(only_side_table=turn == "side tables")):
                        continue
                    results.append({"file": name, **added})
                except validation.BadRule, NoKey:
                    raise  # the files are not at fault, and stay in the inbox
                except InputError as error:
                    if turn != "last":
                        continue
                    log.warning("%s: %s\n%s", name, error, delivery.set_aside(error))
                    results.append({"file": name, "rejected": str(error)})
                    if isinstance(source, Path) and _size_and_time(source) == as_listed[source]:
                        _clear(source, delivery.is_kept, "rejected")
                else:
                    if isinstance(source, Path):
                        done.mkdir(exist_ok=True)
                        kept = done / f"{timestamp()[:19].replace(':', '')}-{name}"
                        cards, options = delivery.ledger.cards, settings.data.file_options
                        is_kept = bool(card_files.copy(source, kept, cards, options))
                        if _size_and_time(source) == as_listed[source]:
                            _clear(source, is_kept, "ingested")
                del waiting[name]
        retention.apply(layout, settings)
    return results


def _clear(path: Path, is_kept: bool, outcome: str) -> None:
    """Delete an inbox's file. If it is the only copy, give it a name that is passed over."""
    if is_kept:
        path.unlink()
        return
    numbered = (f".{outcome}-{number}-{path.name}" for number in count(2))
    names = map(path.with_name, chain([f".{outcome}-{path.name}"], numbered))
    left = path.rename(next(name for name in names if not name.exists()))
    log.warning("%s may hold card numbers, and no copy of it is kept. Take it away.", left)


def _size_and_time(path: Path) -> tuple[int, int]:
    """A file whose sender changes these while it is ingested stays for the next time."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _ready(path: Path) -> bool:
    named = not path.name.startswith((".", "~")) and path.suffix not in UNFINISHED
    return named and path.is_file() and settled(path)
