"""When a label is known. Every route asks here, so none can date a label in its own way.

A label passes through up to four steps:

1. `of_table` or `arrived` gives what the ledger stores.
2. `when_known` puts each stored label on the clock.
3. `standing` gives what features see: each label, and the time for which it holds.
4. `ledger.eligibility` says which labelled rows may be learnt from.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from fraudops.config.settings import DAY, Roles
from fraudops.reading import schema

NO_TIME = np.iinfo(np.int64).min
FOREVER = np.iinfo(np.int64).max
KNOWN_AT = " known at"  # a column of microseconds, for labels dated by a column of no role


@dataclass(frozen=True)
class Labels:
    """Labels as they are stored, in the order they arrived. A row may have several."""

    row: np.ndarray
    label: np.ndarray  # 1 for fraud, 0 for legitimate
    known_at: np.ndarray  # NO_TIME if it came with its row, and without a time of its own

    @staticmethod
    def of(events: Iterable[tuple[int, int, int]]) -> Labels:
        """From triples of a row, a label and its time."""
        row, label, known_at = np.array(list(events), np.int64).reshape(-1, 3).T
        return Labels(row, label.astype(np.int8), known_at)

    @classmethod
    def concat(cls, parts: Iterable[Self]) -> Self:
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, fields))

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, chosen: np.ndarray | slice) -> Self:
        return type(self)(*(values[chosen] for values in vars(self).values()))

    def moved(self, row: np.ndarray) -> Self:
        """The same labels, for rows that are numbered in another way."""
        return replace(self, row=row)


@dataclass(frozen=True)
class KnownLabels(Labels):
    """Ordered by `known_at`, then by row. Each differs from its row's label before it."""

    undated: np.ndarray  # `known_at` is only assumed: one delay after the payment


@dataclass(frozen=True)
class StandingLabels(Labels):
    """Ordered like `KnownLabels`. A payment sees a label if known_at < its time <= until."""

    until: np.ndarray  # when a reversal replaced it, or FOREVER


class NewLabels(NamedTuple):
    labels: Labels  # to be stored
    reversals: int


def as_given(table: pd.DataFrame, roles: Roles) -> Labels:
    """The labels in a typed table, by their rows' positions in it."""
    if roles.label not in table:
        return Labels.of([])
    label = table[roles.label].to_numpy()
    known_at = np.full(len(table), NO_TIME)
    if KNOWN_AT in table:
        known_at = table[KNOWN_AT].to_numpy()
    elif roles.label_time in table:
        known_at = schema.microseconds(table[roles.label_time], roles.time_unit)
    row = np.flatnonzero(~np.isnan(label))
    return Labels(row, label[row].astype(np.int8), known_at[row])


def only_frauds_dated(labels: Labels) -> bool:
    """Whether the labels' times are those of chargebacks, which legitimate payments lack."""
    dated = labels.known_at != NO_TIME
    legitimate = dated[labels.label == 0]
    return bool(2 * legitimate.sum() < len(legitimate))


def of_table(labels: Labels, only_frauds_dated: bool) -> Labels:
    """What is stored of labels that came with their rows.

    Where only chargebacks are dated, a fraud passed as legitimate until its chargeback came.
    Leaving it unlabelled till then would single it out in advance.
    """
    if not only_frauds_dated:
        return labels
    charged_back = labels.row[(labels.label == 1) & (labels.known_at != NO_TIME)]
    return Labels.concat([_legitimate(charged_back), labels])


def arrived(
    new: Labels,
    stored: Labels,
    time: np.ndarray,
    declined: np.ndarray,
    roles: Roles,
    now: int,
    resent: bool,
) -> NewLabels:
    """What is stored of labels for payments that came earlier: those that change what is known.

    Args:
        new: The labels, as given. One without a time of its own is known `now`.
        stored: The labels that the ledger holds already, for these rows at least.
        time: Each row's time.
        declined: Whether each row was declined.
        roles: The workspace's column roles.
        now: The present time, on the transactions' clock.
        resent: Whether the labels stand in whole rows, as in an export that is sent again.
    """
    stored = stored[np.isin(stored.row, new.row)]
    undated = _undated(new, time, roles)
    # An old export must not undo a chargeback that came since.
    stale = resent & undated & np.isin(_pair_keys(new), _pair_keys(stored))
    # A declined payment can't be charged back, so the lack of a chargeback says nothing of it.
    called_fraud = np.append(stored.row[stored.label == 1], new.row[new.label == 1])
    uninformative = undated & (new.label == 0) & declined[new.row] & ~np.isin(new.row, called_fraud)
    wanted = ~(stale | uninformative | (~undated & _repeats(new, stored)))
    new, undated = new[wanted], undated[wanted]
    arrival = np.maximum(now, time[new.row] + 1) if roles.time else NO_TIME
    new = replace(new, known_at=np.where(undated, arrival, new.known_at))

    earlier = when_known(stored, time, roles, presume=False)
    last = earlier[_last_of_each_row(earlier.row)]
    # What has just arrived is the newest word, even where a stored label is dated after it.
    newest = new[undated][_last_of_each_row(new.row[undated])]
    _, ours, theirs = np.intersect1d(newest.row, last.row, return_indices=True)
    newest, last = newest[ours], last[theirs]
    overruled = (last.known_at > newest.known_at) & (last.label != newest.label) & ~last.undated
    repeated = replace(newest, known_at=last.known_at)[overruled]

    timed = replace(new, known_at=new.known_at if roles.time else np.zeros(len(new), np.int64))
    both = Labels.concat([Labels(earlier.row, earlier.label, earlier.known_at), timed])
    news = Labels.concat([new[_changes(both)[len(earlier) :]], repeated])
    opposite = replace(news, label=1 - news.label)
    had_other = np.isin(_pair_keys(opposite), _pair_keys(earlier))
    return NewLabels(news, len(np.unique(news.row[had_other])))


def when_known(labels: Labels, time: np.ndarray, roles: Roles, presume: bool = True) -> KnownLabels:
    """Put stored labels on the clock. `time` holds each row's.

    With `presume` and `unlabelled: legitimate`, every row also gets an undated legitimate label.
    """
    if presume and roles.unlabelled == "legitimate":
        labels = Labels.concat([_legitimate(np.arange(len(time))), labels])
    paid_at, undated = time[labels.row], _undated(labels, time, roles)
    due = paid_at + roles.delay
    known_at = np.where(undated, due, labels.known_at)
    # A date alone doesn't say that the label was known that morning.
    early = np.flatnonzero(known_at < due)
    dates = early[(known_at[early] % DAY == 0) & (paid_at[early] % DAY != 0)]
    known_at[dates] = np.minimum(known_at[dates] + DAY, due[dates])
    # Nothing is assumed about a payment of which something is known by then.
    settled = np.zeros(len(time), bool)
    settled[labels.row[~undated & (known_at <= due)]] = True
    known = KnownLabels(labels.row, labels.label, known_at, undated)
    known = _in_order(known, ~(undated & settled[labels.row]))
    changes = _changes(known)
    return known if changes.all() else known[changes]


def standing(
    known: KnownLabels, time: np.ndarray, declined: np.ndarray, roles: Roles, early: bool
) -> StandingLabels:
    """The labels that features count, each until it is reversed.

    A detector of format 1 learnt from other features, and still gets them: without `early`, no
    label counts before the delay, none is withdrawn, and decisions make no difference.
    """
    if not early:
        due = time[known.row] + roles.delay
        known = _in_order(replace(known, known_at=np.maximum(known.known_at, due)))
    elif declined.any():
        known = known[~void_if_declined(known) | ~declined[known.row]]
    if early and (wait := longest_wait(roles, early)):
        known = _awaiting_chargebacks(known, wait)
    until = np.full(len(known), FOREVER)
    if early:
        before, after = _successive(known)
        until[before] = known.known_at[after]
    return StandingLabels(known.row, known.label, known.known_at, until)


def longest_wait(roles: Roles, early: bool) -> int:
    """How long after a label is known `standing` may begin to count it."""
    if not early:
        return roles.delay
    return min(DAY, roles.delay) if roles.unlabelled == "legitimate" else 0


def reversals(known: KnownLabels) -> StandingLabels:
    """The labels that were reversed, each with when. A row's are in the order of time."""
    before, after = _successive(known)
    old = known[before]
    return StandingLabels(old.row, old.label, old.known_at, known.known_at[after])


def void_if_declined(known: KnownLabels) -> np.ndarray:
    """The labels that only say that no chargeback came."""
    return known.undated & (known.label == 0)


def _awaiting_chargebacks(known: KnownLabels, wait: int) -> KnownLabels:
    """Chargebacks come in daily files, so one that is on time can arrive a day after the delay.

    Till then the lack of one doesn't count, or every fraud would first show as legitimate.
    """
    known_at = known.known_at + wait * void_if_declined(known)
    before, after = _successive(known)
    overtaken = np.zeros(len(known), bool)
    overtaken[before] = known_at[after] <= known_at[before]
    return _in_order(replace(known, known_at=known_at), ~overtaken)


def _pair_keys(labels: Labels) -> np.ndarray:
    """One integer for each (row, label) pair, so that `np.isin` can compare pairs."""
    return 2 * labels.row + labels.label


def _legitimate(rows: np.ndarray) -> Labels:
    return Labels(rows, np.zeros(len(rows), np.int8), np.full(len(rows), NO_TIME))


def _undated(labels: Labels, time: np.ndarray, roles: Roles) -> np.ndarray:
    """A time that is not after its payment's is a filler, and is taken for none."""
    return (labels.known_at <= time[labels.row]) | (not roles.time)


def _repeats(new: Labels, stored: Labels) -> np.ndarray:
    if not len(stored):
        return np.zeros(len(new), bool)
    both = Labels.concat([stored, new])
    order = np.lexsort((both.known_at, both.label, both.row))
    repeats = np.zeros(len(both), bool)
    same_as_previous = [values[1:] == values[:-1] for values in vars(both[order]).values()]
    repeats[order[1:]] = np.all(same_as_previous, axis=0)
    return repeats[len(stored) :]


def _in_order(known: KnownLabels, kept: np.ndarray | None = None) -> KnownLabels:
    """Of a row's labels at one moment, only the last to arrive counts."""
    # They are nearly in order already, which these sorts profit from and `lexsort` doesn't.
    order = np.argsort(known.row, kind="stable")
    order = order[np.argsort(known.known_at[order], kind="stable")]
    order = order if kept is None else order[kept[order]]
    row, known_at = known.row[order], known.known_at[order]
    last = np.ones(len(order), bool)
    last[:-1] = (row[1:] != row[:-1]) | (known_at[1:] != known_at[:-1])
    return known[order[last]]


def _successive(labels: Labels) -> tuple[np.ndarray, np.ndarray]:
    """The positions of each label that has a next one for its row, and of that next one."""
    several = np.flatnonzero(np.bincount(labels.row)[labels.row] > 1)
    order = several[np.lexsort((labels.known_at[several], labels.row[several]))]
    same_row = labels.row[order[1:]] == labels.row[order[:-1]]
    return order[:-1][same_row], order[1:][same_row]


def _changes(labels: Labels) -> np.ndarray:
    """Which labels are their row's first, or differ from the one before."""
    before, after = _successive(labels)
    changes = np.ones(len(labels), bool)
    changes[after] = labels.label[after] != labels.label[before]
    return changes


def _last_of_each_row(row: np.ndarray) -> np.ndarray:
    return len(row) - 1 - np.unique(row[::-1], return_index=True)[1]
