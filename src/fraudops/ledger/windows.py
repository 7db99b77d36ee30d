"""The part of the ledger that a stretch of time needs."""

import numpy as np

from fraudops.config.settings import DAY, Roles
from fraudops.ledger.index import Times
from fraudops.ledger.labels import FOREVER
from fraudops.ledger.store import Ledger


def rows(ledger: Ledger, roles: Roles, start: int, end: int = FOREVER) -> np.ndarray:
    """The rows that happened, or may have got a label, from one time to another.

    They are all that features can see of that time. For payments from `first` to `last`, ask from
    `first` less the features' horizon to `last`, and give the answer to `Ledger.read`.

    Args:
        ledger: It may include a batch that isn't written yet.
        roles: The workspace's, or a detector's. Without a time column, every row is given.
        start: In microseconds.
        end: Included, like `start`.

    Returns:
        Their numbers in the ledger, in ascending order.
    """
    if not roles.time:
        return np.arange(ledger.kept.start, ledger.rows)
    # A label without a time is known one delay after its payment, and one with a date, that night.
    happened = Times(ledger, roles).between(start - roles.delay, end)
    labelled = ledger.labelled_between(start - DAY, end)
    others = np.unique(labelled[~np.isin(labelled, happened, kind="table")])
    return np.insert(happened, happened.searchsorted(others), others)


def first_row(ledger: Ledger, roles: Roles, start: int) -> int:
    """The least of `rows` from that time on, without listing them all."""
    happened = Times(ledger, roles).first_from(start - roles.delay)
    return int(ledger.labelled_between(start - DAY, FOREVER).min(initial=happened))
