"""Making a workspace from a backup."""

from pathlib import Path

from fraudops.api.workspace import Workspace


def restore(file: str | Path, folder: str | Path) -> Workspace:
    """Make a workspace from a backup. It appears whole or not at all.

    Args:
        file: What `Workspace.backup` wrote.
        folder: A folder that doesn't exist yet.

    Returns:
        The workspace, which scores at once. Its next `run` makes the stages' outputs again.

    Raises:
        InputError: If the folder exists, or a file fails its checksum.

    >>> workspace = fraudops.restore("~/backups/monday.tar", "bank")
    """
    workspace = Workspace(folder)
    from fraudops.lifecycle import backup

    backup.restore(Path(file).expanduser(), workspace.layout)
    return workspace
