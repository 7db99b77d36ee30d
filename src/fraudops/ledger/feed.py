"""Served rows that came from a broken feed.

`ingest` keeps a broken batch out, but whatever was decided live belongs in the ledger. So those
rows are held to the same rules here, in blocks of their arrival.
"""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fraudops.config.settings import Roles
from fraudops.ledger import validation
from fraudops.ledger.expectations import FEWEST_FOR_MEDIAN, MEDIAN, NOT_NULL, with_slack
from fraudops.ledger.history import History
from fraudops.ledger.store import Ledger

_BLOCK = 200  # rows that show a gross fault
_LONG_BLOCK = 5000  # and a slight one
_PROBLEMS = {
    NOT_NULL: "is missing too often",
    MEDIAN: "is far from its usual size: has its unit changed?",
}


@dataclass(frozen=True)
class Faults:
    broken: np.ndarray  # for each row of the history
    ongoing: dict[str, str] = field(default_factory=dict)  # of the newest rows, by column
    warnings: list[str] = field(default_factory=list)  # the same, for rules that don't block


def inspect(ledger: Ledger, history: History, roles: Roles, rules: Path) -> Faults:
    """Check the history's served rows against the expectations in the file `rules`.

    Erased rows are blank, so they are marked broken too, but are not reported as a fault.
    """
    faults = Faults(np.isin(history.arrival, ledger.erased))
    rows = np.flatnonzero(ledger.is_served(history.arrival) & ~faults.broken)
    if not len(rows):
        return faults
    rows = rows[history.arrival[rows].argsort()]
    table = history.table.iloc[rows].astype(dict.fromkeys(roles.entities, "str"))
    age = np.arange(len(rows))[::-1]  # so that the newest block is whole
    bursting = validation.bursts(table, roles.entities, age // _BLOCK)
    skipped = [*ledger.lapsed(roles), *(name for name in ledger.stored_kinds if name not in table)]
    for found in validation.breaches(table, rules, skipped):
        if found.rule.type == MEDIAN:
            broken, ongoing = _rescaled(found, age // _BLOCK, bursting)
        else:
            broken, ongoing = _offending(found, age)
        name = found.rule.arguments.get("column", "the table")
        problem = _PROBLEMS.get(found.rule.type, f"breaks {found.rule.type} in expectations.yaml")
        message = f"in the newest served rows, {name} {problem}"
        ongoing &= history.arrival[rows[-1]] == ledger.rows - 1
        if found.rule.blocks:
            faults.broken[rows[broken]] = True
        if ongoing and found.rule.blocks:
            faults.ongoing[name] = message
        elif ongoing:
            faults.warnings.append(f"A warning: {message}.")
    return faults


def _rescaled(
    found: validation.Breaches, block: np.ndarray, bursting: np.ndarray
) -> tuple[np.ndarray, bool]:
    """The rows of blocks whose median is out of bounds, and whether the newest is one."""
    judged = np.bincount(block, found.judged & ~bursting)
    outside = np.bincount(block, found.broken & ~bursting)
    failed = np.flatnonzero((judged >= FEWEST_FOR_MEDIAN) & (outside > judged / 2))
    # The blocks on either side hold the fault's beginning and end.
    return found.judged & np.isin(block, [failed - 1, failed, failed + 1]), 0 in failed


def _offending(found: validation.Breaches, age: np.ndarray) -> tuple[np.ndarray, bool]:
    """The rows that break the rule where too many do, and whether the newest block is such."""
    mostly = found.rule.arguments.get("mostly", 1)

    def failing(size: int) -> np.ndarray:
        judged, broken = (np.bincount(age // size, rows) for rows in (found.judged, found.broken))
        return (broken > (1 - with_slack(mostly, judged)) * judged)[age // size]

    gross = failing(_BLOCK)
    broken = found.broken & (gross | failing(_LONG_BLOCK) | failing(len(age)))
    # A slight fault goes on if both halves of the newest long block have it.
    slight = failing(_LONG_BLOCK // 2)[age < _LONG_BLOCK].all() and broken[age < _BLOCK].any()
    return broken, bool(gross[-1] or slight)
