"""Replacing the card numbers that a workspace of format 1 stored as they came.

The ledger's header says when this has begun and when it has ended, and a token is left as it is.
So after a kill or a full disk, the next command that opens the workspace finishes it.
"""

import filecmp
import json
import logging
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fraudops.config.layout import Layout, read_json, write_json
from fraudops.features.matrix import hashes
from fraudops.ledger import segments
from fraudops.ledger.store import Header, Ledger
from fraudops.lifecycle import outputs, workspace_files
from fraudops.reading import card_files, card_numbers
from fraudops.reading.card_numbers import BIN_LENGTHS
from fraudops.reading.cards import Cards
from fraudops.reading.cells import as_text, text_of

log = logging.getLogger(__name__)
_ARCHIVES = ("ingested", "rejected/*/batch", "stream/history", "stream/alerts", "stream/scores")


def migrate(layout: Layout) -> None:
    """Bring every store of the workspace to tokens, unless that has been done."""
    stored = layout.ledger / "ledger.json"
    if stored.exists() and (noted := read_json(stored).get("cards")) and not noted["migrating"]:
        return
    with layout.writing(wait=True), layout.scratch():  # which clears what killed runs left
        ledger = Ledger(layout.ledger)
        header, cards = ledger.header, ledger.cards
        if cards.noted and not cards.noted.migrating:
            return
        if not cards.noted:
            cards = _rule(layout, header)
            cards.save_key(layout)
            _note(layout, header, cards.noting(migrating=True))
        _in_detectors(layout, cards)
        _in_ledger(layout, cards)
        _in_log(layout, cards, header.roles["id"] or "")
        _in_archives(layout, cards)
        kinds = header.columns | dict.fromkeys(cards.columns, "text")
        _note(layout, header.model_copy(update={"columns": kinds}), cards.noting(migrating=False))
    if cards.columns:
        log.warning(
            f"The card numbers in {', '.join(cards.columns)} are now stored as keyed hashes. Keep "
            "a copy of the key, from .fraudops/card.key or FRAUDOPS_CARD_KEY. DVC remotes, backups "
            "and other copies still hold the numbers."
        )


def has_numbers(layout: Layout) -> bool:
    """Whether `migrate` would find a number to replace. The workspace is only read."""
    header = Ledger(layout.ledger).header
    cards = _rule(layout, header)
    if cards.columns or any(own for path in _files(layout) for _, own in _changes(path, cards)):
        return True
    if layout.decision_log.exists():
        with closing(workspace_files.connect(layout.decision_log)) as db:
            rows = db.execute("SELECT inputs FROM decisions")
            if any(_inputs(stored, cards) != stored for (stored,) in rows):
                return True
    options = layout.settings().data.file_options
    for path in _archives(layout):
        with TemporaryDirectory() as folder:
            copy = card_files.copy(path, Path(folder, path.name), cards, options)
            if copy and not filecmp.cmp(path, copy):
                return True
    return False


def _note(layout: Layout, header: Header, cards: Cards) -> None:
    noted = header.model_copy(update={"cards": cards.noted})
    write_json(layout.ledger / "ledger.json", noted.model_dump())


def _files(layout: Layout) -> list[Path]:
    return sorted(layout.ledger.glob("*/transactions.parquet"))


def _rule(layout: Layout, header: Header) -> Cards:
    """By the first rows, as `init` judges. Format 1 had no derived columns."""
    with pq.ParquetFile(_files(layout)[0]) as file:
        table = next(file.iter_batches(segments.ROW_GROUP)).to_pandas()
    numbers = {name for name, kind in header.columns.items() if kind == "number"}
    verdicts = {
        name: card_numbers.judge(table[name], made_up=name not in numbers) for name in table
    }
    # Only text can hold tokens beside other numbers.
    verdicts |= {name: "cards" for name in numbers if verdicts.get(name) == "mixed"}
    specs = [manifest["spec"] for manifest in _manifests(layout).values()]
    read = {name for spec in specs for name, kind in spec["kinds"].items() if kind == "number"}
    for name in sorted(read):
        if verdicts.get(name) == "cards":
            log.warning(
                f"{name} seems to hold card numbers, but stays as it is, as a detector reads it "
                "as a number. To store tokens, make a new workspace from your sources."
            )
            verdicts[name] = "codes"
    names = [name for name, verdict in verdicts.items() if verdict == "cards"]
    codes = [n for n in table if verdicts[n] == "codes" or n == header.roles["id"]]
    cards = Cards.new(layout, names, BIN_LENGTHS[0]).storing(header.columns)
    return cards.noting(codes=tuple(name for name in codes if name not in names))


def _manifests(layout: Layout) -> dict[Path, Any]:
    return {path: read_json(path) for path in layout.mlruns.glob("detectors/**/detector.json")}


def _archives(layout: Layout) -> list[Path]:
    found = (path for folder in _ARCHIVES for path in layout.data.glob(f"{folder}/**/*"))
    return sorted(filter(Path.is_file, found))


def _changes(path: Path, cards: Cards) -> Iterator[tuple[pa.Table, dict[str, pd.Series]]]:
    """Each piece of one of the ledger's files, with the columns that change."""
    with pq.ParquetFile(path) as file:
        for batch in file.iter_batches(segments.ROW_GROUP):
            changed: dict[str, pd.Series] = {}
            for name in batch.schema.names:
                is_text = batch[name].type in (pa.string(), pa.large_string())
                if is_text or name in cards.columns:
                    old = batch[name].to_pandas()
                    new = cards.column(old if is_text else as_text(old), name)
                    changed |= {} if new is old else {name: new}
            yield pa.Table.from_batches([batch]).replace_schema_metadata(), changed


def _in_ledger(layout: Layout, cards: Cards) -> None:
    stale = [path for path in _files(layout) if any(own for _, own in _changes(path, cards))]
    if stale:
        outputs.remove_payments(layout)  # first, as only the ledger's numbers show the need
    for path in stale:
        with segments.drafting(layout.ledger) as draft:
            pieces = (_with(table, changed) for table, changed in _changes(path, cards))
            first = next(pieces)
            with pq.ParquetWriter(draft / path.name, first.schema) as writer:
                writer.write_table(first)
                for piece in pieces:
                    writer.write_table(piece.cast(first.schema))
            segments.publish(draft / path.name, path)


def _with(table: pa.Table, columns: dict[str, pd.Series]) -> pa.Table:
    for name, column in columns.items():
        table = table.set_column(table.column_names.index(name), name, pa.array(column))
    return table


def _inputs(stored: bytes, cards: Cards) -> bytes:
    """A logged payment, with tokens."""
    row = json.loads(stored)
    tokens = {
        name: cards.text(text_of(value) or "", name)
        for name, value in row.items()
        if isinstance(value, str) or (value is not None and name in cards.columns)
    }
    return stored if tokens.items() <= row.items() else json.dumps(row | tokens).encode()


def _in_log(layout: Layout, cards: Cards, id_column: str) -> None:
    """In the file itself, before it can move to PostgreSQL."""
    if not layout.decision_log.exists():
        return
    with closing(workspace_files.connect(layout.decision_log)) as db:
        db.create_function("of_id", 1, lambda id: cards.text(id, id_column))
        db.create_function("of_text", 1, lambda text: text and cards.within(text, "valid"))
        db.create_function("of_inputs", 1, lambda stored: _inputs(stored, cards))
        db.executescript(
            """
            BEGIN IMMEDIATE;
            UPDATE decisions
            SET id = of_id(id), inputs = of_inputs(inputs), reasons = of_text(reasons);
            UPDATE labels SET id = of_id(id);
            COMMIT;
            VACUUM;
            PRAGMA wal_checkpoint(TRUNCATE);
            """
        )


def _in_archives(layout: Layout, cards: Cards) -> None:
    for path in _archives(layout):
        copy = card_files.copy(path, path, cards, layout.settings().data.file_options)
        if copy is None:
            log.warning("%s may hold card numbers, and can't be rewritten. Take it away.", path)
        elif copy != path:
            path.unlink()


def _in_detectors(layout: Layout, cards: Cards) -> None:
    """A detector that has card numbers as categories must know their tokens in their place.

    It holds their hashes, so this goes before the ledger, which says what each stands for.
    """
    manifests = _manifests(layout)
    categories = {name for own in manifests.values() for name in own["spec"]["categories"]}
    renamed = _renamed_hashes(layout, cards, categories)
    for path, manifest in manifests.items() if renamed else ():
        for member in path.parent.glob("*/member.json"):
            state = read_json(member)
            for category in state["encoder"]["categories"]:
                values = np.array([renamed.get(v, v) for v in category["values"]], np.uint64)
                order, table = values.argsort(), category["table"]
                category["values"] = values[order].tolist()
                category["table"] = [*(table[row] for row in order), table[-1]]
            write_json(member, state)
        typical = manifest["typical"]
        typical["categories"] = [renamed.get(value, value) for value in typical["categories"]]
        write_json(path, manifest | {"card_columns": cards.columns})


def _renamed_hashes(layout: Layout, cards: Cards, columns: set[str]) -> dict[int, int]:
    renamed: dict[int, int] = {}
    for path in _files(layout):
        for name in columns.intersection(pq.read_schema(path).names):
            column = pq.read_table(path, columns=[name])[name].to_pandas().astype("str")
            old = card_numbers.candidates(column).to_pylist()
            new = [cards.text(cell, name) for cell in old]
            pairs = zip(hashes(old).tolist(), hashes(new).tolist(), strict=True)
            renamed |= {before: after for before, after in pairs if before != after}
    return renamed
