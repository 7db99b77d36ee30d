"""Starting Spark, and telling the user plainly when it can't be."""

import os
import shutil
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from fraudops.config.settings import SparkSettings
from fraudops.errors import FraudopsError, InputError

_DEFAULTS = {
    "spark.app.name": "fraudops",
    "spark.log.level": "FATAL",  # a failed job's error comes back as ours
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.driver.maxResultSize": "0",
    "spark.locality.wait": "0",  # an idle core is better used than kept for its cached parts
    "spark.rdd.compress": "true",
}


def start(master: str, settings: SparkSettings) -> tuple[Any, bool]:
    """A session, and whether it is ours to stop: a notebook may have one already."""
    if not find_spec("pyspark"):
        raise InputError("Spark is missing: pip install 'fraudops[spark]'.")
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise InputError("Spark needs Java 17 or later, on the PATH or in JAVA_HOME.")
    from pyspark.sql import SparkSession

    if active := SparkSession.getActiveSession():
        if active.sparkContext.master != master:
            raise InputError(f"This process has a Spark session on {active.sparkContext.master}.")
        return active, False
    hosts = _master_hosts(master)
    if master.startswith("local") or (hosts and hosts <= {"127.0.0.1", "localhost"}):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    options: dict[str, Any] = _DEFAULTS | settings.config
    if "PYTHONPATH" in os.environ:
        options.setdefault("spark.executorEnv.PYTHONPATH", os.environ["PYTHONPATH"])
    with explained(InputError, f"Spark didn't start on {master!r}"):
        return SparkSession.builder.master(master).config(map=options).getOrCreate(), True


def _master_hosts(master: str) -> set[str | None]:
    """A standalone master's hosts. It raises if none answers, where Spark would take a minute."""
    if not master.startswith("spark://"):
        return set()
    addresses = [urlsplit(f"//{host}") for host in master.removeprefix("spark://").split(",")]
    for address in addresses:
        with suppress(OSError, ValueError):
            socket.create_connection((address.hostname, address.port or 0), timeout=5).close()
            return {address.hostname for address in addresses}
    raise InputError(f"No Spark master answers at {master}. Write it like spark://host:7077.")


@contextmanager
def explained(kind: type[FraudopsError], what: str) -> Iterator[None]:
    """Raise Spark's errors as `kind`, with `what` and the cause, but not their pages of Java."""
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException

    try:
        yield
    except (Py4JError, PySparkException) as error:
        lines = [line for line in str(error).splitlines() if line and not line[0].isspace()]
        causes = [line for line in lines if "Error: " in line or "Exception: " in line]
        raise kind(f"{what}: {(causes or lines)[-1].strip(': ')}") from error
