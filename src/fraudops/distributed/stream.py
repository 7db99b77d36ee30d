"""Structured Streaming: from the source in params.yaml to batches of files, each scored once."""

import logging
import os
import shutil
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fraudops.config.layout import Layout
from fraudops.config.settings import SECOND, duration
from fraudops.decisions.rulebook import RunningRules
from fraudops.distributed import messages, stream_format
from fraudops.distributed.arrivals import Arrivals, Incoming
from fraudops.distributed.cluster import Cluster
from fraudops.distributed.micro_batch import MicroBatch
from fraudops.distributed.session import explained
from fraudops.errors import FraudopsError, InputError, unknown
from fraudops.ledger import draining
from fraudops.ledger.decision_log import DecisionLog, opened
from fraudops.ledger.store import Ledger
from fraudops.reading import card_files
from fraudops.registry.versions import Registry

log = logging.getLogger(__name__)
_DRAIN_DECISIONS = 20_000  # each batch reads those that have not reached the ledger
_FILE = "path string, modificationTime timestamp, length long, content binary"
_FILE_OPTIONS = ("path", "pathGlobFilter", "maxFilesPerTrigger")


def stream(cluster: Cluster, once: bool) -> None:
    """Score the source in params.yaml until a signal stops it or, `once`, until it has no more."""
    layout = cluster.layout
    Registry.load(layout).require("champion")
    if (cards := Ledger(layout.ledger).cards).columns:
        cards.require_key()
    if (layout.stream / "scores").exists() and not (layout.stream / "checkpoint").exists():
        raise InputError(
            f"The stream's checkpoint is gone. Move {layout.stream} away to start anew."
        )
    layout.local.mkdir(exist_ok=True)
    try:
        with FileLock(layout.local / "stream.lock", timeout=1), opened(layout) as record:
            stream_format.migrate(layout, record)
            try:
                _run_query(cluster, record, once)
            finally:
                draining.drain_if_free(layout, layout.settings().data)
    except Timeout:
        raise FraudopsError("This workspace's stream is running already.") from None


def _run_query(cluster: Cluster, record: DecisionLog, once: bool) -> None:
    layout, source = cluster.layout, cluster.layout.settings().stream
    options: dict[str, Any] = dict(source.options)
    if "://" not in str(options.get("path", "://")):
        options["path"] = f"file:{layout.root / Path(options['path']).expanduser()}"
    is_folder = str(options.get("path")).startswith("file:")
    folder = os.path.normpath(options["path"].removeprefix("file:")) if is_folder else None
    arrivals = _arrivals(layout, folder, options) if source.format == "files" else None
    first = stream_format.first_batch(layout, str(arrivals.tickets) if arrivals else folder)
    batches = _Batches(cluster, record, arrivals, first)
    logging.getLogger("py4j").setLevel(logging.CRITICAL)  # it would log failures with a traceback

    reader, every = cluster.spark.readStream, duration(source.every) / SECOND
    with explained(InputError, "params.yaml: stream"):
        if arrivals:
            arrivals.collect(patiently=once)
            # By default, Spark passes over a file that is a week older than the newest.
            reader = reader.format("binaryFile").schema(_FILE).option("maxFileAge", "36500d")
            if "maxFilesPerTrigger" in options:
                reader = reader.option("maxFilesPerTrigger", 1)  # a ticket stands for that many
            arriving = reader.load(f"file:{arrivals.tickets}").select("path")
        else:
            if source.format == "kafka":  # by default, Spark passes over what is waiting
                reader = reader.option("startingOffsets", "earliest")
            reader = reader.schema(options.pop("schema")) if "schema" in options else reader
            arriving = reader.format(source.format).options(**options).load()
        writer = (
            arriving.writeStream.foreachBatch(batches.handle)
            .option("checkpointLocation", f"file:{layout.stream}/checkpoint")
            .trigger(
                **({"availableNow": True} if once else {"processingTime": f"{every:f} seconds"})
            )
        )
    with _interrupts_deferred(batches.stopping):
        with explained(InputError, "params.yaml: stream"):
            query = writer.start()
        log.info("Scoring what arrives. Alerts go to %s.", layout.stream / "alerts")
        try:
            _await_query(query, batches, None if once else arrivals, every)
        finally:
            # Spark reports a batch that it interrupts with pages of Java, so it is left to end.
            batches.stopping.set()
            while query.isActive and query.status["isTriggerActive"]:
                time.sleep(0.05)
            query.stop()


def _arrivals(layout: Layout, folder: str | None, options: dict[str, Any]) -> Arrivals:
    if not folder:
        raise InputError("params.yaml: stream.options.path must name a folder.")
    if misspelt := options.keys() - {*_FILE_OPTIONS}:
        raise unknown("option in params.yaml, for a stream of files,", min(misspelt), _FILE_OPTIONS)
    most = str(options.get("maxFilesPerTrigger", 0))
    if not most.isdecimal():
        raise InputError("params.yaml: stream.options.maxFilesPerTrigger must be a whole number.")
    cards, form = Ledger(layout.ledger).cards, layout.settings().data.file_options
    copy = partial(card_files.copy, cards=cards, options=form, original_stays=True)
    pattern = options.get("pathGlobFilter", "*")
    arrivals = Arrivals(Path(folder), layout.stream, pattern, int(most), copy)
    arrivals.pass_over(stream_format.read_by_spark(layout, Path(folder)))
    return arrivals


class _Batches:
    """Takes each batch that Spark offers, on a thread of Spark's."""

    def __init__(
        self, cluster: Cluster, record: DecisionLog, arrivals: Arrivals | None, first: int
    ) -> None:
        self._cluster, self._record, self._arrivals, self._first = cluster, record, arrivals, first
        self._rules, self.stopping = RunningRules(), threading.Event()
        self.failure: Exception | None = None  # Spark would hand it back as text

    def handle(self, rows: Any, number: int) -> None:
        if self.stopping.is_set():
            raise FraudopsError("The stream is stopping.")  # so the batch is offered again
        try:
            if self._arrivals:
                tickets = [Path(row.path).name for row in rows.collect()]
                self._run(self._arrivals.named_by(tickets), number)
                self._arrivals.finish(tickets)
            else:
                landing = self._cluster.layout.stream / "landing"
                cards = Ledger(self._cluster.layout.ledger).cards
                self._run(messages.landed(rows, landing, cards), number)
                shutil.rmtree(landing, ignore_errors=True)
        except Exception as error:
            self.failure = error
            raise

    def _run(self, files: list[Incoming], number: int) -> None:
        layout, record = self._cluster.layout, self._record
        name = stream_format.stream_id(layout)
        MicroBatch(self._cluster, record, self._rules, name, self._first + number).run(files)
        waiting = record.last().decision - draining.drained(Ledger(layout.ledger)).decision
        if waiting >= _DRAIN_DECISIONS:
            draining.drain_if_free(layout, layout.settings().data)


def _await_query(query: Any, batches: _Batches, arrivals: Arrivals | None, every: float) -> None:
    """Until the query ends or the user stops it. Meanwhile, it looks for files."""
    looked = time.monotonic()
    try:
        with explained(FraudopsError, "The stream stopped"):
            while not (batches.stopping.is_set() or query.awaitTermination(0.25)):
                if arrivals and time.monotonic() - looked > every / 2:
                    arrivals.collect()
                    looked = time.monotonic()
    except FraudopsError as error:
        if batches.failure or not batches.stopping.is_set():
            raise batches.failure or error from None


@contextmanager
def _interrupts_deferred(stopping: threading.Event) -> Iterator[None]:
    """Put off a signal to stop until the block is over, and set `stopping` meanwhile.

    A second signal interrupts at once.
    """
    is_main = threading.current_thread() is threading.main_thread()
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if is_main else ()
    handlers = {stop: signal.getsignal(stop) for stop in stops if callable(signal.getsignal(stop))}
    received: list[int] = []

    def note(stop: int, frame: object) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(stop)
        stopping.set()

    for stop in handlers:
        signal.signal(stop, note)
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
    if received:
        raise KeyboardInterrupt
