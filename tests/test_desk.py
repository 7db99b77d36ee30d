"""The investigators' desk: in Chromium as they work it, over HTTP, and from Python."""

import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import httpx
import pytest
import yaml
from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright
from replicas import running_postgres
from support import BIN, call, edit, eventually, needs, records, serving

from fraudops import InputError
from fraudops.desk import app, cases, store, wording
from fraudops.desk.access import Access
from fraudops.desk.desk import Desk
from fraudops.ledger import decision_log, draining
from fraudops.ledger.decision_log import Watermark
from fraudops.ledger.store import Ledger

CARD = "4111111111111111"
MARKUP = "<img src=x onerror=alert(1)>"
OPTIONS = [
    "--disable-gpu",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def morning(future):
    """Some hours' payments. The first two, by one card, are the queue's first case."""
    table = future[:50].drop(columns=["is_fraud", "label_time"]).reset_index(drop=True)
    table = table.astype(dict.fromkeys(["transaction_id", "card_id", "merchant_id"], "str"))
    table.loc[:1, ["card_id", "merchant_id", "amount"]] = [CARD, MARKUP, 9e5]
    return table


@pytest.fixture
def workspace(copied):
    rule = {"name": "large", "when": "amount > 90", "then": "review"}
    copied.layout.rules.write_text(yaml.safe_dump([rule]))
    return copied


@pytest.fixture(scope="module")
def chromium():
    needs(path := shutil.which("chromium"), "Chromium is not installed")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=OPTIONS)


@pytest.fixture
def database():
    with running_postgres() as postgres:
        yield postgres.new_database()


@contextmanager
def running(workspace, port=0):
    """The address of `fraudops desk`, which is killed at the end."""
    command = [BIN / "fraudops", "-C", workspace.layout.root, "desk", f"--port={port}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            first = process.stderr.readline()
            assert "open at" in first, first + process.stderr.read()
            yield re.search(r"http://[\d.:]+\d", first)[0]
        finally:
            process.kill()


@contextmanager
def client_of(workspace, access=None, **options):
    with closing(Desk(workspace.layout)) as desk:
        pages = app.create(desk, access or Access())
        yield TestClient(pages, "http://127.0.0.1", cookies={"investigator": "Ana"}, **options)


def sign_in(chromium, address, name, width):
    page = chromium.new_context(viewport={"width": width, "height": 760}).new_page()
    page.goto(address)
    expect(page.get_by_label("Your name")).to_be_focused()
    page.keyboard.type(name)
    press(page, "Enter")
    return page


def press(page, key):
    """Press a key that leads to another page, and check that the page fits."""
    if page.locator("#verdict").count():
        page.wait_for_function("() => performance.now() - shownAt > READING_MS")
    with page.expect_navigation():
        page.keyboard.press(key)
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")


def on_page(page):
    return [text.split()[0] for text in page.locator(".payment small").all_inner_texts()]


def given(workspace, id):
    return [(v["verdict"], v["by"], v["undone_by"]) for v in workspace.alerts.verdicts(id)]


def logged_labels(workspace):
    with decision_log.opened(workspace.layout) as log:
        return [(label.id, label.label) for label in log.since(Watermark()).labels]


def test_a_morning_by_keyboard_survives_a_kill_and_teaches_the_scorer(
    workspace, morning, future, chromium
):
    with serving(workspace) as scorer:
        scorer.post("/score", json=records(morning)).raise_for_status()
        queue = workspace.alerts.waiting()
        ids = [[payment["id"] for payment in case["payments"]] for case in queue]
        assert len(ids) >= 4
        later = future[len(morning) :].drop(columns=["is_fraud", "label_time"])
        defrauded = later["card_id"].isin([case["card"] for case in queue[1:-1]])
        following = later[defrauded].drop_duplicates("card_id")
        draining.drain_if_free(workspace.layout, roles := workspace.layout.settings().data)
        untaught = workspace.score(following)["fraud_probability"].to_numpy()

        with running(workspace) as address:
            laptop = sign_in(chromium, address, "Ana", 1280)
            expect(laptop.locator("h1")).to_have_text(f"{len(ids)} cases waiting")
            press(laptop, "n")
            assert on_page(laptop) == ids[0] == morning["transaction_id"][:2].tolist()
            for words in ("Card •••• 1111", "Rules that fired: large", MARKUP):
                expect(laptop.locator("main")).to_contain_text(words)
            assert CARD not in laptop.content()
            press(laptop, "f")  # a slip
            press(laptop, "u")
            laptop.keyboard.type(f"n{MARKUP} flc {CARD}")
            laptop.keyboard.press("Escape")
            press(laptop, "c")
            assert on_page(laptop) == ids[1]
            laptop.keyboard.type("astolen\n")
            laptop.keyboard.press("Escape")
            press(laptop, "f")
            press(laptop, "p")

            phone = sign_in(chromium, address, "Ben", 390)
            press(phone, "n")
            for expected in ids[2:]:
                assert on_page(phone) == expected
                expect(phone.get_by_role("button", name="Legitimate")).to_be_in_viewport()
                press(phone, "l" if expected == ids[-1] else "f")
            expect(phone.locator("h1")).to_have_text("No case is waiting")

        with running(workspace, address.rpartition(":")[2]):
            labels = [(id, int(own != ids[-1])) for own in ids[1:] for id in own]
            eventually(lambda: logged_labels(workspace) == labels)
            press(phone, "t")
            expect(phone.locator(".figures")).to_contain_text(
                f"{len(labels) - len(ids[-1])} fraud, {len(ids[-1])} legitimate and 2 unclear"
            )
            expect(phone.locator("main")).to_contain_text("Version 1 is live")
            phone.keyboard.type("/1111")
            press(phone, "Enter")
            expect(phone.locator(".note").first).to_have_text(f"{MARKUP} flc •••• 1111")
        answers = scorer.post("/score", json=records(following)).json()

    # Trees need not rise with every feature, so a card's score may fall a little.
    rise = [answer["fraud_probability"] for answer in answers] / untaught
    assert (rise > 1.01).mean() > 0.5, rise
    assert given(workspace, ids[0][0]) == [("fraud", "Ana", "Ana"), ("unsure", "Ana", None)]
    assert [e["value"] for e in workspace.lists.show("stolen")["entries"]] == [queue[1]["card"]]
    history = Ledger(workspace.layout.ledger).history(roles)
    outcomes = dict(zip(history.table["transaction_id"], history.outcomes(), strict=True))
    assert [(id, outcomes[id]) for id, _ in labels] == labels
    assert outcomes[ids[0][0]] == -1
    said = call("fraudops", "-C", workspace.layout.root, "audit", ids[1][0]).stdout
    assert re.search(r"fraud +Ana +20\d\d-", said)


def test_two_browsers_and_their_mishaps_lose_and_double_nothing(workspace, morning, chromium):
    workspace.alerts.add(morning)
    with running(workspace) as address:
        ana, ben = (sign_in(chromium, address, name, 1280) for name in ("Ana", "Ben"))
        press(ana, "n")
        press(ben, "n")
        first, second = on_page(ana), on_page(ben)
        assert not {*first} & {*second}

        ana.wait_for_timeout(600)
        with ana.expect_navigation():
            ana.get_by_role("button", name="Fraud").dblclick(delay=60)
        third = on_page(ana)
        ana.reload()
        assert on_page(ana) == third
        ana.go_back()
        expect(ana.locator("aside")).to_contain_text("Closed: fraud, by Ana")
        assert given(workspace, third[0]) == []

        def lose_the_answer(route):
            route.fetch()
            route.abort()

        ben.keyboard.type("ncalled the holder")
        ben.reload()
        ben.wait_for_timeout(600)
        for mishap in (lambda route: route.abort(), lose_the_answer):
            ben.route("**/verdicts", mishap, times=1)
            with ben.expect_event("requestfailed"):
                ben.keyboard.press("l")
            ben.wait_for_function("() => !sending")
            expect(ben.get_by_role("alert")).to_contain_text("didn't answer")
        press(ben, "l")
        assert not {*on_page(ben)} & {*first, *second, *third}

        workspace.alerts.give(on_page(ben)[0], "fraud", by="Ben")  # from his other window
        ben.wait_for_timeout(600)
        ben.keyboard.press("l")
        expect(ben.get_by_role("alert")).to_contain_text("Ben has given a verdict already: fraud")

        ben.goto(f"{address}/today")
        with ben.expect_navigation():
            ben.get_by_role("link", name="The training report").click()
        expect(ben.locator("h1")).to_contain_text("is live")
        assert (
            httpx.get(address, headers={"Host": "shop.example"}, trust_env=False).status_code == 403
        )

    assert [given(workspace, id) for id in first] == [[("fraud", "Ana", None)]] * 2
    (only,) = workspace.alerts.verdicts(second[0])
    assert (only["verdict"], only["note"]) == ("legitimate", "called the holder")


@pytest.mark.parametrize("home", ["SQLite", "PostgreSQL"])
def test_the_queue_and_its_verdicts(workspace, morning, home, request, monkeypatch):
    alerts = workspace.alerts
    counts = alerts.add(morning)
    queue = alerts.waiting()
    one, two = (payment["id"] for payment in queue[0]["payments"])
    alerts.give(one, "fraud", by="Ana", note="first", list="stolen")
    if home == "PostgreSQL":
        monkeypatch.setenv("FRAUDOPS_TEAM_DECISIONS_DATABASE", request.getfixturevalue("database"))

    assert alerts.add(morning[::-1]) == counts
    assert counts["reviews"] == sum(len(case["payments"]) for case in queue)
    fixed = workspace.layout.settings().policy.fraud_cost
    losses = [
        sum(p["fraud_probability"] * (p["amount"] + fixed) for p in case["payments"])
        for case in queue
    ]
    assert [case["expected_loss"] for case in queue] == pytest.approx(sorted(losses, reverse=True))
    for words in (two, CARD, "4111 1111 1111 1111", "•••• 1111"):
        (found,) = alerts.waiting(words)
        assert (found["card"], [p["id"] for p in found["payments"]]) == ("•••• 1111", [two])
    assert alerts.waiting("%") == alerts.waiting("____") == []

    alerts.give(one, "fraud", by="Ana", note="first", list="stolen")
    assert (logged_labels(workspace), workspace.lists.sizes()) == ([(one, 1)], {"stolen": 1})
    with pytest.raises(InputError, match="Ana has given a verdict already"):
        alerts.give(one, "legitimate", by="Ben")
    alerts.undo(one, by="Ben")
    assert workspace.lists.sizes() == {"stolen": 0}
    with pytest.raises(InputError, match="is a label now"):
        alerts.give(one, "unsure", by="Ben")
    alerts.give(one, "legitimate", by="Ben")
    assert logged_labels(workspace) == [(one, 1), (one, 0)]
    assert [v["by"] for v in workspace.audit(one)["verdicts"]] == ["Ana", "Ben"]

    def take(name):
        with closing(Desk(workspace.layout)) as desk, desk.writing() as db:
            return cases.take_next(db, name).alerts[0].id

    with monkeypatch.context() as patch:
        patch.setattr(cases, "CLAIM_SECONDS", 0)
        abandoned = take("Eve")
    with ThreadPoolExecutor(4) as pool:
        taken = set(pool.map(take, "ABCD"))
    assert len(taken) == 4
    assert abandoned in taken
    with pytest.raises(InputError, match="is working on this case"):
        alerts.give(abandoned, "fraud", by="Eve")
    with client_of(workspace) as client:
        assert "legitimate" in client.get("/cases/2").text
        assert "1 legitimate" in client.get("/today").text

    store.erase(workspace.layout, [one, two])
    assert alerts.waiting(CARD) == alerts.verdicts(one) == []
    assert len(alerts.waiting()) == len(queue) - 1
    for file in workspace.layout.data.glob("desk.db*"):
        assert CARD.encode() not in file.read_bytes()


def test_a_sampled_decline_looks_like_any_case_and_other_sites_are_refused(workspace, morning):
    workspace.layout.rules.unlink()
    policy = {"exploration": 1.0, "false_decline_cost": 1}
    edit(workspace.layout.root / "params.yaml", policy=policy)
    workspace.alerts.add(morning)
    done = call("fraudops", "-C", workspace.layout.root, "alerts", "--json")
    first = json.loads(done.stdout)[0]["payments"][0]["id"]
    assert workspace.audit(first)["cause"] == "exploration"
    verdict = {"alert": "1", "verdict": "fraud"}

    with client_of(workspace) as client:
        page = client.post("/next")
        assert first in page.text
        assert not re.search("explor|sampl|decline", page.text + done.stdout, re.IGNORECASE)
        assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
        for headers in (
            {"Origin": "https://shop.example"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
            {"Host": "shop.example"},
            {"X-Forwarded-For": "192.0.2.1"},
        ):
            assert client.post("/verdicts", data=verdict, headers=headers).status_code == 403
        assert client.get("/", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
        for bad in ({"verdict": "maybe"}, {"alert": "x"}, {"note": "x" * 1001}, {"list": "a b"}):
            assert client.post("/verdicts", data=verdict | bad).status_code == 400
        assert client.get(f"/cases/{10**30}").status_code == 404
    assert given(workspace, first) == []

    for options in ({}, {"proxy": "192.0.2.1"}, {"proxy": "0.0.0.0/0", "user_header": "X-User"}):
        with pytest.raises(InputError, match="--proxy"):
            Access.of("0.0.0.0", options.get("user_header"), options.get("proxy"))
    access, signed = Access.of("0.0.0.0", "X-User", "192.0.2.0/28"), {"X-User": "cy"}
    with client_of(workspace, access, client=("192.0.2.99", 1)) as stranger:
        assert stranger.get("/", headers=signed).status_code == 403
    with client_of(workspace, access, client=("192.0.2.1", 1)) as proxy:
        assert proxy.get("/").status_code == 403
        proxy.post("/put-back", headers={"X-User": "Ana"})
        assert proxy.post("/verdicts", data=verdict, headers=signed).status_code == 200
    assert given(workspace, first) == [("fraud", "cy", None)]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"card {CARD}.", "card •••• 1111."),
        ("4111-1111-1111-1234", "•••• 1234"),
        ("3782 822463 10005", "•••• 0005"),
        ("on 2025-01-31 for 1,234.50, order 123456789012", None),
    ],
)
def test_only_card_numbers_are_masked(text, shown):
    assert wording.masked(text) == (shown or text)
