"""Trying changes to a set of features, one after another, and keeping those that pay."""

from dataclasses import dataclass, replace

from fraudops.features import kinds
from fraudops.features.spec import FeatureSpec, Key
from fraudops.tuning.discovery.comparison import FeatureComparison
from fraudops.tuning.discovery.entities import Entity

# The lead that a change needs, in standard errors.
_CLEAR = 2.0  # to add features, which cost scoring time, or to drop those of a user's entity
_LIKELY = -2.0  # for a change that nearly always helps: it need only not be clearly worse


@dataclass(frozen=True)
class Choice:
    blocks: frozenset[Key]
    categories: frozenset[str]
    rates: bool = True  # whether large categories give their fraud rate


class Trials:
    """Starts from `choice`, which is a part of the features of `spec`.

    The `unread` features are in every choice, and are passed over to save time.
    """

    def __init__(
        self, spec: FeatureSpec, comparison: FeatureComparison, choice: Choice, unread: set[str]
    ) -> None:
        self._unread = unread
        self._spec, self._blocks, self._comparison = spec, spec.blocks(), comparison
        self.choice, self.findings = choice, list[str]()
        self._performance = comparison.evaluate(self._names(choice), choice.rates)

    def run(self, found: list[Entity], has_rates: bool) -> None:
        spec = self._spec
        # A given entity that the best found one splits up is a group of clients. Its history,
        # like a large category's fraud rate, mostly lets trees learn old frauds by heart.
        groups = [name for entity in found[:1] for name in entity.columns]
        for name in spec.roles.followed:
            bar = _LIKELY if name in groups else _CLEAR
            own = {key for key in self.choice.blocks if key[0] != "extra" and key[1:2] == (name,)}
            if name in groups or len(spec.entities) > 1:
                without = replace(self.choice, blocks=self.choice.blocks - own)
                self._try(without, bar, f"Left out the history of {name}")
            if name in spec.categories:
                kept = replace(self.choice, categories=self.choice.categories | {name})
                words = f"Added how common each {name} is"
                self._try(kept, _LIKELY if name in groups else _CLEAR, words)
        if has_rates:
            words = "Left out the fraud rates of large categories"
            self._try(replace(self.choice, rates=False), _LIKELY, words)
        for entity in found[1:]:
            self._add({("outcomes", entity.name)}, _LIKELY, None)
        for entity in found[:1]:
            for kind in ("activity", "habit", "pairs"):
                own = {key for key in self._blocks if key[:2] == (kind, entity.name)}
                self._add(own, _CLEAR, f"Added the {kind} features of {entity.name}")
        followed = {key[1] for key in self.choice.blocks if key[0] == "outcomes"} or spec.entities
        for kind in (name for name, kind in kinds.KINDS.items() if not kind.standard):
            own = {key for key in self._blocks if key[0] == kind and key[1] in followed}
            self._add(own, _CLEAR, f"Added the {kind} features")

    def _add(self, blocks: set[Key], bar: float, words: str | None) -> None:
        self._try(replace(self.choice, blocks=self.choice.blocks | blocks), bar, words)

    def _try(self, choice: Choice, bar: float, words: str | None) -> None:
        if choice == self.choice:
            return
        performance = self._comparison.evaluate(self._names(choice), choice.rates)
        if performance.lead_over(self._performance) > bar:
            self.choice, self._performance = choice, performance
            self.findings += [f"{words}, by a trial on validation rows."] if words else []

    def _names(self, choice: Choice) -> set[str]:
        read = choice.blocks - {("sequence",)}  # only recurrent networks read that
        numbers = {feature.name for key in read for feature in self._blocks[key]}
        return (numbers - self._unread) | choice.categories
