"""What bears on some payments' decisions, besides their scores."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fraudops.config.settings import Policy
from fraudops.decisions.costs import Prices
from fraudops.decisions.rules import Rule


@dataclass(frozen=True)
class Terms:
    prices: Prices
    rules: tuple[Rule, ...] = ()
    ruling: np.ndarray | None = None  # each payment's place among the rules, or NO_RULE
    version: str = ""  # of the rules and the policy

    @classmethod
    def plain(cls, policy: Policy) -> Self:
        """No rules, and costs that are the same for every payment."""
        return cls(Prices.flat(policy))
