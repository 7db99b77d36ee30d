"""What ten derived columns add to a request's time.

python benchmarks/derived.py

Three scorers get each payment in turn: one without the columns, one that is sent them ready made,
and one that derives them.
"""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import yaml
from serving import WARMING, bodies, exchange, ours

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
PAST, ROUND = 6000, 25


def trained(folder, table, **options):
    workspace = fraudops.init(folder, table, **options)
    settings = yaml.safe_load((folder / "params.yaml").read_text())
    settings["search"]["trials"] = 1
    settings["features"]["discover"] = False  # which would give each side other features
    (folder / "params.yaml").write_text(yaml.safe_dump(settings))
    workspace.run("gbdt")
    return workspace


def main():
    table = fraudops.simulate(9000, fraud_rate=0.03)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        deriving = trained(Path(scratch, "derived"), table[:PAST], derive=DERIVE)
        made = Ledger(deriving.layout.ledger).derivation(deriving.layout.settings().data)
        ready = made.complete(table.astype({"channel": "str", "category": "str"}), DERIVE, {})
        sides = {
            "without": (trained(Path(scratch, "without"), table[:PAST]), table),
            "ready made": (trained(Path(scratch, "ready"), ready[:PAST]), ready),
            "derived": (deriving, table),
        }
        ports, requests, seconds = {}, {}, {name: [] for name in sides}
        for name, (workspace, rows) in sides.items():
            ports[name] = stack.enter_context(ours(workspace))[0]
            requests[name] = bodies(rows[PAST:].drop(columns=["is_fraud", "label_time"]))
        for first in range(0, len(table) - PAST, ROUND):
            for name, port in ports.items():
                answers = exchange(port, "/score", requests[name][first : first + ROUND])
                seconds[name] += [taken for taken, _ in answers]
    medians = {name: np.median(taken[WARMING:]) for name, taken in seconds.items()}
    for name, median in medians.items():
        print(f"{name:11} {median * 1000:.3f} ms   {median / medians['without']:.3f}")


if __name__ == "__main__":
    main()
