"""Listing and opening a workspace's files while other processes use them."""

import os
import sqlite3
from collections.abc import Collection, Iterator
from pathlib import Path

_NEVER = (".git", "__pycache__")
_STORES = ("decisions.db", "lists.db", "desk.db")
_OURS = ("data", "mlruns")  # they, or folders in them, may be links to another disk


def walk(root: Path, left_out: Collection[str] = ()) -> Iterator[tuple[str, Path]]:
    """Each file, with its name from `root`. Git's own folder and environments are passed over."""
    seen: set[Path] = set()
    for place, folders, files in os.walk(root, onerror=_unless_gone, followlinks=True):
        folder = Path(place)
        parts = folder.relative_to(root).parts
        elsewhere = parts and parts[0] not in _OURS and folder.is_symlink()
        if elsewhere or "pyvenv.cfg" in files or folder.resolve() in seen:
            folders.clear()
            continue
        seen.add(folder.resolve())
        names = {own: "/".join([*parts, own]) for own in (*folders, *files) if own not in _NEVER}
        names = {own: name for own, name in names.items() if name not in left_out}
        folders[:] = sorted(
            names.keys() & folders, key=lambda own: ((folder / own).is_symlink(), own)
        )
        for own in sorted(names.keys() & files):
            if (folder / own).is_file():
                yield names[own], folder / own


def is_sqlite(path: Path) -> bool:
    """By its name. To open and close the file would drop this process's locks on it."""
    if path.parent.name == "data":
        return path.name in _STORES
    return path.suffix == ".db" and path.parent.name in ("mlruns", "spool")


def connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=60, isolation_level=None)


def _unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error
