"""An executor's share of scoring: one piece, up to the decisions that need the whole table."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fraudops.decisions import policy, rules
from fraudops.decisions.costs import COSTS
from fraudops.decisions.policy import Scored
from fraudops.decisions.rulebook import Rulebook
from fraudops.decisions.terms import Terms
from fraudops.detector import answers, context, rule_inputs, scoring
from fraudops.detector.detector import Detector
from fraudops.distributed.features import Computed
from fraudops.features.matrix import Builder
from fraudops.ledger import decided
from fraudops.reading.schema import event_times

_detector = lru_cache(1)(Detector.load)  # a registered detector's folder never changes


class PieceFeatures(NamedTuple):
    """Computed features, on their way to the piece whose rows they belong to."""

    spec: int  # 0 for the detector's features, and then the rules'
    computed: Computed


class Answered(NamedTuple):
    result: pd.DataFrame  # with every row approved, and reasons for those that may not be
    contested: pd.DataFrame  # what it takes to decide those, and any booked ones, by their slots


def answer_piece(
    folder: Path,
    make_rulebook: Callable[[], Rulebook],
    edges: list[int],
    held: np.ndarray,
    booked: np.ndarray,
    parts: list[tuple[int, Any]],
) -> Answered:
    """Score a piece, and apply the rules to it.

    Args:
        folder: The detector's.
        make_rulebook: Gives the workspace's rules and costs.
        edges: The slots that bound the pieces.
        held: The slots of the rows that the ledger holds already.
        booked: The times of the payments that count against a daily limit already.
        parts: The typed piece, and each `PieceFeatures` for it; all with the piece's number.
    """
    detector, rulebook = _detector(folder), make_rulebook()
    number, table = next(part for part in parts if isinstance(part[1], pd.DataFrame))
    spec, table = detector.manifest.spec, table.reset_index(drop=True)
    time, slots = event_times(table, spec.roles), edges[number] + np.arange(len(table))
    specs = [spec, *(wanted.spec for wanted in rulebook.features)]
    built, blocks = zip(*(Builder(own).begin(table, time) for own in specs), strict=True)
    while parts:
        if isinstance(part := parts.pop()[1], PieceFeatures):
            part.computed.fill(blocks[part.spec])
    scored = context.as_scored(table, spec, detector.probability(built[0]))
    for_rules = zip(rulebook.features, (own.numbers for own in built[1:]), strict=True)
    facts = rule_inputs.facts(table, for_rules)
    terms, fired = rulebook.on_table(facts, scored.probability, time, ~np.isin(slots, held))

    rows = policy.contested(scored, terms)
    reasons = np.full(len(table), "", object)
    if len(rows):
        reasons[rows] = scoring.explained(detector, table.iloc[rows], built[0][rows])
    approved = np.zeros(len(table), decided.DECIDED)
    named = rules.names(fired, rulebook.rules)
    result = answers.table(detector.manifest, table, scored, terms, approved, reasons, named)
    columns = {name: getattr(scored, name) for name in ("probability", "amount", "time", "weight")}
    columns |= terms.prices.by_payment()
    columns["ruling"] = np.full(len(table), rules.NO_RULE) if terms.ruling is None else terms.ruling
    # A payment that is scored again gives up its booking, even if it is now plainly approved.
    rows = np.union1d(rows, np.flatnonzero(np.isin(scored.time, booked)))
    return Answered(result, pd.DataFrame(columns, slots).iloc[rows].assign(key=scored.keys(rows)))


def as_decidable(contested: pd.DataFrame, rulebook: Rulebook) -> tuple[Scored, Terms]:
    """The contested rows of all the pieces, as `policy.decide` takes them."""
    column = {name: contested[name].to_numpy() for name in contested}
    scored = Scored(
        column["probability"],
        column["amount"],
        column["time"],
        column["weight"],
        keys=lambda rows: column["key"][rows].tolist(),
    )
    prices = rulebook.pricing.typical.varied({n: column[n] for n in COSTS if n in column})
    return scored, Terms(prices, rulebook.rules, column["ruling"], rulebook.version)
