"""Changing and showing lists, with times as the workspace writes them. Every door comes here."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fraudops.config.settings import UNITS, Kind, Roles, duration
from fraudops.decisions.lists import Lists
from fraudops.errors import InputError, unknown
from fraudops.ledger.labels import FOREVER
from fraudops.reading import schema


@dataclass(frozen=True)
class ListEditor:
    """`now` is on the transactions' clock, and `time_kind` is their time column's, if any."""

    lists: Lists
    roles: Roles
    time_kind: Kind | None
    now: int

    def add(self, name: str, values: Iterable[object], until: object, note: str) -> dict[str, Any]:
        """`until` is a time like the payments', or a duration from now such as 30d."""
        expiry = None if until is None else self._moment(until)
        added = self.lists.add(name, values, self.now, expiry, note)
        return {"list": name, "added": added, "size": self.lists.size(name, self.now)}

    def remove(self, name: str, values: Iterable[object]) -> dict[str, Any]:
        removed = self.lists.remove(self._known(name), values, self.now)
        return {"list": name, "removed": removed, "size": self.lists.size(name, self.now)}

    def show(self, name: str, values: Iterable[object], most: int) -> dict[str, Any]:
        """The list's size, and the entries of these values or else its `most` newest."""
        entries = []
        for entry in self.lists.entries(self._known(name), self.now, values, most):
            times = {"added_at": self._words(entry.added_at), "until": self._words(entry.until)}
            entries.append(entry._asdict() | times)
        return {"list": name, "size": self.lists.size(name, self.now), "entries": entries}

    def sizes(self) -> dict[str, int]:
        return {name: self.lists.size(name, self.now) for name in self.lists.names()}

    def _known(self, name: str) -> str:
        names = self.lists.names()
        if not names:
            raise InputError("There are no lists yet.")
        if name not in names:
            raise unknown("list", name, names)
        return name

    def _moment(self, until: object) -> int:
        if not self.time_kind:
            raise InputError("An entry can't expire in a workspace without a time column.")
        if isinstance(until, str) and until[-1:] in tuple("smhdw") and until[:-1].isdecimal():
            return self.now + duration(until)
        cell = pd.DataFrame({"until": [str(until)]})
        typed = schema.conform(cell, {"until": self.time_kind}, self.roles.notation)
        return int(schema.microseconds(typed["until"], self.roles.time_unit)[0])

    def _words(self, time: int) -> str | float | None:
        if time == FOREVER or not self.time_kind:
            return None
        if self.time_kind == "date":
            return pd.Timestamp(time, unit="us").isoformat(timespec="seconds")
        return time / UNITS[self.roles.time_unit]
