"""Short rules for fraud that the champion misses: found on earlier days, proven on later ones."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from fraudops.config.settings import DAY
from fraudops.decisions.rulebook import PROBABILITY
from fraudops.decisions.rules import Rule
from fraudops.expressions import quoted
from fraudops.ledger.decided import APPROVE, DECLINE, REVIEW
from fraudops.monitoring.observed import Observed
from fraudops.monitoring.rule_values import RECENT, RuleBacktest, RuleValue
from fraudops.registry.versions import Version

MOST_RULES = 3
_MOST_CONDITIONS = 3
_BEAM = 6
_PROOF_SHARE = 0.4  # of the missed frauds, the newest
_LOOKBACKS = (28 * DAY, 10 * DAY, 4 * DAY)  # a young pattern is drowned by the days before it
_FEWEST_CARDS = 5  # with frauds that a rule stops, so that it is about no single theft
_SURE = 2  # standard errors, on either side of the cut
_WORTH_A_CONDITION = 1.1  # times the score without it
_MOST_VALUES = 30
_LASTING_KINDS = ("activity", "habit", "outcomes", "pairs")
_QUANTILES = (0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99)


class Suggestion(NamedTuple):
    rule: Rule
    proof: RuleValue  # on the later days


@dataclass(frozen=True)
class Search:
    suggestions: list[Suggestion]
    missed: int  # frauds in the days that were searched or used for proof
    found_on: np.ndarray  # rows of the history
    proven_on: np.ndarray


def search(observed: Observed, champion: Version) -> Search:
    """Suggest up to `MOST_RULES` rules that gain beyond chance on days they weren't found on."""
    scores, time = observed.out_of_sample(champion), observed.clock
    scores = scores.iloc[np.argsort(time[scores.index], kind="stable")]
    if observed.roles.time:
        scores = scores[time[scores.index] > time[scores.index].max(initial=0) - RECENT]
    rules = observed.rulebook(champion).rules
    whole = RuleBacktest(observed, champion, scores, rules)
    missed = np.flatnonzero((whole.decision == APPROVE) & (whole.cases.label == 1))
    if len(missed) < 4 * _FEWEST_CARDS:
        return Search([], len(missed), whole.rows[:0], whole.rows[:0])
    cut = missed[int(len(missed) * (1 - _PROOF_SHARE))]
    earlier, later = scores.iloc[:cut], scores.iloc[cut:]
    conditions = _conditions(_facts(observed, champion, earlier))

    found: list[Suggestion] = []
    for _ in range(MOST_RULES):
        standing = [*rules, *(suggestion.rule for suggestion in found)]
        name = _free_name(standing)
        candidate = _best(RuleBacktest(observed, champion, earlier, standing), conditions, name)
        if not candidate:
            break
        proof = RuleBacktest(observed, champion, later, [*standing, candidate]).value(len(standing))
        if proof.gain["low"] <= 0 or proof.frauds_stopped["value"] < _FEWEST_CARDS:
            break
        found.append(Suggestion(candidate, proof))
    return Search(found, len(missed), earlier.index.to_numpy(), later.index.to_numpy())


def _facts(observed: Observed, champion: Version, scores: pd.Series) -> pd.DataFrame:
    """What a suggestion may read: the columns and the history features that the champion does."""
    spec, rows = observed.scores.manifest(champion).spec, scores.index.to_numpy()
    numbers = observed.scores.features(champion, spec, rows).numbers
    names = [feature.name for feature in spec.features()]
    # What discovery found may be gone after the next training, and its rules with it.
    lasting = {
        feature.name
        for (kind, *columns), block in spec.blocks().items()
        if kind in _LASTING_KINDS and {*columns} <= {*observed.roles.followed}
        for feature in block
    }
    history = {n: numbers[:, place] for place, n in enumerate(names) if n in lasting}
    table = observed.history.table
    own = [
        name
        for name in (*spec.categories, *spec.numbers)
        if name in table and name not in observed.roles.entities
    ]
    columns = {name: table[name].array[rows] for name in own}
    return pd.DataFrame(columns | {PROBABILITY: scores.to_numpy()} | history)


class _Conditions(NamedTuple):
    sql: list[str]
    holds: np.ndarray  # [condition, row]


def _conditions(facts: pd.DataFrame) -> _Conditions:
    """Common categories, and round thresholds. The plainest come first, and so win a tie."""
    found: dict[str, np.ndarray] = {}
    for name, column in facts.items():
        name = name if re.fullmatch(r"[A-Za-z_][\w.]*", str(name)) else quoted(str(name))
        if pd.api.types.is_numeric_dtype(column):
            values, edges = column.to_numpy(float), column.quantile(_QUANTILES, "lower").dropna()
            for edge in dict.fromkeys(float(f"{edge:.2g}") for edge in edges):
                found[f"{name} > {edge:.12g}"] = values > edge
                found[f"{name} <= {edge:.12g}"] = values <= edge
        else:
            for value in column.value_counts().head(_MOST_VALUES).index:
                text = str(value).replace("'", "''")
                found[f"{name} = '{text}'"] = (column == value).to_numpy(bool, na_value=False)
    return _Conditions(list(found), np.array(list(found.values())))


def _best(trial: RuleBacktest, conditions: _Conditions, name: str) -> Rule | None:
    """The rule with the best sure gain, over any of the lookbacks."""
    cases, prices = trial.cases, trial.terms.prices
    now = prices.savings(trial.decision, cases.label, cases.amount)
    is_open = True if trial.terms.ruling is None else trial.terms.ruling < 0  # it will come last
    best, rule = 0.0, None
    for then, decision in (("review", REVIEW), ("decline", DECLINE)):
        always = prices.savings(np.full(len(now), decision), cases.label, cases.amount)
        gain = (always - now) * cases.weight * is_open
        for first in {cases.time.searchsorted(cases.time[-1] - span) for span in _LOOKBACKS}:
            own = slice(first, None)
            score, path = _beam(conditions.holds[:, own], gain[own], cases.card[own])
            if score > best:
                when = " AND ".join(conditions.sql[number] for number in path)
                best, rule = score, Rule(name=name, when=when, then=then)
    return rule


def _beam(holds: np.ndarray, gain: np.ndarray, card: np.ndarray) -> tuple[float, tuple[int, ...]]:
    """The conditions whose rows gain most beyond chance, and that gain.

    One condition seldom pays alone. So paths are extended by how far they concentrate the gains.
    """
    best: tuple[float, tuple[int, ...]] = (0.0, ())
    # One large fraud must not make a rule.
    winning = np.minimum(gain, np.quantile(gain[gain > 0], 0.8)) if (gain > 0).any() else gain
    beam: list[tuple[int, ...]] = [()]
    for _ in range(_MOST_CONDITIONS):
        promise: dict[tuple[int, ...], float] = {}
        for path in beam:
            rows = np.flatnonzero(holds[list(path)].all(axis=0))
            wins = rows[gain[rows] > 0]
            own = holds[:, rows] if path else holds
            caught, covered = holds[:, wins].sum(axis=1), np.count_nonzero(own, axis=1)
            expected = covered * (gain > 0).mean()
            excess = (caught - expected) / np.sqrt(expected + 1)
            for number in np.argsort(-excess, kind="stable")[: 4 * _BEAM].tolist():
                if covered[number] == len(rows):
                    continue
                promise.setdefault(tuple(sorted((*path, number))), excess[number])
                score = _sure_gain(rows[own[number]], winning, card)
                bar = _WORTH_A_CONDITION if len(path) >= len(best[1]) else 1
                if score > bar * best[0]:
                    best = (score, (*path, number))
        beam = sorted(promise, key=promise.__getitem__, reverse=True)[:_BEAM]
    return best


def _sure_gain(rows: np.ndarray, gain: np.ndarray, card: np.ndarray) -> float:
    by_card = np.bincount(card[rows], gain[rows])
    if (by_card > 0).sum() < _FEWEST_CARDS:
        return 0.0
    return float(by_card.sum() - _SURE * np.sqrt(by_card @ by_card))


def _free_name(rules: list[Rule]) -> str:
    taken = {rule.name for rule in rules}
    names = (f"suggested_{number}" for number in range(1, len(taken) + 2))
    return next(name for name in names if name not in taken)
