"""Deciding a file's payments as the scorer would, so that its reviews join the queue."""

from collections import Counter

import numpy as np
import pandas as pd

from fraudops.config.layout import Layout
from fraudops.errors import InputError
from fraudops.ledger import clock, decision_log
from fraudops.ledger.store import Ledger
from fraudops.reading import schema
from fraudops.serving.contract import Refused
from fraudops.serving.scorer import Scorer
from fraudops.serving.state import Loader

_AT_ONCE = 200  # payments, for which a running scorer may have to wait


def decide(layout: Layout, raw: pd.DataFrame) -> Counter[str]:
    """Record the champion's decision for each payment, in time order, and count them.

    A payment that has been decided keeps its decision. Labels in the table are not read.
    """
    roles, ledger = layout.settings().data, Ledger(layout.ledger)
    if not roles.id:
        raise InputError(
            "Without an id column, a file that is added twice would be queued twice. "
            "Send these payments through `serve` or `stream`."
        )
    counts: Counter[str] = Counter()
    with decision_log.opened(layout) as log:
        state = Loader(layout, log).load(shadow=False, past=None)
        optional = [name for name in ledger.stored_kinds if name not in roles.outcomes]
        table = ledger.derivation(roles).typed(
            raw, state.contract.identifying, optional, roles.notation, ledger.lookups, True
        )
        table = table.filter(optional)
        whole = ledger.derivation(roles).complete(table, roles.of_payment, ledger.lookups)
        schema.check_roles(whole, roles)
        times = schema.event_times(whole, roles)
        if times.max(initial=0) > clock.latest_believable(state.past.clock.now(times.tolist())):
            raise InputError(f"Row {times.argmax() + 1:,}: {roles.time} is in the future.")
        scorer, order = Scorer(log, state), np.argsort(times, kind="stable")
        for start in range(0, len(order), _AT_ONCE):
            rows = order[start : start + _AT_ONCE]
            try:
                (answers,), _ = scorer.score([schema.as_rows(table.iloc[rows])])
            except Refused as refused:
                (place, column), problem = refused.faults[0]
                raise InputError(
                    f"Row {rows[place] + 1:,}: {column} {problem.rstrip('.')}. The {start:,} "  # type: ignore[call-overload]
                    "earliest payments are recorded, and adding the file again won't repeat them."
                ) from None
            counts.update(answer.decision for answer in answers)
    return counts
