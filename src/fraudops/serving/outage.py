"""Answering while PostgreSQL is away, and handing it what was decided once it is back.

A scorer that is cut off records in a spool: a decision log of its own, under data/spool/.
"""

import uuid
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from fraudops.config.layout import Layout
from fraudops.ledger import decision_log, sqlite
from fraudops.ledger.decision_log import Booking, Decision, DecisionLog, Label, Watermark
from fraudops.ledger.sqlite import SQLite
from fraudops.serving.contract import Refused

_REMEMBERED = 20_000  # answers, for the retries that come during an outage
_AT_ONCE = 1000  # entries in one commit to the shared log, which every scorer waits for


class Standby:
    """What a scorer keeps against an outage. Call it with the scorer's lock held.

    Attributes:
        answers: The newest, from every scorer, by their ids.
        bookings: Those that the shared log last had for the present day.
        spool: Where the scorer records, for as long as it is cut off.
    """

    def __init__(self, layout: Layout) -> None:
        self._folder = decision_log.spools(layout)
        self.answers: OrderedDict[str, Decision] = OrderedDict()
        self.bookings: dict[int, list[Booking]] = {}
        self.spool: Spool | None = None

    def remember(self, decisions: Iterable[Decision]) -> None:
        self.answers.update((made.id, made) for made in decisions)
        while len(self.answers) > _REMEMBERED:
            self.answers.popitem(last=False)

    def begin(self) -> Spool:
        self._folder.mkdir(exist_ok=True)
        self.spool = Spool(self._folder / f"{uuid.uuid4().hex}.db", self)
        return self.spool

    def abandoned(self) -> Spool | None:
        """A spool whose scorer stopped before PostgreSQL was back."""
        for path in self._folder.glob("*.db"):
            with suppress(Timeout):
                return Spool(path, self)
        return None


class Spool(DecisionLog):
    """One process has it at a time; for any other, opening it raises `Timeout`."""

    def __init__(self, path: Path, standby: Standby) -> None:
        self._path, self._standby = path, standby
        self._lock = FileLock(path.with_suffix(".lock"), timeout=0, thread_local=False)
        self._lock.acquire()
        super().__init__(decision_log.STORE.prepare(SQLite(path).set_up()))

    def close(self) -> None:
        super().close()
        self._lock.release()

    def find(self, id: str) -> Decision:
        """For a payment that the scorer has met. Deciding it again could give another answer."""
        if made := super().find(id) or self._standby.answers.get(id):
            return made
        raise Refused(503)

    def bookings(self, day: int) -> list[Booking]:
        both = [*self._standby.bookings.get(day, []), *super().bookings(day)]
        return list({booking.key: booking for booking in both}.values())

    def record(self, decisions: list[Decision], labels: list[Label]) -> None:
        """The spool numbers its own entries."""
        last = self.last()
        super().record(
            [made._replace(number=n) for n, made in enumerate(decisions, last.decision + 1)],
            [label._replace(number=n) for n, label in enumerate(labels, last.label + 1)],
        )

    def hand_over(self, shared: DecisionLog, floor: Watermark) -> bool:
        """Move the next entries to the shared log, and delete the spool once none is left.

        The shared log notes how far it has come in the same commit, so nothing is taken twice.
        New numbers are above `floor`.

        Returns:
            Whether the spool is finished and deleted.
        """
        name = f"spool {self._path.stem}"
        with shared.transaction():
            taken = Watermark(*map(int, shared.progress(name).split()))
            decisions, labels, through = self.since(taken, _AT_ONCE)
            first = shared.find_all(made.id for made in decisions)
            new = [made for made in decisions if made.id not in first]
            numbered = enumerate(new, max(shared.last().decision, floor.decision) + 1)
            shared.record([made._replace(number=number) for number, made in numbered], [])
            shared.note_second_answers(made for made in decisions if made.id in first)
            shared.add_labels((label[1:] for label in labels), floor)
            keys = (made.id for made in new)
            booked = self.db.among("SELECT * FROM bookings WHERE key IN ({})", keys)
            shared.book([*map(Booking._make, booked)])
            shared.note_progress(name, f"{through.decision} {through.label}")
        if self.has_news(through):
            return False
        sqlite.delete(self._path)
        self._path.with_suffix(".lock").unlink(missing_ok=True)
        self.close()
        return True
