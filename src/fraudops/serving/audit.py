"""`fraudops audit`: everything that is known about one past decision."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, TypedDict

import numpy as np
import orjson

from fraudops.config.layout import Layout
from fraudops.errors import InputError
from fraudops.ledger import decision_log, draining
from fraudops.ledger.store import Ledger
from fraudops.reading.cells import text_of
from fraudops.registry.versions import Registry
from fraudops.serving import hindsight


class Audit(TypedDict):
    """A recorded decision, what made it, and what has become known since."""

    id: str
    decided_at: str  # ISO 8601, in UTC
    inputs: dict[str, Any]  # the payment's fields, with derived and joined ones
    fraud_probability: float
    decision: str
    model_version: int
    reasons: str
    shadow_probability: float | None
    shadow_version: int | None
    cause: str
    rules: str  # all that fired
    policy_version: str
    pipeline: str
    data_hash: str
    policy: dict[str, Any] | None  # the rules and costs that were in force
    label: int | None
    features: dict[str, Any]  # computed again from the ledger
    features_exact: bool  # whether those give the recorded probability


def audit(layout: Layout, id: str | int) -> Audit:
    """Look up the decision on the transaction with this id.

    Raises:
        InputError: If the decision log has none.
    """
    ledger, decision = Ledger(layout.ledger), None
    if decision_log.exists(layout):
        with decision_log.opened(layout) as record, suppress(ValueError):
            id_column = ledger.header.roles["id"] or ""
            stored_id = ledger.cards.text(str(text_of(id)), id_column)
            decision = record.find(stored_id)
    if not decision:
        raise InputError("The scorer and the stream have made no decision with that id.")
    with decision_log.opened(layout) as record:
        policy = record.policy(decision.policy_version) if decision.policy_version else None
        pending = draining.pending(record, ledger, layout.settings().data)
    inputs, label = orjson.loads(decision.inputs), ledger.header.roles["label"]
    for name, value in inputs.items():
        if isinstance(value, int) and name != label:  # a date; numbers are floats
            inputs[name] = str(np.datetime64(value, "us"))
    version = Registry.load(layout).require(decision.model_version)
    recomputed = hindsight.of(decision, version, layout, ledger, pending)
    return Audit(
        id=decision.id,
        decided_at=datetime.fromtimestamp(decision.decided_at, UTC).isoformat(),
        inputs=inputs,
        fraud_probability=decision.fraud_probability,
        decision=decision.decision,
        model_version=decision.model_version,
        reasons=decision.reasons,
        shadow_probability=decision.shadow_probability,
        shadow_version=decision.shadow_version,
        cause=decision.cause,
        rules=decision.rules,
        policy_version=decision.policy_version,
        pipeline=version.pipeline,
        data_hash=version.data_hash,
        policy=orjson.loads(policy) if policy else None,
        label=recomputed.label,
        features=recomputed.features,
        features_exact=recomputed.features_exact,
    )
