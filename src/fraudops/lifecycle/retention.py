"""Dropping the oldest payments, if params.yaml sets a `retention`."""

import logging

from fraudops.config.layout import Layout
from fraudops.config.settings import DAY, Settings, duration
from fraudops.ledger import clock, segments, windows
from fraudops.ledger.batch import Batch
from fraudops.ledger.index import Times, forget
from fraudops.ledger.store import Ledger
from fraudops.registry.versions import Registry

log = logging.getLogger(__name__)
_CHARGEBACKS = 180 * DAY  # how long after a payment one may still come


def apply(layout: Layout, settings: Settings) -> None:
    """Rows go a segment at a time, oldest first. Only the workspace's writer may call this."""
    roles, registry = settings.data, Registry.load(layout)
    # What a first detector will need isn't known yet.
    if not (settings.retention and roles.time and registry.champion):
        return
    ledger = Ledger(layout.ledger)
    segments.drop(ledger.folder, ledger.files.dropped)  # in case the last time was cut short
    times = Times(ledger, roles)
    now = min(clock.present(times.newest), clock.fixed(roles) or clock.present(times.newest))
    start = now - max(duration(settings.retention), _CHARGEBACKS + roles.delay)
    if not _droppable(ledger, settings, start):
        return
    from fraudops.monitoring.scope import Scope  # slow to load, and seldom needed

    previous = registry.find(registry.changes[-1].previous)  # which `rollback` would restore
    in_use = {version for version in (*registry.aliases.values(), previous) if version}
    start = min(start, Scope.of(layout, settings, ledger, in_use).start)
    if through := _droppable(ledger, settings, start):
        before = len(ledger.kept)
        ledger.append(Batch.empty(), dropped=through)
        forget(ledger)
        log.info(f"Dropped the ledger's oldest {before - len(ledger.kept):,} payments.")


def _droppable(ledger: Ledger, settings: Settings, start: int) -> int:
    """The last batch that can go with all before it, if nothing from `start` on may; or 0."""
    needed = windows.first_row(ledger, settings.data, start)
    rows_through = ledger.files.starts("transactions")
    ends = (
        batch for batch in ledger.files.ends if ledger.kept.start < rows_through[batch] <= needed
    )
    return max(ends, default=0)
