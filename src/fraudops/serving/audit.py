"""`fraudops audit`: one past decision, whole."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np
import orjson

from fraudops.config.layout import Layout
from fraudops.errors import InputError
from fraudops.ledger import decision_log, draining
from fraudops.ledger.store import Ledger
from fraudops.reading.cells import text_of
from fraudops.registry.versions import Registry
from fraudops.serving import hindsight


def audit(layout: Layout, id: str | int) -> dict[str, Any]:
    ledger, decision = Ledger(layout.ledger), None
    if decision_log.exists(layout):
        with decision_log.opened(layout) as record, suppress(ValueError):
            decision = record.find(
                ledger.cards.text(str(text_of(id)), ledger.header.roles["id"] or "")
            )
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
    return {
        **{
            k: v
            for k, v in decision._asdict().items()
            if k not in ("number", "time", "chance", "cost")
        },
        "decided_at": datetime.fromtimestamp(decision.decided_at, UTC).isoformat(),
        "inputs": inputs,
        "pipeline": version.pipeline,
        "data_hash": version.data_hash,
        "policy": orjson.loads(policy) if policy else None,
        **hindsight.of(decision, version, layout, ledger, pending)._asdict(),
    }
