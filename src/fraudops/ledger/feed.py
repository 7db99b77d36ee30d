"""Stretches of served traffic that came from a broken feed.

`ingest` keeps a broken batch out, but whatever the HTTP scorer decided belongs in the ledger. So
its rows are held to the rules for missing values and units here, a block at a time.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fraudops.ledger import expectations
from fraudops.ledger.history import History
from fraudops.ledger.store import Ledger
from fraudops.reading.schema import kind_of

_BLOCK = 200


@dataclass(frozen=True)
class Faults:
    broken: np.ndarray  # for each row of the history
    ongoing: dict[str, str]  # what is wrong with the newest rows, by column

    def unlabel(self, history: History) -> History:
        """So that nothing is learnt from the broken rows, or judged by them."""
        if not self.broken.any():
            return history
        return replace(history, labels=history.labels[~self.broken[history.labels["row"]]])


def inspect(ledger: Ledger, history: History, rules: Path) -> Faults:
    receipts = ledger.batches.values()
    ends = np.cumsum([receipt.transactions for receipt in receipts])
    served = np.array([bool(receipt.journal) for receipt in receipts])
    rows = np.flatnonzero(served.any() and served[ends.searchsorted(history.arrival, "right")])
    rows, broken = rows[history.arrival[rows].argsort()], np.zeros(len(history.time), bool)
    ongoing: dict[str, str] = {}
    if not len(rows):
        return Faults(broken, ongoing)
    block = np.arange(len(rows))[::-1] // _BLOCK  # the newest is 0, and is whole
    for rule in expectations.load(rules):
        arguments = rule.model_extra or {}
        if (name := arguments.get("column", "")) not in history.table:
            continue
        blocks = history.table[name].iloc[rows].groupby(block)
        if rule.type == expectations.NOT_NULL:
            size, mostly = blocks.size(), arguments.get("mostly", 1)
            failing = blocks.count() / size < [expectations.with_slack(mostly, n) for n in size]
            problem = "is missing too often"
        elif rule.type == expectations.MEDIAN and kind_of(history.table[name]) == "number":
            low, high = arguments.get("min_value") or 0, arguments.get("max_value") or np.inf
            median = blocks.median()[blocks.count() >= expectations.FEWEST_FOR_MEDIAN]
            failing = ~median.between(low, high)
            problem = "is far from its usual size: has its unit changed?"
        else:
            continue
        failed = failing.index[failing].to_numpy()
        # The blocks on either side hold the fault's beginning and end.
        broken[rows[np.isin(block, [failed - 1, failed, failed + 1])]] = True
        if 0 in failed and history.arrival[rows[-1]] == ends[-1] - 1:
            ongoing[name] = f"in the newest served rows, {name} {problem}"
    return Faults(broken, ongoing)
