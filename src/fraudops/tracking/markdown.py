"""Markdown for MLflow's and Prefect's pages, in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence


def text(value: object) -> str:
    """Escape a value as one line. Whatever could begin markup, a link or a cell is a reference."""
    line = " ".join(str(value).split())
    markup = r"[\\`*\[\]<>&|~#@$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    return re.sub(markup, lambda found: f"&#{ord(found[0])};", line)


def bullets(items: Iterable[str]) -> str:
    """A list of escaped items. An item's further lines become a list beneath it."""
    lines = []
    for item in items:
        first, *further = item.splitlines()
        lines.append(f"- {text(first)}")
        lines += [f"    - {text(line)}" for line in further]
    return "\n".join(lines)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table of escaped cells. Each ends in a wide space, as MLflow's columns have no gap."""
    head, *body = ([f"{text(cell)}&emsp;" for cell in row] for row in [headers, *rows])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [head, ["---"] * len(head), *body])
