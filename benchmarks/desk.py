"""The desk's pages with a million decisions and 10,000 cases waiting, beside a running scorer.

python benchmarks/desk.py FOLDER [DECISIONS]
"""

import json
import re
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import httpx
import numpy as np
import orjson
import pandas as pd
import psutil
from measure import BIN

import fraudops
from fraudops.ledger import decision_log, draining
from fraudops.ledger.decision_log import Decision
from fraudops.reading.schema import as_rows

WAITING, TRAINING_ROWS, ROWS_AT_ONCE = 10_000, 20_000, 100_000
ROUNDS, REQUESTS = 6, 500  # of the scorer, with and without an investigator at work


def prepare(folder, decisions):
    """The detector is trained, but the log is written directly: scoring it would take minutes."""
    table = fraudops.simulate(TRAINING_ROWS, days=90, fraud_rate=0.03)
    workspace = fraudops.init(folder, table)
    params = folder / "params.yaml"
    params.write_text(params.read_text().replace("trials: null", "trials: 1"))
    workspace.run("gbdt")
    rng, roles = np.random.default_rng(0), workspace.layout.settings().data
    for first in range(0, decisions, ROWS_AT_ONCE):
        numbers = np.arange(first, min(first + ROWS_AT_ONCE, decisions)) + 1
        reviewed = numbers % (decisions // WAITING) == 0
        cards = np.where(
            reviewed, numbers * WAITING // decisions, rng.integers(50_000, size=len(numbers))
        )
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
    some[-5000:].to_parquet(folder / "payments.parquet")


def start(stack, folder, command):
    arguments = [BIN / "fraudops", "-C", folder, command, "--port=0"]
    process = stack.enter_context(subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True))
    stack.callback(process.terminate)
    address = re.search(r"http://[\d.:]+\d", process.stderr.readline())[0]
    client = httpx.Client(base_url=address, timeout=120, trust_env=False)
    client.cookies["investigator"] = "benchmark"
    return stack.enter_context(client), psutil.Process(process.pid)


def work(desk, process, seconds):
    """One case, and each of the other pages. Adds the wall and CPU seconds of each."""

    def timed(name, method, path, **form):
        began, cpu = time.perf_counter(), sum(process.cpu_times()[:2])
        answer = desk.request(method, path, data=form or None)
        assert answer.status_code < 400, answer.text
        seconds[name].append((time.perf_counter() - began, sum(process.cpu_times()[:2]) - cpu))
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


def main(folder, decisions):
    if not (folder / "payments.parquet").exists():
        prepare(folder, decisions)
    table = pd.read_parquet(folder / "payments.parquet")
    rows = json.loads(
        table.assign(time=table["time"].max()).to_json(None, orient="records", date_format="iso")
    )
    payments = (rows[n % len(rows)] | {"transaction_id": f"L{n}"} for n in count(time.time_ns()))
    pages, scores = defaultdict(list), {"stopped": [], "at work": []}
    with ExitStack() as stack:
        (scorer, _), (desk, process) = start(stack, folder, "serve"), start(stack, folder, "desk")
        latencies(scorer, payments)
        work(desk, process, defaultdict(list))
        for _ in range(ROUNDS):
            process.suspend()
            try:
                scores["stopped"] += latencies(scorer, payments)
            finally:
                process.resume()
            done = threading.Event()

            def investigate(done=done):
                while not done.wait(1):
                    work(desk, process, pages)

            (investigator := threading.Thread(target=investigate)).start()
            scores["at work"] += latencies(scorer, payments)
            done.set()
            investigator.join()
        print(f"The desk holds {process.memory_info().rss / 1e6:,.0f} MB.")
    for name, seconds in pages.items():
        wall, cpu = 1000 * np.array(seconds).T
        print(
            f"{name}: median {np.median(wall):.0f} ms, most {wall.max():.0f}; CPU {cpu.mean():.0f}"
        )
    for name, seconds in scores.items():
        p50, p99 = 1000 * np.percentile(seconds, [50, 99])
        print(f"The scorer, with the desk {name}: p50 {p50:.2f} ms, p99 {p99:.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1_000_000)
