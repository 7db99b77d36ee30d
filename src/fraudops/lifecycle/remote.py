"""`share` and `adopt`: the steps before `dvc push` and after `dvc pull`."""

from typing import TypedDict

from fraudops.config.layout import Layout
from fraudops.errors import InputError
from fraudops.ledger import draining
from fraudops.lifecycle import repository, watch
from fraudops.registry import sharing
from fraudops.registry.versions import Registry


class Shared(TypedDict):
    """What data/shared holds."""

    batches: int
    versions: int


def share(layout: Layout) -> Shared:
    """Copy the ledger and the registry to data/shared, and record the copy with DVC."""
    roles = layout.settings().data
    if not (layout.ledger / "ledger.json").exists():
        raise InputError("This workspace has no ledger to share.")
    with layout.writing(), repository.locked(layout) as repo:
        sharing.require_adopted(layout)
        watch.follow_mlflow(layout)
        draining.drain(layout, roles)
        sharing.publish(layout)
        pointer = layout.root / sharing.POINTER
        if not (pointer.exists() or sharing.is_stage_output(layout)):
            pointer.write_text(f"outs:\n- path: {sharing.FOLDER}\n  hash: md5\n")
        with repository.dvc_errors():
            (output,) = repo.find_outs_by_path(str(layout.root / sharing.FOLDER))
            output.stage.save(run_cache=False, allow_missing=True)
            output.stage.commit(allow_missing=True)
            output.stage.dump(update_pipeline=not sharing.is_stage_output(layout))
    return {"batches": layout.batches(), "versions": len(Registry.load(layout).versions)}


def adopt(layout: Layout) -> None:
    """Take from data/shared what this workspace lacks."""
    layout.settings()
    if not sharing.exists(layout):
        raise InputError(
            "There is nothing in data/shared. Run `fraudops share` and `dvc push` in the other "
            "copy, then `git pull` and `dvc pull` here."
        )
    with layout.writing():
        sharing.adopt(layout)
        watch.announce(layout)
