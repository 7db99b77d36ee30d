"""A workspace's one writer. The system frees its lock if the process dies.

`dvc repro` runs each stage in a new process, so between two stages nobody holds the lock. Its
stages therefore reserve the workspace for DVC's process, until the last of them has run.
"""

import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from fraudops.errors import FraudopsError

log = logging.getLogger(__name__)
_RESERVATION = "reserved.json"


@contextmanager
def writing(folder: Path, wait: bool) -> Iterator[None]:
    """Hold the lock in `folder`. If another process writes, `wait` for it or be refused."""
    folder.mkdir(exist_ok=True)
    lock = FileLock(folder / "writer.lock", is_singleton=True)
    told = False
    while other := _acquire(lock, folder):
        if not wait or other in _ancestors():  # one that is waiting for us would never end
            raise FraudopsError(
                f"Process {other} is writing to this workspace. Wait for it to end."
            )
        if not told:
            log.warning("Waiting for process %s, which is writing to this workspace.", other)
            told = True
        time.sleep(0.5)
    try:
        yield
    finally:
        lock.release()


@contextmanager
def reserving(folder: Path, last: bool) -> Iterator[None]:
    """Around a stage: keep other writers out after it, unless it fails or is the `last`."""
    path = folder / _RESERVATION
    path.unlink(missing_ok=True)
    yield
    if "DVC_STAGE" in os.environ and not last:
        # DVC is the nearest ancestor that isn't a shell running this stage's command.
        parents = psutil.Process().parents()
        dvc = next(p for p in parents if "fraudops stage" not in " ".join(p.cmdline()))
        path.write_text(json.dumps(identity(dvc.pid)))


def identity(pid: int) -> tuple[int, float]:
    """A process's number and start time, which tell it from a later one with that number."""
    return pid, psutil.Process(pid).create_time()


def alive(pid: int, created: float) -> bool:
    """Whether the process with this `identity` is still running."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return process.create_time() == created and process.status() != psutil.STATUS_ZOMBIE
    return False


def _acquire(lock: FileLock, folder: Path) -> str | None:
    """Take the lock, or name the process that stands in the way."""
    holder = folder / "writer.pid"
    try:
        lock.acquire(timeout=1)
    except Timeout:
        return (holder.exists() and holder.read_text()) or "unknown"
    try:
        if not (other := _reserved_by(folder)):
            holder.write_text(str(os.getpid()))
            return None
    except BaseException:
        lock.release()
        raise
    lock.release()
    return other


def _reserved_by(folder: Path) -> str | None:
    with suppress(FileNotFoundError, ValueError):  # half written, by a stage that then failed
        pid, created = json.loads((folder / _RESERVATION).read_text())
        if alive(pid, created) and pid != os.getpid() and str(pid) not in _ancestors():
            return str(pid)
    return None


def _ancestors() -> set[str]:
    return {str(parent.pid) for parent in psutil.Process().parents()}
