"""The workspace as a DVC repository, opened in this process.

`Repo`, its stages and its `rwlock` file are outside DVC's documented API. So pyproject.toml bounds
DVC's version, and tests/test_graph.py holds what we do with them against DVC's own commands.
"""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from fraudops.config import git
from fraudops.config.layout import Layout
from fraudops.errors import FraudopsError, InputError

_REPORT = "/data/evaluate/*report.html"  # it follows the registry, so is no part of the output
_BUSY = "A DVC command is running in this workspace. Wait for it."


@contextmanager
def dvc_errors() -> Iterator[None]:
    """Turn DVC's errors into ours."""
    from dvc.exceptions import DvcException
    from dvc.lock import LockError

    try:
        yield
    except LockError:
        raise FraudopsError(_BUSY) from None
    except DvcException as error:
        raise InputError(f"DVC: {error}") from None


def upgrade_settings(layout: Layout) -> None:
    """Bring DVC's settings in a workspace of the first release up to date."""
    git.remove_no_scm(layout.root)
    path = layout.root / ".dvcignore"
    text = path.read_text() if path.exists() else ""
    if _REPORT not in text:
        path.write_text("\n".join([*text.splitlines(), _REPORT, ""]))


@contextmanager
def locked(layout: Layout) -> Iterator[Any]:
    """DVC's `Repo`, which no DVC command can change meanwhile. Only for the workspace's writer."""
    from dvc.repo import Repo

    logging.getLogger("dvc").setLevel(logging.ERROR)
    upgrade_settings(layout)
    with dvc_errors():
        repo = Repo(str(layout.root), config={"core": {"no_scm": not git.in_git(layout.root)}})
        repo.lock.lock()
    try:
        # DVC lets go of its lock while a stage's command runs, and lists that stage's paths here.
        rwlock = Path(repo.tmp_dir, "rwlock")
        if _stage_is_running(rwlock):
            raise FraudopsError(_BUSY)
        rwlock.unlink(missing_ok=True)
        yield repo
    finally:
        repo.lock.unlock()
        repo.close()


def _stage_is_running(rwlock: Path) -> bool:
    """Whether another live process is listed as writing a stage's outputs."""
    with suppress(FileNotFoundError, ValueError):  # a kill may leave it half written
        for writer in json.loads(rwlock.read_bytes()).get("write", {}).values():
            with suppress(psutil.Error):
                process = psutil.Process(writer["pid"])
                # One that began after the file was written has only been given the same number.
                is_the_writer = process.create_time() <= rwlock.stat().st_mtime + 1
                if is_the_writer and process != psutil.Process() and process.status() != "zombie":
                    return True
    return False
