"""A workspace's methods that share it, back it up, and erase from it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from fraudops.api.base import WorkspaceBase

if TYPE_CHECKING:
    from fraudops.lifecycle.backup import Backup
    from fraudops.lifecycle.erasure.command import Erased
    from fraudops.lifecycle.remote import Shared
    from fraudops.lifecycle.results import Status


class UpkeepMethods(WorkspaceBase):
    def share(self) -> Shared:
        """Copy the ledger and the registry to data/shared, for `dvc push` to carry.

        Returns:
            How many `batches` of the ledger and how many `versions` the copy holds.
        """
        from fraudops.lifecycle.remote import share

        return share(self.layout)

    def adopt(self) -> Status:
        """Take from data/shared, after `dvc pull`, what this workspace lacks.

        Returns:
            The `status` afterwards.

        Raises:
            InputError: If each side has something that the other lacks. Nothing is changed.
        """
        from fraudops.lifecycle.remote import adopt

        adopt(self.layout)
        self._migrate()
        return self.status()

    def backup(self, folder: str | Path) -> Backup:
        """Write the workspace to a folder, for `fraudops.restore`. The scorer may be running.

        Args:
            folder: A new one, outside the workspace. It gets one tar file, which holds card data.

        Returns:
            The path of the `file`, the number of `files` in it, and its size in `bytes`.

        >>> workspace.backup("~/backups/monday")
        """
        from fraudops.desk import store
        from fraudops.lifecycle.backup import backup

        target = Path(folder).expanduser().resolve()
        return backup(self.layout, target, {self.layout.desk: store.STORE})

    def erase(self, column: str, *values: object, force: bool = False) -> Erased:
        """Remove a customer from every copy in the workspace. It can't be undone.

        Args:
            column: The column that names the customer, such as "card_id".
            *values: The customer's values in that column.
            force: Whether to go on even if that is much of the ledger.

        Returns:
            How many `payments`, `decisions`, `list_entries` and `side_rows` were erased, the files
            that the values may be `still_in`, and the places that are `beyond_reach`.

        >>> workspace.erase("card_id", "C0000042")["still_in"]
        []
        """
        from fraudops.desk import store
        from fraudops.lifecycle.erasure.command import erase

        return erase(self.layout, column, values, force, [store.erase])
