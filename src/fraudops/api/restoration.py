"""Making a workspace from a backup."""

from pathlib import Path

from fraudops.api.workspace import Workspace


def restore(file: str | Path, folder: str | Path) -> Workspace:
    """Make a workspace in a new folder, from what `Workspace.backup` wrote."""
    workspace = Workspace(folder)
    from fraudops.lifecycle import backup

    backup.restore(Path(file).expanduser(), workspace.layout)
    return workspace
