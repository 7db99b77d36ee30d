"""Ways to time something, each in a process of its own."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).parent
BIN = Path(sys.executable).parent


@dataclass(frozen=True)
class Measured:
    seconds: float
    memory: float  # the peak, in bytes, with child processes
    facts: dict = field(default_factory=dict)


def command(*words, cwd=None, env=None, timeout=900):
    """A whole process, from its start to its exit. Its output is the fact `stdout`."""
    with tempfile.TemporaryDirectory() as folder:
        result, out, errors = (Path(folder, name) for name in ("result", "out", "errors"))
        with out.open("w") as stdout, errors.open("w") as stderr:
            process = subprocess.Popen(
                [sys.executable, HERE / "stopwatch.py", result, *map(str, words)],
                cwd=cwd,
                env=os.environ | (env or {}),
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        try:
            code = process.wait(timeout)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        if code:
            raise RuntimeError(f"Exit {code}:\n{errors.read_text()[-2000:].strip()}")
        return Measured(**json.loads(result.read_text()), facts={"stdout": out.read_text()})


def cli(*words, **options):
    return command(BIN / "fraudops", *words, **options)


def call(function, *arguments, python=sys.executable, **options):
    """A function that returns a dict of facts. With no `seconds` among them, the process counts."""
    module = Path(function.__code__.co_filename).stem
    with tempfile.NamedTemporaryFile("r") as out:
        words = [out.name, module, function.__name__, json.dumps(arguments, default=str)]
        whole = command(python, HERE / "child.py", *words, **options)
        facts = json.load(out) or {}
    return Measured(facts.pop("seconds", whole.seconds), whole.memory, facts)


def best(work, repeats=1):
    """The least seconds that `work()` took, and what it returned."""
    times = []
    for _ in range(repeats):
        result = None  # or the last result would count towards the peak
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return min(times), result


def quickest(*measurements):
    return min(measurements, key=lambda measured: measured.seconds)


def high_water(pid="self"):
    """The most bytes that a running process has held so far."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]
