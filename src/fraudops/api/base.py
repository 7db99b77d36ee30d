"""What every group of a workspace's methods shares."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fraudops.config import environment

if TYPE_CHECKING:
    from fraudops.config.layout import Layout
    from fraudops.config.settings import FileOptions
    from fraudops.lifecycle.results import Status
    from fraudops.reading.files import Source

Names = str | Sequence[str] | None  # a string may list several, with commas between


class WorkspaceBase:
    """A workspace's folder and its status.

    Attributes:
        layout: The paths in the workspace. `layout.root` is its folder.
    """

    def __init__(self, folder: str | Path = ".") -> None:
        from fraudops.config.layout import Layout

        environment.prepare()
        self.layout = Layout(Path(folder).expanduser().resolve())
        self._migrate()

    def status(self) -> Status:
        """Say which detector is live, and why. It never waits for a running command.

        Returns:
            The `champion` and the `challenger` (each None if there is none), a sentence on what is
            `live`, the `changes` of champion, and the `last_check`.

        >>> workspace.status()["live"]
        'Version 1 is live: it is the first that was trained.'
        """
        from fraudops.lifecycle.results import status

        return status(self.layout)

    def _migrate(self) -> None:
        migrate_if_due(self.layout, writing=False)

    def _source(
        self,
        data: Source,
        query: str | None = None,
        encoding: str | None = None,
        header_row: int | None = None,
        sheet: str | None = None,
    ) -> tuple[Source, FileOptions]:
        """What to read, and the workspace's options for files with the given ones on top."""
        from fraudops.reading.files import source_of

        usual = self.layout.settings().data.file_options
        options = usual.overruled(encoding=encoding, header_row=header_row, sheet=sheet)
        return source_of(data, query), options


def migrate_if_due(layout: Layout, writing: bool) -> None:
    """Replace the card numbers that the first release stored by tokens, if any are left.

    A workspace that has none stays as that release reads it, unless the caller is `writing`.
    """
    from fraudops.config.layout import read_json

    header = layout.ledger / "ledger.json"
    if not all(os.access(path, os.W_OK) for path in (header, header.parent)):
        return  # there is no ledger, or it can only be read
    stored = read_json(header)
    cards = stored.get("cards")
    if not cards or cards["migrating"]:
        from fraudops.lifecycle.card_migration import has_numbers, migrate

        if writing or stored["format"] != 1 or has_numbers(layout):
            migrate(layout)


def as_list(names: Names) -> list[str]:
    """The names in a list, or in a string such as "gbdt,ann"."""
    if isinstance(names, str):
        return names.replace(",", " ").split()
    return list(names or [])
