"""`fraudops stream` as a user runs and stops it, and messages of which some are faulty."""

import os
import shutil
import signal
import subprocess
from importlib.util import find_spec

import pandas as pd
from support import BIN, card_number, edit, eventually, needs, with_numbers

from fraudops.distributed.micro_batch import MicroBatch
from fraudops.ledger import decision_log
from fraudops.ledger.decision_log import Booking

QUICK = {"spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1"}


def scored(workspace):
    files = sorted(workspace.layout.stream.glob("scores/[0-9]*"))
    return [id for file in files for id in pd.read_parquet(file)["transaction_id"]]


def test_late_filled_and_resent_files_are_scored_and_ctrl_c_is_quiet(copied, future):
    needs(find_spec("pyspark") and shutil.which("java"), "Spark needs fraudops[spark] and Java")
    edit(copied.layout.root / "params.yaml", stream={"every": "1s"}, spark={"config": QUICK})
    (inbox := copied.layout.data / "arriving/today").mkdir(parents=True)
    (inbox / "late.csv").touch()
    future[:20].to_csv(inbox / "export.csv", index=False)
    command = [BIN / "fraudops", "-C", copied.layout.root, "stream", "--spark=local[1]"]
    options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(command, **options) as stream:
        try:
            eventually(lambda: len(scored(copied)) == 20, 300)
            future[20:40].to_csv(inbox / "late.csv", index=False)
            future[40:60].to_csv(inbox / "export.csv.part", index=False)
            (inbox / "export.csv.part").rename(inbox / "export.csv")
            eventually(lambda: len(scored(copied)) == 60, 300)  # a batch has yet to be recorded
        finally:
            os.killpg(stream.pid, signal.SIGINT)
            told = stream.stderr.read()
    assert scored(copied) == future["transaction_id"][:60].astype("str").tolist()
    assert copied.audit(scored(copied)[-1])
    assert stream.returncode == 0
    assert "Traceback" not in told and len(told.splitlines()) < 15, told


def test_messages_lose_their_card_numbers_and_keep_to_a_budget_that_others_spend(
    copied, future, monkeypatch
):
    needs(find_spec("pyspark") and shutil.which("java"), "Spark needs fraudops[spark] and Java")
    root, number = copied.layout.root, card_number(1)
    source = {"format": "text", "options": {"path": "../messages"}}
    edit(root / "params.yaml", stream=source, spark={"config": QUICK}, policy={"alert_budget": 50})
    copied.layout.rules.write_text("- {name: all, when: amount > 0, then: review}")
    rows = future[:10].assign(card_id=int(number), time=future["time"].iloc[9])
    lines = rows.to_json(orient="records", lines=True, date_format="iso")
    (root.parent / "messages").mkdir()
    (root.parent / "messages/1").write_text(f"{lines}{{broken {number}")
    time, score = rows["time"].iloc[0].value // 1000, MicroBatch._score

    def while_a_scorer_books(*arguments):
        scores = score(*arguments)
        with decision_log.opened(copied.layout) as log, log.transaction():
            log.book([Booking("another payment", time, 47)])
        return scores

    monkeypatch.setattr(MicroBatch, "_score", while_a_scorer_books)
    copied.stream("local[1]", once=True)
    decisions = pd.read_parquet(copied.layout.stream / "scores")["decision"]
    assert (len(decisions), (decisions == "review").sum()) == (10, 3)
    assert len(list(copied.layout.stream.glob("rejected/*.jsonl"))) == 1
    assert with_numbers(root, [number]) == []
