"""Sharing a run's time among its pipelines."""

import math
import time
from dataclasses import dataclass, field

from fraudops import models
from fraudops.config.recipe import Recipe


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
        closing = 8.5 + test_rows / 40_000  # to evaluate, report and register
        left = self.started + self.seconds - time.monotonic() - closing
        waiting = list(recipes.values())[list(recipes).index(name) :]
        while waiting:
            each = left / sum(recipe.budget_share for recipe in waiting)
            if all(each * r.budget_share >= models.family(r.model).least_seconds for r in waiting):
                return each * waiting[0].budget_share
            waiting.pop()
        return 0 if self.leader is not None else max(left, 1)  # a run must give one detector
