"""Keeps a running scorer up to date with its workspace, from a thread of its own."""

import logging
import threading
import time
from contextlib import closing, suppress

import numpy as np

from fraudops.config.environment import give_memory_back
from fraudops.config.layout import Layout
from fraudops.errors import FraudopsError, discreet
from fraudops.ledger import draining
from fraudops.ledger.database import DatabaseUnavailable
from fraudops.ledger.decision_log import DecisionLog
from fraudops.registry.versions import Registry
from fraudops.serving.outage import Standby
from fraudops.serving.past import Past
from fraudops.serving.scorer import Scorer
from fraudops.serving.state import LoadedDetector, Loader, State

log = logging.getLogger(__name__)
_POLL_SECONDS, _RETRY_SECONDS = 0.25, 10
# The log goes into the ledger, and the past is built afresh without what has aged out, when this
# long has passed or this many decisions have been made.
_DRAIN_SECONDS, _DRAIN_DECISIONS = 3600, 100_000
_DATABASE_TIMEOUT = 3  # seconds that a request waits for PostgreSQL, before it is decided without
_MOST_LAG = 20  # decisions that a new state may lag by when it is swapped in


class Reloader:
    """Loads a workspace's scorer, and then watches for changes until `stop`.

    Attributes:
        shadow: Whether the challenger scores too.
        scorer: Whose state is replaced at each change.
    """

    def __init__(self, layout: Layout, shadow: bool) -> None:
        self.layout, self.shadow = layout, shadow
        self._failure: str | None = None
        self._seen, self._drained_at, self._failed_at = self._fingerprint(), time.monotonic(), 0.0
        self._log, self._handed_over = DecisionLog.of(layout), False
        self._loader = Loader(layout, self._log)
        state = self._load(None)
        # Without ids, a payment is named by its number in the log, which no scorer can give alone.
        standby = Standby(layout) if self._log.db.is_shared and state.settings.data.id else None
        self.scorer = Scorer(DecisionLog.of(layout, _DATABASE_TIMEOUT), state, standby)
        if self._log.db.is_shared:
            self._sync_shared_log()
        give_memory_back()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    @property
    def problem(self) -> str | None:
        """Why a change of the workspace is not in force."""
        return self._failure or self._loader.rules.problem

    def stop(self) -> None:
        """Stop watching, move the log into the ledger if that is free, and close the log."""
        self._stopping.set()
        self._thread.join()
        if not self.scorer.cut_off:
            self._drain()
        if self.scorer.spool:
            self.scorer.spool.close()
        self._log.close()
        self.scorer.log.close()

    def _fingerprint(self) -> list[object]:
        """A value that changes when the ledger, the settings, the rules or the registry do."""
        layout = self.layout
        paths = (layout.ledger, layout.root / "params.yaml", layout.rules, Registry.path(layout))
        found = (path.stat() for path in paths if path.exists())
        return [(stat.st_ino, stat.st_mtime_ns, stat.st_nlink) for stat in found]

    def _load(self, past: Past | None) -> State:
        def warmed_up(shadow: bool) -> State:
            state = self._loader.load(shadow, past)
            for loaded in filter(None, (state.champion, state.shadow)):
                _warm_up(loaded)
            for own in state.rules.features:  # a kernel may have yet to be compiled
                _, blocks = own.builder.start({}, np.zeros(1, int))
                own.store.rehearse(own.builder.history, blocks)
            return state

        if self.shadow:
            try:
                return warmed_up(True)
            except Exception as error:  # a challenger must never hold the champion back
                log.warning("Can't score in shadow: %s", discreet(error))
        return warmed_up(False)

    def _watch(self) -> None:
        while not self._stopping.wait(_POLL_SECONDS):
            try:
                if self._log.db.is_shared:
                    self._sync_shared_log()
                if not self.scorer.cut_off and self._reload_if_changed():
                    give_memory_back()
            except Exception as error:  # whatever went wrong, the old state goes on serving
                self._failure = discreet(error)
                self._failed_at = time.monotonic()
                serving = self.scorer.state.champion.version
                log.warning(
                    "Can't update: %s. Version %d serves on.", self.problem, serving.version
                )

    def _sync_shared_log(self) -> None:
        """Find out whether PostgreSQL is there and, if so, hand it what it has missed."""
        scorer = self.scorer
        with suppress(DatabaseUnavailable):
            if scorer.cut_off:
                self._reconnect()
            while scorer.standby and (spool := scorer.standby.abandoned()):
                with closing(spool):
                    while not spool.hand_over(self._log, scorer.state.past.built):
                        scorer.keep_up()
        scorer.keep_up()

    def _reconnect(self) -> None:
        scorer = self.scorer
        with scorer.log.transaction():  # no request uses this connection, or waits for this trial
            scorer.log.note_progress("scorers", "")  # a server that only reads is not back
        while scorer.cut_off:
            with scorer.lock:
                if scorer.standby and scorer.spool:
                    self._handed_over = True
                    if scorer.spool.hand_over(scorer.log, scorer.state.past.built):
                        scorer.standby.spool = None
                scorer.cut_off = bool(scorer.spool)
            time.sleep(0.01)  # for the requests that are waiting
        log.info("The decision log is back, and has all that was decided meanwhile.")

    def _reload_if_changed(self) -> bool:
        """Load a new state if the workspace has changed, and return whether one was loaded."""
        old, now = self.scorer.state, time.monotonic()
        grown = old.past.watermark.decision - old.past.built.decision >= _DRAIN_DECISIONS
        if now - self._drained_at > (_RETRY_SECONDS if grown else _DRAIN_SECONDS):
            self._drain()
        fingerprint = self._fingerprint()
        retry = now - self._failed_at > _RETRY_SECONDS
        # The log may have put a spool's payments in another order, or kept other answers to them.
        outdated = grown or self._handed_over
        if fingerprint == self._seen and not (retry and (outdated or self._failure)):
            return False
        self._seen = fingerprint
        stale = outdated or self.layout.batches() != len(old.past.ledger.batches)
        try:
            new = self._load(None if stale else old.past)
        except Exception:
            if stale:  # the past must stay current and bounded, whatever else is broken
                self._swap(self._loader.assemble(old.settings, old.detectors, None))
            raise
        self._swap(new)
        self._failure, self._handed_over = None, False
        if new.champion.version != old.champion.version:
            log.info("Serving version %d.", new.champion.version.version)
        return True

    def _swap(self, new: State) -> None:
        """The scorer catches up with the last few records itself, at its next request."""
        rebuilt = new.past is not self.scorer.state.past
        while rebuilt and len(new.past.catch_up(self._log).decisions) > _MOST_LAG:
            pass
        with self.scorer.lock:
            if rebuilt and self.scorer.spool:  # whose payments the new past lacks
                raise DatabaseUnavailable("PostgreSQL is away")
            self.scorer.state = new

    def _drain(self) -> None:
        self._drained_at = time.monotonic()
        try:
            with self.layout.writing():
                draining.drain(self.layout, self.scorer.state.settings.data)
        except Exception as error:  # the record is safe, and the next writer will move it
            log.info("The ledger gets the new decisions later: %s", discreet(error))


def _warm_up(loaded: LoadedDetector) -> None:
    """Prove that a detector scores and explains, and load whatever that takes, before it serves."""
    names = (*loaded.spec.numbers, *loaded.spec.dates, *loaded.spec.categories)
    features, blocks = loaded.builder.start({name: np.zeros(1) for name in names}, np.zeros(1, int))
    loaded.store.rehearse(loaded.builder.history, blocks)
    words = [[None] * len(loaded.spec.categories)]
    loaded.detector.explain(features, words)
    # Trees take one row in one way, and many in another.
    logits = [loaded.detector.logit(features[np.zeros(rows, int)]) for rows in (1, 100)]
    if not np.isfinite(np.concatenate(logits)).all():
        raise FraudopsError(f"version {loaded.version.version} gives no probability")
