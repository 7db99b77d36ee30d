"""Several scorers on one decision log, in a real PostgreSQL."""

import os
import shutil
import signal
from contextlib import ExitStack, closing

import pytest
from replicas import Site, running_postgres
from support import edit, eventually, give_rules, history_of, records, unpack
from test_serving import LABELS, same

from fraudops import FraudopsError, InputError
from fraudops.ledger import decision_log
from fraudops.ledger.database import DatabaseUnavailable
from fraudops.ledger.decision_log import Watermark
from fraudops.ledger.postgres import PostgreSQL
from fraudops.serving.contract import Refused
from fraudops.serving.reloader import Reloader


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as server:
        yield server


def share(workspace, address):
    path = workspace.layout.root / "params.yaml"
    if "team:" not in path.read_text():
        path.write_text(path.read_text() + "team: {}\n")
    edit(path, team={"decisions_database": address})


def logged(workspace):
    with decision_log.opened(workspace.layout) as log:
        return log.since(Watermark())


def ask(replica, body):
    shape = replica.scorer.state.contract.transactions
    (decisions,), _ = replica.scorer.score([shape.validate_python(body)])
    return [made._asdict() for made in decisions]


def label(replica, body):
    return replica.scorer.label(replica.scorer.state.contract.labels.validate_python(body))


def test_replicas_answer_as_batch_scoring_does_before_during_and_after_an_outage(
    postgres, copied, future
):
    give_rules(copied, future[350:])
    edit(copied.layout.root / "params.yaml", policy={"alert_budget": 4})
    # Labels are posted after their payments, so none may claim to be known sooner.
    table = future[:700].assign(label_time=future["label_time"].clip(future["time"].iloc[699]))
    table.loc[table.index[[150, 420]], "is_fraud"] = 1
    table.loc[table.index[[150, 420]], "label_time"] = table["time"].iloc[[300, 500]].to_numpy()
    rows, labels = records(table.drop(columns=LABELS[1:])), records(table[LABELS])
    expected = type(copied)(shutil.copytree(copied.layout.root, copied.layout.root.parent / "t"))
    expected = expected.score(table)

    alone = Reloader(copied.layout, False)
    answers = ask(alone, rows[:100])
    share(copied, postgres.new_database())
    with pytest.raises(FraudopsError, match="while it is in use"):
        logged(copied)
    alone.stop()
    del alone

    with ExitStack() as running:
        first, second = replicas = [Reloader(copied.layout, False) for _ in range(2)]
        running.callback(first.stop)
        assert not list(copied.layout.data.glob("*.db"))
        for number in range(100, 300):
            answers += ask(replicas[number % 2], rows[number])
        assert ask(second, [rows[5], rows[298]]) == [answers[5], answers[298]]
        assert [label(replica, labels[150]) for replica in replicas] == [1, 0]
        answers += ask(second, rows[300:340])
        first.scorer.keep_up()

        postgres.crash()
        for row in rows[340:500]:
            answers += ask(first, row)
        assert label(first, labels[420]) == 1
        assert ask(first, [rows[339], rows[400]])[0] == answers[339]
        ask(second, rows[499])  # which it doesn't know to have been answered
        for unanswerable in (lambda: ask(first, rows[5]), lambda: label(second, labels[420])):
            with pytest.raises(Refused) as refused:
                unanswerable()
            assert refused.value.status == 503
        second.stop()
        postgres.start()
        eventually(lambda: not list(decision_log.spools(copied.layout).iterdir()))

        running.callback((second := Reloader(copied.layout, False)).stop)
        for number in range(500, 700, 10):
            answers += ask([first, second][number // 10 % 2], rows[number : number + 10])
        same(answers, expected)
        assert {"stolen", "again"} <= {*"; ".join(expected["rules"][340:500]).split("; ")}
        entries = logged(copied)
        same([made._asdict() for made in entries.decisions], expected)
        assert len(entries.labels) == 2
        assert first.scorer.log.db.execute("SELECT id FROM second_answers") == [
            (answers[499]["id"],)
        ]

        odd = rows[699] | {"card_id": "just\0stolen \uffff0%s?", "category": "grocery"}
        for change, fires in ((copied.lists.add, True), (copied.lists.remove, False)):
            change("stolen", odd["card_id"])
            sent = odd | {"transaction_id": f"{odd['card_id']} {fires}"}
            (answer,) = ask(first, sent)
            assert ("stolen" in answer["rules"]) == fires
            assert ask(second, sent)[0]["decided_at"] == answer["decided_at"]

    share(copied, None)
    with pytest.raises(InputError, match="has moved to PostgreSQL"):
        copied.lists.add("stolen", "unheard")


def test_a_change_of_champion_holds_across_replicas(postgres, copied, future):
    share(copied, postgres.new_database())
    root, table = copied.layout.root, future[:30].drop(columns=LABELS[1:])
    edit(root / "params.yaml", pipelines=["gbdt"], seed=1, retrain={"promotion": "manual"})
    copied.run()
    expected = {version: copied.score(table, version) for version in (1, 2)}
    rows, answers = records(table), []
    with ExitStack() as running:
        replicas = [Reloader(copied.layout, False) for _ in range(2)]
        for replica in replicas:
            running.callback(replica.stop)
        changes = ((1, copied.status), (2, lambda: copied.promote(True)), (1, copied.rollback))
        for turn, (version, change) in enumerate(changes):
            change()
            eventually(lambda v=version: {serving_version(r) for r in replicas} == {v})
            for number in range(10 * turn, 10 * turn + 10):
                (answer,) = ask(replicas[number % 2], rows[number])
                probability = expected[version]["fraud_probability"].iloc[number]
                assert answer["model_version"] == version
                assert answer["fraud_probability"] == pytest.approx(probability, abs=1e-9)
                answers.append(answer)
        assert ask(replicas[0], rows[15]) == [answers[15]]  # a retry keeps version 2's answer


def serving_version(replica):
    return replica.scorer.state.champion.version.version


def test_kills_and_a_crash_of_postgresql_under_load_lose_nothing(postgres, copied, past, future):
    share(copied, postgres.new_database())
    with Site(copied) as site:
        site.start(0, 1)
        with site.load(records(future.drop(columns=LABELS[1:])), pause=0.2) as answers:

            def answering():
                before = len(answers)
                eventually(lambda: len(answers) > before + 20)

            answering()
            site.scorers[1].kill()
            answering()
            site.start(1)
            postgres.crash()
            eventually(lambda: not (site.is_ready(0) or site.is_ready(1)))
            answering()
            site.scorers[0].kill()  # with answers that only its spool has
            answering()
            postgres.start()
            eventually(lambda: site.is_ready(1))
            answering()
        eventually(lambda: not list(decision_log.spools(copied.layout).glob("*.db")))
    with decision_log.opened(copied.layout) as log:
        kept = "SELECT id, fraud_probability FROM"
        recorded = log.db.execute(f"{kept} decisions")
        told = {(answer["transaction_id"], answer["fraud_probability"]) for answer in answers}
        assert told <= {*recorded, *log.db.execute(f"{kept} second_answers")}
    assert len(recorded) == len(answers) == len(history_of(copied)) - len(past)


def test_a_server_that_has_frozen_is_given_up_on(postgres):
    with closing(PostgreSQL(postgres.new_database(), patience=5)) as db:
        ((backend,),) = db.execute("SELECT pg_backend_pid()")
        os.kill(backend, signal.SIGSTOP)
        try:
            db.patience = 0.2
            with pytest.raises(DatabaseUnavailable, match="no answer"), db.transaction():
                pass
        finally:
            os.kill(backend, signal.SIGCONT)
        db.patience = 30
        with db.transaction():
            assert db.execute("SELECT ?", [b"\0"]) == [(b"\0",)]


def test_a_log_of_format_1_moves_whole_and_once_and_never_onto_another(postgres, tmp_path, copied):
    kept, moved, copy, other = (unpack("format-1.tar.xz", tmp_path / name) for name in "abcd")
    with decision_log.opened(other.layout) as log:
        log.add_labels([("1", 1, 1)], Watermark())
    address = postgres.new_database()
    for workspace in (moved, copy, other, copied):
        share(workspace, address)
    assert logged(moved) == logged(copy) == logged(kept)
    assert len(logged(moved).decisions) == 450
    assert not moved.layout.decision_log.exists()
    assert moved.audit(id := logged(kept).decisions[0].id) == kept.audit(id)
    with pytest.raises(InputError, match="both hold entries"):
        logged(other)
    assert other.layout.decision_log.exists()
    with pytest.raises(InputError, match="belongs to another workspace"):
        logged(copied)


def test_sqlite_is_refused_while_another_machine_has_it_open(copied, monkeypatch):
    with decision_log.opened(copied.layout):
        monkeypatch.setattr("fraudops.ledger.sqlite._this_machine", lambda: "another")
        with pytest.raises(FraudopsError, match="Another machine"):
            logged(copied)
    assert logged(copied).decisions == []
