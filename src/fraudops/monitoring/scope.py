"""The part of the ledger that a check reads, which doesn't grow with the ledger.

It is two stretches of time: the weeks around each live detector's training, which show what is
usual, and the newest weeks. Each is read with the history that its features need.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from fraudops.config.layout import Layout
from fraudops.config.settings import DAY, Roles, Settings
from fraudops.decisions.rulebook import Rulebook
from fraudops.detector.detector import HELD_OUT, Manifest
from fraudops.errors import InputError
from fraudops.features.spec import FeatureSpec
from fraudops.ledger import clock, windows
from fraudops.ledger.index import Times
from fraudops.ledger.labels import FOREVER, NO_TIME, longest_wait
from fraudops.ledger.store import Ledger
from fraudops.reading.schema import event_times
from fraudops.registry.versions import Version

ORDINARY_DAYS = 56  # before a detector's training ended
MOST_TESTED = 400_000  # of a detector's test rows, the newest
_FIRST_DAYS, _NEWEST_DAYS = 8 * DAY, 29 * DAY  # mature ones; each doubles while it lacks frauds
_MOST_FOR_FRAUDS = 2_000_000  # rows, past which a stretch doubles no more


@dataclass(frozen=True)
class Scope:
    """Times are in microseconds.

    Attributes:
        stretches: The first and the last moment of each time whose payments may be judged.
        horizon: How far before each the payments are read too, as history.
    """

    stretches: tuple[tuple[int, int], ...]
    horizon: int

    @classmethod
    def of(
        cls, layout: Layout, settings: Settings, ledger: Ledger, versions: Iterable[Version]
    ) -> Self:
        """What the monitor and the gate need to judge these detectors, if payments have times."""
        roles, versions, times = settings.data, list(versions), Times(ledger, settings.data)
        now = clock.fixed(roles) or clock.present(times.newest)
        frauds = settings.monitor.min_frauds
        mature = _far_end(3 * frauds, ledger, times, roles, now - roles.delay, -_NEWEST_DAYS)
        stretches = [(mature, now)]
        one_snapshot = len(versions) > len({version.data_hash for version in versions})
        for version in versions:
            through = version.trained_through
            held = [held_out(layout, version, "test").index[-MOST_TESTED:]]
            if one_snapshot:
                held.append(held_out(layout, version, "validation").index)
            start = _earliest(ledger, roles, np.concatenate(held))
            start = min(start, through - (ORDINARY_DAYS + 1) * DAY)
            end = _far_end(2 * frauds, ledger, times, roles, through, _FIRST_DAYS)
            stretches.append((start, max(end, version.trained_at)))
        specs = (spec for version in versions for spec in _specs(layout, settings, ledger, version))
        return cls(tuple(stretches), max(map(horizon, specs)))

    @property
    def start(self) -> int:
        """The earliest moment that is read, history included."""
        return min(start for start, _ in self.stretches) - self.horizon

    def rows(self, ledger: Ledger, roles: Roles) -> np.ndarray:
        """The numbers of the rows to read, in ascending order."""
        merged: list[list[int]] = []
        for start, end in sorted(self.stretches):
            if merged and start - self.horizon <= merged[-1][1]:
                merged[-1][1] = max(end, merged[-1][1])
            else:
                merged.append([start - self.horizon, end])
        merged[-1][1] = FOREVER  # the clock goes by the newest rows, believable or not
        parts = [windows.rows(ledger, roles, start, end) for start, end in merged]
        rows = np.sort(np.concatenate(parts), kind="stable")
        return rows[np.diff(rows, prepend=-1) > 0]

    def judges(self, time: np.ndarray) -> np.ndarray:
        """Which of these times are those of payments whose whole history is read."""
        inside, reach = np.zeros(len(time), bool), NO_TIME
        for start, end in sorted(self.stretches):
            start = min(start, reach) if start - self.horizon <= reach else start
            inside |= (start <= time) & (time <= end)
            reach = max(reach, end)
        return inside | (time > reach)


def horizon(spec: FeatureSpec) -> int:
    """How far before a payment its features may look."""
    return spec.horizon + longest_wait(spec.roles, spec.early_labels) if spec.has_history else 0


def held_out(layout: Layout, version: Version, part: str) -> pd.DataFrame:
    """The `validation` or `test` rows' probabilities and weights, by their ledger numbers."""
    with np.load(version.folder(layout) / HELD_OUT) as saved:
        columns = {name: saved[f"{part}_{name}"] for name in ("probability", "weight")}
        return pd.DataFrame(columns, saved[f"{part}_row"])


def _specs(
    layout: Layout, settings: Settings, ledger: Ledger, version: Version
) -> list[FeatureSpec]:
    """The detector's own, and those of the rules beside it unless they are faulty."""
    specs = [Manifest.load(version.folder(layout), settings.data).spec]
    with suppress(InputError):
        specs += [
            wanted.spec for wanted in Rulebook.of(layout, settings, ledger, specs[0]).features
        ]
    return specs


def _earliest(ledger: Ledger, roles: Roles, rows: np.ndarray) -> int:
    table = ledger.fetch(roles, [str(roles.time)], rows[rows >= ledger.kept.start])
    return int(event_times(table, roles).min(initial=FOREVER))


def _far_end(frauds: int, ledger: Ledger, times: Times, roles: Roles, edge: int, span: int) -> int:
    """The far end of a stretch from `edge` that holds this many frauds, as far as there are any.

    It is at least `span` long, and goes back in time if that is negative.
    """
    while True:
        rows, far = times.between(*sorted([edge, edge + span])), edge + span
        labels = ledger.read(roles, [], rows).labels
        # Some of them can't be judged by: those that were reversed, or came from a broken feed.
        enough = labels.label.sum() >= 1.5 * frauds or len(rows) > _MOST_FOR_FRAUDS
        if enough or not times.earliest < far < times.newest[-1]:
            return far
        span *= 2
