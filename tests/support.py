"""Small workspaces, and the commands as a user calls them."""

import gzip
import hashlib
import json
import os
import re
import socket
import subprocess
import sysconfig
import tarfile
import time
import zipfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
import yaml

import fraudops
from fraudops.ledger.store import Ledger

BIN = Path(sysconfig.get_path("scripts"))


def call(program, *arguments, cwd=None, env=None, code=0):
    """Run an installed program by its path, with its environment not activated."""
    environment = {**os.environ, "PATH": os.defpath, **(env or {})}
    done = subprocess.run(
        [BIN / program, *map(str, arguments)],
        cwd=cwd,
        env=environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done


def free_ports(count=2):
    with ExitStack() as held:
        taken = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in taken]


def records(table):
    return json.loads(table.to_json(orient="records", date_format="iso", double_precision=15))


@contextmanager
def serving(workspace, *options, env=None):
    """A client of `fraudops serve`. It has the server's `process`, and its `log` once it ends."""
    command = [BIN / "fraudops", "-C", workspace.layout.root, "serve", "--port=0", *options]
    environment = {**os.environ, **(env or {})}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            first = process.stderr.readline()
            assert "Serving" in first, first + process.stderr.read()
            url = re.search(r"http://[\d.:]+\d", first)[0]
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                client.process = process
                yield client
        finally:
            process.terminate()
            log = process.stderr.read()
        client.log = log


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(seconds / 400)


def edit(path, **changes):
    """Change a YAML file's keys. A dict is merged into its section."""
    content = yaml.safe_load(path.read_text())
    for key, value in changes.items():
        content[key] = content[key] | value if isinstance(value, dict) else value
    path.write_text(yaml.safe_dump(content, sort_keys=False))


def make(folder, table, pipelines=("gbdt",), trials=2, **roles):
    workspace = fraudops.init(folder, table, **roles)
    edit(folder / "params.yaml", pipelines=list(pipelines), search={"trials": trials})
    return workspace


def make_small(folder, table, *arguments, **options):
    """With few trees, for a test to which the detector's quality is no matter."""
    workspace = make(folder, table, *arguments, **options)
    edit(folder / "pipelines/gbdt.yaml", space={"trees": 20, "learning_rate": 0.2})
    return workspace


def unpack(fixture, folder):
    """A workspace that a release stored."""
    with tarfile.open(Path(__file__).with_name("fixtures") / fixture) as archive:
        archive.extractall(folder, filter="data")
    return fraudops.Workspace(folder / "workspace")


def with_declines(table, seed=0):
    """As an earlier system left it. It declined half of the frauds, which got no chargeback."""
    luck = np.random.default_rng(seed).random(len(table))
    declined = luck < np.where(table["is_fraud"], 0.5, 0.002)
    return table.assign(
        is_fraud=table["is_fraud"].mask(declined, 0),
        label_time=table["label_time"].mask(declined),
        outcome=np.where(declined, "Declined", "Approved"),
    )


def card_number(serial, prefix="492917", length=16):
    """A number that passes Luhn's check."""
    body = f"{prefix}{serial * 7919 % 10 ** (length - 7):0{length - 7}d}"
    doubled = (int(digit) * (2 - place % 2) for place, digit in enumerate(reversed(body)))
    return body + str(-sum(sum(divmod(value, 10)) for value in doubled) % 10)


def with_card_numbers(table):
    """A simulated table, whose cards are of two issuers."""
    serials = table["card_id"].astype("str").str[1:].astype(int)
    numbers = {n: card_number(n, ("492917", "535522")[n % 2]) for n in serials.unique().tolist()}
    return table.assign(card_id=serials.map(numbers).astype("str"))


def decoded(path):
    """A file's bytes, with what Parquet, gzip or zip has packed in them."""
    content = path.read_bytes()
    if content.startswith(b"PAR1"):
        return content + pd.read_parquet(path).to_csv().encode()
    if content.startswith(b"PK\3\4") and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return b"".join(map(archive.read, archive.namelist()))
    return gzip.decompress(content) if path.suffix == ".gz" else content


def with_numbers(root, numbers):
    """The files in which one of these stands, with or without spaces and dashes."""
    wanted, found = {str(number).encode() for number in numbers}, []
    lengths = {*map(len, wanted)}
    for path in (path for path in root.rglob("*") if path.is_file() and not path.is_symlink()):
        runs = re.findall(rb"\d{%d,}" % min(lengths), decoded(path).translate(None, b" -"))
        parts = (run[at : at + n] for run in runs for n in lengths for at in range(len(run)))
        if not wanted.isdisjoint(parts):
            found.append(str(path.relative_to(root)))
    return found


def give_rules(workspace, table):
    """Rules and costs that read a list, the score, columns, and windows that no detector has."""
    rules = {
        "stolen": ("in_list(card_id, 'stolen')", "decline"),
        "trusted": ("category = 'fuel' AND fraud_probability < 0.9", "approve"),
        "again": ("card_id.declines_2d >= 1 AND amount > 20", "review"),
        "busy": ("card_id.count_3h >= 2 OR merchant_id.amount_sum_200d > 9000", "decline"),
    }
    listed = [
        {"name": n, "when": w, "then": t, "shadow": n == "busy"} for n, (w, t) in rules.items()
    ]
    workspace.layout.rules.write_text(yaml.safe_dump(listed))
    costs = {"review_cost": "CASE WHEN channel = 'online' THEN 3 ELSE 4 + amount / 100 END"}
    edit(workspace.layout.root / "params.yaml", policy=costs)
    workspace.lists.add("stolen", table["card_id"].drop_duplicates()[:3], until="9d")


def history_of(workspace):
    return Ledger(workspace.layout.ledger).history(workspace.layout.settings().data)


def assert_same_history(ours, theirs):
    pd.testing.assert_frame_equal(ours.table, theirs.table)
    pd.testing.assert_frame_equal(*(pd.DataFrame(vars(h.labels)) for h in (ours, theirs)))


def contents(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path: hashlib.md5(path.read_bytes()).hexdigest() for path in files}


def needs(condition, why):
    """Skip for want of a program. CI installs them all, so there its absence is a failure."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(why)


def shared(name):
    path = Path(os.environ.get("FRAUDOPS_DATA", "/nonexistent")) / name
    if not path.exists():
        pytest.skip(f"FRAUDOPS_DATA doesn't hold {name}")
    return path
