"""`fraudops serve` on the Handbook's data: its speed beside MLflow's server, and its endurance.

python benchmarks/serving.py prepare DIR     trains a tree and a network detector in DIR
python benchmarks/serving.py speed DIR       (or: parity, promotions, memory; each uses a copy)
"""

import argparse
import itertools
import json
import os
import selectors
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import yaml

import fraudops
from fraudops.config.registry import Registry
from fraudops.data.ledger import Ledger
from fraudops.detector import context
from fraudops.detector.detector import Detector
from fraudops.features import matrix

LAST_WEEK = "2018-08-29"
LEFT_OUT = ["TX_FRAUD", "TX_FRAUD_SCENARIO"]


def handbook():
    table = pd.read_parquet(Path(os.environ["FRAUDOPS_DATA"], "handbook.parquet"))
    late = table["TX_DATETIME"] >= LAST_WEEK
    return table[~late], table[late].drop(columns=LEFT_OUT)


def bodies(table):
    return table.to_json(orient="records", lines=True, date_format="iso").encode().splitlines()


@contextmanager
def started(module, *arguments):
    """A server's port and process, and the seconds until it answered."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command, began = [sys.executable, "-m", module, *arguments, f"--port={port}"], time.monotonic()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, start_new_session=True, **quiet) as process:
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


def timed(name, port, path, contents, clients=1, only=None):
    began = time.perf_counter()
    answered = list(exchange(port, path, contents, clients))
    rate = len(answered) / (time.perf_counter() - began)
    groups = {f"{name}, {clients} clients, {rate:,.0f} a second": answered}
    if only:
        groups["  alerts alone"] = [pair for pair in answered if only not in pair[1]]
    for title, pairs in groups.items():
        p50, p99 = np.quantile([seconds * 1000 for seconds, _ in pairs], [0.5, 0.99])
        print(f"{title}: p50 {p50:.2f} ms, p99 {p99:.2f} ms, of {len(pairs):,}", flush=True)


def prepare(folder):
    workspace = fraudops.init(folder, handbook()[0])
    settings = yaml.safe_load((folder / "params.yaml").read_text())
    settings["search"]["trials"], settings["retrain"]["promotion"] = 1, "manual"
    (folder / "params.yaml").write_text(yaml.safe_dump(settings))
    for pipeline in ("gbdt", "ann"):
        workspace.run(pipeline)


def bare(workspace, week, folder):
    """The champion's own model for MLflow to serve, and its features ready made."""
    import mlflow

    class Margin(mlflow.pyfunc.PythonModel):
        def __init__(self, model):
            self.model = model

        def predict(self, context, model_input, params=None):
            return self.model.margin(np.asarray(model_input, np.float32))

    layout = workspace.layout
    detector = Detector.load(Registry.load(layout).require("champion").folder(layout))
    spec, (member,) = detector.manifest.spec, detector.members.values()
    table = context.typed(week, spec, None, spec.roles.notation)
    features = matrix.build(spec, table, *context.place(table, spec, Ledger(layout.ledger)))
    mlflow.pyfunc.save_model(folder, python_model=Margin(member.model), pip_requirements=[])
    rows = member.encoder.transform(features).astype(float).round(6).tolist()
    return [json.dumps({"inputs": [row]}).encode() for row in rows]


def speed(workspace, week):
    contents = iter(bodies(week))
    for kind in ("tree", "network"):
        folder = workspace.layout.root / kind
        ready = bare(workspace, week[:5000], folder)
        with started("mlflow", "models", "serve", "-m", folder, "--env-manager=local") as (
            port,
            *_,
        ):
            list(exchange(port, "/invocations", ready[:300]))
            for clients in (1, 16):
                timed(f"{kind}, MLflow", port, "/invocations", ready, clients)
        with ours(workspace) as (port, _, seconds):
            print(f"fraudops started in {seconds:.1f} s")
            list(exchange(port, "/score", itertools.islice(contents, 300)))
            for clients in (1, 16):
                part = itertools.islice(contents, 15_000)
                timed(f"{kind}, fraudops", port, "/score", part, clients, only=b'"approve"')
        if kind == "tree":
            workspace.promote(force=True)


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
    ids = Ledger(workspace.layout.ledger).read(workspace.layout.settings().data)[0].iloc[:, 0]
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
    parser.add_argument("what", choices=["prepare", "speed", "parity", "promotions", "memory"])
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    if options.what == "prepare":
        sys.exit(prepare(options.folder))
    with tempfile.TemporaryDirectory() as scratch:
        unneeded = shutil.ignore_patterns("cache", "preprocess", "resample", "train")
        root = shutil.copytree(options.folder, Path(scratch, "w"), symlinks=True, ignore=unneeded)
        globals()[options.what](fraudops.Workspace(root), handbook()[1])
