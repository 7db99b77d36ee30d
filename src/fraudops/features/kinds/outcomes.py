"""An entity's known fraud."""

import numpy as np

from fraudops.features.feature import Feature
from fraudops.features.grouping import Grouped
from fraudops.features.kernels import SCALE, SECOND, Array, after, compiled, inlined
from fraudops.features.kinds.base import Kind, lengths, seconds
from fraudops.features.spec import FeatureSpec
from fraudops.features.standing import FRAUDS, LEGITS, TOTALS, GroupedLabels, count, leave, within


class Outcomes(Kind):
    def __init__(self, spec: FeatureSpec, entity: str) -> None:
        super().__init__(spec, entity)
        self._lengths = lengths(spec.long_windows)

    def features(self) -> list[Feature]:
        if not self.spec.settings.label_history:
            return []
        by, this, windows = self.entity, self.this, self.spec.long_windows
        topic, run = f"{by}: known fraud", f"{by}.fraud_run"

        def age(name: str, what: str, lacking: str = "fraud") -> Feature:
            never = (2 * seconds(windows[-1]), f"{this} had no known {lacking} in {windows[-1]}")
            return Feature(f"{by}.{name}", topic, f"{this} {what}", "ago", "seconds", never)

        no_run = (0, f"{this} is in no run of known frauds")
        began, last = f"{this} began a run of frauds", f"{this}'s last known fraud was for"
        features = [
            Feature(run, topic, f"{this}'s last", "labelled payments were all fraud", never=no_run),
            Feature(f"{by}.fraud_run_age", topic, began, "ago", "seconds", rests_on=run),
            age("since_fraud", "last had a known fraud"),
            age("since_legit", "last had a payment known to be legitimate", "legitimate payment"),
            age("since_first_fraud", "first had a known fraud"),
            Feature(f"{by}.last_fraud_amount", topic, last, rests_on=f"{by}.since_fraud"),
        ]
        for w in windows:
            frauds, none = f"{by}.frauds_{w}", (0, f"{this} had no fraud confirmed in {w}")
            labels = f"of {this}'s labels in {w} were fraud"
            features += [
                Feature(frauds, topic, f"{this} had", f"frauds confirmed in {w}", never=none),
                Feature(f"{by}.fraud_rate_{w}", topic, "", labels, "share", rests_on=frauds),
            ]
        return features

    def fill(self, group: Grouped, out: np.ndarray) -> None:
        _outcomes(*group.rows, group.labels, self._lengths, out)


@inlined
def _newest(counts: Array, low: int, high: int) -> int:
    """The last label from `low` to `high` that a running count counts, or the position before."""
    return after(counts, counts[high] - 1, low, high) - 1


@inlined
def _oldest_fraud(frauds: Array, until: Array, now: int, low: int, high: int) -> int:
    """The first fraud from `low` to `high` that still stands, or `high`."""
    while frauds[high] > frauds[low]:
        low = after(frauds, frauds[low], low + 1, high)
        if until[low - 1] >= now:
            return low - 1
    return high


@compiled
def _outcomes(
    starts: Array,
    wanted: Array,
    slot: Array,
    time: Array,
    labels: GroupedLabels,
    windows: Array,
    out: Array,
) -> None:
    """From standing labels: the current run of frauds and its age, the age of the newest fraud, of
    the newest legitimate payment and of the oldest fraud, and the newest fraud's amount; then per
    window the frauds and the fraud rate.
    """
    known_at, until, label, paid_at = labels.known_at, labels.until, labels.label, labels.paid_at
    totals, reversals = labels.totals, labels.reversals
    fraud_counts, legit_counts = totals[FRAUDS], totals[LEGITS]
    low = np.empty(len(windows), np.int64)
    withdrawn = np.empty((len(windows), TOTALS), np.int64)  # of the labels in each window
    never = 2 * windows[-1]
    for entity in range(len(starts) - 1):
        first, end = labels.starts[entity], labels.starts[entity + 1]
        reversal, last_reversal = labels.reversal_starts[entity], labels.reversal_starts[entity + 1]
        high = oldest = first
        fraud = legit = first - 1  # the newest of each
        run = 0  # the frauds after the newest legitimate payment
        now = 0
        low.fill(first)
        withdrawn.fill(0)
        for i in range(wanted[entity], starts[entity + 1]):
            row = slot[i]
            if row < 0:
                continue
            before, now = now, time[i]

            # The labels that have become known.
            new, high = high, after(known_at, now - 1, high, end)
            if fraud_counts[high] > fraud_counts[new]:
                fraud = _newest(fraud_counts, new, high)
            run += high - new
            if legit_counts[high] > legit_counts[new]:
                legit = _newest(legit_counts, new, high)
                run = high - 1 - legit

            # Those that have left a window, and those that have been withdrawn.
            for w in range(len(windows)):
                edge = now - windows[w]
                low[w] = leave(known_at, until, totals, withdrawn[w], low[w], high, edge, before)
            while reversal < last_reversal and until[reversals[reversal]] < now:
                gone = reversals[reversal]
                for w in range(len(windows)):
                    if gone >= low[w]:
                        count(totals, gone, 1, withdrawn[w])
                run -= label[gone] * (gone > legit)
                reversal += 1
            start = low[-1]
            while fraud >= start and until[fraud] < now:
                fraud = _newest(fraud_counts, first, fraud)
            while legit >= start and (label[legit] or until[legit] < now):
                run += label[legit] * (until[legit] >= now)
                legit -= 1

            frauds = 0
            for w in range(len(windows)):
                frauds = within(totals, withdrawn[w], FRAUDS, low[w], high)
                legits = within(totals, withdrawn[w], LEGITS, low[w], high)
                out[row, 6 + 2 * w] = frauds
                out[row, 7 + 2 * w] = frauds / max(frauds + legits, 1)
            oldest = _oldest_fraud(fraud_counts, until, now, max(oldest, start), high)
            run_start = _oldest_fraud(fraud_counts, until, now, max(legit + 1, oldest), high)
            out[row, 0] = run if legit >= start else frauds
            out[row, 1] = (now - paid_at[run_start] if run_start < high else 0) / SECOND
            out[row, 2] = (now - paid_at[fraud] if fraud >= start else never) / SECOND
            out[row, 3] = (now - paid_at[legit] if legit >= start else never) / SECOND
            out[row, 4] = (now - paid_at[oldest] if oldest < high else never) / SECOND
            out[row, 5] = labels.paid[fraud] / SCALE if fraud >= start else 0.0
