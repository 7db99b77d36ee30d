"""What ten derived columns add to a request's time.

python benchmarks/bench.py --only derived

Three scorers get each payment in turn: one without the columns, one that is sent them ready made,
and one that derives them.
"""

import inputs
from serving import in_turn

import fraudops
from fraudops.ledger.store import Ledger

DERIVE = {
    "prefix": "left(merchant_id, 6)",
    "converted": "amount * CASE WHEN abroad = 1 THEN 1.08 ELSE 1 END",
    "cents": "round(amount % 1 * 100)",
    "log_amount": "ln(1 + amount)",
    "night": "hour(time) NOT BETWEEN 6 AND 22",
    "day_of_month": "day(time)",
    "place": "channel || '/' || category",
    "risky": "category IN ('travel', 'electronics') AND amount > 100",
    "distance": "distance_km(48.85, 2.35, amount % 90, 10 * abroad)",
    "capped": "least(coalesce(amount, 0), 500)",
}
PAST = 6000


def trained(folder, table, **options):
    def change(settings):
        inputs.one_trial(settings)
        settings["features"]["discover"] = False  # which would give each side other features

    workspace = fraudops.init(folder, table, **options)
    inputs.edit(folder, change)
    workspace.run()
    return workspace


def medians(folder, requests, seed):
    table = fraudops.simulate(PAST + requests, seed=seed, fraud_rate=0.03)
    deriving = trained(folder / "derived", table[:PAST], derive=DERIVE)
    made = Ledger(deriving.layout.ledger).derivation(deriving.layout.settings().data)
    ready = made.complete(table.astype({"channel": "str", "category": "str"}), DERIVE, {})
    new, new_ready = (rows[PAST:].drop(columns=inputs.LABELS) for rows in (table, ready))
    return in_turn(
        {
            "without them": (trained(folder / "without", table[:PAST]), new),
            "sent ready made": (trained(folder / "ready", ready[:PAST]), new_ready),
            "derived": (deriving, new),
        }
    )


def speed_rows(bench):
    sides = medians(bench.scratch, bench.scaled(3000, 500), bench.seed)
    for peer, floor in {"without them": 1 / 1.1, "sent ready made": None}.items():
        work = "HTTP, the median request, with ten derived columns"
        with bench.row(work, f"{PAST:,} rows", peer, floor) as row:
            row.ours, row.peer = sides["derived"], sides[peer]
