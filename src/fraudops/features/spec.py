"""A detector's features: what is computed, its name, and its words in a reason."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

from fraudops.config.settings import DAY, ExtraHistory, FeatureSettings, Roles, Strict, duration
from fraudops.reading.schema import Kind

STEP_WIDTH = 2  # a step of the card's sequence: the amount, and how long ago it was
_WEEKDAY, _HOUR = "weekday", "hour"


@dataclass(frozen=True)
class Feature:
    name: str
    topic: str  # features that say the same thing; a reason quotes one per topic
    before: str  # a reason reads: before, the value, after
    after: str = ""
    unit: Literal["number", "seconds", "share", "weekday", "hour"] = "number"
    never: tuple[float, str] | None = None  # the value that means "never", and the words for it


class FeatureSpec(Strict):
    roles: Roles
    settings: FeatureSettings
    kinds: dict[str, Kind]  # every column that the features read
    numbers: tuple[str, ...]
    categories: tuple[str, ...]
    dates: tuple[str, ...]
    clock: tuple[str, ...]  # the parts of the transaction's time that are features
    pairs: tuple[tuple[str, str], ...]
    # The features in use, so that a new kind leaves this detector as it is. Without any, all are.
    names: tuple[str, ...] = ()
    early_labels: bool = True  # `ledger.labels.standing` says what a detector of format 1 gets
    sources: dict[str, Kind] = {}  # the raw columns behind `kinds`, if any of those is made

    @property
    def inputs(self) -> dict[str, Kind]:
        """The columns that a payment must come with."""
        return self.sources or self.kinds

    @property
    def entities(self) -> tuple[str, ...]:
        return self.roles.followed

    @property
    def has_history(self) -> bool:
        return bool(self.entities or self.settings.extra)

    @property
    def steps(self) -> int:
        """How many earlier transactions of the card are in its sequence."""
        return self.settings.sequence - 1 if self.entities else 0

    @property
    def long_windows(self) -> tuple[str, ...]:
        """Labels and habits change by the day, not by the minute."""
        windows = self.settings.windows
        return tuple(w for w in windows if duration(w) >= DAY) or windows[-1:]

    @property
    def pair_windows(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([self.long_windows[0], self.long_windows[-1]]))

    @property
    def horizon(self) -> int:
        """No feature looks further back."""
        windows = [self.settings.windows, *(extra.windows for extra in self.settings.extra)]
        return max(duration(own[-1]) for own in windows)

    @property
    def history_columns(self) -> list[str]:
        extra = [name for e in self.settings.extra for name in (*e.by, e.value)]
        paired = [other for _, other in self.pairs]
        names = [self.roles.time, self.roles.amount, *self.entities, *paired, *extra]
        return list(dict.fromkeys(filter(None, names)))

    @property
    def counts_declines(self) -> bool:
        return any(key[0] == "declines" for key in self.blocks())

    def using(self, wanted: Callable[[str], bool]) -> Self:
        """With only the kinds of feature that are `wanted`, such as "habit" or "pairs"."""
        blocks = [block for key, block in self._possible_blocks().items() if wanted(key[0])]
        names = [feature.name for block in blocks for feature in block]
        return self.model_copy(update={"names": (*names, *self.categories)})

    def blocks(self) -> dict[tuple[str, ...], list[Feature]]:
        """The numeric features in column order, by the computation that fills them."""
        used = set(self.names)
        return {
            key: block
            for key, block in self._possible_blocks().items()
            if not used or used.issuperset(feature.name for feature in block)
        }

    def _possible_blocks(self) -> dict[tuple[str, ...], list[Feature]]:
        blocks: dict[tuple[str, ...], list[Feature]] = {}
        if self.steps:
            blocks["sequence",] = _sequence(self.entities[0], self.steps)
        blocks["row",] = self._row()
        for entity in self.entities:
            blocks["activity", entity] = _activity(entity, "amount", self.settings.windows)
            if self.roles.amount:
                blocks["habit", entity] = _habit(entity, self.long_windows)
            if self.settings.label_history:
                blocks["outcomes", entity] = _outcomes(entity, self.long_windows)
        for entity, other in self.pairs:
            blocks["pairs", entity, other] = _pairs(entity, other, self.pair_windows)
        for number, extra in enumerate(self.settings.extra):
            blocks["extra", str(number)] = _extra(extra)
        for entity in self.entities:
            blocks["declines", entity] = _declines(entity, self.settings.windows)
        return blocks

    def features(self) -> list[Feature]:
        """Numbers, then categories."""
        numeric = [feature for block in self.blocks().values() for feature in block]
        return numeric + [Feature(name, name, f"{name} is") for name in self.categories]

    def _row(self) -> list[Feature]:
        features = [Feature(name, name, f"{name} is") for name in self.numbers]
        if _HOUR in self.clock:
            features.append(Feature(_HOUR, "time of day", "made at", unit="hour"))
        if _WEEKDAY in self.clock:
            features.append(Feature(_WEEKDAY, "day of week", "made on a", unit="weekday"))
        age = "days before the payment" if self.roles.time else "days after 1970"
        for name in self.dates:
            features += [
                Feature(f"{name}.days", name, f"{name} is", age),
                Feature(f"{name}.hour", name, f"{name} is at", unit="hour"),
                Feature(f"{name}.weekday", name, f"{name} is a", unit="weekday"),
            ]
        return features


def _seconds(window: str) -> float:
    return duration(window) / 1e6


def _sequence(card: str, steps: int) -> list[Feature]:
    topic = f"{card}: last payments"
    return [
        feature
        for lag in range(steps, 0, -1)
        for feature in (
            Feature(f"{card}.lag{lag}.amount", topic, f"this {card} recently paid"),
            Feature(f"{card}.lag{lag}.age", topic, f"this {card} also paid", "ago", "seconds"),
        )
    ]


def _activity(by: str, value: str, windows: tuple[str, ...]) -> list[Feature]:
    pace, size, this = f"{by}: pace", f"{by}: recent {value}s", f"this {by}"
    never = (_seconds(windows[-1]), f"{this} had no other payment in {windows[-1]}")
    features = [Feature(f"{by}.since_last", pace, f"{this} last paid", "ago", "seconds", never)]
    for w in windows:
        quiet = (0, f"{this} had no other {value} in {w}")
        features += [
            Feature(f"{by}.count_{w}", pace, f"{this} had", f"other payments in {w}"),
            Feature(
                f"{by}.{value}_sum_{w}",
                size,
                f"{this}'s {value}s add up to",
                f"in {w}",
                never=quiet,
            ),
            Feature(
                f"{by}.{value}_mean_{w}",
                size,
                f"{this}'s mean {value} is",
                f"over {w}",
                never=quiet,
            ),
            Feature(
                f"{by}.{value}_ratio_{w}",
                f"{by}: {value} against habit",
                f"the {value} is",
                f"times {this}'s mean over {w}",
            ),
        ]
    return features


def _extra(extra: ExtraHistory) -> list[Feature]:
    return _activity(" + ".join(extra.by), extra.value or "amount", extra.windows)


def _habit(by: str, windows: tuple[str, ...]) -> list[Feature]:
    habit, large = f"{by}: amount against habit", f"{by}: recent amounts"
    this = f"this {by}"
    never = (_seconds(windows[-1]), f"{this} made no unusually large payment lately")
    last_large = f"{this} last made an unusually large payment"
    return [
        Feature(f"{by}.usual_amount", habit, f"{this} usually pays"),
        Feature(f"{by}.usual_ratio", habit, "the amount is", f"times {this}'s usual one"),
        Feature(f"{by}.usual_excess", habit, "the amount is", f"deviations off {this}'s habit"),
        Feature(f"{by}.since_large", large, last_large, "ago", "seconds", never),
        *(
            Feature(f"{by}.large_{w}", large, f"{this} had", f"unusually large payments in {w}")
            for w in windows
        ),
    ]


def _outcomes(by: str, windows: tuple[str, ...]) -> list[Feature]:
    topic, this = f"{by}: known fraud", f"this {by}"

    def age(name: str, what: str, lacking: str = "fraud") -> Feature:
        never = (2 * _seconds(windows[-1]), f"{this} had no known {lacking} in {windows[-1]}")
        return Feature(f"{by}.{name}", topic, f"{this} {what}", "ago", "seconds", never)

    features = [
        Feature(f"{by}.fraud_run", topic, f"{this}'s last", "labelled payments were all fraud"),
        age("fraud_run_age", "began a run of frauds"),
        age("since_fraud", "last had a known fraud"),
        age("since_legit", "last had a payment known to be legitimate", "legitimate payment"),
        age("since_first_fraud", "first had a known fraud"),
        Feature(f"{by}.last_fraud_amount", topic, f"{this}'s last known fraud was for"),
    ]
    for w in windows:
        labels = f"of {this}'s labels in {w} were fraud"
        features += [
            Feature(f"{by}.frauds_{w}", topic, f"{this} had", f"frauds confirmed in {w}"),
            Feature(f"{by}.fraud_rate_{w}", topic, "", labels, "share"),
        ]
    return features


def _declines(by: str, windows: tuple[str, ...]) -> list[Feature]:
    topic, had = f"{by}: declines", f"this {by} had"
    return [Feature(f"{by}.declines_{w}", topic, had, f"payments declined in {w}") for w in windows]


def _pairs(by: str, other: str, windows: tuple[str, ...]) -> list[Feature]:
    name, topic, longest = f"{by}.{other}", f"{by}: familiarity with {other}", windows[-1]
    met, had = f"this {by} was last seen with this {other}", f"this {by} had"
    never = (_seconds(longest), f"this {other} is new for this {by}")
    return [
        Feature(f"{name}.since_seen", topic, met, "ago", "seconds", never),
        Feature(f"{name}.count", topic, had, f"payments with this {other} in {longest}"),
        Feature(f"{name}.share", topic, "", f"of this {by}'s payments had this {other}", "share"),
        *(
            Feature(f"{name}.distinct_{w}", topic, had, f"different {other} values in {w}")
            for w in windows
        ),
    ]
