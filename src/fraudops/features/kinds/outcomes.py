"""An entity's known fraud."""

import numpy as np

from fraudops.features.feature import Feature
from fraudops.features.grouping import Grouped
from fraudops.features.kernels import SCALE, SECOND, Array, compiled, reversals
from fraudops.features.kinds.base import Kind, lengths, seconds
from fraudops.features.spec import FeatureSpec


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
        if group.labels:
            _outcomes(group.starts, group.slot, group.time, *group.labels, self._lengths, out)


@compiled
def _outcomes(
    starts: Array,
    slot: Array,
    time: Array,
    label_starts: Array,
    known_at: Array,
    until: Array,
    label: Array,
    paid_at: Array,
    paid: Array,
    windows: Array,
    out: Array,
) -> None:
    """From standing labels: the current run of frauds and its age, the age of the newest fraud, of
    the newest legitimate payment and of the oldest fraud, and the newest fraud's amount; then per
    window the frauds and the fraud rate.

    Labels are grouped like the rows and windowed by `known_at`. After `until`, one is withdrawn.
    """
    is_fraud, is_legit = label.copy(), 1 - label  # a withdrawn label is neither
    low, frauds, legits = np.empty((3, len(windows)), np.int64)  # for each window
    never = 2 * windows[-1]
    for entity in range(len(starts) - 1):
        if starts[entity] == starts[entity + 1]:
            continue
        first, end = label_starts[entity], label_starts[entity + 1]
        reversed_, withdrawn = reversals(until, first, end), 0
        high = oldest = first
        fraud = legit = first - 1  # the newest of each
        run = 0  # the frauds after the newest legitimate payment
        low.fill(first)
        frauds.fill(0)
        legits.fill(0)
        for i in range(starts[entity], starts[entity + 1]):
            row, now = slot[i], time[i]
            if row < 0:
                continue
            while high < end and known_at[high] < now:
                for w in range(len(windows)):
                    frauds[w] += is_fraud[high]
                    legits[w] += is_legit[high]
                if is_fraud[high]:
                    fraud, run = high, run + 1
                else:
                    legit, run = high, 0
                high += 1
            while withdrawn < len(reversed_) and until[reversed_[withdrawn]] < now:
                gone = reversed_[withdrawn]
                for w in range(len(windows)):
                    if gone >= low[w]:
                        frauds[w] -= is_fraud[gone]
                        legits[w] -= is_legit[gone]
                run -= is_fraud[gone] * (gone > legit)
                is_fraud[gone] = is_legit[gone] = 0
                withdrawn += 1
            while fraud >= first and not is_fraud[fraud]:
                fraud -= 1
            while legit >= first and not is_legit[legit]:
                run += is_fraud[legit]
                legit -= 1
            for w in range(len(windows)):
                while low[w] < high and known_at[low[w]] <= now - windows[w]:
                    frauds[w] -= is_fraud[low[w]]
                    legits[w] -= is_legit[low[w]]
                    low[w] += 1
                out[row, 6 + 2 * w] = frauds[w]
                out[row, 7 + 2 * w] = frauds[w] / max(frauds[w] + legits[w], 1)
            edge = low[-1]
            while oldest < high and (oldest < edge or not is_fraud[oldest]):
                oldest += 1
            run_start = max(legit + 1, oldest)
            while run_start < high and not is_fraud[run_start]:
                run_start += 1
            out[row, 0] = run if legit >= edge else frauds[-1]
            out[row, 1] = (now - paid_at[run_start] if run_start < high else 0) / SECOND
            out[row, 2] = (now - paid_at[fraud] if fraud >= edge else never) / SECOND
            out[row, 3] = (now - paid_at[legit] if legit >= edge else never) / SECOND
            out[row, 4] = (now - paid_at[oldest] if oldest < high else never) / SECOND
            out[row, 5] = paid[fraud] / SCALE if fraud >= edge else 0.0
