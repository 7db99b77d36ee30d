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
_LOOK_SECONDS, _RETRY_SECONDS = 0.25, 10
# The log goes into the ledger, and the past is built afresh without what has aged out, when this
# long has passed or this many decisions have been made.
_DRAIN_SECONDS, _DRAIN_DECISIONS = 3600, 100_000
_PATIENCE = 3  # seconds that a request waits for PostgreSQL, before it is decided without
_FEW = 20  # records that requests may be kept waiting for


class Reloader:
    """Loads a workspace's scorer, and then watches for changes until `stop`.

    Attributes:
        shadow: Whether the challenger scores too.
        scorer: Whose state is replaced at each change.
    """

    def __init__(self, layout: Layout, shadow: bool) -> None:
        self.layout, self.shadow = layout, shadow
        self._failure: str | None = None
        self._seen, self._drained_at, self._failed_at = self._stamp(), time.monotonic(), 0.0
        self._log, self._handed_over = DecisionLog.of(layout), False
        self._loader = Loader(layout, self._log)
        state = self._load(None)
        # Without ids, a payment is named by its number in the log, which no scorer can give alone.
        standby = Standby(layout) if self._log.db.is_shared and state.settings.data.id else None
        self.scorer = Scorer(DecisionLog.of(layout, _PATIENCE), state, standby)
        if self._log.db.is_shared:
            self._keep_in_touch()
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

    def _stamp(self) -> list[object]:
        """It changes with the ledger, the settings, the rules and the registry."""
        layout = self.layout
        paths = (layout.ledger, layout.root / "params.yaml", layout.rules, Registry.path(layout))
        found = (path.stat() for path in paths if path.exists())
        return [(stat.st_ino, stat.st_mtime_ns, stat.st_nlink) for stat in found]

    def _load(self, past: Past | None) -> State:
        def rehearsed(shadow: bool) -> State:
            state = self._loader.load(shadow, past)
            for live in filter(None, (state.champion, state.shadow)):
                _rehearse(live)
            for own in state.rules.features:  # a kernel may have yet to be compiled
                own.store.rehearse(own.builder.history, own.builder.start({}, np.zeros(1, int))[1])
            return state

        if self.shadow:
            try:
                return rehearsed(True)
            except Exception as error:  # a challenger must never hold the champion back
                log.warning("Can't score in shadow: %s", discreet(error))
        return rehearsed(False)

    def _watch(self) -> None:
        while not self._stopping.wait(_LOOK_SECONDS):
            try:
                self._log.db.checkpoint()
                if self._log.db.is_shared:
                    self._keep_in_touch()
                if not self.scorer.cut_off and self._look():
                    give_memory_back()
            except Exception as error:  # whatever went wrong, the old state goes on serving
                self._failure = discreet(error)
                self._failed_at, serving = time.monotonic(), self.scorer.state.champion.version
                log.warning(
                    "Can't update: %s. Version %d serves on.", self.problem, serving.version
                )

    def _keep_in_touch(self) -> None:
        """Find out whether PostgreSQL is there and, if so, hand it what it has missed."""
        scorer = self.scorer
        with suppress(DatabaseUnavailable):
            if scorer.cut_off:
                self._rejoin()
            while scorer.standby and (spool := scorer.standby.abandoned()):
                with closing(spool):
                    while not spool.hand_over(self._log, scorer.state.past.built):
                        scorer.keep_up()
        scorer.keep_up()

    def _rejoin(self) -> None:
        scorer = self.scorer
        with scorer.lock:
            if scorer.spool:
                scorer.spool.db.checkpoint()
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

    def _look(self) -> bool:
        """Take up whatever has changed, and say whether anything had."""
        old, now = self.scorer.state, time.monotonic()
        grown = old.past.watermark.decision - old.past.built.decision >= _DRAIN_DECISIONS
        if now - self._drained_at > (_RETRY_SECONDS if grown else _DRAIN_SECONDS):
            self._drain()
        stamp, retry = self._stamp(), now - self._failed_at > _RETRY_SECONDS
        # The log may have put a spool's payments in another order, or kept other answers to them.
        outdated = grown or self._handed_over
        if stamp == self._seen and not (retry and (outdated or self._failure)):
            return False
        self._seen = stamp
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
        while rebuilt and len(new.past.catch_up(self._log).decisions) > _FEW:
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


def _rehearse(live: LoadedDetector) -> None:
    """Prove that a detector scores and explains, and load whatever that takes, before it serves."""
    names = (*live.spec.numbers, *live.spec.dates, *live.spec.categories)
    features, blocks = live.builder.start({name: np.zeros(1) for name in names}, np.zeros(1, int))
    live.store.rehearse(live.builder.history, blocks)
    words = [[None] * len(live.spec.categories)]
    live.detector.explain(features, words)
    # Trees take one row in one way, and many in another.
    logits = [live.detector.logit(features[np.zeros(rows, int)]) for rows in (1, 100)]
    if not np.isfinite(np.concatenate(logits)).all():
        raise FraudopsError(f"version {live.version.version} gives no probability")
