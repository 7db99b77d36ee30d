"""The format of data/stream/, and its migration."""

import json
import os
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
import pandas as pd

from fraudops.config.formats import Format
from fraudops.config.layout import Layout, read_json, write_json
from fraudops.distributed import recording
from fraudops.ledger import admission, decided, draining, identity
from fraudops.ledger.decision_log import DecisionLog
from fraudops.ledger.store import Ledger

FORMAT = Format("The stream", 2)


def stream_id(layout: Layout) -> str:
    """Spark's name for the query. A new checkpoint has another, and numbers its batches anew."""
    return read_json(layout.stream / "checkpoint" / "metadata")["id"]


def migrate(layout: Layout, log: DecisionLog) -> None:
    """Bring the stream's folder to today's format. Cut short, it can be run again."""
    marker, states = layout.stream / "stream.json", sorted(layout.stream.glob("state/*.json"))
    FORMAT.check(read_json(marker)["format"] if marker.exists() else None)
    if states and not marker.exists() and not log.progress(stream_id(layout)):
        _record_format_1(layout, log, read_json(states[-1])["history"], states[-1].stem)
    if not marker.exists():
        write_json(marker, {"format": FORMAT.number, "first_batch": 0})
    for folder in ("state", "history"):
        shutil.rmtree(layout.stream / folder, ignore_errors=True)


def read_by_spark(layout: Layout, folder: Path) -> list[Path]:
    """The files in `folder` that format 1 scored, when Spark watched it, and that are as then."""
    checkpoint, found = layout.stream / "checkpoint", []
    committed = [int(path.name) for path in checkpoint.glob("commits/[0-9]*")]
    for listing in checkpoint.glob("sources/0/[0-9]*"):
        for entry in map(json.loads, listing.read_text().splitlines()[1:]):
            file = Path(unquote(urlsplit(entry["path"]).path))
            scored = entry["batchId"] <= max(committed, default=-1)
            is_there = file.is_relative_to(folder) and file.is_file()
            if scored and is_there and file.stat().st_mtime_ns // 10**6 == entry["timestamp"]:
                found.append(file)
    return found


def first_batch(layout: Layout, folder: str | None) -> int:
    """What the checkpoint's batch 0 is called in the stream's outputs.

    Spark can't resume a checkpoint that names files outside the source's `folder`, as after the
    workspace is moved. So that one is dropped, and the batches are numbered on from the last.
    """
    marker, checkpoint = layout.stream / "stream.json", layout.stream / "checkpoint"
    newest = max(checkpoint.glob("sources/0/[0-9]*"), key=os.path.getmtime, default=None)
    if folder and newest:
        last_file = unquote(urlsplit(json.loads(newest.read_text().splitlines()[-1])["path"]).path)
        if not Path(last_file).is_relative_to(folder):
            names = (path.name for path in layout.stream.glob("*/[0-9]*") if path.is_file())
            following = 1 + max((int(name[:10]) for name in names), default=-1)
            write_json(marker, read_json(marker) | {"first_batch": following})
            shutil.rmtree(checkpoint)
            checkpoint.mkdir()
    return read_json(marker)["first_batch"]


def _record_format_1(layout: Layout, log: DecisionLog, files: list[list], batch: str) -> None:
    """Format 1 kept its payments in files of its own, and only their scores had the decisions."""
    roles, stored = layout.settings().data, Ledger(layout.ledger)
    with log.transaction():
        log.note_progress(stream_id(layout), batch)
        if not files:
            return
        parts = (pd.read_parquet(layout.stream / "history" / name) for name, *_ in files)
        table = pd.concat(parts, ignore_index=True)
        scores = map(pd.read_parquet, sorted(layout.stream.glob("scores/*.parquet")))
        results = pd.concat(scores, ignore_index=True).assign(
            cause="model", rules="", policy_version=""
        )
        if roles.id:
            results = results.drop_duplicates(roles.id, keep="last")
            results = results.iloc[identity.positions(results[roles.id], table[roles.id])]
        else:  # the history is the newest rows, in their order
            results = results.tail(len(table))
        pending = draining.pending(log, stored, roles)
        needed = [roles.id] if roles.id else identity.defining(roles)
        admitted = admission.admit(stored.including(pending.batch), table, roles, needed)
        new, drained = np.flatnonzero(admitted.new), draining.drained(stored)
        decisions = decided.parse(results["decision"].iloc[new])
        named = recording.record(log, roles, table.iloc[new], results.iloc[new], decisions, drained)
        recording.record_labels(log, pending, named, admitted.batch.labels, drained)
