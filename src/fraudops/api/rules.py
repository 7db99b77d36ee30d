"""A workspace's rules and lists: `workspace.rules` and `workspace.lists`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from fraudops.api.base import migrate_if_due

if TYPE_CHECKING:
    from fraudops.config.layout import Layout
    from fraudops.decisions.list_editor import ListEditor

Values = str | int | Iterable[object]


class Rules:
    """The rules in rules.yaml. No method changes the file, or a decision.

    >>> workspace.rules.check()
    >>> print(workspace.rules.suggest()["yaml"])
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def check(self) -> dict[str, Any]:
        """Check every rule against the workspace's columns and features.

        Returns:
            The `rules` in their order, the `policy_version` that decisions are recorded with, and
            the `unknown_lists` that rules read but that don't exist yet.

        Raises:
            InputError: For a faulty rule, with the place of the fault.
        """
        from fraudops.lifecycle.rule_commands import check

        return check(self._layout)

    def backtest(self) -> dict[str, Any]:
        """Measure what each rule adds to the champion and the other rules, on unseen rows.

        Returns:
            Under `rules`, for each: how often it `fired` and `changed` a decision, the
            `frauds_stopped`, `reviews`, `false_declines` and money (`gain`) that it adds, with
            intervals, and a `verdict`.
        """
        from fraudops.lifecycle.rule_commands import backtest

        return backtest(self._layout)

    def suggest(self) -> dict[str, Any]:
        """Search for up to three rules against fraud that the champion misses.

        Returns:
            The `rules` that paid on other rows than they were found on, with their figures, and the
            same as `yaml` to paste into rules.yaml.
        """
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
        """Add values to a list, all or none. The list is made if it is new.

        Args:
            name: The list's name.
            values: One value, or several.
            until: When the entries expire: a time like the payments', or a duration such as "30d".
            note: Text to keep with each entry.

        Returns:
            The name of the `list`, how many values were `added`, and its `size`.
        """
        migrate_if_due(self._layout, writing=True)
        with self._editor() as editor:
            return editor.add(name, _as_iterable(values), until, note)

    def remove(self, name: str, values: Values) -> dict[str, Any]:
        """Take one value or several off a list.

        Returns:
            The name of the `list`, how many values were `removed`, and its `size`.
        """
        with self._editor() as editor:
            return editor.remove(name, _as_iterable(values))

    def show(self, name: str, values: Values = (), most: int = 1000) -> dict[str, Any]:
        """Read a list.

        Args:
            name: The list's name.
            values: The values to look up. Default: the newest.
            most: The most entries to give.

        Returns:
            The name of the `list`, its `size`, and the `entries` with their times and notes.
        """
        with self._editor() as editor:
            return editor.show(name, _as_iterable(values), most)

    def sizes(self) -> dict[str, int]:
        """The number of entries in each list, by the list's name."""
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


def _as_iterable(values: Values) -> Iterable[object]:
    return [values] if isinstance(values, str | int) else values
