"""The engine that runs on Spark."""

import logging
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from fraudops.config.fingerprint import fingerprint
from fraudops.config.layout import Layout
from fraudops.config.settings import Roles, SparkSettings
from fraudops.distributed import session
from fraudops.distributed.history import DistributedHistory
from fraudops.distributed.pieces import Pieces
from fraudops.distributed.shipping import Shipper
from fraudops.errors import InputError
from fraudops.ledger.history import History
from fraudops.ledger.store import Ledger
from fraudops.reading.files import ranges
from fraudops.tuning.engine import FITS_AT_ONCE, Engine

log = logging.getLogger(__name__)
_WAIT_SECONDS = 30  # seconds without an executor, before the user is told


class Cluster(Engine):
    """Runs work on Spark. Spark starts with the first work, so a stage without any needn't wait."""

    def __init__(self, master: str, layout: Layout, settings: SparkSettings) -> None:
        self.master, self.layout, self.settings = master, layout, settings
        self._open = ExitStack()

    @cached_property
    def spark(self) -> Any:
        log.info("Starting Spark on %s.", self.master)
        spark, ours = session.start(self.master, self.settings)
        if ours:
            self._open.callback(spark.stop)
        closed = threading.Event()
        self._open.callback(closed.set)
        if not self.master.startswith("local"):
            threading.Thread(
                target=_warn_without_executors, args=(spark.sparkContext, closed), daemon=True
            ).start()
        self._check_executor(spark.sparkContext)
        return spark

    @cached_property
    def _ship(self) -> Shipper:
        return Shipper(self._open.enter_context(self.layout.scratch()))

    def open(self) -> None:
        _ = self.spark

    def close(self) -> None:
        self._open.close()

    @property
    def threads(self) -> int:
        return int(self.spark.conf.get("spark.task.cpus", "1"))

    @property
    def width(self) -> int:
        return max(1, self.spark.sparkContext.defaultParallelism // self.threads)

    @property
    def trials_at_once(self) -> int:
        return self.settings.trials_at_once or -(-self.width // FITS_AT_ONCE)

    def distribute(self, items: Iterable[Any]) -> Pieces:
        """One piece for each item."""
        calls = [self._ship(partial(_itself, item)) for item in items]
        rdd = self.spark.sparkContext.parallelize(calls, max(len(calls), 1))
        return Pieces(rdd, self._ship).map(lambda call: call())

    def map[Result](self, work: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
        return self.distribute(items).each(work)

    def arrivals(self, ledger: Ledger, roles: Roles, columns: list[str] | None = None) -> Pieces:
        """The ledger's rows as pieces of `Records`, in the order in which they came."""
        kept, most = ledger.kept, self.settings.partition_rows
        runs = [kept[run.start : run.stop] for run in ranges(len(kept), most)]
        return self.distribute(runs).map(partial(ledger.read, roles, columns))

    def read(self, ledger: Ledger, roles: Roles) -> DistributedHistory:
        return DistributedHistory.of(
            self.arrivals(ledger, roles), roles, self.settings.partition_rows
        )

    def load(self, folder: Path, roles: Roles) -> DistributedHistory:
        parts = self.distribute(History.parts(folder)).map(partial(History.load, roles=roles))
        return DistributedHistory(parts, self.settings.partition_rows)

    def _check_executor(self, context: Any) -> None:
        """Wait for an executor, and see that it has this workspace and this code."""
        settings, code = self.layout.root / "params.yaml", "fraudops.distributed.scoring"
        probe = context.parallelize([0], 1).map(lambda _: (settings.exists(), fingerprint(code)))
        with session.explained(InputError, "An executor can't run fraudops"):
            ((sees, theirs),) = probe.collect()
        if not sees:
            raise InputError(f"Spark's executors must see the workspace at {self.layout.root}.")
        if theirs != fingerprint(code):
            raise InputError("Spark's executors have other versions of fraudops or its libraries.")


def _itself(item: Any) -> Any:
    return item


def _warn_without_executors(context: Any, closed: threading.Event) -> None:
    """Warn while a job has no executor. Spark itself would wait for ever, and say nothing."""
    tracker = context.statusTracker()
    while not closed.wait(_WAIT_SECONDS):
        if tracker.getActiveJobsIds() and len(tracker.getExecutorInfos()) < 2:  # one is the driver
            log.warning("Waiting for an executor. Has the cluster a worker with a free core?")
