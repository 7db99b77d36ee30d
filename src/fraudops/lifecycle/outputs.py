"""Freeing the stages' old outputs from DVC's cache.

Only folders that a stage or `share` wrote are ever removed, so the user's own data is safe. A cache
that DVC was told to keep elsewhere may serve other projects, and is left alone.
"""

import logging
import re
import shutil
from collections.abc import Collection
from pathlib import Path

from fraudops.config import git_history
from fraudops.config.layout import Layout, read_json
from fraudops.lifecycle import workspace_files
from fraudops.registry import experiments, sharing
from fraudops.registry.versions import Registry

log = logging.getLogger(__name__)
# The files by which each kind of output is known. The first that fits counts.
_TELLTALE_FILES = {
    "snapshot": {"snapshot.json", "transactions.parquet", "labels.parquet"},
    "shared": {"sizes.json", "ledger.json", "batch.json"},
    "preprocess": {"dataset.json", "numbers.npy", "time.npy"},
    "resample": {"result.json", "x.npy", "fraud_weight.npy"},
    "train": {"result.json", "member.json", "validation.npy"},
    "evaluate": {"summary.json", "detector.json", "best_trials.json"},
}
_WITH_PAYMENTS = ("snapshot", "shared", "preprocess", "resample")
_HASH = re.compile(rb"\b[0-9a-f]{32}(?:\.dir)?")


class _Cache:
    """The folders in DVC's cache, by their hashes."""

    def __init__(self, layout: Layout) -> None:
        self._folder = layout.root / ".dvc" / "cache" / "files" / "md5"
        self.files: dict[str, set[str]] = {}  # the hashes of each folder's files
        self.kinds: dict[str, str] = {}  # which kind of output each of our folders is
        if (layout.root / ".dvc" / "cache").is_symlink():
            return
        for path in self._folder.glob("*/*.dir"):
            folder, entries = path.parent.name + path.name, read_json(path)
            self.files[folder] = {entry["md5"] for entry in entries}
            names = {Path(entry["relpath"]).name for entry in entries}
            if kind := next(
                (kind for kind, marks in _TELLTALE_FILES.items() if marks <= names), None
            ):
                self.kinds[folder] = kind

    def remove(self, folders: Collection[str], needed: Collection[str]) -> None:
        """Remove these folders, but no file that is `needed` or is in another folder."""
        kept = set(needed)
        for folder in self.files.keys() - set(folders):
            kept |= self.files[folder]
        for folder in folders:
            for name in (*(self.files[folder] - kept), folder):  # its list last, in case of a kill
                (self._folder / name[:2] / name[2:]).unlink(missing_ok=True)


def free(layout: Layout) -> None:
    """Remove the outputs that no commit, version or experiment needs, nor the workspace itself."""
    copies = layout.root / ".dvc" / "tmp" / "exps"
    if [*copies.glob("tmp*/"), *copies.glob("*/tmp*/")]:
        return  # an experiment is running in a copy, which shares the cache
    try:
        cache, needed = _Cache(layout), _in_workspace(layout)
        kept = (*Registry.load(layout).versions, *experiments.listed(layout))
        needed |= {version.data_hash for version in kept}
        if cache.kinds.keys() - needed:
            needed |= _in_git(layout)
            cache.remove(cache.kinds.keys() - needed, needed)
    except Exception as error:  # the run itself is sound, and nothing is removed on a guess
        log.warning("Can't free old outputs from DVC's cache: %r", error)


def remove_payments(layout: Layout) -> None:
    """Remove the outputs that hold payments from data/ and the cache, whatever needs them."""
    cache = _Cache(layout)
    if folders := [folder for folder, kind in cache.kinds.items() if kind in _WITH_PAYMENTS]:
        cache.remove(folders, _in_workspace(layout) | _in_git(layout))
    sharing.withdraw(layout)
    for folder in filter(Path.exists, (layout.data / name for name in _WITH_PAYMENTS)):
        shutil.rmtree(folder)


def _is_pointer(name: str) -> bool:
    return name.endswith((".dvc", "dvc.lock"))


def _hashes(text: bytes) -> set[str]:
    return {found.decode() for found in _HASH.findall(text)}


def _in_workspace(layout: Layout) -> set[str]:
    files = workspace_files.walk(layout.root, (".dvc", ".fraudops", "mlruns"))
    return _hashes(b"\n".join(path.read_bytes() for name, path in files if _is_pointer(name)))


def _in_git(layout: Layout) -> set[str]:
    return _hashes(b"\n".join(git_history.every_version(layout.root, _is_pointer)))
