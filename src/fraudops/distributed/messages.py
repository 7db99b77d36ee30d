"""The rows of a source such as Kafka, as files that fraudops reads like any other."""

import json
import shutil
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fraudops.distributed.arrivals import Incoming
from fraudops.reading import card_files
from fraudops.reading.cards import Cards


def landed(rows: Any, folder: Path, cards: Cards) -> list[Incoming]:
    """Write a batch of Spark's into `folder`, with tokens for its card numbers.

    A `value`, as Kafka gives, is a payment in JSON.
    """
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    if "value" in rows.columns:
        values = rows.selectExpr("translate(cast(value as string), '\\r\\n', '  ')")
        with (file := folder / "messages.jsonl").open("w", encoding="utf-8") as lines:
            for (message,) in values.toLocalIterator():
                lines.write(f"{without_numbers(message or '', cards)}\n")
        return [Incoming(file, None)] if file.stat().st_size else []
    table = rows.toArrow()
    raw = table.to_pandas(types_mapper=pd.ArrowDtype)
    for name, column in card_files.hidden(raw, cards).items():
        if column.dtype != raw[name].dtype:
            table = table.set_column(table.column_names.index(name), name, pa.array(column))
    pq.write_table(table, file := folder / "messages.parquet")
    return [Incoming(file, None)] if len(table) else []


def without_numbers(message: str, cards: Cards) -> str:
    """A message with tokens. Each field goes by its own column, as an id must stay as it is."""
    if (as_text := card_files.hidden_text(message, cards)) == message and not cards.columns:
        return message
    try:
        fields = dict(json.loads(message).items())
    except ValueError, AttributeError, RecursionError:
        return as_text
    for name, value in fields.items():
        text = value if isinstance(value, str) else json.dumps(value)
        text = text.strip().removesuffix(".0")
        token = cards.text(text, cards.known_as(name) or "")
        if token != text and not cards.is_quantity(text, name):
            fields[name] = token
    return json.dumps(fields)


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
