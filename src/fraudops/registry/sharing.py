"""data/shared/: the copy of the ledger and the registry that travels through a DVC remote.

DVC deletes and overwrites its outputs, so the originals can't be among them. `register` makes the
copy, and `plan` takes from a pulled one whatever only adds to this workspace.
"""

import filecmp
import logging
import shutil
from pathlib import Path

from fraudops.config.layout import Layout, read_json, write_json
from fraudops.errors import InputError
from fraudops.ledger import draining
from fraudops.registry.versions import Registry, model_folder

log = logging.getLogger(__name__)
_SIZES = "sizes.json"  # written last, so that half a copy is never taken for a whole one


def publish(layout: Layout) -> None:
    copy = _copy(layout)
    detectors = (model_folder(layout, v.digest) for v in Registry.load(layout).versions)
    files = [Registry.path(layout), *_files(layout.ledger, *detectors)]
    targets = {copy.root / path.relative_to(layout.root): path for path in files}
    (copy.root / _SIZES).unlink(missing_ok=True)
    for stale in set(_files(copy.root)) - targets.keys():
        stale.unlink()
    for target, source in targets.items():
        if not (target.exists() and filecmp.cmp(source, target)):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)  # it may be a link into DVC's cache
            shutil.copy2(source, target)
    write_json(copy.root / _SIZES, _sizes(copy))


def adopt(layout: Layout) -> None:
    """Only the workspace's writer may call this."""
    copy = _copy(layout)
    if not (copy.root / _SIZES).exists():
        return
    if not read_json(copy.root / _SIZES).items() <= _sizes(copy).items():
        raise InputError("data/shared is incomplete. Run `dvc pull` again, or delete that folder.")
    if (layout.ledger / "ledger.json").exists():  # what was served here must count as ours
        draining.drain(layout, layout.settings().data)
    pairs = {path: layout.ledger / path.relative_to(copy.ledger) for path in _files(copy.ledger)}
    if not all(_agrees(path, own) for path, own in pairs.items() if own.exists()):
        raise _diverged("ledger", "data/ledger")
    theirs = Registry.load(copy)

    def later(ours: Registry) -> Registry:
        if not (ours.follows(theirs.history) or theirs.follows(ours.history)):
            raise _diverged("registry", "mlruns/registry.json")
        return ours if ours.follows(theirs.history) else theirs

    later(before := Registry.load(layout))
    # The header goes last, as it makes the ledger exist.
    parts = [*sorted({path.parent for path in pairs} - {copy.ledger}), copy.ledger / "ledger.json"]
    new = [part for part in parts if not (layout.ledger / part.name).exists()]
    for part in new:
        _place(part, layout.ledger / part.name)
    for version in theirs.versions:
        if version.folder(copy).exists() and not version.folder(layout).exists():
            _place(model_folder(copy, version.digest), model_folder(layout, version.digest))
    # Once more under its lock, since a rollback doesn't wait for the writer.
    if (after := Registry.update(layout, later)) != before:
        log.warning(
            "Took the registry from data/shared, as of its last run. %s", after.explanation()
        )
    if new:
        log.info("Took what this workspace lacked of the ledger from data/shared.")


def _agrees(theirs: Path, ours: Path) -> bool:
    """Whether two files of the ledger are the same. Only one header may have been migrated."""
    if ours.name == "ledger.json":
        return read_json(theirs)["columns"] == read_json(ours)["columns"]
    return filecmp.cmp(theirs, ours)


def _copy(layout: Layout) -> Layout:
    return Layout(layout.data / "shared")


def _files(*folders: Path) -> list[Path]:
    return [path for folder in folders for path in sorted(folder.rglob("*")) if path.is_file()]


def _sizes(copy: Layout) -> dict[str, int]:
    return {str(path.relative_to(copy.root)): path.stat().st_size for path in _files(copy.root)}


def _place(source: Path, target: Path) -> None:
    """It appears whole or not at all."""
    drafts = target.parent.with_name(".shared-draft")
    for leftover in (drafts, target):
        shutil.rmtree(leftover, ignore_errors=True)
    drafts.mkdir(parents=True)
    target.parent.mkdir(exist_ok=True)
    (shutil.copytree if source.is_dir() else shutil.copy2)(source, drafts / target.name)
    (drafts / target.name).rename(target)
    drafts.rmdir()


def _diverged(what: str, path: str) -> InputError:
    return InputError(
        f"This workspace's {what} and the one in data/shared each hold something that the other "
        f"lacks. Nothing was changed. To keep yours, delete data/shared. To take the other, move "
        f"{path} elsewhere."
    )
