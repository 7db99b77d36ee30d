"""The rows of a source such as Kafka, as files that fraudops reads like any other."""

from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from fraudops.distributed.arrivals import Incoming


def landed(rows: Any, folder: Path) -> list[Incoming]:
    """Write a batch of Spark's into `folder`. A `value`, as Kafka gives, is a payment in JSON."""
    if "value" in rows.columns:
        lines = rows.selectExpr("translate(cast(value as string), '\\r\\n', '  ')")
        lines.write.mode("overwrite").text(f"file:{folder}")
        parts = [path.rename(path.with_suffix(".jsonl")) for path in list(folder.glob("part-*"))]
    else:
        rows.write.mode("overwrite").parquet(f"file:{folder}")
        parts = list(folder.glob("part-*"))
    return [Incoming(path, None) for path in sorted(parts) if path.stat().st_size]


def halves(incoming: Incoming) -> list[Incoming]:
    """A file of several messages as two, to find a faulty one. Any other file gives none."""
    file, is_text = incoming.file, incoming.file.suffix == ".jsonl"
    if incoming.origin:
        return []
    rows = (
        [*filter(bytes.strip, file.read_bytes().splitlines())] if is_text else pq.read_table(file)
    )
    if not (middle := len(rows) // 2):
        return []
    parts = {file.with_stem(f"{file.stem}a"): rows[:middle]}
    parts[file.with_stem(f"{file.stem}b")] = rows[middle:]
    for path, part in parts.items():
        if is_text:
            path.write_bytes(b"\n".join(part) + b"\n")
        else:
            pq.write_table(part, path)
    return [Incoming(path, None) for path in parts]
