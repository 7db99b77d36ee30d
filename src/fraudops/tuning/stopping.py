"""When a search has no more to give. That is judged by its results, and not by the clock."""

from dataclasses import dataclass
from typing import Self

from optuna.trial import TrialState

from fraudops.config.settings import Settings
from fraudops.tuning.budget import Budget
from fraudops.tuning.search import Search

_FEWEST_TRIALS = 2
# Shares of par. Only pipelines within a tenth of the best are blended.
_CAN_WIN, _CAN_BE_BLENDED = 0.97, 0.9
_NEAR_THE_LEADER = 0.85  # of its AP, which only a budgeted run keeps track of
_WORTHWHILE_GAIN = 1.01  # times the best objective so far
_PATIENCE = 150_000  # rows fitted since the last such gain


@dataclass(frozen=True)
class Stopping:
    """The reasons for which one search may end before its last trial.

    Attributes:
        to_win: The validation AP under which the pipeline can't win.
        to_be_used: The AP under which it can't even join the blend.
        patient: Whether it goes on through trials that bring nothing.
    """

    to_win: float = 0.0
    to_be_used: float = 0.0
    patient: bool = True

    @classmethod
    def of(cls, settings: Settings, budget: Budget, par: float) -> Self:
        """A number of trials, or of seconds, that the user has set is there to be spent."""
        if budget.seconds:
            return cls(to_be_used=_NEAR_THE_LEADER * (budget.leader or 0))
        if settings.search.trials:
            return cls()
        return cls(_CAN_WIN * par, _CAN_BE_BLENDED * par, patient=False)

    def reason(self, search: Search) -> str | None:
        """Why the search should end now, in words."""
        if self.is_hopeless(search):
            return "it is too far behind to be used"
        if _trails(search, self.to_win):
            return "it is too far behind to win"
        if not self.patient and _fruitless_rows(search) >= _PATIENCE:
            return "its last trials brought nothing"
        return None

    def is_hopeless(self, search: Search) -> bool:
        return _trails(search, self.to_be_used)


def _trails(search: Search, ap: float) -> bool:
    """Whether the recipe's first trials have all been run, and none has reached this AP."""
    best = search.best
    tried = len(search.ended) >= max(_FEWEST_TRIALS, len(search.recipe.starts))
    return bool(best and tried and best.user_attrs["ap"] < ap)


def _fruitless_rows(search: Search) -> int:
    """Patience is counted in rows, so that a small table, whose trials are cheap, gets more."""
    best, fruitless = 0.0, 0
    for number, trial in enumerate(search.ended):
        value = trial.values[0] if trial.state == TrialState.COMPLETE else 0.0
        if number < len(search.recipe.starts) or value > _WORTHWHILE_GAIN * best:
            fruitless = 0
        else:
            fruitless += trial.user_attrs.get("fitted_rows", 0)
        best = max(best, value)
    return fruitless
