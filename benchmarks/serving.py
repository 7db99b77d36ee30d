"""`fraudops serve`: its speed beside MLflow's server, and its endurance on the Handbook's data.

python benchmarks/serving.py prepare DIR     trains a tree and a network detector in DIR
python benchmarks/serving.py parity DIR      (or: promotions, memory; each uses a copy)
"""

import argparse
import itertools
import json
import os
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import inputs
import numpy as np
import pandas as pd
import psutil
import scoring
import tasks
from measure import BIN, Measured, free_port, high_water

import fraudops
from fraudops.features.matrix import Features
from fraudops.ledger.store import Ledger
from fraudops.registry.versions import Registry

LAST_WEEK = "2018-08-29"
LEFT_OUT = ["TX_FRAUD", "TX_FRAUD_SCENARIO"]
CLIENTS = (1, 16)
WARMING = 300  # requests that aren't timed
TURN = 25  # requests that a side gets at a time, where several take turns


def handbook():
    table = pd.read_parquet(tasks.shared("handbook.parquet"))
    late = table["TX_DATETIME"] >= LAST_WEEK
    return table[~late], table[late].drop(columns=LEFT_OUT)


def bodies(table):
    return table.to_json(orient="records", lines=True, date_format="iso").encode().splitlines()


@contextmanager
def started(module, *arguments):
    """A server's port and process, and the seconds until it answered."""
    port = free_port()
    # MLflow looks for uvicorn on the PATH.
    env = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    command, began = [sys.executable, "-m", module, *arguments, f"--port={port}"], time.monotonic()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=env, start_new_session=True, **quiet) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.05)
            yield port, process, time.monotonic() - began
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def ours(workspace):
    return started("fraudops", "-C", workspace.layout.root, "serve")


def exchange(port, path, contents, clients=1):
    """Yields each request's seconds and answer. Each client waits for its answer to ask again."""
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n".encode()
    contents, waiting = iter(contents), selectors.DefaultSelector()

    def ask(link):
        if body := next(contents, None):
            waiting.modify(link, selectors.EVENT_READ, (time.perf_counter(), bytearray()))
            link.sendall(head + b"Content-Length: %d\r\n\r\n" % len(body) + body)
        else:
            waiting.unregister(link).fileobj.close()

    for _ in range(clients):
        link = socket.create_connection(("127.0.0.1", port))
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        waiting.register(link, selectors.EVENT_READ)
        ask(link)
    while waiting.get_map():
        for key, _ in waiting.select():
            (asked, reply), chunk = key.data, key.fileobj.recv(65_536)
            if not chunk:
                raise ConnectionResetError
            reply += chunk
            top, _, body = reply.partition(b"\r\n\r\n")
            if body and len(body) == int(top.partition(b"content-length:")[2].split()[0]):
                assert top.startswith(b"HTTP/1.1 200"), reply
                yield time.perf_counter() - asked, body
                ask(key.fileobj)


def timed(server, path, contents, clients):
    """The seconds a request, with what was `answered` and the seconds until it was `ready`."""
    (port, process, ready), began = server, time.perf_counter()
    answered = list(exchange(port, path, contents, clients))
    seconds = (time.perf_counter() - began) / len(answered)
    family = [process, *psutil.Process(process.pid).children(recursive=True)]
    memory = sum(high_water(member.pid) for member in family)
    return Measured(seconds, memory, {"answered": answered, "ready": ready})


def latency(answered):
    p50, p99 = np.quantile([seconds * 1000 for seconds, _ in answered], [0.5, 0.99])
    return f"p50 {p50:.2f} ms, p99 {p99:.2f} ms"


def prepare(folder):
    workspace = fraudops.init(folder, handbook()[0])
    inputs.edit(folder, inputs.one_trial)
    for pipeline in ("gbdt", "ann"):
        workspace.run(pipeline)


def bare(workspace, table, folder):
    """All the champion's models for MLflow to serve, and the requests, with features ready made.

    A category is sent as its place among the known hashes, which JSON's numbers can't hold.
    """
    import mlflow

    class Models(mlflow.pyfunc.PythonModel):
        def __init__(self, detector, hashes, numbers):
            self.detector, self.hashes, self.numbers = detector, hashes, numbers

        def predict(self, context, model_input, params=None):
            numbers, places = np.hsplit(np.asarray(model_input, np.float32), [self.numbers])
            return self.detector.probability(Features(numbers, self.hashes[places.astype(int)]))

    detector, _, features = scoring.champion(workspace, table)
    hashes, places = np.unique(features.categories, return_inverse=True)
    models = Models(detector, hashes, features.numbers.shape[1])
    mlflow.pyfunc.save_model(folder, python_model=models, pip_requirements=[])
    rows = np.hstack([features.numbers, places]).astype(float).round(6).tolist()
    return [json.dumps({"inputs": [row]}).encode() for row in rows]


def side_by_side(workspace, table):
    """Ours and MLflow's, for each number of clients, which each get a share of the rows."""

    def load(server, path, contents):
        list(exchange(server[0], path, contents[:WARMING]))
        shares = np.array_split(np.array(contents[WARMING:], object), len(CLIENTS))
        return [timed(server, path, *pair) for pair in zip(shares, CLIENTS, strict=True)]

    with tempfile.TemporaryDirectory() as folder:
        ready = bare(workspace, table, folder)
        with started("mlflow", "models", "serve", "-m", folder, "--env-manager=local") as server:
            peer = load(server, "/invocations", ready)
    with ours(workspace) as server:
        own = load(server, "/score", bodies(table))
    return dict(zip(CLIENTS, zip(own, peer, strict=True), strict=True))


def speed_rows(bench):
    for size in bench.sizes:
        both = http_rows(bench, size, size.copy, "HTTP, a request", {1: (2, 5), 16: (2, 5)})
        with bench.row("`serve`, until it answers", size.name, "`mlflow models serve`") as row:
            row.ours, row.peer = (Measured(s.facts["ready"], s.memory) for s in both()[1])


def http_rows(bench, size, root, work, targets):
    """A row for each number of clients, which `targets` gives with its floor and its goal.

    `root()` is a workspace to serve. It returns a call that gives `side_by_side`'s result.
    """
    from scipy.stats import spearmanr

    table = pd.read_parquet(size.future())[: WARMING + bench.scaled(6000, 400)]
    both = inputs.once(lambda: side_by_side(fraudops.Workspace(root()), table))
    for clients, (floor, goal) in targets.items():
        named = (f"{work}, with {clients} asking", size.name, "`mlflow models serve`")
        with bench.row(*named, floor, goal) as row:
            own, peer = both()[clients]
            row.ours, row.peer = (Measured(side.seconds, side.memory) for side in (own, peer))
            row.note = latency(own.facts["answered"])
            # One client's answers are in order. Only ours count the declines among them.
            own, peer = ([json.loads(a) for _, a in s.facts["answered"]] for s in both()[1])
            scores = [a["fraud_probability"] for a in own], [a["predictions"][0] for a in peer]
            row.require(spearmanr(*scores)[0] > 0.999, "the two sides rank differently")
    return both


def in_turn(sides):
    """Each side's median request. `sides` names workspaces, each with the rows to send it.

    They take turns every few requests, so that a change in the machine's speed falls on all.
    """
    seconds = {name: [] for name in sides}
    requests = {name: bodies(rows) for name, (_, rows) in sides.items()}
    with ExitStack() as stack:
        servers = {name: stack.enter_context(ours(own)) for name, (own, _) in sides.items()}
        for first in range(0, min(map(len, requests.values())), TURN):
            for name, (port, *_) in servers.items():
                answers = exchange(port, "/score", requests[name][first : first + TURN])
                seconds[name] += [taken for taken, _ in answers]
        return {
            name: Measured(float(np.median(seconds[name][WARMING:])), high_water(process.pid))
            for name, (_, process, _) in servers.items()
        }


def parity(workspace, week):
    expected, contents, answers = workspace.score(week), bodies(week), []
    with ours(workspace) as (port, process, _), suppress(ConnectionError):
        for _, body in exchange(port, "/score", contents):
            answers.append(json.loads(body))
            if len(answers) == len(week) // 2:
                threading.Timer(0.05, process.kill).start()
    told = len(answers)
    with ours(workspace) as (port, process, seconds):
        answers += [json.loads(body) for _, body in exchange(port, "/score", contents[told:])]
        process.terminate()
        process.wait()
    served = pd.DataFrame(answers, week.index)
    gap = (served["fraud_probability"] - expected["fraud_probability"]).abs().max()
    alike = (served[["decision", "reasons"]] == expected[["decision", "reasons"]]).all(axis=1).sum()
    ids = Ledger(workspace.layout.ledger).read(workspace.layout.settings().data).table.iloc[:, 0]
    print(f"Killed after {told:,} of {len(week):,}; restarted in {seconds:.1f} s.")
    print(f"Largest difference {gap:.1e}; the same decision and reasons in {alike:,}.")
    print(f"In the ledger: {ids.isin(served.iloc[:, 0]).sum():,}.")


def endless(week):
    """The same week again and again, as new transactions."""
    for turn in itertools.count():
        ids, times = week.iloc[:, 0] + turn * 10**7, week["TX_DATETIME"] + pd.Timedelta(weeks=turn)
        yield from bodies(week.assign(**{week.columns[0]: ids, "TX_DATETIME": times}))


def promotions(workspace, week):
    live, waits = [1], []

    def change():
        for turn in range(20):
            command = ["rollback"] if turn % 2 else ["promote", "--force"]
            arguments = [sys.executable, "-m", "fraudops", "-C", workspace.layout.root, *command]
            subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)
            written = Registry.path(workspace.layout).stat().st_mtime
            while live[0] != 2 - turn % 2:
                time.sleep(0.01)
            waits.append(live[1] - written)

    with ours(workspace) as (port, *_):
        (thread := threading.Thread(target=change)).start()
        contents, count = itertools.takewhile(lambda _: thread.is_alive(), endless(week)), 0
        for _, body in exchange(port, "/score", contents, 4):  # stops at any failure
            count += 1
            if (version := json.loads(body)["model_version"]) != live[0]:
                live[:] = version, time.time()
    print(f"{len(waits)} changes, each within {max(waits):.1f} s; all {count:,} requests passed.")


def memory(workspace, week):
    with ours(workspace) as (port, process, _):
        contents, recent = itertools.islice(endless(week), 1_000_000), []
        for count, (seconds, _) in enumerate(exchange(port, "/score", contents, 4), start=1):
            recent.append(seconds * 1000)
            if count % 50_000 == 0:
                size = psutil.Process(process.pid).memory_info().rss / 1e6
                slow = f"p99 {np.quantile(recent, 0.99):.1f} ms, slowest {max(recent):.0f} ms"
                print(f"{count:,} requests: {size:,.0f} MB; {slow}", flush=True)
                recent.clear()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["prepare", "parity", "promotions", "memory"])
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    if options.what == "prepare":
        sys.exit(prepare(options.folder))
    with tempfile.TemporaryDirectory() as scratch:
        root = inputs.copy(options.folder, Path(scratch, "w"))
        globals()[options.what](fraudops.Workspace(root), handbook()[1])
