"""The workspace as a DVC repository, opened in this process."""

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


def mend(layout: Layout) -> None:
    """Bring DVC's settings in a workspace of the first release up to date."""
    git.mend(layout.root)
    path = layout.root / ".dvcignore"
    text = path.read_text() if path.exists() else ""
    if _REPORT not in text:
        path.write_text("\n".join([*text.splitlines(), _REPORT, ""]))


@contextmanager
def locked(layout: Layout) -> Iterator[Any]:
    """DVC's `Repo`, which no DVC command can change meanwhile. Only for the workspace's writer."""
    from dvc.repo import Repo

    logging.getLogger("dvc").setLevel(logging.ERROR)
    mend(layout)
    with dvc_errors():
        repo = Repo(str(layout.root), config={"core": {"no_scm": not git.in_git(layout.root)}})
        repo.lock.lock()
    try:
        # DVC lets go of its lock while a stage's command runs, and lists that stage's paths here.
        claims = Path(repo.tmp_dir, "rwlock")
        if _claimed(claims):
            raise FraudopsError(_BUSY)
        claims.unlink(missing_ok=True)
        yield repo
    finally:
        repo.lock.unlock()
        repo.close()


def _claimed(claims: Path) -> bool:
    with suppress(FileNotFoundError, ValueError):  # a kill may leave it half written
        for writer in json.loads(claims.read_bytes()).get("write", {}).values():
            with suppress(psutil.Error):
                process = psutil.Process(writer["pid"])
                older = (
                    process.create_time() <= claims.stat().st_mtime + 1
                )  # or its number is reused
                if older and process != psutil.Process() and process.status() != "zombie":
                    return True
    return False
