"""Card numbers and names stay in the data, and nothing is sent anywhere."""

import gc
import re
import shutil
import subprocess
import weakref
import zipfile

import numpy as np
import pandas as pd
import pytest
from support import BIN, edit, needs, records, serving

import fraudops
from fraudops.cli.main import main
from fraudops.features.matrix import hashes
from fraudops.ledger import expectations, validation

# Where transactions belong: the ledger, what feeds it, and the stages' data with DVC's copy of it.
DATA = r"data/(ledger|rejected|snapshot|shared/data/ledger|decisions\.db)|\.dvc/cache"
PLANTED = rb"(?<![\d.])(4929\d{12}|3782\d{11})(?!\d)|Holder \d+"


def planted(table):
    number = table["card_id"].cat.codes.astype(np.int64)
    return table.assign(
        card_id=(4929 * 10**12 + 7919 * number).astype("str"),
        funding=3782 * 10**11 + 104_729 * (number % 12),  # in no role, and with few values
        card_holder_name="Holder " + number.astype("str"),
    )


def unpacked(path):
    if not zipfile.is_zipfile(path):
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def test_planted_card_numbers_are_found_only_in_the_data(tmp_path, past, decayed, capfd):
    root, new = tmp_path / "w", planted(decayed)
    planted(past[-7000:]).to_csv(tmp_path / "past.csv", index=False)
    new[:-100].to_csv(tmp_path / "new.csv", index=False)
    new.assign(amount=new["card_id"] + "!").to_csv(tmp_path / "bad.csv", index=False)

    def said(*arguments, code=0):
        assert main(["-C", str(root), *map(str, arguments)]) == code
        return "".join(capfd.readouterr())

    told = said("init", root, "--data", tmp_path / "past.csv")
    edit(root / "pipelines/gbdt.yaml", space={"trees": 20})
    edit(root / "pipelines/tp_ert.yaml", space={"n_estimators": 10})
    edit(root / "params.yaml", pipelines=["gbdt", "tp_ert"], search={"trials": 1})
    told += said("run") + said("ingest", tmp_path / "new.csv")
    told += said("ingest", tmp_path / "bad.csv", code=2)
    told += said("score", tmp_path / "bad.csv", "-o", tmp_path / "out.csv", code=2)
    with serving(fraudops.Workspace(root)) as client:
        rows = records(new[-100:])
        assert client.post("/score", json=rows).status_code == 200
        told += client.post("/score", json=rows[0] | {"amount": "x" + rows[0]["card_id"]}).text
        told += client.get(f"/{rows[0]['card_id']}").text + client.get("/metrics").text
    told += client.log + said("monitor") + said("status", "--json")
    assert "Column 'amount'" in told  # so the messages were caught
    assert not re.search(PLANTED, told.encode())

    secrets = pd.concat([new[name].astype("str") for name in ("card_id", "funding")]).unique()
    hashed = [str(value).encode() for value in hashes(secrets)]

    def holds(content):
        numbers = b" ".join(re.findall(rb"[-\d]{%d,}" % min(map(len, hashed)), content))
        return re.search(PLANTED, content) or any(value in numbers for value in hashed)

    files = (path for path in root.rglob("*") if path.is_file() and not path.is_symlink())
    holders = [str(path.relative_to(root)) for path in files if holds(unpacked(path))]
    assert holds(b"[" + hashed[0] + b"]")
    assert any(name.startswith("data/rejected") for name in holders)  # so the search can find them
    assert [name for name in holders if not re.match(DATA, name)] == []

    for column, why in {"funding": "no report may show", "card_holder_name": "an id"}.items():
        edit(root / "params.yaml", report={"segment": column})
        with pytest.raises(fraudops.InputError, match=why):
            fraudops.Workspace(root).run("gbdt")


def test_training_and_monitoring_try_no_address_at_all(copied, future, tmp_path):
    needs(shutil.which("strace"), "strace is not installed")
    edit(copied.layout.root / "pipelines/gbdt.yaml", space={"trees": 20})
    copied.ingest(future.assign(amount=future["amount"] * 3))
    trace = ["strace", "--seccomp-bpf", "-f", "-e", "trace=connect,sendto,sendmmsg"]
    command = [BIN / "fraudops", "-C", copied.layout.root, "monitor", "--retrain"]
    options = ["--pipelines=gbdt", "--budget=1s"]
    subprocess.run([*trace, "-o", tmp_path / "calls", *command, *options], check=True)
    assert copied.status()["data_hash"] != copied.status()["changes"][0]["data_hash"]
    assert "AF_INET" not in (tmp_path / "calls").read_text()


def test_validation_keeps_no_hold_of_the_table(tmp_path):
    rules = tmp_path / "expectations.yaml"
    rules.write_text(f"- {{type: {expectations.NOT_NULL}, column: card}}")
    cards = np.arange(100.0)
    (outcome,) = validation.outcomes(
        validation.measure(pd.DataFrame({"card": cards}, copy=False), rules)
    )
    held = weakref.ref(cards)
    del cards
    gc.collect()
    assert outcome["passed"]
    assert held() is None
