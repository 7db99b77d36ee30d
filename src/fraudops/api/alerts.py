"""A workspace's queue of reviews, and the verdicts on them: `workspace.alerts`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from fraudops.errors import InputError

if TYPE_CHECKING:
    from fraudops.config.layout import Layout
    from fraudops.config.settings import FileOptions
    from fraudops.desk.cases import Case
    from fraudops.desk.desk import Desk
    from fraudops.reading.files import Source


class Alerts:
    """The queue that the desk shows.

    >>> case = workspace.alerts.waiting()[0]
    >>> workspace.alerts.give(case["payments"][0]["id"], "fraud", by="Ana", list="stolen")
    """

    def __init__(self, layout: Layout, locate: Callable[..., tuple[Source, FileOptions]]) -> None:
        self._layout, self._locate = layout, locate

    def waiting(self, search: str | None = None, most: int | None = None) -> list[dict[str, Any]]:
        """One case for each card, the greatest expected loss first. Card numbers are masked.

        `search` is a payment's id, a card, or a card's last four characters.
        """
        from fraudops.desk import cases

        if most is not None and most < 1:
            raise InputError("`most` must be at least 1.")
        with self._desk() as desk, desk.reading() as db:
            if search is None:
                return [_described(case) for case in cases.queue(db, most)]
            found = [case for case in cases.search(db, search, desk.cards) if not case.verdict]
            return [_described(case) for case in sorted(found, key=lambda c: -c.expected_loss)][
                :most
            ]

    def give(
        self, id: str | int, verdict: str, by: str, note: str = "", list: str | None = None
    ) -> dict[str, Any]:
        """Record "fraud", "legitimate" or "unsure" for one payment.

        The first two are labels at once. `by` names the investigator, and `list` a list to put the
        card on.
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
        """Every verdict on a payment, undone or not, the oldest first."""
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
        """
        from fraudops.desk import batch
        from fraudops.reading.files import read_table

        counts = batch.decide(self._layout, read_table(*self._locate(data, **reading)))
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
            desk.apply()  # what a desk held when it was killed
            yield desk


def _described(case: Case) -> dict[str, Any]:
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
