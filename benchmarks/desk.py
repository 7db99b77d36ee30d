"""The desk's pages with a million decisions and 10,000 cases waiting, beside a running scorer.

python benchmarks/bench.py --only desk
"""

import json
import re
import subprocess
import threading
import time
from collections import defaultdict
from contextlib import ExitStack
from itertools import count

import httpx
import numpy as np
import orjson
import pandas as pd
import psutil
from measure import BIN, Measured, high_water

import fraudops
from fraudops.ledger import decision_log, draining
from fraudops.ledger.decision_log import Decision
from fraudops.reading.schema import as_rows

REVIEWED, ROWS_AT_ONCE = 100, 100_000  # one decision in so many is a review, and a case
ROUNDS, REQUESTS = 4, 400  # of the scorer, with and without an investigator at work


def prepare(folder, table, decisions):
    """Write decisions on rows like the table's straight to the log: scoring would take minutes."""
    workspace = fraudops.Workspace(folder)
    rng, roles = np.random.default_rng(0), workspace.layout.settings().data
    for first in range(0, decisions, ROWS_AT_ONCE):
        numbers = np.arange(first, min(first + ROWS_AT_ONCE, decisions)) + 1
        reviewed = numbers % REVIEWED == 0
        cards = np.where(reviewed, numbers // REVIEWED, rng.integers(50_000, size=len(numbers)))
        some = table.sample(len(numbers), replace=True, random_state=first)
        some = some.drop(columns=roles.outcomes).assign(
            transaction_id=[f"B{number}" for number in numbers],
            card_id=[f"K{card}" for card in cards],
            time=table["time"].max() + pd.to_timedelta(numbers * 2, "s").as_unit("us"),
        )
        entries = [
            Decision._make(
                (number, row[roles.id], time.time(), row[roles.time], orjson.dumps(row))
                + (
                    (0.3, "review", 1, "the amount is high")
                    if review
                    else (0.001, "approve", 1, "")
                )
                + (None, None, "model", 0, 0, "", "")
            )
            for number, row, review in zip(numbers.tolist(), as_rows(some), reviewed, strict=True)
        ]
        with decision_log.opened(workspace.layout) as log, log.transaction():
            log.record(entries, [])
        draining.drain_if_free(workspace.layout, roles)
    return some[-5000:]


def start(stack, folder, command):
    arguments = [BIN / "fraudops", "-C", folder, command, "--port=0"]
    process = stack.enter_context(subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True))
    stack.callback(process.terminate)
    address = re.search(r"http://[\d.:]+\d", process.stderr.readline())[0]
    client = httpx.Client(base_url=address, timeout=120, trust_env=False)
    client.cookies["investigator"] = "benchmark"
    return stack.enter_context(client), psutil.Process(process.pid)


def work(desk, seconds):
    """One case, and each of the other pages. Adds the seconds of each."""

    def timed(name, method, path, **form):
        began = time.perf_counter()
        answer = desk.request(method, path, data=form or None)
        assert answer.status_code < 400, answer.text
        seconds[name].append(time.perf_counter() - began)
        return answer

    page = timed("case", "GET", timed("next", "POST", "/next").headers["location"])
    alerts = re.findall(r'name="alert" value="(\d+)"', page.text)
    timed("verdict", "POST", "/verdicts", alert=alerts, verdict="fraud")
    timed("queue", "GET", "/")
    timed("search", "POST", "/search", words="1234")
    timed("today", "GET", "/today")


def latencies(scorer, payments):
    """At about 100 requests a second."""
    seconds = []
    for _ in range(REQUESTS):
        payment, began = next(payments), time.perf_counter()
        scorer.post("/score", json=payment).raise_for_status()
        seconds.append(time.perf_counter() - began)
        time.sleep(0.008)
    return seconds


def speed_rows(bench):
    folder, decisions = bench.small.copy(), bench.scaled(1_000_000, 10_000)
    table = prepare(folder, pd.read_parquet(bench.small.past()), decisions)
    rows = json.loads(
        table.assign(time=table["time"].max()).to_json(None, orient="records", date_format="iso")
    )
    payments = (rows[n % len(rows)] | {"transaction_id": f"L{n}"} for n in count(time.time_ns()))
    pages, scores = defaultdict(list), {"stopped": [], "at work": []}
    with ExitStack() as stack:
        scorer, scoring = start(stack, folder, "serve")
        desk, process = start(stack, folder, "desk")
        latencies(scorer, payments)
        work(desk, defaultdict(list))
        for _ in range(bench.scaled(ROUNDS)):
            process.suspend()
            try:
                scores["stopped"] += latencies(scorer, payments)
            finally:
                process.resume()
            done = threading.Event()

            def investigate(done=done):
                while not done.wait(1):
                    work(desk, pages)

            (investigator := threading.Thread(target=investigate)).start()
            scores["at work"] += latencies(scorer, payments)
            done.set()
            investigator.join()
        desk_memory, scorer_memory = high_water(process.pid), high_water(scoring.pid)
    given = f"{decisions:,} decisions, {decisions // REVIEWED:,} cases"
    for name, seconds in pages.items():
        with bench.row(f"The desk, the median page: {name}", given) as row:
            row.ours = Measured(float(np.median(seconds)), desk_memory)
            row.note = f"at most {1000 * max(seconds):.0f} ms"
    with bench.row("HTTP, p99, with the desk at work", given, "with the desk stopped") as row:
        row.peer, row.ours = (
            Measured(float(np.quantile(seconds, 0.99)), scorer_memory)
            for seconds in scores.values()
        )
