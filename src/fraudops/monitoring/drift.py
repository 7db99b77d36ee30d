"""Whether the columns, the scores or the fraud rate have moved since the champion was trained."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fraudops.config.settings import DAY
from fraudops.decisions import costs
from fraudops.ledger.decided import APPROVE
from fraudops.monitoring.observed import Observed
from fraudops.monitoring.scope import ORDINARY_DAYS
from fraudops.monitoring.shares import DailyCounts, movement
from fraudops.reading.cells import folded
from fraudops.registry.versions import Version

WATCHED_DAYS = 15
_QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9, 0.98)
_MOST_VALUES = 30
_MOST_ROWS = 400_000  # more would only make differences that don't matter significant
_RUN_GAP = 3  # legitimate payments in a row that end a run of frauds
_MOST_YOUNG = 30_000
_LEAST_LEVEL = 20  # expected frauds, or alerts, that it takes to tell a level


@dataclass(frozen=True)
class Signal:
    """One thing that is watched, by its most unusual trait in the newest window."""

    name: str
    trait: str
    days: int
    share: float
    usual: float
    excess: float  # 1 is the alarm's threshold
    series: dict[str, list[Any]]  # the same day by day, for plots

    @property
    def message(self) -> str:
        window = {0: "the new rows", 1: "the last day"}.get(self.days, f"{self.days} days")
        return (
            f"{self.name}: {self.trait} is {self.share:.2%} in {window}, usually {self.usual:.2%}"
        )


class Calendar:
    """Days counted back from `end`, so that none is partial: the champion's last, and the newest.

    Rows without a time make one newest day, and the champion's are spread over ordinary ones.
    """

    def __init__(self, observed: Observed, champion: Version, end: int) -> None:
        self.observed, self.timed, self.end = observed, bool(observed.roles.time), end
        clock, through = observed.clock, champion.trained_through
        if self.timed:
            age = (end - clock) // DAY
            first_ordinary = -(-(end - through) // DAY)  # rounded up
        else:
            age = np.where(clock > through, 0, 1 + pd.util.hash_array(clock).view(int) % 20)
            first_ordinary = 1
        self.first_ordinary = first_ordinary = max(first_ordinary, 0)
        # Whole weeks between the two stretches are skipped, which keeps the weekdays in step.
        self.skipped = max(first_ordinary - WATCHED_DAYS, 0) // 7 * 7
        self.watched = min(first_ordinary, WATCHED_DAYS)
        ordinary = (age >= first_ordinary) & (age < first_ordinary + ORDINARY_DAYS)
        sound = ~observed.scores.faults.broken[: len(age)]
        self.rows = np.flatnonzero(sound & (ordinary | ((age >= 0) & (age < self.watched))))
        self.length = first_ordinary - self.skipped + ORDINARY_DAYS
        self.day = self.length - 1 - (age - self.skipped * ordinary)
        self.ordinary = np.arange(self.length) < ORDINARY_DAYS

    def is_ordinary(self, rows: np.ndarray) -> np.ndarray:
        return self.day[rows] < ORDINARY_DAYS

    def signals(
        self,
        rows: np.ndarray,
        traits: dict[str, dict[str, np.ndarray]],
        spans: tuple[int, ...],
        odds: float,
        least: float,
        alpha: float = 0.001,
    ) -> list[Signal]:
        """Test each group of traits for drift, and return a signal for each group.

        Args:
            rows: Positions in the history.
            traits: By group and by trait's name, a value from 0 to 1 for each of those rows.
            spans: The lengths of the windows to test, in days.
            odds: The least change in the odds that matters, as a factor.
            least: The least change in the share that matters.
            alpha: The chance of a false alarm in a day, shared by all the traits and spans.
        """
        day, usual = self.day[rows], self.is_ordinary(rows)
        if usual.all() or not usual.any():
            return []
        spans = spans if self.timed else (1,)
        alpha /= len(spans) * sum(map(len, traits.values()))
        weight = self.observed.history.column(self.observed.roles.weight, rows, 1.0)
        signals = []
        for name, group in traits.items():
            tally = DailyCounts.of(day, list(group.values()), weight, self.ordinary)
            moves = [movement(tally, span, alpha, odds, least) for span in spans]
            excess = np.array([move.excess for move in moves])
            span, trait = np.unravel_index(excess[:, -1].argmax(), excess[:, -1].shape)
            move, shown = moves[span], np.flatnonzero(tally.count)
            age = self.length - 1 - shown + self.skipped * self.ordinary[shown]
            series = {
                "days_ago": age + (self.observed.now - self.end) / DAY,
                "share": move.share[shown, trait],
                "usual": move.usual[shown, trait],
                "excess": excess.max(axis=(0, 2))[shown],
            }
            newest = {k: float(values[-1, trait]) for k, values in vars(move).items()}
            days = spans[span] if self.timed else 0
            lists = {key: values.tolist() for key, values in series.items()}
            signals.append(Signal(name, list(group)[trait], days, series=lists, **newest))
        return signals


def columns(calendar: Calendar, champion: Version) -> list[Signal]:
    """Drift in the raw columns that the champion reads. Its features follow from those."""
    observed, rows = calendar.observed, calendar.rows
    spec = observed.scores.manifest(champion).spec
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    usual = calendar.is_ordinary(rows)
    table, traits = observed.scores.history_for(champion).table, {}
    for name in (name for name in spec.kinds if name != spec.roles.time):
        column = table[name].iloc[rows]
        traits[name] = {"the share missing": column.isna().to_numpy()}
        if name in spec.numbers:
            values = column.to_numpy()
            for edge in column[usual].quantile(_QUANTILES, "lower").dropna().unique():
                # Values this large may be account numbers, which no report may quote.
                words = f"{edge:.4g}" if abs(edge) < 1e7 else f"{edge:.2g}"
                traits[name][f"the share above {words}"] = values > edge
        elif name in spec.categories and name not in spec.roles.entities:
            traits[name] |= _values(column, usual)
    return calendar.signals(rows, traits, (1, 7), odds=1.3, least=0.01)


def _values(column: pd.Series, usual: np.ndarray) -> dict[str, np.ndarray]:
    codes, spellings = pd.factorize(column)
    same = pd.factorize(np.array([*map(folded, spellings)], object))[0]  # as the detector has it
    codes, values = np.append(same, -1)[codes], spellings[np.unique(same, return_index=True)[1]]
    counts = np.bincount(codes[usual & (codes >= 0)], minlength=len(values))
    common = [code for code in np.argsort(-counts)[:_MOST_VALUES] if counts[code] >= 20]
    traits = {"the share of new or rare values": (codes >= 0) & ~np.isin(codes, common)}
    for rank, code in enumerate(common, start=1):
        # A column with many values, or with long numbers, may name people.
        named = (counts > 0).sum() <= _MOST_VALUES and sum(map(str.isdigit, values[code])) < 6
        words = repr(values[code]) if named else f"value no. {rank}"
        traits[f"the share of {words}"] = codes == code
    return traits


def scores(calendar: Calendar, champion: Version) -> list[Signal]:
    """Drift in the champion's mean probability and alert rate.

    Its scores on its own training rows are too good, so the reference is its test scores. Those
    came from an earlier fit, and are rescaled to the champion's level, as measured on the rows that
    were too young to train it on.
    """
    observed, rows, time = calendar.observed, calendar.rows, calendar.observed.history.time
    tested = observed.held_out(champion, "test")["probability"]
    tested = tested[np.isin(tested.index, rows[calendar.is_ordinary(rows)])]
    young = np.flatnonzero(
        (observed.clock > champion.trained_through) & (time < champion.trained_at)
    )
    young = young[:: len(young) // _MOST_YOUNG + 1]
    new = rows[~calendar.is_ordinary(rows)]
    own = observed.scores.probability(champion, np.append(new, young))
    rows, probability = np.concatenate([tested.index, new, young]), np.append(tested, own)
    amount = observed.history.column(observed.roles.amount, rows, np.nan)
    alert = costs.options(probability, amount, observed.pricing.typical).cheapest != APPROVE
    traits, watched = {}, len(tested) + len(new)
    for name, values in {
        "the mean probability": probability,
        "the alert rate": 1.0 * alert,
    }.items():
        if values[watched:].sum() >= _LEAST_LEVEL and values[: len(tested)].any():
            values[: len(tested)] *= values[watched:].mean() / values[: len(tested)].mean()
        traits[name] = values[:watched]
    return calendar.signals(rows[:watched], {"scores": traits}, (1, 7), odds=1.6, least=1e-4)


def fraud_rate(observed: Observed, champion: Version, label: np.ndarray) -> list[Signal]:
    """Drift in the fraud rate. `label` is -1 for the rows that can't be judged."""
    unseen = observed.unseen(champion, label=label)
    if not len(unseen):
        return []
    calendar = Calendar(observed, champion, int(observed.history.time[unseen[-1]]))
    rows = calendar.rows[label[calendar.rows] >= 0]
    fraud = label[rows] == 1
    traits, new = {"the fraud rate": fraud}, fraud
    # Frauds come in runs, on a card or at a merchant. The runs are steadier to count.
    for name in observed.roles.followed:
        codes = pd.Categorical(observed.history.table[name]).codes[rows]
        order = np.argsort(codes, kind="stable")
        place = np.flatnonzero(fraud[order])  # of each fraud, with the rows grouped by entity
        struck, continues = order[place], np.zeros(len(rows), bool)
        same = (np.diff(codes[struck]) == 0) & (codes[struck[1:]] >= 0)
        continues[struck[1:]] = same & (np.diff(place) <= _RUN_GAP)
        new = new & ~continues
        traits["the rate of new runs of fraud"] = new
    # One week differs little from the day before's, so there are fewer looks than days.
    return calendar.signals(rows, {"labels": traits}, (7,), odds=1.5, least=1e-5, alpha=0.003)
