"""data/shared/: the copy of the ledger and the registry that travels through a DVC remote.

DVC deletes and overwrites its outputs, so the originals can't be among them. `share` makes the
copy, and `adopt` takes from a pulled one whatever only adds to this workspace.
"""

import filecmp
import logging
import shutil
from pathlib import Path

import yaml

from fraudops.config.layout import Layout, read_json, write_json
from fraudops.errors import InputError
from fraudops.ledger import draining, segments
from fraudops.registry.versions import Registry, model_folder

log = logging.getLogger(__name__)
FOLDER, POINTER = "data/shared", "shared.dvc"
_SIZES = "sizes.json"  # written last, so that half a copy is never taken for a whole one


def exists(layout: Layout) -> bool:
    """Whether there is a whole copy."""
    return (_shared_layout(layout).root / _SIZES).exists()


def is_stage_output(layout: Layout) -> bool:
    """Whether dvc.yaml has `register` make the copy, as the first release's does."""
    graph = yaml.load((layout.root / "dvc.yaml").read_bytes(), yaml.CSafeLoader)
    outputs = graph["stages"].get("register", {}).get("outs", [])
    return any(FOLDER in ([output] if isinstance(output, str) else output) for output in outputs)


def is_ahead(layout: Layout) -> bool:
    """Whether the copy has batches, versions or changes of champion that the workspace lacks."""
    copy = _shared_layout(layout)
    return exists(layout) and (
        copy.batches() > layout.batches()
        or not Registry.load(layout).follows(Registry.load(copy).history)
        or not _ledgers_agree(layout)
    )


def require_adopted(layout: Layout) -> None:
    """Raise if data/shared is ahead. To go on without it would part the two copies for good."""
    if is_ahead(layout):
        raise InputError(
            "data/shared holds what this workspace lacks. Take it with `fraudops adopt`, or delete "
            "that folder to go on without it."
        )


def publish(layout: Layout) -> None:
    """Make the copy equal to the ledger, the registry and its detectors."""
    copy = _shared_layout(layout)
    detectors = (model_folder(layout, v.digest) for v in Registry.load(layout).versions)
    files = [*filter(Path.exists, [Registry.path(layout)]), *_files(layout.ledger, *detectors)]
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


def withdraw(layout: Layout) -> None:
    """Make the copy count for nothing, before it is deleted."""
    (_shared_layout(layout).root / _SIZES).unlink(missing_ok=True)


def adopt(layout: Layout) -> None:
    """Take what the workspace lacks from the copy. Only the workspace's writer may call this."""
    copy = _shared_layout(layout)
    if not read_json(copy.root / _SIZES).items() <= _sizes(copy).items():
        raise InputError("data/shared is incomplete. Run `dvc pull` again, or delete that folder.")
    if (layout.ledger / "ledger.json").exists():  # what was served here must count as ours
        draining.drain(layout, layout.settings().data)
    if not _ledgers_agree(layout):
        raise _diverged("ledger", "data/ledger")
    theirs = Registry.load(copy)

    def later(ours: Registry) -> Registry:
        if not (ours.follows(theirs.history) or theirs.follows(ours.history)):
            raise _diverged("registry", "mlruns/registry.json")
        return ours if ours.follows(theirs.history) else theirs

    before = Registry.load(layout)
    later(before)  # raises before anything is changed
    new = _take_batches(copy, layout)
    for version in theirs.versions:
        if version.folder(copy).exists() and not version.folder(layout).exists():
            _copy_whole(model_folder(copy, version.digest), model_folder(layout, version.digest))
    # Once more under its lock, since a rollback doesn't wait for the writer.
    after = Registry.update(layout, later)
    if after != before:
        log.warning("Took the registry from data/shared. %s", after.explanation())
    if new:
        log.info("Took what this workspace lacked of the ledger from data/shared.")


def _take_batches(copy: Layout, layout: Layout) -> bool:
    """Copy the batches that the workspace lacks, and say whether there were any.

    Each side may have compacted the same batches in its own way.
    """
    had = layout.batches()
    found, receipts = segments.opened(copy.ledger)
    header, own_header = (side.ledger / "ledger.json" for side in (copy, layout))
    existed = own_header.exists()
    if existed and len(receipts) > had:
        _copy_whole(header, own_header)  # it says which format its batches have, and whose key
    for segment in found:
        if segment.used[-1] > had:
            _copy_whole(segment.folder, layout.ledger / segment.folder.name)
    if not existed:  # last, as it makes the ledger exist
        _copy_whole(header, own_header)
    segments.sweep(layout.ledger)
    if had and any(receipt.erased for number, receipt in receipts.items() if number > had):
        log.warning("The other copy has erased a customer. Run the same `fraudops erase` here.")
    return len(receipts) > had


def _ledgers_agree(layout: Layout) -> bool:
    """Whether the batches that both sides have are the same, by their receipts' checksums."""
    ledgers = (layout.ledger, _shared_layout(layout).ledger)
    ours, theirs = (segments.opened(ledger)[1] for ledger in ledgers)
    headers = filter(Path.exists, (ledger / "ledger.json" for ledger in ledgers))
    columns = [read_json(header)["columns"] for header in headers]
    same_batches = all(ours[number] == theirs[number] for number in ours.keys() & theirs.keys())
    return same_batches and all(own == columns[0] for own in columns)


def _shared_layout(layout: Layout) -> Layout:
    return Layout(layout.root / FOLDER)


def _files(*folders: Path) -> list[Path]:
    return [path for folder in folders for path in sorted(folder.rglob("*")) if path.is_file()]


def _sizes(copy: Layout) -> dict[str, int]:
    return {str(path.relative_to(copy.root)): path.stat().st_size for path in _files(copy.root)}


def _copy_whole(source: Path, target: Path) -> None:
    """Copy a file or a folder, so that it appears whole or not at all."""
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
