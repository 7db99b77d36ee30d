"""Run a command, and write its seconds and its peak memory to a file.

python stopwatch.py OUT COMMAND...

Linux counts a parent's size into its child's peak, so this small process stands between them.
"""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil


def resident(pid):
    """The bytes that a process and all its descendants hold now."""
    total = 0
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                total += process.memory_info().rss
    return total


def main(out, *command):
    started, sizes = time.perf_counter(), []
    process = subprocess.Popen(command)

    def watch():
        while True:
            time.sleep(0.2)
            sizes.append(resident(process.pid))

    threading.Thread(target=watch, daemon=True).start()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    # The kernel knows the peak of the largest process exactly. Their sum has to be sampled.
    peak = max([usage.ru_maxrss * 1024, *sizes])
    Path(out).write_text(json.dumps({"seconds": seconds, "memory": peak}))
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
