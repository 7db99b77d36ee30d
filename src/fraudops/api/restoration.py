"""Making a workspace from a backup."""

from pathlib import Path

from fraudops.api.workspace import Workspace


def restore(backup: str | Path, folder: str | Path) -> Workspace:
    """Make a workspace from a backup.

    Args:
        backup: The folder that `Workspace.backup` wrote.
        folder: A new or empty folder, for the workspace.

    Returns:
        The workspace, which scores at once. Its next `run` makes the stages' outputs again.

    Raises:
        InputError: If the folder isn't empty, or a file fails its checksum.

    >>> workspace = fraudops.restore("~/backups/monday", "bank")
    """
    workspace = Workspace(folder)
    from fraudops.lifecycle import backup as backups

    backups.restore(Path(backup).expanduser(), workspace.layout)
    return workspace
