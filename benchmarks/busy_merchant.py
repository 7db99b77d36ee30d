"""The feature store's CPU time for a request and a label at a merchant with 30% of the rows.

python benchmarks/bench.py --only requests

The rest of a request takes as long at any merchant, so over HTTP the ratios are nearer to 1.
"""

import time
from collections import defaultdict

import numpy as np
import pandas as pd
from measure import Measured, call

from fraudops.config.settings import DAY, SECOND, FeatureSettings, Roles
from fraudops.features.matrix import Builder
from fraudops.features.spec import FeatureSpec
from fraudops.ledger.labels import Labels
from fraudops.ledger.records import Records
from fraudops.serving.feature_store import FeatureStore

DAYS, TURNS, CARDS = 120, 200, 10_000
SHOPS = {"ordinary": "1", "busy": "0"}
ROLES = Roles(label="y", time="day", time_unit="d", amount="amount", entities=["card", "shop"])
SPEC = FeatureSpec(
    roles=ROLES,
    settings=FeatureSettings(),
    kinds={},
    pairs=[("card", "shop"), ("shop", "card")],
    **dict.fromkeys(["numbers", "categories", "dates", "clock"], ()),
)


def payments(rows):
    luck = np.random.default_rng(0)
    shop = np.where(luck.random(rows) < 0.3, 0, luck.integers(1, rows // 200 + 2, rows))
    columns = {"card": luck.integers(0, CARDS, rows), "shop": shop}
    table = pd.DataFrame(columns).astype("str").assign(day=np.linspace(0, DAYS, rows))
    return table.assign(amount=luck.random(rows) * 100, y=1.0 * (luck.random(rows) < 0.01))


def timings(rows):
    """The seconds of each turn, by the kind of work and then by the merchant."""
    table, builder = payments(rows), Builder(SPEC)
    ids = pd.Series(range(rows)).astype("str")
    store = FeatureStore(builder.history, Records.of(table, ROLES), ids)
    older = table[table["day"].between(DAYS - 80, DAYS - 10)]
    seconds, luck = defaultdict(lambda: defaultdict(list)), np.random.default_rng(1)

    def request(id, now, row):
        blocks = builder.start({}, np.array([now]))[1]
        builder.history.fill(store.admit(id, now, row, False, 0), blocks)

    def turn(merchant, now):
        id, shop, card = f"{merchant} {now}", SHOPS[merchant], str(luck.integers(CARDS))
        row, old = {"card": card, "shop": shop, "amount": 10.0}, str(luck.choice(labelled[shop]))
        fraud = Labels.of([(0, 1, now + 1)])
        return {
            "A request": lambda: request(id, now, row),
            "A label": lambda: store.label(id, fraud),
            "A chargeback that reverses a label": lambda: store.label(old, fraud),
            "A request after labels": lambda: request(f"next {id}", now + 2, row),
            "A request that is an hour late": lambda: request(
                f"late {id}", now - 3600 * SECOND, row
            ),
            "Another scorer's payment": lambda: store.admit(f"other {id}", now + 3, row, False),
        }

    labelled = {shop: older.index[older["shop"] == shop] for shop in SHOPS.values()}
    store.rehearse(builder.history, builder.start({}, np.zeros(1, int))[1])
    for number in range(TURNS):
        for merchant in SHOPS:
            for name, work in turn(merchant, DAYS * DAY + number * 30 * SECOND).items():
                began = time.thread_time()
                work()
                store.commit()
                seconds[name][merchant].append(time.thread_time() - began)
    return {"turns": seconds}


def speed_rows(bench):
    rows = bench.scaled(1_000_000, 20_000)
    measured = call(timings, rows)
    for name, seconds in measured.facts["turns"].items():
        work = f"{name}, in the feature store, at a merchant with 30% of the rows"
        with bench.row(work, f"{rows:,} rows", "at one with 140", 1 / 1.5) as row:
            row.ours, row.peer = (
                Measured(float(np.median(seconds[merchant])), measured.memory)
                for merchant in ("busy", "ordinary")
            )
            row.note = f"p99 {1000 * np.quantile(seconds['busy'], 0.99):.2f} ms"
