"""The contents of rules.yaml."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, RootModel, StrictBool

from fraudops.config.parsing import load_yaml
from fraudops.config.settings import Roles, Strict
from fraudops.errors import InputError
from fraudops.expressions import quoted

MOST_RULES = 1000
NO_RULE = -1
_HEADER = """\
# The first rule whose condition holds decides the payment. If none does, the model decides.
# A rule in shadow is only recorded. `fraudops rules backtest` shows what each is worth.
"""


class Rule(Strict):
    name: str = Field(pattern=r"^\w[\w .-]{0,63}$")
    when: str
    then: Literal["approve", "review", "decline"]
    shadow: StrictBool = False  # it is only recorded
    explore: StrictBool = False  # a share of its declines is reviewed, like the model's


def load(path: Path) -> tuple[Rule, ...]:
    """The rules in their order of precedence. A file that is absent or empty has none."""
    if not path.exists():
        return ()
    rules = load_yaml(RootModel[list[Rule] | None], path).root or []
    names = [rule.name for rule in rules]
    if len(rules) > MOST_RULES:
        raise InputError(f"rules.yaml has over {MOST_RULES:,} rules. Put values in lists.")
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"rules.yaml has two rules named {twice[0]!r}.")
    return tuple(rules)


def ruling(fired: np.ndarray, rules: Sequence[Rule]) -> np.ndarray:
    """For each payment, the first rule that fired and is not in shadow, or NO_RULE."""
    live = fired & np.array([not rule.shadow for rule in rules], bool)
    return np.where(live.any(axis=1), live.argmax(axis=1), NO_RULE)


def names(fired: np.ndarray, rules: Sequence[Rule]) -> list[str]:
    """For each payment, all the rules that fired."""
    words = [""] * len(fired)
    for row, number in zip(*(places.tolist() for places in fired.nonzero()), strict=True):
        rule = rules[number]
        name = f"{rule.name} (shadow)" if rule.shadow else rule.name
        words[row] = f"{words[row]}; {name}" if words[row] else name
    return words


def example(roles: Roles, small: float) -> str:
    """A new workspace's rules.yaml. An amount under `small` is what a card is tested with."""
    if not (roles.followed and roles.amount):
        return _HEADER
    count, amount = (
        name if re.fullmatch(r"[A-Za-z_][\w.]*", name) else quoted(name)
        for name in (f"{roles.followed[0]}.count_1h", roles.amount)
    )
    when = json.dumps(f"{count} >= 8 AND {amount} < {small:.12g}", ensure_ascii=False)
    return f"{_HEADER}- {{name: card_testing, when: {when}, then: decline, shadow: true}}\n"
