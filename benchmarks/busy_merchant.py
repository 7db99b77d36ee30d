"""The feature store's CPU time for a request and a label at a merchant with 30% of the rows.

python benchmarks/busy_merchant.py [ROWS]
"""

import sys
import time

import numpy as np
import pandas as pd

from fraudops.config.settings import DAY, FeatureSettings, Roles
from fraudops.features.matrix import Builder
from fraudops.features.spec import FeatureSpec
from fraudops.ledger.labels import Labels
from fraudops.ledger.records import Records
from fraudops.serving.feature_store import FeatureStore

DAYS, TURNS = 120, 200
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
    shop = np.where(luck.random(rows) < 0.3, 0, luck.integers(1, 5000, rows))
    columns = {"card": luck.integers(0, 10_000, rows), "shop": shop}
    table = pd.DataFrame(columns).astype("str").assign(day=np.linspace(0, DAYS, rows))
    return table.assign(amount=luck.random(rows) * 100, y=1.0 * (luck.random(rows) < 0.01))


def main(rows=1_000_000):
    builder, ids = Builder(SPEC), pd.Series(range(rows)).astype("str")
    store = FeatureStore(builder.history, Records.of(payments(rows), ROLES), ids)

    def request(id, now, row):
        groups = store.admit(id, now, row, False, 0)
        builder.history.fill(groups, builder.start({}, np.array([now]))[1])

    def label(id, now, row):
        store.label(id, Labels.of([(0, 1, now + 1)]))

    def from_a_replica(id, now, row):
        store.admit(f"other {id}", now, row, False)

    timed = []
    for turn in range(TURNS):
        for merchant, shop in (("ordinary", str(turn + 1)), ("busy", "0")):
            row = {"card": str(turn), "shop": shop, "amount": 10.0}
            for work in (request, label, from_a_replica)[: 3 if turn >= TURNS // 2 else 1]:
                began = time.thread_time()
                work(f"{merchant} {turn}", DAYS * DAY + turn, row)
                store.commit()
                name = work.__name__ + " after a label" * (work is request and turn >= TURNS // 2)
                timed.append((name, merchant, 1000 * (time.thread_time() - began)))
    table = pd.DataFrame(timed, columns=["milliseconds", "merchant", "time"])
    table = table.pivot_table("time", "milliseconds", "merchant", "median")
    print(table.assign(ratio=table["busy"] / table["ordinary"]).round(2))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
