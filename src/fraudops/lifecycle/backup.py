"""`backup` and `restore`: the workspace as a folder with one tar file, consistent while it serves.

The writer's lock holds the ledger still, while the scorers and the stream go on. So the decision
log's copy is never behind what the ledger took from it.
"""

import hashlib
import io
import json
import os
import shutil
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypedDict

from fraudops.config import git
from fraudops.config.formats import Format
from fraudops.config.layout import Layout, read_json, replacing, timestamp
from fraudops.decisions import lists
from fraudops.errors import InputError
from fraudops.ledger import decision_log
from fraudops.ledger.homes import Store
from fraudops.lifecycle import database_copies, workspace_files
from fraudops.tracking.store import relocate

FORMAT = Format("The backup", 1)
ARCHIVE = "workspace.tar"  # in the backup's folder
_MANIFEST = "backup.json"
# What a run makes again, what belongs to this machine, and what may hold a remote's password.
_LEFT_OUT = (
    *(".fraudops", ".dvc/cache", ".dvc/tmp", ".dvc/config.local", "data/.ledger-draft"),
    *("data/plan", "data/snapshot", "data/preprocess", "data/resample", "data/train"),
    *("data/studies", "data/shared"),
)
_DATABASE_SIDE_FILES = (".db-wal", ".db-shm", ".db-journal", ".db-host", ".moved")


class Backup(TypedDict):
    file: str  # its path
    files: int  # how many it holds
    bytes: int


def backup(layout: Layout, folder: Path, others: Mapping[Path, Store]) -> Backup:
    """Write the workspace to a tar file in a folder. The file appears whole or not at all.

    Args:
        layout: The workspace.
        folder: Outside it, and with no backup yet. It is made if need be.
        others: The stores besides the decision log and the lists, by their SQLite files' paths.
    """
    layout.settings()
    if folder.is_relative_to(layout.root):
        raise InputError("A backup inside the workspace would be lost with it. Name another place.")
    target = folder / ARCHIVE
    if target.exists() or folder.is_file():
        raise InputError(f"A backup or a file exists at {folder} already. Name a new folder.")
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return _write(layout, target, others)
    except BaseException:
        if is_new:
            shutil.rmtree(folder)
        raise


def _write(layout: Layout, target: Path, others: Mapping[Path, Store]) -> Backup:
    with layout.writing(wait=True), layout.scratch() as scratch, replacing(target) as draft:
        stores = {layout.decision_log: decision_log.STORE, layout.lists: lists.STORE, **others}
        database_copies.make(layout, stores, scratch)
        draft.touch(0o600)  # it holds card data
        with tarfile.open(draft, "w") as archive:
            added = ((name, _add(archive, name, path)) for name, path in _files(layout, scratch))
            digests = {name: digest for name, digest in added if digest}
            manifest = {"format": FORMAT.number, "time": timestamp(), "sha256": digests}
            content = json.dumps(manifest).encode()
            entry = tarfile.TarInfo(_MANIFEST)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return {"file": str(target), "files": len(digests), "bytes": target.stat().st_size}


def restore(folder: Path, layout: Layout) -> None:
    """Make a workspace from a backup, in a new or empty folder. A damaged one leaves nothing."""
    root, source = layout.root, folder / ARCHIVE
    if root.exists() and (root.is_file() or any(root.iterdir())):
        raise InputError(
            f"{root} exists already, and is not empty. A backup is restored to a new folder: "
            f"fraudops -C NEW restore {folder}"
        )
    if not source.is_file():
        raise InputError(f"There is no backup in {folder}.")
    # An empty folder may be a mount, or a shell's own, so it is filled and not replaced.
    draft = root / ".restoring" if root.exists() else root.with_name(f".{root.name}.restoring")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        _unpack(source, draft)
        os.sync()
        if root.exists():
            # It is no workspace until it has its settings.
            for path in sorted(draft.iterdir(), key=lambda path: path.name == "params.yaml"):
                path.rename(root / path.name)
        else:
            draft.rename(root)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    git.start(layout.root)
    relocate(layout)


def _unpack(source: Path, folder: Path) -> None:
    damaged = InputError(f"{source} is damaged, or is not a backup. Nothing was restored.")
    try:
        with tarfile.open(source) as archive:
            archive.extractall(folder, filter="data")
        manifest = read_json(folder / _MANIFEST)
        FORMAT.check(manifest["format"])
        (folder / _MANIFEST).unlink()
        found = {}
        for name, path in workspace_files.walk(folder):
            with path.open("rb") as file:
                found[name] = hashlib.file_digest(file, "sha256").hexdigest()
        if found != manifest["sha256"]:
            raise damaged
    except InputError:
        raise
    except tarfile.TarError, EOFError, FileNotFoundError, KeyError, ValueError:
        raise damaged from None


def _files(layout: Layout, scratch: Path) -> Iterator[tuple[str, Path]]:
    """Each file's name in the backup, and where to read it."""
    copied = dict(workspace_files.walk(scratch))
    yield from copied.items()
    if layout.card_key.exists():  # without it, the restored workspace could score no card
        yield str(layout.card_key.relative_to(layout.root)), layout.card_key
    left_out = {*_LEFT_OUT, *copied, _MANIFEST, database_copies.CHECKPOINT}
    for name, path in workspace_files.walk(layout.root, left_out):
        is_database = workspace_files.is_sqlite(path) or name.endswith(_DATABASE_SIDE_FILES)
        if not (is_database and name.startswith(("data/", "mlruns/"))):
            yield name, path


def _add(archive: tarfile.TarFile, name: str, path: Path) -> str | None:
    """Add a file and give its digest, or None if it has gone since it was listed."""
    try:
        file = path.open("rb")
    except FileNotFoundError:
        return None
    with file:
        stat = os.fstat(file.fileno())
        entry = tarfile.TarInfo(name)
        entry.size = stat.st_size
        entry.mtime = stat.st_mtime
        entry.mode = stat.st_mode & 0o777
        reader = _HashingReader(file)
        archive.addfile(entry, reader)
        return reader.digest.hexdigest()


class _HashingReader:
    """A file that is hashed as it is read, since one in the inbox may still be growing."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file, self.digest = file, hashlib.sha256()

    def read(self, size: int = -1, /) -> bytes:
        block = self._file.read(size)
        self.digest.update(block)
        return block
