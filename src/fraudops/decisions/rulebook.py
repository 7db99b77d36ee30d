"""A workspace's rules and costs, checked and ready to apply to one detector's payments."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from fraudops import expressions
from fraudops.config.layout import Layout
from fraudops.config.settings import Kind, Policy, Settings
from fraudops.decisions import lists as list_store
from fraudops.decisions import rule_features
from fraudops.decisions import rules as rules_file
from fraudops.decisions.lists import Lists, Snapshot
from fraudops.decisions.pricing import Pricing
from fraudops.decisions.rules import Rule
from fraudops.decisions.terms import Terms
from fraudops.errors import InputError
from fraudops.expressions import Function, Type
from fraudops.features.spec import FeatureSpec
from fraudops.ledger.store import Ledger
from fraudops.reading.cards import Cards
from fraudops.reading.cells import text_of

log = logging.getLogger(__name__)
PROBABILITY = "fraud_probability"


class Applied(NamedTuple):
    terms: Terms
    fired: np.ndarray  # [payment, rule]


@dataclass
class _Lookup:
    """`in_list`. It also needs each payment's time, which is set here before a rule is applied."""

    lists: Lists | Mapping[str, Snapshot]
    cards: Cards
    named: set[str] = field(default_factory=set)
    time: Any = 0
    is_new: Any = True

    def check(self, value: object, name: object) -> None:
        try:
            list_store.check_name(name)
        except InputError as error:
            raise ValueError(f"{error} It goes in single quotes.") from None
        self.named.add(str(name))

    def one(self, value: str | None, name: str) -> bool:
        assert isinstance(self.lists, Lists)
        value = value and self._as_listed(value)
        return value is not None and self.lists.holds(name, value, self.time, self.is_new)

    def many(self, values: np.ndarray, name: np.ndarray) -> np.ndarray:
        codes, distinct = pd.factorize(np.broadcast_to(values, len(self.time)))
        listed = [self._as_listed(value) or "" for value in distinct]
        lists = self.lists
        snapshot = lists.snapshot(name[0], listed) if isinstance(lists, Lists) else lists[name[0]]
        return 1.0 * snapshot.holds(np.array([*listed, ""], object)[codes], self.time, self.is_new)

    def _as_listed(self, value: str) -> str | None:
        """A code that is stored as a number comes as 548293.0."""
        try:
            text = text_of(value)
        except ValueError:
            return None
        return text and self.cards.text(text)


class Rulebook:
    """The rules and costs for one detector. Use it from one thread at a time.

    Args:
        rules: In their order of precedence.
        pricing: The costs.
        spec: The detector's, by which history features are gathered.
        kinds: The columns that rules may read.
        lists: The workspace's, or a snapshot of each that the rules look up.

    Attributes:
        columns: The raw, derived and joined columns that the rules and the costs read.
        features: The history features that the rules read.
        version: Changes with the rules and with the policy.
        document: Both, as JSON.
    """

    def __init__(
        self,
        rules: Sequence[Rule],
        pricing: Pricing,
        spec: FeatureSpec,
        kinds: Mapping[str, Kind],
        lists: Lists | Mapping[str, Snapshot],
    ) -> None:
        self.rules, self.pricing, self._lookup = (
            tuple(rules),
            pricing,
            _Lookup(lists, pricing.cards),
        )
        self._spec, self._kinds = spec, kinds
        sources = [f"rules.yaml: {rule.name}" for rule in rules]
        named = []
        for rule, source in zip(rules, sources, strict=True):
            named += expressions.names_in(rule.when, source)
        candidates = rule_features.candidates(spec, named) if rules else []
        types: dict[str, Type] = {name: "number" for c in candidates for name in c.columns}
        types |= {name: kind for name, kind in kinds.items() if kind != "label"}
        types[PROBABILITY] = "number"
        lookup = self._lookup
        in_list = Function(
            ("text", "text"),
            "boolean",
            lookup.one,
            lookup.many,
            sees_missing=True,
            check=lookup.check,
        )
        self._conditions = [
            expressions.parse(rule.when, types, {"in_list": in_list}, source)
            for rule, source in zip(rules, sources, strict=True)
        ]
        for condition, source in zip(self._conditions, sources, strict=True):
            if condition.type != "boolean":
                raise InputError(f"{source}: `when` must be a condition, such as amount > 100.")
        read = {name for condition in self._conditions for name in condition.columns}
        self.features = rule_features.narrowed(candidates, read - kinds.keys())
        self.columns = {n: k for n, k in kinds.items() if n in read or n in pricing.columns}
        self._tests = [condition.on_row for condition in self._conditions]
        self.document = json.dumps(
            {"policy": self.policy.model_dump(), "rules": [rule.model_dump() for rule in rules]}
        )
        self.version = "p" + hashlib.sha256(self.document.encode()).hexdigest()[:8]

    @classmethod
    def of(
        cls,
        layout: Layout,
        settings: Settings,
        ledger: Ledger,
        spec: FeatureSpec,
        rules: Sequence[Rule] | None = None,
    ) -> Self:
        """The workspace's, for the detector with this spec. `rules` replace those in its file."""
        rules = rules_file.load(layout.rules) if rules is None else rules
        pricing, cards = Pricing.of(settings, ledger), ledger.cards
        rules = [
            rule.model_copy(update={"when": cards.in_rule(rule.when, f"rules.yaml: {rule.name}")})
            for rule in rules
        ]
        return cls(rules, pricing, spec, pricing.kinds, Lists(layout.lists))

    @classmethod
    def without_rules(cls, policy: Policy, spec: FeatureSpec) -> Self:
        return cls((), Pricing(policy, spec.kinds), spec, spec.kinds, {})

    @property
    def policy(self) -> Policy:
        return self.pricing.policy

    @property
    def lists(self) -> list[str]:
        """The names of those that the rules look up."""
        return sorted(self._lookup.named)

    def portable(self) -> Callable[[], Rulebook]:
        """A call that makes this rulebook on another machine, with its lists as they are now."""
        store = self._lookup.lists
        assert isinstance(store, Lists)
        lists = {name: store.snapshot(name) for name in self.lists}
        parts = (self.rules, self.pricing, self._spec, self._kinds, lists)
        return lambda: Rulebook(*parts)

    def on_table(
        self, facts: pd.DataFrame, probability: np.ndarray, time: np.ndarray, is_new: np.ndarray
    ) -> Applied:
        """`facts` has the `columns` and the `features`. `is_new` means not in the ledger."""
        facts = facts.assign(**{PROBABILITY: probability})
        fired = self._none_fired(len(time))
        self._lookup.time, self._lookup.is_new = time, is_new
        for number, condition in enumerate(self._conditions):
            fired[:, number] = condition.on_table(facts).to_numpy(bool, na_value=False)
        return self._applied(Terms(self.pricing.on_table(facts)), fired)

    def on_rows(self, payments: Iterable[tuple[dict[str, Any], int, bool]]) -> Applied:
        """The same, for each request's facts (with its probability), time and newness."""
        lookup, rows, fired = self._lookup, [], []
        for row, time, is_new in payments:
            lookup.time, lookup.is_new = time, is_new
            rows.append(row)
            fired.append([test(row) or False for test in self._tests])
        matrix = np.array(fired, bool) if rows else self._none_fired(0)
        return self._applied(Terms(self.pricing.on_rows(rows)), matrix)

    def _none_fired(self, rows: int) -> np.ndarray:
        return np.zeros((rows, len(self.rules)), bool)

    def _applied(self, terms: Terms, fired: np.ndarray) -> Applied:
        ruling = rules_file.ruling(fired, self.rules) if fired.any() else None
        return Applied(replace(terms, rules=self.rules, ruling=ruling, version=self.version), fired)


class RunningRules:
    """For a process that goes on running: a bad edit is refused, and the last good rules stay."""

    def __init__(self) -> None:
        self._good: Sequence[Rule] | None = None
        self.problem: str | None = None

    def rulebook(
        self, layout: Layout, settings: Settings, ledger: Ledger, spec: FeatureSpec
    ) -> Rulebook:
        try:
            rulebook = Rulebook.of(layout, settings, ledger, spec)
        except InputError as error:
            if self._good is None:
                raise
            rulebook = Rulebook.of(layout, settings, ledger, spec, self._good)
            if str(error) != self.problem:
                log.warning("The earlier rules stay in force. %s", error)
            self.problem = str(error)
            return rulebook
        self._good, self.problem = rulebook.rules, None
        return rulebook
