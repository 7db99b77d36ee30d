"""The processes that `up` starts: each with its log, and none left after it."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import psutil
from filelock import FileLock, Timeout

from fraudops.config.layout import Layout
from fraudops.errors import FraudopsError

_RUNNING = "up.running"  # a killed `up` leaves this file
_OWNER = "FRAUDOPS_UP"  # in the environment of each process that is started


class Processes:
    """Python programs in the workspace, by name. Each has a session of its own."""

    def __init__(self, layout: Layout, stack: ExitStack) -> None:
        self.started: dict[str, subprocess.Popen[bytes]] = {}
        self._layout, self._stack = layout, stack

    def start(self, name: str, arguments: list[str], environment: dict[str, str]) -> None:
        """Run Python with these arguments. Its output goes to .fraudops/NAME.log."""
        output = self._stack.enter_context((self._layout.local / f"{name}.log").open("wb"))
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=self._layout.root,
            env=environment | {_OWNER: str(self._layout.root)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        self.started[name] = process
        self._stack.callback(_stop, process)

    def stopped(self, name: str) -> str | None:
        """A message that points to its log, if that process has ended."""
        if name in self.started and self.started[name].poll() is not None:
            return f"{name} stopped. See {self._layout.local / name}.log."
        return None


@contextmanager
def supervising(layout: Layout) -> Iterator[Processes]:
    """Be the workspace's only `up`. What a killed one left running is ended first."""
    layout.local.mkdir(exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(layout.local / "up.lock", timeout=0))
        except Timeout:
            raise FraudopsError("`fraudops up` is running in this workspace already.") from None
        flag = layout.local / _RUNNING
        if flag.exists():
            _end_leftovers(layout)
        flag.touch()
        stack.callback(flag.unlink, missing_ok=True)
        stack.callback(_end_leftovers, layout)
        yield Processes(layout, stack)


def _end_leftovers(layout: Layout) -> None:
    """End the processes that this workspace's `up` started, and their children.

    They are known by a variable in their environment, which children inherit.
    """
    left, ours = [], psutil.Process()
    for process in set(psutil.process_iter()) - {ours, *ours.parents()}:
        with suppress(psutil.Error):
            if process.uids() == ours.uids() and process.environ().get(_OWNER) == str(layout.root):
                left.append(process)
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in left:
            with suppress(psutil.Error):
                end(process)
        left = psutil.wait_procs(left, timeout=10)[1]


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Ask the process and its children to stop, then insist."""
    for request, patience in ((signal.SIGTERM, 15), (signal.SIGKILL, 5)):
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, request)
            process.wait(patience)
