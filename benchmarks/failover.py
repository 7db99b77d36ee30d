"""Requests a second, and p99, for one and two scorers on PostgreSQL behind HAProxy.

python benchmarks/bench.py --only replicas
"""

import json
import os
import sys
import time
from contextlib import ExitStack
from itertools import count, islice
from pathlib import Path
from unittest.mock import patch

from measure import Measured, high_water
from serving import WARMING, exchange, latency, ours

import fraudops
from fraudops.ledger.store import Ledger

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from replicas import Site, running_postgres
from support import records

REQUESTS, CLIENTS = 4000, 16


def payments(workspace):
    """The ledger's newest, again and again under new ids and at its last moment."""
    table = Ledger(workspace.layout.ledger).read(workspace.layout.settings().data).table
    rows = records(table[-5000:].assign(time=table["time"].max()))
    for number in count():
        yield json.dumps(rows[number % len(rows)] | {"transaction_id": f"n{number}"}).encode()


def loaded(port, scorers, bodies, requests):
    """The seconds a request, and the scorers' memory. Its fact `note` says more."""
    list(exchange(port, "/score", islice(bodies, WARMING), CLIENTS))
    sent, began = list(islice(bodies, requests)), time.perf_counter()
    answered = list(exchange(port, "/score", sent, CLIENTS))
    seconds = (time.perf_counter() - began) / requests
    note = f"{1 / seconds:,.0f} a second, {latency(answered)}"
    return Measured(seconds, sum(high_water(scorer.pid) for scorer in scorers), {"note": note})


def speed_rows(bench):
    size, requests = bench.small, bench.scaled(REQUESTS, 400)
    alone, shared = (fraudops.Workspace(size.copy()) for _ in range(2))
    with ours(alone) as (port, process, _):
        on_sqlite = loaded(port, [process], payments(alone), requests)
    with ExitStack() as stack:
        database = stack.enter_context(running_postgres()).new_database()
        stack.enter_context(patch.dict(os.environ, FRAUDOPS_TEAM_DECISIONS_DATABASE=database))
        site, bodies = stack.enter_context(Site(shared)), payments(shared)
        for number, scorers in enumerate(["one scorer", "two scorers"]):
            work = f"HTTP, a request, with {CLIENTS} asking {scorers} on PostgreSQL behind HAProxy"
            with bench.row(work, size.name, "one on SQLite") as row:
                site.start(number)
                time.sleep(2)  # for the proxy to notice
                row.ours = loaded(site.port, site.scorers.values(), bodies, requests)
                row.peer, row.note = on_sqlite, row.ours.facts["note"]
