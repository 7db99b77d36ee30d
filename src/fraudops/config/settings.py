"""The contents of params.yaml."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    model_validator,
)

from fraudops.config.formats import Format
from fraudops.config.parsing import parse
from fraudops.config.team import Team
from fraudops.errors import InputError

FORMAT = Format("params.yaml", 1)
DATABASE_URL = r"[A-Za-z][\w+]+://"
PASSWORD = "FRAUDOPS_DATABASE_PASSWORD"
SECOND = 1_000_000  # times are microseconds since 1970, UTC
DAY = 86_400 * SECOND
UNITS = {"ns": 0.001, "us": 1, "ms": 1000, "s": SECOND, "m": 60 * SECOND, "h": 3600 * SECOND}
UNITS |= {"d": DAY, "w": 7 * DAY}


def duration(text: str) -> int:
    """The microseconds in a duration such as `7d`."""
    match = re.fullmatch(r"(\d{1,5}(?:\.\d+)?) ?([smhdw])|0", text.strip())
    if not match:
        raise InputError(f"{text!r} is not a duration. Write it like 90s, 10m, 1h, 7d or 2w.")
    return round(float(match[1]) * UNITS[match[2]]) if match[1] else 0


def _duration(text: str) -> str:
    try:
        duration(text)
    except InputError as error:
        raise ValueError(str(error)) from None
    return text


def _windows(windows: tuple[str, ...]) -> tuple[str, ...]:
    if not windows or min(map(duration, windows)) == 0:
        raise ValueError("Give at least one window, each longer than 0.")
    return tuple(sorted(set(windows), key=lambda window: (duration(window), window)))


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError, ValueError:
        raise ValueError("There is no such encoding. Write it like cp1251 or shift_jis.") from None
    return name


def _without_password(url: str) -> str:
    """Refuse an address with a password, in a message that doesn't quote it."""
    if not re.match(DATABASE_URL, url):
        raise ValueError("Write it like postgresql://user@host:5432/database.")
    if re.search(r"://[^/@]*:.*@|(password|passwd|pwd)(=|%3D)", url, re.IGNORECASE):
        raise ValueError(f"Take the password out of the address, and put it in {PASSWORD}.")
    return url


# YAML reads an unquoted yes or no as a boolean.
LabelWord = Annotated[str, BeforeValidator(str)]
Duration = Annotated[str, AfterValidator(_duration)]
Windows = Annotated[tuple[Duration, ...], AfterValidator(_windows)]
PipelineName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]


class Strict(BaseModel):
    """Frozen, and refuses unknown keys."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False
    )


Kind = Literal["number", "text", "date", "label"]


class Notation(NamedTuple):
    """How a workspace's tables write their values."""

    date_order: str | None = None
    decimal: str | None = None
    single_quotes: bool = False
    label_words: tuple[tuple[str, int | None], ...] = ()  # beside the usual ones; None is unknown
    currency: tuple[str, str] | None = None  # the amount's column, and its sign


class FileOptions(NamedTuple):
    """How to find the table in a file.

    With `columns`, the options are those of an earlier file that had these columns, and each
    holds only where this file is of the same form.
    """

    encoding: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    columns: tuple[str, ...] = ()

    def overruled(self, **given: Any) -> FileOptions:
        """These options, with those that the user gave for this very file on top.

        The user's options hold whatever the file's form, so they drop the test by `columns`.
        """
        given = {name: value for name, value in given.items() if value is not None}
        if not given:
            return self
        checked = parse(Roles, {"label": "", **given}, "The options")
        own = self._replace(**{name: getattr(checked, name) for name in given})
        if checked.header_row:
            return own._replace(sheet=checked.sheet, columns=())
        return own._replace(columns=()) if checked.sheet and not self.header_row else own


class SideTable(Strict):
    """A table about cards, customers or merchants, whose columns are joined to payments."""

    key: Annotated[dict[str, str], Field(min_length=1)]  # a payment's column: the table's
    valid_from: str | None = None
    columns: Annotated[dict[str, Kind], Field(min_length=1)]
    prefixed: tuple[str, ...] = ()  # those that payments have too; they are called table.column


class Roles(Strict):
    """What each special column means."""

    label: str
    id: str | None = None
    time: str | None = None
    time_unit: Literal["ns", "us", "ms", "s", "h", "d"] = "s"
    date_order: Literal["day_first", "month_first"] | None = None
    decimal: Literal["point", "comma"] | None = None
    amount: str | None = None
    entities: tuple[str, ...] = ()
    label_time: str | None = None
    label_delay: Duration = "7d"
    unlabelled: Literal["unknown", "legitimate"] = "unknown"
    decision: str | None = None
    weight: str | None = None
    now: datetime | None = None
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    derive: dict[str, str] = {}
    join: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], SideTable] = {}
    names: dict[str, str] = {}
    fraud_values: tuple[LabelWord, ...] = ()
    legit_values: tuple[LabelWord, ...] = ()
    unknown_values: tuple[LabelWord, ...] = ()
    currency: str | None = None
    single_quotes: bool = False
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    header_row: int | None = Field(None, ge=1)
    sheet: str | None = None

    @property
    def special(self) -> list[str]:
        """Every column that has a role."""
        return [*self.outcomes, *self.of_payment]

    @property
    def of_payment(self) -> list[str]:
        """The special columns that a payment comes with."""
        names = (self.id, self.time, self.amount, self.weight, *self.entities)
        return [name for name in names if name]

    @property
    def outcomes(self) -> list[str]:
        """The columns that say what became of a payment. The ledger keeps them apart from it."""
        return [name for name in (self.label, self.label_time, self.decision) if name]

    @property
    def followed(self) -> tuple[str, ...]:
        """The entities that get history features.

        A weighted sample has none, since the gaps in a card's history would give the label away.
        """
        return self.entities if self.time and not self.weight else ()

    @property
    def notation(self) -> Notation:
        meanings = {1: self.fraud_values, 0: self.legit_values, None: self.unknown_values}
        words = tuple((word, label) for label, own in meanings.items() for word in own)
        currency = (self.amount, self.currency) if self.amount and self.currency else None
        return Notation(self.date_order, self.decimal, self.single_quotes, words, currency)

    @property
    def file_options(self) -> FileOptions:
        """How to read later files: as the first was read, where they have the same columns."""
        keys = [name for table in self.join.values() for name in table.key.values()]
        columns = (*self.special, *self.ignore, *keys)
        return FileOptions(self.encoding, self.header_row, self.sheet, columns)

    @property
    def delay(self) -> int:
        """The label delay in microseconds. Without a time column there is none."""
        return duration(self.label_delay) if self.time else 0

    @model_validator(mode="after")
    def _one_role_each(self) -> Self:
        names = [*self.special, *set(self.ignore)]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"Column {twice[0]!r} has two roles.")
        if {*self.fraud_values} & {*self.legit_values}:
            raise ValueError("A value can't mean both fraud and legitimate.")
        return self


class ExtraHistory(Strict):
    """Counts, sums and means of `value` (default: the amount) among rows that share `by`."""

    by: Annotated[tuple[str, ...], Field(min_length=1)]
    value: str | None = None
    windows: Windows = ("1d", "7d", "30d")


class FeatureSettings(Strict):
    windows: Windows = ("10m", "1h", "1d", "7d", "30d", "90d")
    label_history: bool = True
    discover: bool = True
    sequence: int = Field(5, ge=1, le=32)
    extra: tuple[ExtraHistory, ...] = ()


class SplitSettings(Strict):
    test_share: float = Field(0.2, ge=0.05, le=0.5)
    folds: int = Field(4, ge=2, le=20)
    max_rows: int = Field(400_000, ge=1000)


class SearchSettings(Strict):
    trials: int | None = Field(None, ge=1)
    fold_rows: int = Field(30_000, ge=500)


def _cost(value: Any) -> Any:
    """A number, even in quotes; any other text is an expression."""
    with suppress(ValueError, TypeError):
        value = float(value)
    if not isinstance(value, str) and not (isinstance(value, float) and 0 <= value < 1e30):
        raise ValueError("Give a number of 0 or more, or a SQL expression.")
    return value


Cost = Annotated[float | str, BeforeValidator(_cost)]


def _usual_fraud_cost(policy: dict[str, Any]) -> float:
    """The default of fraud_cost. It follows the review's cost, so that it suits any currency."""
    review = policy.get("review_cost")
    return 3 * review if isinstance(review, float) else 15.0


class Policy(Strict):
    review_cost: Cost = 5.0
    false_decline_cost: Cost = 50.0
    fraud_cost: Cost = Field(default_factory=_usual_fraud_cost)
    default_amount: float = Field(100.0, gt=0)
    alert_budget: int | None = Field(None, ge=1)
    decline_limit: float | None = Field(None, ge=0, lt=1)
    exploration: float = Field(0.1, ge=0, le=1)

    @property
    def has_limits(self) -> bool:
        """Whether decisions are counted by the day."""
        return bool(self.alert_budget or self.decline_limit)


class ReportSettings(Strict):
    segment: str | None = None


Metric = Literal[
    "ap",
    "roc_auc",
    "recall_at_fpr",
    "wide_recall",
    "accuracy",
    "precision",
    "recall",
    "specificity",
    "g_mean",
    "f1",
    "mcc",
    "kappa",
    "money_saved",
    "share_saved",
]


class MonitorSettings(Strict):
    min_frauds: int = Field(30, ge=5)
    floors: dict[Metric, float] = {}
    webhook: Annotated[str, Field(pattern=r"^https?://[!-~]+$")] | None = None


class RetrainSettings(Strict):
    cooldown: Duration = "7d"
    promotion: Literal["automatic", "manual"] = "automatic"


Cron = Annotated[str, Field(pattern=r"^\S+( +\S+){4}$")]


class Schedule(Strict):
    monitor: Cron | None = "0 * * * *"
    reoptimise: Cron | None = "30 2 1 * *"
    inbox: str = "data/inbox"


class Query(Strict):
    """Rows in a database."""

    url: Annotated[str, AfterValidator(_without_password)]
    query: Annotated[str, Field(min_length=1)]
    changed: str | None = None  # a column that holds when each row was last written
    overlap: Duration | None = None  # how far behind the last reading the next one starts


class SparkSettings(Strict):
    master: str | None = None
    partition_rows: int = Field(500_000, ge=1000)
    trials_at_once: int | None = Field(None, ge=1)
    config: dict[str, StrictBool | str] = {}

    def choose(self, option: str | None) -> str | None:
        """The master to use, given what `--spark` says."""
        return None if option == "off" else option or self.master


class StreamSettings(Strict):
    format: str = "files"
    options: dict[str, StrictBool | str] = {"path": "data/arriving"}
    every: Duration = "10s"


class Settings(Strict):
    format: int = FORMAT.number
    seed: int = Field(0, ge=0, lt=2**31)
    data: Roles
    features: FeatureSettings = FeatureSettings()
    split: SplitSettings = SplitSettings()
    search: SearchSettings = SearchSettings()
    pipelines: Annotated[tuple[PipelineName, ...], Field(min_length=1)]
    policy: Policy = Policy()
    report: ReportSettings = ReportSettings()
    monitor: MonitorSettings = MonitorSettings()
    retrain: RetrainSettings = RetrainSettings()
    retention: Duration | None = None
    schedule: Schedule = Schedule()
    databases: tuple[Query, ...] = ()
    spark: SparkSettings = SparkSettings()
    stream: StreamSettings = StreamSettings()
    team: Team = Field(default_factory=dict, validate_default=True)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.pipelines)) < len(self.pipelines):
            raise ValueError("A pipeline is listed twice.")
        if not self.data.time and (self.policy.alert_budget or self.features.extra):
            raise ValueError("policy.alert_budget and features.extra need data.time.")
        if self.retention and not self.data.time:
            raise ValueError("retention needs data.time.")
        if self.data.weight and self.features.extra:
            raise ValueError("features.extra needs whole histories, which a weighted sample lacks.")
        barred = (self.data.id, *self.data.entities, *self.data.outcomes)
        if self.report.segment and self.report.segment in barred:
            raise ValueError("report.segment can't be an id, the label, its time or the decision.")
        return self
