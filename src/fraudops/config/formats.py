"""Each store's format number, and how what an earlier release stored is brought up to it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fraudops.errors import InputError

Document = dict[str, Any]


@dataclass(frozen=True)
class Format:
    """The format of one store.

    Attributes:
        store: What messages call it, such as "The ledger".
        number: The format that this release writes.
        migrations: For a store that is one JSON or YAML document, the step from format 1 to 2,
            then from 2 to 3, and so on. They run in memory, each time that it is read.
    """

    store: str
    number: int
    migrations: tuple[Callable[[Document], Document], ...] = ()

    def check(self, stored: object) -> None:
        """Refuse a later release's format, before its unknown keys cause a vaguer error."""
        if isinstance(stored, int) and stored > self.number:
            raise InputError(
                f"{self.store} has format {stored}; this release reads {self.number}. Upgrade."
            )

    def migrate(self, document: Any) -> Any:
        """The document in today's format. One that names no format is taken to be in it."""
        stored = document.get("format") if isinstance(document, dict) else None
        self.check(stored)
        if not isinstance(stored, int):
            return document
        for step in self.migrations[stored - 1 :]:
            document = step(document)
        return document | {"format": self.number}
