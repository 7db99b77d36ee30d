"""Merging small segments, so that reading the ledger costs the same however its rows arrived.

Every batch keeps its number and its receipt, and every row its place.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from fraudops.config.layout import write_json
from fraudops.ledger import segments
from fraudops.ledger.segments import Receipt, Segment
from fraudops.reading.formats import read_rows

_FEWEST = 8  # segments that are worth a merge
_SMALL, _LARGEST = 50_000, 1_000_000  # in payments, labels and decisions together


def compact(ledger: Path, receipts: Mapping[int, Receipt]) -> None:
    """Merge small segments, and delete the rows that retention has dropped.

    Only the workspace's writer may call this.
    """
    dropped = max(receipt.dropped for receipt in receipts.values())
    if dropped:
        segments.drop(ledger, dropped)
    # The first batch stays as it is.
    kept = [segment for segment in segments.listed(ledger)[1:] if segment.held.start > dropped]
    for group in _groups(kept, receipts):
        if len(group) >= _FEWEST:
            _merge(ledger, group, receipts)
    segments.sweep(ledger)


def _groups(found: Sequence[Segment], receipts: Mapping[int, Receipt]) -> Iterator[list[Segment]]:
    """Neighbours that may merge. A large segment waits until as much again has followed it."""
    group: list[Segment] = []
    total = 0
    for segment in reversed(found):
        size = sum(_count(receipts, table, segment.used) for table in segments.TABLES)
        if total + size > _LARGEST or (size > max(total, _SMALL) and len(segment.used) > 1):
            yield group[::-1]
            group, total = [], 0
        group.append(segment)
        total += size
    yield group[::-1]


def _merge(ledger: Path, group: Sequence[Segment], receipts: Mapping[int, Receipt]) -> None:
    parts: dict[str, list[pa.Table]] = {}
    for segment in group:
        for table in segments.TABLES:
            skipped = _count(receipts, table, range(segment.held.start, segment.used.start))
            rows = range(skipped, skipped + _count(receipts, table, segment.used))
            if rows:
                own = read_rows(pq.ParquetFile(segment.file(table)), rows)
                parts.setdefault(table, []).append(own)
        for name in {name for number in segment.used for name in receipts[number].side_tables}:
            parts.setdefault(f"side-{name}", []).append(segment.side_table(name, segment.used[-1]))
    batches = range(group[0].used.start, group[-1].used.stop)
    with segments.drafting(ledger) as draft:
        merged = {
            table: pa.concat_tables(own, promote_options="permissive").replace_schema_metadata()
            for table, own in parts.items()
        }
        segments.write(draft, merged)
        listed = [receipts[number].model_dump(exclude_defaults=True) for number in batches]
        write_json(draft / segments.RECEIPTS, listed)
        segments.publish(draft, ledger / segments.name(batches))


def _count(receipts: Mapping[int, Receipt], table: str, batches: range) -> int:
    return sum(getattr(receipts[number], table) for number in batches)
