"""Sharing a run's time among its pipelines."""

import math
import time
from dataclasses import dataclass, field

from fraudops import models
from fraudops.config.recipe import Recipe

# What it takes to evaluate, report and register.
_CLOSING_SECONDS, _TEST_ROWS_A_SECOND = 8.5, 40_000


@dataclass
class Budget:
    seconds: float | None = None
    started: float = field(default_factory=time.monotonic)
    leader: float | None = None  # the best validation AP so far

    def share(self, name: str, recipes: dict[str, Recipe], test_rows: int) -> float:
        """The seconds that this pipeline may take; 0 if it is better left out.

        What is left is divided among the pipelines still to come, so time that one doesn't use goes
        to the rest. The last are dropped until each remaining one has enough to get somewhere.
        """
        if self.seconds is None:
            return math.inf
        closing = _CLOSING_SECONDS + test_rows / _TEST_ROWS_A_SECOND
        left = self.started + self.seconds - time.monotonic() - closing
        waiting = list(recipes.values())[list(recipes).index(name) :]
        while waiting:
            each = left / sum(recipe.budget_share for recipe in waiting)
            needed = (models.family(r.model).least_seconds / r.budget_share for r in waiting)
            if each >= max(needed):
                return each * waiting[0].budget_share
            waiting.pop()
        has_detector = self.leader is not None
        return 0 if has_detector else max(left, 1)
