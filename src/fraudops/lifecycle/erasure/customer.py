"""Who is to be erased, and how to know them in a table or a file."""

import mmap
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fraudops.config.settings import Roles
from fraudops.reading import schema, side_tables
from fraudops.reading.cells import cleaned, unquoted

_TELLING = 6  # characters. A shorter value turns up by chance in any file.


@dataclass(frozen=True)
class Customer:
    roles: Roles
    column: str
    values: frozenset[str]
    ids: frozenset[str]  # of their payments, as the decision log calls them

    def in_table(self, raw: pd.DataFrame) -> np.ndarray:
        """Which rows of a table, as it was read, are theirs."""
        roles, theirs = self.roles, np.zeros(len(raw), bool)
        wanted = {roles.id: self.ids, self.column: self.values}
        of_payments = filter(None, [roles.label, roles.time, roles.amount, "fraud_probability"])
        has_payments = any(schema.find_column(name, raw.columns) for name in of_payments)
        name = None if has_payments else side_tables.recognise(raw.columns, roles)
        if name:
            own = roles.join[name].key | side_tables.joined_names(name, roles.join[name])
            wanted = {own.get(self.column, self.column): self.values}
        for name, values in wanted.items():
            if name and (found := schema.find_column(name, raw.columns)):
                # Not `as_text`, which would refuse a whole file for another row's lost digits.
                text = unquoted(cleaned(raw[found].astype("str")))
                theirs |= (text.isin(values) | text.str.removesuffix(".0").isin(values)).to_numpy()
        return theirs

    @property
    def telling(self) -> list[str]:
        """The values that can be searched for in any file."""
        return sorted(value for value in self.values if len(value) >= _TELLING)

    def in_bytes(self, path: Path) -> bool:
        """Whether a telling value stands in this file, other than within a longer number."""
        if not (self.telling and path.stat().st_size):
            return False
        words = b"|".join(re.escape(value.encode()) for value in self.telling)
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
            return bool(re.search(rb"(?:%b)(?![0-9])" % words, content))
