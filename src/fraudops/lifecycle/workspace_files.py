"""Listing and opening a workspace's files while other processes use them."""

import os
import sqlite3
from collections.abc import Collection, Iterator
from pathlib import Path

_ALWAYS_LEFT_OUT = (".git", "__pycache__")
_STORES = ("decisions.db", "lists.db", "desk.db")
_MAY_BE_LINKS = ("data", "mlruns")  # they, or folders in them, may be links to another disk


def walk(root: Path, left_out: Collection[str] = ()) -> Iterator[tuple[str, Path]]:
    """List the files under a folder, apart from git's own and those of Python environments.

    Args:
        root: The folder.
        left_out: Paths from `root`, such as "data/train", to pass over too.

    Yields:
        Each file's path from `root` as text, and its full path.
    """
    seen: set[Path] = set()
    for place, folders, files in os.walk(root, onerror=_raise_unless_gone, followlinks=True):
        folder = Path(place)
        parts = folder.relative_to(root).parts
        elsewhere = parts and parts[0] not in _MAY_BE_LINKS and folder.is_symlink()
        if elsewhere or "pyvenv.cfg" in files or folder.resolve() in seen:
            folders.clear()
            continue
        seen.add(folder.resolve())
        names = {
            own: "/".join([*parts, own])
            for own in (*folders, *files)
            if own not in _ALWAYS_LEFT_OUT
        }
        names = {own: name for own, name in names.items() if name not in left_out}
        folders[:] = sorted(
            names.keys() & folders, key=lambda own: ((folder / own).is_symlink(), own)
        )
        for own in sorted(names.keys() & files):
            if (folder / own).is_file():
                yield names[own], folder / own


def is_sqlite(path: Path) -> bool:
    """Whether a file is one of our SQLite databases.

    It goes by the name, since to open and close the file would drop this process's locks on it.
    """
    if path.parent.name == "data":
        return path.name in _STORES
    return path.suffix == ".db" and path.parent.name in ("mlruns", "spool")


def connect(path: Path) -> sqlite3.Connection:
    """A connection that begins no transaction by itself, and waits a minute for a writer."""
    return sqlite3.connect(path, timeout=60, isolation_level=None)


def _raise_unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error
