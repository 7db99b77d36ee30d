"""Printing tables, and users' text, to the terminal."""

from collections.abc import Iterable
from typing import Any

Result = dict[str, Any]  # as `--json` prints it


def print_table(headers: list[str], rows: Iterable[list[str]]) -> None:
    """Print a table. Nothing in its cells is taken for markup."""
    from rich import box  # a command that prints no table needn't load it
    from rich.console import Console
    from rich.table import Table

    table = Table(*headers, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False, width=160).print(table)


def printable(text: str | None) -> str:
    """Text with Python's escapes for control characters, so that none reaches the terminal."""
    return repr(text or "")[1:-1]
