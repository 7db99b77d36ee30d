"""A workspace's rules and lists: `workspace.rules` and `workspace.lists`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fraudops.config.layout import Layout
    from fraudops.decisions.list_editor import ListEditor

Values = str | int | Iterable[object]


class Rules:
    """The rules in rules.yaml."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def check(self) -> dict[str, Any]:
        """The rules and their version. A faulty one raises InputError, with its place."""
        from fraudops.lifecycle.rule_commands import check

        return check(self._layout)

    def backtest(self) -> dict[str, Any]:
        """What each rule catches and costs beyond the champion and the other rules."""
        from fraudops.lifecycle.rule_commands import backtest

        return backtest(self._layout)

    def suggest(self) -> dict[str, Any]:
        """Up to three rules for fraud that the champion misses. `yaml` is ready to paste."""
        from fraudops.lifecycle.rule_commands import suggest

        return suggest(self._layout)


class Lists:
    """Named lists of values, for a rule's `in_list`.

    >>> workspace.lists.add("stolen", ["C0000042"], until="90d", note="reported by phone")
    {'list': 'stolen', 'added': 1, 'size': 1}
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def add(
        self, name: str, values: Values, until: object = None, note: str = ""
    ) -> dict[str, Any]:
        """Add all the values or none. `until` is a time like the payments', or such as "30d"."""
        with self._editor() as editor:
            return editor.add(name, _several(values), until, note)

    def remove(self, name: str, values: Values) -> dict[str, Any]:
        with self._editor() as editor:
            return editor.remove(name, _several(values))

    def show(self, name: str, values: Values = (), most: int = 1000) -> dict[str, Any]:
        """The list's size and its `most` newest entries or, with `values`, theirs."""
        with self._editor() as editor:
            return editor.show(name, _several(values), most)

    def sizes(self) -> dict[str, int]:
        """Of every list, by its name."""
        with self._editor() as editor:
            return editor.sizes()

    @contextmanager
    def _editor(self) -> Iterator[ListEditor]:
        from fraudops.decisions import lists
        from fraudops.decisions.list_editor import ListEditor
        from fraudops.ledger import draining
        from fraudops.ledger.store import Ledger

        layout, settings = self._layout, self._layout.settings()
        roles = settings.data
        time_kind = Ledger(layout.ledger).kinds(roles).get(roles.time or "")
        with closing(lists.Lists.of(layout, settings)) as store:
            yield ListEditor(store, roles, time_kind, draining.now(layout, roles))


def _several(values: Values) -> Iterable[object]:
    return [values] if isinstance(values, str | int) else values
