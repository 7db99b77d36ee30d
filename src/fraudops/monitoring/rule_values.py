"""What each rule is worth beyond the model and the other rules."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from fraudops.config.settings import DAY
from fraudops.decisions import policy
from fraudops.decisions import rules as rules_file
from fraudops.decisions.rules import Rule
from fraudops.errors import InputError
from fraudops.evaluation import intervals
from fraudops.evaluation.intervals import Estimate
from fraudops.ledger.decided import APPROVE, DECLINE, REVIEW, rule_code
from fraudops.monitoring.observed import Observed
from fraudops.registry.versions import Version

RECENT = 28 * DAY
Verdict = Literal["pays", "loses", "unclear", "idle", "hidden"]


@dataclass(frozen=True)
class RuleValue:
    """Each figure is the difference that the rule makes, were it live.

    Attributes:
        fired: The judged payments for which its condition holds.
        hidden: The payments that it really declined, which have no label to judge it by.
        verdict: On the newest 28 days. `idle` changed no decision; `hidden` can't be judged.
    """

    name: str
    then: str
    shadow: bool
    fired: int
    changed: int
    hidden: int
    frauds_stopped: Estimate
    reviews: Estimate
    false_declines: Estimate
    gain: Estimate
    recent_gain: Estimate
    verdict: Verdict


class RuleBacktest:
    """Some rules, tried on labelled rows that the champion wasn't trained on.

    Args:
        observed: The ledger.
        champion: The detector that the rules stand beside.
        probability: The champion's, by each row's position in the history.
        rules: In their order of precedence.
    """

    def __init__(
        self, observed: Observed, champion: Version, probability: pd.Series, rules: Sequence[Rule]
    ) -> None:
        self._observed, self.rules = observed, tuple(rules)
        self.rows, self._probability = probability.index.to_numpy(), probability.to_numpy()
        self.cases = observed.cases(self.rows)
        rulebook = observed.rulebook(champion, rules)
        self.terms, self._fired = observed.applied(rulebook, champion, self.rows, self._probability)
        self._traffic = observed.scores.manifest(champion).traffic
        self._draws = intervals.draw(self.cases.card, observed.settings.seed)
        self.decision = self._decided(self.rules)

    def value(self, number: int) -> RuleValue:
        """Value the rule at this index, by deciding every row with it and without it."""
        rule, cases = self.rules[number], self.cases
        switched = list(self.rules)
        switched[number] = rule.model_copy(update={"shadow": not rule.shadow})
        other = self._decided(switched) if self._fired[:, number].any() else self.decision
        with_it, without = (other, self.decision) if rule.shadow else (self.decision, other)
        after, before = self._outcomes(with_it), self._outcomes(without)
        more = {name: after[name] - before[name] for name in after}
        recent = cases.time > cases.time.max() - RECENT
        more["recent_gain"] = more["gain"] * recent
        figures = intervals.estimates(
            {n: intervals.total(cases, v, self._draws) for n, v in more.items()}
        )
        changed, hidden = with_it != without, self._hidden_times(rule)
        lately_hidden = (hidden > cases.time.max() - RECENT).sum()
        return RuleValue(
            name=rule.name,
            then=rule.then,
            shadow=rule.shadow,
            fired=int(self._fired[:, number].sum()),
            changed=int(changed.sum()),
            hidden=len(hidden),
            verdict=_verdict(figures["recent_gain"], (changed & recent).sum(), lately_hidden),
            **figures,
        )

    def _decided(self, rules: Sequence[Rule]) -> np.ndarray:
        ruling = rules_file.ruling(self._fired, rules) if rules else None
        terms, costs = replace(self.terms, ruling=ruling), self._observed.settings.policy
        return policy.simulated(self.cases, self._probability, costs, self._traffic, terms)

    def _outcomes(self, decision: np.ndarray) -> dict[str, np.ndarray]:
        fraud = self.cases.label.astype(float)
        return {
            "frauds_stopped": (decision != APPROVE) * fraud,
            "reviews": 1.0 * (decision == REVIEW),
            "false_declines": (decision == DECLINE) * (1 - fraud),
            "gain": self.terms.prices.savings(decision, fraud, self.cases.amount),
        }

    def _hidden_times(self, rule: Rule) -> np.ndarray:
        """The times of the rule's mature declines that no explored review stands for."""
        history, eligible = self._observed.history, self._observed.eligible
        own = history.declined & (history.decisions["rule"] == rule_code(rule.name))
        hidden = own & eligible.fair & (eligible.label < 0) & (history.decisions["chance"] == 0)
        return history.time[hidden & (history.time >= self.cases.time.min())]


def watch(observed: Observed, champion: Version) -> tuple[list[str], list[str]]:
    """For the monitor: the rules' names, and notes on the live ones that no longer pay."""
    try:
        rules = observed.rulebook(champion).rules
    except InputError as error:
        return [], [f"The money is counted without rules, as they are faulty. {error}"]
    names = [rule.name for rule in rules]
    live = [number for number, rule in enumerate(rules) if not rule.shadow]
    if not live:
        return names, []
    scores = observed.out_of_sample(champion)
    if not len(scores):
        return names, []
    time = observed.history.time[scores.index]
    trial = RuleBacktest(observed, champion, scores[time > time.max() - RECENT], rules)
    return names, [
        f"The rule {value.name} no longer pays: on the newest mature weeks it lost "
        f"{-value.gain['value']:,.0f}. See `fraudops rules backtest`."
        for value in map(trial.value, live)
        if value.verdict == "loses"
    ]


def _verdict(gain: Estimate, changed: int, hidden: int) -> Verdict:
    if hidden > changed:
        return "hidden"
    if not changed:
        return "idle"
    if gain["low"] > 0:
        return "pays"
    return "loses" if gain["high"] < 0 else "unclear"
