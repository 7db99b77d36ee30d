"""Markdown for MLflow's and Prefect's pages, in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence


def text(value: object) -> str:
    """With a character reference for whatever could begin markup, a link or a new cell."""
    line = " ".join(str(value).split())
    markup = r"[\\`*\[\]<>&|~#@$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    return re.sub(markup, lambda found: f"&#{ord(found[0])};", line)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Each cell ends in a wide space, as MLflow's pages leave none between columns."""
    head, *body = ([f"{text(cell)}&emsp;" for cell in row] for row in [headers, *rows])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [head, ["---"] * len(head), *body])
