"""What the ledger keeps of a decision."""

import numpy as np
import pandas as pd

from fraudops.config.settings import Policy, Roles
from fraudops.reading.cells import as_text, refuse

# The ledger stores places in these two lists, so they may only grow at their ends.
DECISIONS = ("approve", "review", "decline")
CAUSES = ("model", "exploration", "alert_budget")
APPROVE, REVIEW, DECLINE = range(3)
MODEL, EXPLORATION, ALERT_BUDGET = range(3)
UNKNOWN = -1

DECIDED = np.dtype(
    [
        ("decision", np.int8),
        ("cause", np.int8),  # UNKNOWN for another system's
        ("chance", np.float32),  # of a would-be decline being reviewed instead; 0 for other rows
        ("cost", np.float32),  # as it was then, if the payment is legitimate; NaN if not recorded
    ]
)
_WORDS = {
    **dict.fromkeys(["approve", "approved", "accept", "accepted", "allow", "allowed"], APPROVE),
    **dict.fromkeys(["review", "reviewed", "refer", "referred", "manual review"], REVIEW),
    **dict.fromkeys(["decline", "declined", "deny", "denied", "reject", "rejected"], DECLINE),
    **dict.fromkeys(["block", "blocked"], DECLINE),
}


def undecided(rows: int) -> np.ndarray:
    return np.full(rows, np.array((UNKNOWN, UNKNOWN, 0, np.nan), DECIDED))


def is_declined(decided: np.ndarray) -> np.ndarray:
    return decided["decision"] == DECLINE


def cost_of(decision: np.ndarray, policy: Policy) -> np.ndarray:
    """What each decision costs if the payment is legitimate."""
    return np.array([0, policy.review_cost, policy.false_decline_cost])[decision]


def as_given(table: pd.DataFrame, roles: Roles) -> np.ndarray:
    """The decisions in a typed table's own column for them, if it has one."""
    if roles.decision in table:
        return parse(table[roles.decision])
    return undecided(len(table))


def parse(decision: pd.Series, cause: pd.Series | None = None, chance: float = 0) -> np.ndarray:
    """Decisions from their words. Those that `score` made come with their causes.

    `chance` is the share of would-be declines that `score` sends to review.
    """
    decided = undecided(len(decision))
    decided["decision"] = _coded(decision, _WORDS, "is not approve, review or decline")
    if cause is not None:
        codes = {name: code for code, name in enumerate(CAUSES)}
        decided["cause"] = _coded(cause, codes, f"is not one of {', '.join(CAUSES)}")
        our_declines = is_declined(decided) & (decided["cause"] != UNKNOWN)
        decided["chance"][our_declines | (decided["cause"] == EXPLORATION)] = chance
    return decided


def _coded(column: pd.Series, codes: dict[str, int], problem: str) -> np.ndarray:
    words = as_text(column).str.lower()
    coded = words.map(codes)
    refuse(column, words.notna() & coded.isna(), problem)
    return coded.astype(float).fillna(UNKNOWN).to_numpy(np.int8)
