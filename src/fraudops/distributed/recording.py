"""The stream's entries in the decision log, from which they reach the ledger like the scorer's."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import orjson
import pandas as pd

from fraudops.config.settings import Roles
from fraudops.ledger.decision_log import Decision, DecisionLog, Watermark
from fraudops.ledger.draining import Pending
from fraudops.ledger.labels import Labels
from fraudops.reading.schema import as_rows, event_times


def record(
    log: DecisionLog,
    roles: Roles,
    table: pd.DataFrame,
    results: pd.DataFrame,
    decided: np.ndarray,
    drained: Watermark,
) -> list[str]:
    """Add scored payments, inside a transaction of the log. Returns what it calls each.

    Args:
        log: The workspace's.
        roles: The workspace's.
        table: The typed payments.
        results: What `score` gives for them.
        decided: Their decisions, of the type `DECIDED`.
        drained: How far the ledger has taken the log, which may have been made anew since.
    """
    first = max(log.last().decision, drained.decision) + 1
    now = time.time()
    numbers = range(first, first + len(table))
    ids = table[roles.id].tolist() if roles.id else list(map(str, numbers))
    table = table.drop(columns=roles.outcomes, errors="ignore")
    if roles.weight:
        table[roles.weight] = table[roles.weight].fillna(1) if roles.weight in table else 1.0
    entries = zip(
        numbers,
        ids,
        event_times(table, roles).tolist(),
        map(orjson.dumps, as_rows(table)),
        results[["fraud_probability", "decision", "model_version", "reasons"]].itertuples(
            index=False
        ),
        results["cause"],
        decided[["chance", "cost"]].tolist(),
        results[["rules", "policy_version"]].itertuples(index=False),
        strict=True,
    )
    decisions = [
        Decision._make(
            (number, id, now, moment, inputs, *answer, None, None, cause, *terms, *named)
        )
        for number, id, moment, inputs, answer, cause, terms, named in entries
    ]
    # The scorer may have decided one of them meanwhile, and the first decision stands.
    taken = log.find_all(ids)
    log.record([entry for entry in decisions if entry.id not in taken], [])
    return ids


def record_labels(
    log: DecisionLog, pending: Pending, new_ids: Sequence[str], labels: Labels, drained: Watermark
) -> None:
    """Add labels to the log, but for those of rows that it has no id for.

    Their rows are the ledger's, then the `pending` ones, then those with the `new_ids`.
    """
    later = pd.concat([pending.new_ids, pd.Series(new_ids, dtype="str")])
    ids = replace(pending, new_ids=later).ids_of(labels.row)
    labels, ids = labels[ids.notna().to_numpy()], ids.dropna()
    events = zip(ids, labels.label.tolist(), labels.known_at.tolist(), strict=True)
    log.add_labels(events, drained)
