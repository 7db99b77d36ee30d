"""Requests a second, and p99, for one and two scorers on PostgreSQL behind HAProxy.

python benchmarks/failover.py WORKSPACE     one trained on `fraudops simulate`; a copy is used
"""

import json
import os
import shutil
import sys
import tempfile
import time
from itertools import count, islice
from pathlib import Path

import psutil
from serving import WARMING, exchange, latency

import fraudops
from fraudops.ledger.store import Ledger

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from replicas import Site, running_postgres
from support import records

REQUESTS, CLIENTS = 2000, 16


def payments(workspace):
    """The ledger's newest, again and again under new ids and at its last moment."""
    table = Ledger(workspace.layout.ledger).read(workspace.layout.settings().data).table
    rows = records(table[-5000:].assign(time=table["time"].max()))
    for number in count():
        yield json.dumps(rows[number % len(rows)] | {"transaction_id": f"n{number}"}).encode()


def cpu_seconds(site):
    return sum(sum(psutil.Process(p.pid).cpu_times()[:2]) for p in site.scorers.values())


def main(root):
    with tempfile.TemporaryDirectory() as folder, running_postgres() as postgres:
        workspace = fraudops.Workspace(shutil.copytree(root, Path(folder, "w"), symlinks=True))
        os.environ["FRAUDOPS_TEAM_DECISIONS_DATABASE"] = postgres.new_database()
        bodies = payments(workspace)
        with Site(workspace) as site:
            for replica in range(2):
                site.start(replica)
                time.sleep(2)  # for the proxy to notice
                list(exchange(site.port, "/score", islice(bodies, WARMING), CLIENTS))
                sent = list(islice(bodies, REQUESTS))
                began, used = time.perf_counter(), cpu_seconds(site)
                answered = list(exchange(site.port, "/score", sent, CLIENTS))
                rate = REQUESTS / (time.perf_counter() - began)
                each = 1000 * (cpu_seconds(site) - used) / REQUESTS
                print(f"{replica + 1}: {rate:,.0f} a second, {latency(answered)}; ", end="")
                print(f"{each:.2f} ms of the scorers' CPU a request", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
