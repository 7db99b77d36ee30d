"""From the policy's costs, which may be SQL expressions, to each payment's prices."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from fraudops import expressions
from fraudops.config.settings import Kind, Policy, Settings
from fraudops.decisions.costs import COSTS, Prices
from fraudops.errors import InputError
from fraudops.expressions import Expression, Type
from fraudops.ledger.store import Ledger
from fraudops.reading.cards import Cards

_TYPICAL_ROWS = 20_000


class Pricing:
    """A cost that comes out missing or negative for a payment is replaced by its typical value.

    Args:
        policy: With the costs.
        kinds: The columns that they may read.
        typical: Each cost's mean, in the order of `COSTS`. A flat policy needs none.
        cards: How those columns hold card numbers.
    """

    def __init__(
        self,
        policy: Policy,
        kinds: Mapping[str, Kind],
        typical: tuple[float, ...] | None = None,
        cards: Cards | None = None,
    ) -> None:
        self.policy, self.kinds, self.cards = policy, kinds, cards or Cards()
        self._costs = _parsed(policy, kinds)
        self.columns = list(dict.fromkeys(n for cost in self._costs.values() for n in cost.columns))
        self.typical = Prices.flat(policy, typical)

    def __reduce__(self) -> tuple[Any, ...]:
        return Pricing, (self.policy, self.kinds, self.typical.typical, self.cards)

    @classmethod
    def of(cls, settings: Settings, ledger: Ledger) -> Self:
        """The typical costs are the means over the last rows of the oldest batch."""
        roles, policy = settings.data, settings.policy
        kinds = {n: kind for n, kind in ledger.kinds(roles).items() if n not in roles.outcomes}
        if not (costs := _parsed(policy, kinds)):
            return cls(policy, kinds, cards=ledger.cards)
        oldest = ledger.kept.start
        end = next(row for row in ledger.files.starts("transactions") if row > oldest)
        columns = [name for cost in costs.values() for name in cost.columns]
        table = ledger.transactions(roles, columns, [range(oldest, end)[-_TYPICAL_ROWS:]])
        means = {
            name: cost.on_table(table).loc[lambda v: v >= 0].mean() for name, cost in costs.items()
        }
        for name in (name for name, mean in means.items() if np.isnan(mean)):
            raise InputError(f"params.yaml: policy.{name} gives no cost for any payment.")
        typical = tuple(float(means.get(n, getattr(policy, n))) for n in COSTS)
        return cls(policy, kinds, typical, ledger.cards)

    @property
    def typical_review_cost(self) -> float:
        return float(self.typical.review_cost)

    @property
    def flat_policy(self) -> Policy:
        """With each cost as its typical number."""
        return self.policy.model_copy(update=dict(zip(COSTS, self.typical.typical, strict=True)))

    def on_table(self, table: pd.DataFrame) -> Prices:
        return self.typical.varied(
            {n: c.on_table(table).to_numpy() for n, c in self._costs.items()}
        )

    def on_rows(self, rows: Sequence[Mapping[str, Any]]) -> Prices:
        own = {n: np.array([c.on_row(row) for row in rows], float) for n, c in self._costs.items()}
        return self.typical.varied(own)

    def of_ledger_rows(self, ledger: Ledger, settings: Settings, numbers: np.ndarray) -> Prices:
        if not self._costs:
            return self.typical
        return self.on_table(ledger.fetch(settings.data, self.columns, numbers))


def _parsed(policy: Policy, kinds: Mapping[str, Kind]) -> dict[str, Expression]:
    """Those of the costs that are expressions."""
    types: dict[str, Type] = {name: kind for name, kind in kinds.items() if kind != "label"}
    parsed = {}
    for name in COSTS:
        if isinstance(text := getattr(policy, name), str):
            source = f"params.yaml: policy.{name}"
            parsed[name] = expressions.parse(text, types, source=source)
            if parsed[name].type != "number":
                raise InputError(f"{source} must give a number.")
    return parsed
