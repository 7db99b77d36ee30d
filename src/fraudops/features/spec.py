"""A detector's features: what is computed, its name, and its words in a reason."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Self

from fraudops.config.settings import DAY, FeatureSettings, Roles, Strict, duration
from fraudops.features.feature import Feature
from fraudops.reading.schema import Kind

if TYPE_CHECKING:
    from fraudops.features.kinds import base

Key = tuple[str, ...]  # names a block of features: its kind, then what it is computed for
STEP_WIDTH = 2  # a step of the card's sequence: the amount, and how long ago it was
_WEEKDAY, _HOUR = "weekday", "hour"


class FeatureSpec(Strict):
    """Which features a detector has. `matrix.build` computes them."""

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
    found: tuple[str, ...] = ()  # entities that training discovered; `roles.derive` has their SQL
    coordinates: tuple[str, ...] = ()  # the latitude and the longitude of a payment
    unrated: tuple[str, ...] = ()  # large categories that give their frequency, but no fraud rate
    rounded: tuple[str, ...] = ()  # those of `numbers` that are money, and may be round sums

    @property
    def inputs(self) -> dict[str, Kind]:
        """The columns that a payment must come with."""
        return self.sources or self.kinds

    @property
    def entities(self) -> tuple[str, ...]:
        return (*self.roles.followed, *self.found)

    @property
    def has_history(self) -> bool:
        return bool(self.entities or self.settings.extra)

    @property
    def steps(self) -> int:
        """How many earlier transactions of the card are in its sequence."""
        return self.settings.sequence - 1 if self.entities else 0

    @property
    def long_windows(self) -> tuple[str, ...]:
        """The windows of a day or more, or else the last. Labels and habits change slowly."""
        windows = self.settings.windows
        return tuple(w for w in windows if duration(w) >= DAY) or windows[-1:]

    @property
    def pair_windows(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([self.long_windows[0], self.long_windows[-1]]))

    @property
    def horizon(self) -> int:
        """The longest window, in microseconds. No feature looks further back."""
        windows = [self.settings.windows, *(extra.windows for extra in self.settings.extra)]
        return max(duration(own[-1]) for own in windows)

    @property
    def history_columns(self) -> list[str]:
        extra = [name for feature in self.settings.extra for name in (*feature.by, feature.value)]
        paired = [other for _, other in self.pairs]
        names = [self.roles.time, self.roles.amount, *self.entities, *paired, *extra]
        return list(dict.fromkeys(filter(None, [*names, *self.coordinates])))

    @property
    def counts_declines(self) -> bool:
        return any(key[0] == "declines" for key in self.blocks())

    def using(self, wanted: Callable[[str], bool]) -> Self:
        """With only the kinds of feature that are `wanted`, such as "habit" or "pairs"."""
        return self.keeping(lambda key: wanted(key[0]))

    def keeping(self, wanted: Callable[[Key], bool]) -> Self:
        """With only the blocks that are `wanted`, such as ("habit", "card_id")."""
        blocks = [block for key, block in self._possible_blocks().items() if wanted(key)]
        names = [feature.name for block in blocks for feature in block]
        return self.model_copy(update={"names": (*names, *self.categories)})

    def blocks(self) -> dict[Key, list[Feature]]:
        """The numeric features in column order, by the computation that fills them."""
        used = set(self.names)
        return {
            key: block
            for key, block in self._possible_blocks().items()
            if not used or used.issuperset(feature.name for feature in block)
        }

    def computations(self) -> dict[Key, base.Kind]:
        """What fills each block but the row's own."""
        used = self.blocks()
        return {key: kind for key, kind in self._possible_kinds().items() if key in used}

    def _possible_kinds(self) -> dict[Key, base.Kind]:
        if not self.has_history:
            return {}
        from fraudops.features import kinds  # Numba is slow to load

        return kinds.of(self)

    def _possible_blocks(self) -> dict[Key, list[Feature]]:
        described = {key: kind.features() for key, kind in self._possible_kinds().items()}
        blocks = {key: block for key, block in described.items() if block}
        leading: dict[Key, list[Feature]] = {("sequence",): []} if self.steps else {}
        return leading | {("row",): self._row()} | blocks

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
        for name in self.rounded:
            if name in self.numbers:
                finer = (0, f"{name} has fractions of a cent")
                words = f"{name} is a multiple of"
                features.append(
                    Feature(f"{name}.multiple_of", f"{name}: cents", words, never=finer)
                )
        return features
