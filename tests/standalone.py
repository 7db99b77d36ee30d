"""A real Spark cluster on loopback: a master, and workers of one core each."""

import os
import signal
import subprocess
import sysconfig
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

from support import eventually, free_ports

_HOME = Path(sysconfig.get_path("purelib"), "pyspark")


def kill(process):
    """A worker with its executors, as when its machine fails."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextmanager
def standalone(folder, workers=2, memory="1g"):
    port = free_ports()[0]
    environment = os.environ | {
        "SPARK_HOME": str(_HOME),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(folder),
        "SPARK_DAEMON_JAVA_OPTS": "-Dspark.master.rest.enabled=false -XX:TieredStopAtLevel=1",
    }
    with ExitStack() as stack:

        def start(kind, name, *options):
            command = [_HOME / "bin/spark-class", f"org.apache.spark.deploy.{kind}", *options]
            command[2:2] = ["--host", "127.0.0.1", "--webui-port", "0"]
            log = stack.enter_context((folder / f"{name}.log").open("wb"))
            process = subprocess.Popen(
                command, env=environment, stdout=log, stderr=log, start_new_session=True
            )
            stack.callback(kill, process)
            return process

        url, log = f"spark://127.0.0.1:{port}", folder / "master.log"
        start("master.Master", "master", "--port", str(port))
        eventually(lambda: "ALIVE" in log.read_text())
        options = ["--cores", "1", "--memory", memory, "--work-dir", folder / "work", url]
        started = [start("worker.Worker", f"worker{n}", *options) for n in range(workers)]
        eventually(lambda: log.read_text().count("Registering worker") == workers)
        yield SimpleNamespace(url=url, workers=started)
