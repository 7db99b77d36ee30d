"""data/rejected/: the batches that were set aside, each with its reason."""

from pathlib import Path

import pandas as pd

from fraudops.config.layout import Layout, read_json, timestamp, write_json
from fraudops.config.settings import FileOptions, Query
from fraudops.ledger.store import Ledger
from fraudops.reading import card_files
from fraudops.reading.files import Source


def keep(
    layout: Layout,
    ledger: Ledger,
    source: Source,
    options: FileOptions,
    error: Exception,
    parts: list[str],
) -> Path:
    """Copy a batch, without its card numbers, to a new folder, which is returned.

    `parts` are what the batch may have held: transactions, labels or side_tables.
    """
    numbers = [int(path.name) for path in (layout.data / "rejected").glob(Layout.BATCHES)]
    folder = layout.data / "rejected" / f"{max(numbers, default=0) + 1:08d}"
    (folder / "batch").mkdir(parents=True)
    if isinstance(source, pd.DataFrame):
        card_files.hidden(source, ledger.cards).to_csv(folder / "batch" / "table.csv", index=False)
    elif isinstance(source, Query):
        pass  # the rows are still in their database
    else:
        top = Path(source) if Path(source).is_dir() else Path(source).parent
        for file in filter(Path.is_file, [Path(source), *Path(source).rglob("*")]):
            target = folder / "batch" / file.relative_to(top)
            target.parent.mkdir(parents=True, exist_ok=True)
            card_files.copy(file, target, ledger.cards, options)
    note = {"time": timestamp(), "reason": str(error), "parts": parts, "after": len(ledger.batches)}
    write_json(folder / "reason.json", note)
    return folder


def outstanding(layout: Layout, ledger: Ledger) -> dict[str, str]:
    """The reasons, by folder, for rejections that no good batch of their kind has followed."""
    reasons = {}
    for path in sorted((layout.data / "rejected").glob("*/reason.json")):
        note = read_json(path)
        since = list(ledger.batches.values())[note["after"] :]
        if not any(
            receipt.digest and getattr(receipt, part) for receipt in since for part in note["parts"]
        ):
            folder = str(path.parent.relative_to(layout.root))
            reasons[folder] = f"a batch was set aside in {folder}: {note['reason']}"
    return reasons
