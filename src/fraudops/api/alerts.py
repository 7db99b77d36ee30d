"""A workspace's queue of reviews, and the verdicts on them: `workspace.alerts`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, TypedDict

from fraudops.api.base import migrate_if_due
from fraudops.errors import InputError

if TYPE_CHECKING:
    from fraudops.config.layout import Layout
    from fraudops.config.settings import FileOptions
    from fraudops.desk.cases import Case
    from fraudops.desk.desk import Desk
    from fraudops.reading.files import Source


class WaitingPayment(TypedDict):
    id: str
    decided_at: str
    amount: float | None
    fraud_probability: float
    reasons: str
    rules: str  # those that fired


class WaitingCase(TypedDict):
    """One card's payments that wait for a review."""

    card: str | None
    expected_loss: float
    age_seconds: int
    investigator: str | None  # who has it open
    payments: list[WaitingPayment]


class Alerts:
    """The queue that the desk shows.

    >>> case = workspace.alerts.waiting()[0]
    >>> workspace.alerts.give(case["payments"][0]["id"], "fraud", by="Ana", list="stolen")
    """

    def __init__(self, layout: Layout, source: Callable[..., tuple[Source, FileOptions]]) -> None:
        self._layout, self._source = layout, source

    def waiting(self, search: str | None = None, most: int | None = None) -> list[WaitingCase]:
        """List the reviews that are waiting.

        Args:
            search: A payment's id, a card, or a card's last four characters. Default: all.
            most: The most cases to give.

        Returns:
            One case for each card, the greatest expected loss first. Card numbers are masked.
        """
        from fraudops.desk import cases

        if most is not None and most < 1:
            raise InputError("`most` must be at least 1.")
        with self._desk() as desk, desk.reading() as db:
            if search is None:
                return [_described(case) for case in cases.queue(db, most)]
            found = [case for case in cases.search(db, search, desk.cards) if not case.verdict]
            found.sort(key=lambda case: -case.expected_loss)
            return [_described(case) for case in found[:most]]

    def give(
        self, id: str | int, verdict: str, by: str, note: str = "", list: str | None = None
    ) -> dict[str, Any]:
        """Record an investigator's verdict on one payment.

        Args:
            id: The payment's id.
            verdict: "fraud" or "legitimate", which become labels at once, or "unsure".
            by: The investigator's name.
            note: Text to keep with the verdict.
            list: The name of a list to put the card on.

        Returns:
            The payment's `id`, and its `verdicts` so far.
        """
        from fraudops.desk import cases, verdicts

        with self._desk() as desk:
            with desk.writing() as db:
                alert = cases.of_payment(db, id, desk.cards)
                number = verdicts.give(
                    db, [alert.number], verdict, verdicts.checked_name(by), note, list
                )
            desk.apply(also=number)
        return {"id": alert.id, "verdicts": self.verdicts(alert.id)}

    def undo(self, id: str | int, by: str) -> dict[str, Any]:
        """Return a payment to the queue, with any that shared its verdict.

        A label that the verdict has become stands until the next verdict.

        Args:
            id: The payment's id.
            by: The name of whoever undoes it.

        Returns:
            The payment's `id`, and its `verdicts` so far.
        """
        from fraudops.desk import cases, verdicts

        with self._desk() as desk:
            with desk.reading() as db:
                alert = cases.of_payment(db, id, desk.cards)
            if not alert.verdict:
                raise InputError("That payment has no verdict to undo.")
            desk.undo(alert.verdict, verdicts.checked_name(by))
        return {"id": alert.id, "verdicts": self.verdicts(alert.id)}

    def verdicts(self, id: str) -> list[dict[str, Any]]:
        """List every verdict on the payment with this id, undone or not, the oldest first.

        Returns:
            For each: the `verdict`, `by` whom and `at` what time, its `note` and `list`, whether it
            `is_label`, and any `undone_by` and `undone_at`.
        """
        from fraudops.desk import store, verdicts
        from fraudops.desk.wording import iso

        if not store.exists(self._layout):
            return []
        with closing(store.connect(self._layout)) as db:
            return [
                {
                    "verdict": given.verdict,
                    "by": given.investigator,
                    "at": iso(given.given_at),
                    "note": given.note,
                    "list": given.list,
                    "is_label": given.is_label,
                    "undone_by": given.undone_by,
                    "undone_at": given.undone_at and iso(given.undone_at),
                }
                for given in verdicts.on_payment(db, str(id))
            ]

    def add(self, data: Source, **reading: Any) -> dict[str, int]:
        """Decide a table's payments as the scorer would, and queue the reviews.

        Unlike `score`, it records each decision, and the payments reach the ledger.

        Args:
            data: A DataFrame, a file, a folder, a pattern of files, or a database's URL.
            **reading: As for `Workspace.score`.

        Returns:
            The numbers of `payments`, `reviews` and `declines`.
        """
        from fraudops.desk import batch
        from fraudops.reading.files import read_table

        migrate_if_due(self._layout, writing=True)
        counts = batch.decide(self._layout, read_table(*self._source(data, **reading)))
        return {
            "payments": counts.total(),
            "reviews": counts["review"],
            "declines": counts["decline"],
        }

    @contextmanager
    def _desk(self) -> Iterator[Desk]:
        from fraudops.desk.desk import Desk

        with closing(Desk(self._layout)) as desk:
            desk.follow()
            desk.apply()  # verdicts that a killed desk recorded, but had yet to turn into labels
            yield desk


def _described(case: Case) -> WaitingCase:
    from fraudops.desk.wording import iso, masked

    return {
        "card": case.card and masked(case.card),
        "expected_loss": case.expected_loss,
        "age_seconds": round(case.age),
        "investigator": case.holder,
        "payments": [
            {
                "id": alert.id,
                "decided_at": iso(alert.decided_at),
                "amount": alert.amount,
                "fraud_probability": alert.fraud_probability,
                "reasons": masked(alert.reasons),
                "rules": alert.rules,
            }
            for alert in case.alerts
        ],
    }
