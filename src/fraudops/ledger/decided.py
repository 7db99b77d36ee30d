"""What the ledger keeps of a decision."""

import re
import zlib
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import pandas as pd

from fraudops.config.settings import Roles
from fraudops.reading.cells import DECISION_WORDS, as_text, refuse

# The ledger stores places in these two lists, so they may only grow at their ends.
DECISIONS = ("approve", "review", "decline")
CAUSES = ("model", "exploration", "alert_budget", "decline_limit", "rule")
APPROVE, REVIEW, DECLINE = range(3)
MODEL, EXPLORATION, ALERT_BUDGET, DECLINE_LIMIT, RULE = range(5)
UNKNOWN = -1

DECIDED = np.dtype(
    [
        ("decision", np.int8),
        ("cause", np.int8),  # UNKNOWN for another system's
        ("chance", np.float32),  # of a would-be decline being reviewed instead; 0 for other rows
        ("cost", np.float32),  # as it was then, if the payment is legitimate; NaN if not recorded
        ("rule", np.uint32),  # the `rule_code` of the one that decided, or 0
        ("policy", np.uint32),  # the version of the rules and costs, or 0
    ]
)
_WORDS = {word: DECISIONS.index(name) for name, words in DECISION_WORDS.items() for word in words}
_BY_RULE = "rule:"


def undecided(rows: int) -> np.ndarray:
    """An array of the type `DECIDED` for this many rows, with no decision in any."""
    return np.full(rows, np.array((UNKNOWN, UNKNOWN, 0, np.nan, 0, 0), DECIDED))


def rule_code(name: str) -> int:
    return zlib.crc32(name.encode())


def cause_in_words(cause: int, rule: int, names: Iterable[str]) -> str:
    """One of `CAUSES` or, for a rule among those named, `rule:NAME`."""
    if cause != RULE:
        return CAUSES[cause]
    return _BY_RULE + next(name for name in names if rule_code(name) == rule)


def cause_from_words(words: str) -> tuple[int, int]:
    """The cause and the rule's code. The cause is UNKNOWN if the words name none."""
    if words.startswith(_BY_RULE):
        return RULE, rule_code(words.removeprefix(_BY_RULE))
    return (CAUSES.index(words) if words in CAUSES else UNKNOWN), 0


def is_declined(decided: np.ndarray) -> np.ndarray:
    return decided["decision"] == DECLINE


def as_given(table: pd.DataFrame, roles: Roles) -> np.ndarray:
    """The decisions in a typed table's own column for them, if it has one."""
    if roles.decision in table:
        return parse(table[roles.decision])
    return undecided(len(table))


def parse(
    decision: pd.Series,
    cause: pd.Series | None = None,
    chance: float = 0,
    version: pd.Series | None = None,
) -> np.ndarray:
    """Parse decisions from text into an array of the type `DECIDED`.

    Args:
        decision: Approve, review or decline, or a synonym. An empty cell gives UNKNOWN.
        cause: Each decision's cause, if `score` made them.
        chance: The share of the model's would-be declines that `score` sends to review.
        version: Each decision's policy version, if `score` made them.
    """
    decided, words = undecided(len(decision)), as_text(decision).str.lower()
    coded = words.map(_WORDS)
    refuse(decision, words.notna() & coded.isna(), "is not approve, review or decline")
    decided["decision"] = coded.astype(float).fillna(UNKNOWN).to_numpy(np.int8)
    if cause is not None:
        codes, distinct = pd.factorize(as_text(cause))
        causes = np.array([*map(cause_from_words, distinct), (UNKNOWN, 0)])[codes]
        decided["cause"], decided["rule"] = causes.T
        refuse(
            cause, (codes >= 0) & (decided["cause"] == UNKNOWN), "is no cause that `score` gives"
        )
        by_model = is_declined(decided) & ~np.isin(decided["cause"], [UNKNOWN, RULE])
        decided["chance"][by_model | (decided["cause"] == EXPLORATION)] = chance
    if version is not None:
        codes, distinct = pd.factorize(version.astype("str"))
        decided["policy"] = np.array([*map(version_number, distinct), 0])[codes]
    return decided


@lru_cache(maxsize=64)
def version_number(version: str) -> int:
    """A policy's version is `p` and eight hexadecimal digits. Anything else gives 0."""
    return int(version[1:], 16) if re.fullmatch("p[0-9a-f]{8}", version) else 0
