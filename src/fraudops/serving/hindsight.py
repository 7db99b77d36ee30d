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
    # They give the recorded probability. A label that came later with an earlier date can end that.
    features_exact: bool


def of(
    decision: Decision, version: Version, layout: Layout, ledger: Ledger, pending: Pending
) -> Hindsight:
    """`pending` is what the decision log holds and the ledger doesn't yet."""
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
        if exact := math.isclose(probability, decision.fraud_probability, rel_tol=1e-6):
            break
    row = inspection.as_table(spec, built, own).astype(object).iloc[0]
    features = row.where(row.notna(), None).to_dict()
    return Hindsight(label if label >= 0 else None, features, exact)
