"""Structured Streaming: from the source in params.yaml to batches of files, each scored once."""

import logging
import os
import shutil
import time
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fraudops.config.settings import SECOND, duration
from fraudops.decisions.rulebook import RunningRules
from fraudops.distributed import stream_format
from fraudops.distributed.cluster import Cluster
from fraudops.distributed.micro_batch import MicroBatch
from fraudops.distributed.session import explained
from fraudops.errors import FraudopsError, InputError
from fraudops.ledger import draining
from fraudops.ledger.decision_log import DecisionLog, opened
from fraudops.ledger.store import Ledger
from fraudops.reading.files import UNFINISHED, settled
from fraudops.registry.versions import Registry

log = logging.getLogger(__name__)
_DRAIN_DECISIONS = 20_000  # each batch reads those that have not reached the ledger
_FILE = "path string, modificationTime timestamp, length long, content binary"


def stream(cluster: Cluster, once: bool) -> None:
    layout = cluster.layout
    Registry.load(layout).require("champion")
    if (layout.stream / "scores").exists() and not (layout.stream / "checkpoint").exists():
        raise InputError(
            f"The stream's checkpoint is gone. Move {layout.stream} away to start anew."
        )
    layout.local.mkdir(exist_ok=True)
    try:
        with FileLock(layout.local / "stream.lock", timeout=1), opened(layout) as record:
            stream_format.migrate(layout, record)
            try:
                _follow(cluster, record, once)
            finally:
                draining.drain_if_free(layout, layout.settings().data)
    except Timeout:
        raise FraudopsError("This workspace's stream is running already.") from None


def _follow(cluster: Cluster, record: DecisionLog, once: bool) -> None:
    layout, source = cluster.layout, cluster.layout.settings().stream
    options: dict[str, Any] = dict(source.options)
    if "://" not in str(options.get("path", "://")):
        options["path"] = f"file:{layout.root / Path(options['path']).expanduser()}"
    is_folder = str(options.get("path")).startswith("file:")
    folder = os.path.normpath(options["path"].removeprefix("file:")) if is_folder else None
    first = stream_format.first_batch(layout, folder)
    rules = RunningRules()
    failures: list[Exception] = []
    logging.getLogger("py4j").setLevel(logging.CRITICAL)  # it would log them with a traceback

    def handle(rows: Any, number: int) -> None:
        landing = layout.stream / "landing"
        try:
            files = _listed(rows) if source.format == "files" else _landed(rows, landing)
            batch = MicroBatch(
                cluster, record, rules, stream_format.stream_id(layout), first + number
            )
            batch.run(files, keep_rejected=source.format != "files")
            waiting = record.last().decision - draining.drained(Ledger(layout.ledger)).decision
            if waiting >= _DRAIN_DECISIONS:
                draining.drain_if_free(layout, layout.settings().data)
            shutil.rmtree(landing, ignore_errors=True)
        except Exception as error:
            failures.append(error)  # Spark would hand it back as text
            raise

    reader = cluster.spark.readStream
    with explained(InputError, "params.yaml: stream"):
        if source.format == "files":
            if not folder:
                raise InputError("params.yaml: stream.options.path must name a folder.")
            Path(folder).mkdir(parents=True, exist_ok=True)
            # By default, Spark passes over a file that is a week older than the newest.
            reader = reader.format("binaryFile").schema(_FILE).option("maxFileAge", "36500d")
            arriving = reader.options(**options).load().select("modificationTime", "path")
        else:
            reader = reader.schema(options.pop("schema")) if "schema" in options else reader
            arriving = reader.format(source.format).options(**options).load()
        seconds = f"{duration(source.every) / SECOND:f} seconds"
        query = (
            arriving.writeStream.foreachBatch(handle)
            .option("checkpointLocation", f"file:{layout.stream}/checkpoint")
            .trigger(**({"availableNow": True} if once else {"processingTime": seconds}))
            .start()
        )
    log.info("Scoring what arrives. Alerts go to %s.", layout.stream / "alerts")
    try:
        with explained(FraudopsError, "The stream stopped"):
            while not query.awaitTermination(1):
                pass
    except FraudopsError as error:
        raise (failures or [error])[0] from None
    finally:
        query.stop()


def _listed(files: Any) -> list[Path]:
    """Oldest first. fraudops reads them itself, so any file that `score` takes will do."""
    paths = (Path(row.path.removeprefix("file:")) for row in sorted(files.collect()))
    finished = [path for path in paths if path.suffix not in UNFINISHED]
    while not all(settled(path) for path in finished if path.exists()):
        time.sleep(0.5)  # Spark offers a file only once, whole or not
    return finished


def _landed(rows: Any, folder: Path) -> list[Path]:
    """Another source's rows as files. A `value`, as Kafka gives, is a transaction in JSON."""
    if "value" in rows.columns:
        lines = rows.selectExpr("translate(cast(value as string), '\\r\\n', '  ')")
        lines.write.mode("overwrite").text(f"file:{folder}")
        parts = [path.rename(path.with_suffix(".jsonl")) for path in folder.glob("part-*")]
    else:
        rows.write.mode("overwrite").parquet(f"file:{folder}")
        parts = list(folder.glob("part-*"))
    return sorted(path for path in parts if path.stat().st_size)
