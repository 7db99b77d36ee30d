"""The features behind a past decision, computed again from the ledger, and its label since."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fraudops.config.layout import Layout
from fraudops.detector import inspection
from fraudops.detector.detector import Detector
from fraudops.features import matrix
from fraudops.ledger import windows
from fraudops.ledger.decision_log import Decision
from fraudops.ledger.draining import Pending
from fraudops.ledger.history import History
from fraudops.ledger.store import Ledger
from fraudops.reading.schema import event_times
from fraudops.registry.versions import Version


class Hindsight(NamedTuple):
    label: int | None
    features: dict[str, Any]
    # Whether the features give the recorded probability. A backdated label can make them differ.
    features_exact: bool


def of(
    decision: Decision, version: Version, layout: Layout, ledger: Ledger, pending: Pending
) -> Hindsight:
    """Compute a decision's features again, and find its payment's label.

    `pending` is what the decision log holds and the ledger doesn't yet. A payment that is in
    neither gets no label and no features.
    """
    found = pending.find(pd.Series([decision.id], dtype="str"))
    if found[0] < 0:
        return Hindsight(None, {}, False)
    detector = Detector.load(version.folder(layout)).for_feed(layout.settings().data)
    spec, whole = detector.manifest.spec, ledger.including(pending.batch)
    own = whole.fetch(spec.roles, list(spec.kinds), found)
    rows = found
    if spec.has_history:
        time = int(event_times(own, spec.roles)[0])
        rows = windows.rows(whole, spec.roles, time - matrix.Builder(spec).history.horizon, time)
    history = History.of(whole.read(spec.roles, spec.history_columns, rows), spec.roles)[0]
    label = history.outcomes()[history.arrival == found[0]].item()
    # A payment that arrived late is in the ledger's history, but was not in this one's.
    for seen in (history, history.where(history.arrival <= found[0])):
        built = matrix.build(spec, own, seen, np.flatnonzero(seen.arrival == found[0]))
        probability = detector.probability(built).item()
        exact = math.isclose(probability, decision.fraud_probability, rel_tol=1e-6)
        if exact:
            break
    row = inspection.as_table(spec, built, own).astype(object).iloc[0]
    features = row.where(row.notna(), None).to_dict()
    return Hindsight(label if label >= 0 else None, features, exact)
