"""docs/timings.md, which has a section for each group. A run rewrites only its own groups'."""

import re
from datetime import date
from pathlib import Path

import table

PAGE = Path(__file__).parents[1] / "docs" / "timings.md"


def update(rows_by_group, order):
    """Replace these groups' sections, and put all of them in `order`."""
    head, *found = re.split(r"(?m)^## (\w+)\n", PAGE.read_text())
    sections = dict(zip(found[::2], found[1::2], strict=True))
    for name, rows in rows_by_group.items():
        sections[name] = f"Measured on {date.today()}.\n\n{table.markdown(rows)}"
    kept = (f"## {name}\n\n{sections[name].strip()}\n" for name in order if name in sections)
    PAGE.write_text("\n".join([head.strip() + "\n", *kept]))
