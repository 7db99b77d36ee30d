"""What `init` has worked out about a new table so far."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from fraudops.config.parsing import parse
from fraudops.config.settings import Kind, Roles
from fraudops.reading import derivation
from fraudops.reading.derivation import Derivation

SINGLE_ROLES = ("label", "id", "time", "amount", "label_time", "decision", "weight")


@dataclass
class Draft:
    """A new table, with its roles and anything the user should know about them.

    Attributes:
        table: As it was read, and once `roles.infer` is done, typed and with every column.
        settings: The `data` section of params.yaml.
        kinds: The types of the columns that the ledger will store.
        why: For a column, what decided its role or its type.
        side_tables: Each one's rows, as they are stored.
        unmatched: Labels for payments that the table doesn't have. For a sample, all of them.
        listed_labels: The one that stands for each id in the file of labels, if there is one.
        is_sample: Whether the table is only a sample of the user's.
        shuffled: Whether its rows have been put in another order.
    """

    table: pd.DataFrame
    settings: dict[str, Any]
    kinds: dict[str, Kind] = field(default_factory=dict)
    why: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    label_history: bool = True
    side_tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    unmatched: pd.DataFrame = field(default_factory=pd.DataFrame)
    listed_labels: pd.DataFrame = field(default_factory=pd.DataFrame)
    is_sample: bool = False
    shuffled: bool = False

    @property
    def roles(self) -> Roles:
        return parse(Roles, self.settings, "The columns' roles")

    @property
    def derivation(self) -> Derivation:
        return derivation.of(self.roles, self.kinds)

    @property
    def free(self) -> list[str]:
        """The table's own columns that have no role yet."""
        taken = [self.settings.get(role) for role in SINGLE_ROLES]
        taken += [*self.settings.get("entities", []), *self.settings["ignore"]]
        return [name for name in self.kinds if name not in taken]

    @property
    def label_words(self) -> tuple[list[str], list[str]]:
        """The values that mean fraud, and those that mean legitimate."""
        fraud, legit = (self.settings.get(key, []) for key in ("fraud_values", "legit_values"))
        return list(map(str, fraud)), list(map(str, legit))

    def settle(self, role: str, candidates: list[str], why: str) -> None:
        """Give the role to the first candidate, unless it has been given."""
        if role not in self.settings and candidates:
            self.settings[role] = candidates[0]
            self.why[candidates[0]] = why

    def ignore(self, names: list[str], why: str) -> None:
        """Ignore those of these columns that have no role yet."""
        for name in names:
            if name in self.free:
                self.settings["ignore"].append(name)
                self.why[name] = why
