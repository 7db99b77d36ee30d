"""How a workspace wears: many small batches, retrainings, and backups under load.

python benchmarks/upkeep.py batches | retrainings | backups

Times are CPU seconds, so that a busy machine changes them little.
"""

import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np
import yaml

import fraudops
from fraudops.ledger.records import Records
from fraudops.ledger.store import Batch, Ledger

OUTCOMES = ["is_fraud", "label_time"]


def trained(folder, table, pipelines=("gbdt",)):
    workspace, path = fraudops.init(folder, table), folder / "params.yaml"
    settings = yaml.safe_load(path.read_text())
    settings["search"]["trials"], settings["pipelines"] = 2, list(pipelines)
    path.write_text(yaml.safe_dump(settings))
    workspace.run()
    return workspace


def append(workspace, tables):
    """As a drain does, without the checks of `ingest`."""
    ledger, roles = Ledger(workspace.layout.ledger), workspace.layout.settings().data
    for table in tables:
        typed = ledger.derivation(roles).typed(table, [], ledger.kinds(roles), roles.notation, {})
        ledger.append(Batch.of(Records.of(typed, roles, first=ledger.rows)))


def seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def megabytes(folder):
    return sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def batches(scratch):
    table = fraudops.simulate(40_500, fraud_rate=0.02)
    one = trained(scratch / "one", table[:20_000])
    many = fraudops.Workspace(shutil.copytree(scratch / "one", scratch / "many", symlinks=True))
    append(one, [table[20_000:40_000]])
    append(many, (table[n : n + 10] for n in range(20_000, 40_000, 10)))
    print(len(list(many.layout.ledger.glob("0*"))), "folders for", many.layout.batches(), "batches")
    for name, work in {"score": lambda w: w.score(table[40_000:]), "monitor": monitor}.items():
        times = [[seconds(lambda w=w, work=work: work(w)) for w in (one, many)] for _ in range(6)]
        before, after = np.median(times[1:], axis=0)
        print(f"{name}: {before:.3f} s, then {after:.3f} s: {after / before:.2f} times")


def monitor(workspace):
    workspace.monitor()


def retrainings(scratch):
    table = fraudops.simulate(45_000, fraud_rate=0.02)
    workspace = trained(scratch / "w", table[:40_000])
    for first in (*range(40_000, 45_000, 1000), None):
        parts = (scratch / "w", scratch / "w/.dvc/cache", workspace.layout.ledger)
        print("{:.1f} MB; the cache {:.1f}, the ledger {:.1f}".format(*map(megabytes, parts)))
        if first:
            workspace.ingest(table[first : first + 1000])
            workspace.run()


def backups(scratch):
    table = fraudops.simulate(30_000, days=450, fraud_rate=0.05)
    workspace, answered, stop = trained(scratch / "w", table[:6000]), [], threading.Event()
    rows = table[6000:].drop(columns=OUTCOMES).astype({"time": str}).to_dict("records")
    command = [sys.executable, "-m", "fraudops", "-C", scratch / "w", "serve", "--port=0"]

    def load(address):
        with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
            while rows and not stop.wait(0.01):
                client.post("/score", json=(row := rows.pop(0))).raise_for_status()
                answered.append(str(row["transaction_id"]))

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(w for w in server.stderr.readline().split() if w.startswith("http"))
            (thread := threading.Thread(target=load, args=[address.rstrip(".,;")])).start()
            whole = sum(_restores(workspace, {*answered}, scratch) for _ in range(200))
            print(f"{whole} of 200 whole; {len(answered):,} answered; loaded: {thread.is_alive()}")
        finally:
            stop.set()
            server.terminate()


def _restores(workspace, answered, scratch):
    workspace.backup(scratch / "b")
    restored = fraudops.restore(scratch / "b", scratch / "restored")
    with closing(sqlite3.connect(restored.layout.decision_log)) as db:
        sound = db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        held = {id for (id,) in db.execute("SELECT id FROM decisions")}
    shutil.rmtree(restored.layout.root)
    shutil.rmtree(scratch / "b")
    return sound and answered <= held


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measures = {work.__name__: work for work in (batches, retrainings, backups)}
        measures[sys.argv[1]](Path(folder))
