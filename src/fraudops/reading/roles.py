"""Working out what each column of a new table is for."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from fraudops.config.settings import DAY, Notation, Roles, parse
from fraudops.errors import InputError
from fraudops.reading import schema
from fraudops.reading.cells import cleaned
from fraudops.reading.notation import DATE, sample
from fraudops.reading.schema import Kind

_ID_WORDS = {"id", "num", "number", "no", "nr", "key", "hash", "uuid", "ref", "reference", "token"}
_CARD_WORDS = ["card", "cc", "pan", "account", "acct", "customer", "cust", "cardholder", "client"]
_PAYER_WORDS = ["user", "payer", "sender", "orig"]
_PAYEE_WORDS = ["merchant", "terminal", "shop", "store", "payee", "receiver", "recipient", "dest"]
_PARTY_WORDS = [*_CARD_WORDS, *_PAYER_WORDS, *_PAYEE_WORDS, "device", "ip"]
_TIME_WORDS = {"time", "timestamp", "datetime", "date", "ts", "dt", "step"}
_EVENT_WORDS = {"tx", "txn", "trans", "transaction", "event", "payment", "unix", "epoch"}
_LABEL_WORDS = {"label", "labelled", "labeled", "chargeback", "reported", "fraud"}
_OTHER_DATE_WORDS = {"birth", "dob", "expiry", "expiration", "signup", "opened", "open", "issued"}
_EPOCH_MICROSECONDS = r"[12]\d{15}(\d{3})?"  # or nanoseconds
_AMOUNT_WORDS = {"amount", "amt"}


@dataclass
class Reading:
    """A new table, typed, with its roles and anything the user should know about them."""

    table: pd.DataFrame
    kinds: dict[str, Kind]
    roles: Roles
    label_history: bool = True
    notes: list[str] = field(default_factory=list)


def words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_named_like_an_id(name: str) -> bool:
    return bool(_ID_WORDS.intersection(words(name)[-1:]))


def infer(raw: pd.DataFrame, given: dict[str, Any]) -> Reading:
    """Type the table and fill in the roles that `given` leaves out."""
    if raw.empty:
        raise InputError("The table has no rows.")
    roles = {role: _resolved(role, value, raw) for role, value in given.items() if value}
    notation = Notation(roles.get("date_order"), roles.get("decimal"))
    found = {name: _kind(column, roles, notation) for name, column in raw.items()}
    kinds = {name: kind for name, kind in found.items() if kind}
    roles["ignore"] = [name for name in roles.get("ignore", []) if name in kinds]
    notes = [
        f"{name} is ignored and can't be read, so the ledger won't keep it."
        for name in found
        if name not in kinds
    ]

    def free() -> list[str]:
        taken = [v for value in roles.values() for v in np.atleast_1d(value)]
        return [name for name in kinds if name not in taken]

    def settle(role: str, candidates: list[str]) -> None:
        if role not in roles and candidates:
            roles[role] = candidates[0]

    if "label" not in roles:
        roles["label"] = _label(raw, free())
    settle("id", [name for name in free() if _is_row_id(raw[name])])
    settle("amount", _amounts([name for name in free() if kinds[name] == "number"]))
    roles.setdefault("entities", _entities(raw, free()))
    settle("label_time", [name for name in free() if _is_label_time(name, kinds[name])])

    forced: dict[str, Kind] = {
        "id": "text",
        "decision": "text",
        "amount": "number",
        "weight": "number",
    }
    kinds |= {roles[role]: kind for role, kind in forced.items() if role in roles}
    kinds |= dict.fromkeys(roles["entities"], "text")
    kinds[roles["label"]] = "label"
    if kinds.get(roles.get("time", "")) == "text":
        kinds[roles["time"]] = "date"
    table = schema.conform(raw, kinds, notation)
    for setting, shown in schema.evidence(raw, kinds).items():  # for later files too short to show
        settle(setting, list(shown()) if len(shown()) == 1 else [])
    for name in free():
        if kinds[name] == "text" and (share := schema.numeric_share(table[name])) > 0.5:
            why = (
                "mixes numbers with other text"
                if share < 1
                else "has leading zeros or long numbers"
            )
            notes.append(f"{name} {why}, so it is read as categories.")
    label = table[roles["label"]]
    if label.nunique() < 2:
        raise InputError(f"Column {label.name!r} needs both frauds and legitimate rows.")

    if "time" not in roles:
        clocks = _clocks(table, kinds, free())
        if sorting := [name for name in clocks if _sorts_the_labels(table[name], label)]:
            roles["ignore"] = [*roles["ignore"], *sorting]
            notes.append(
                f"Ignoring {', '.join(sorting)}: the frauds and the legitimate rows come from "
                "different periods, so time gives the label away."
            )
        settle("time", [name for name in clocks if name not in sorting])
        if "time" not in roles and (unused := ", ".join(filter(_named_as_time, free()))):
            notes.append(f"{unused} can't serve as the time, so the rows will be split at random.")
    reading = Reading(table, kinds, parse(Roles, roles, "The columns' roles"), notes=notes)
    if reading.roles.time:
        _settle_clock(reading, roles)
    schema.check_roles(table, reading.roles)
    if reading.roles.followed and _ties_sort_the_labels(table[reading.roles.time], label):
        reading.table = table.sample(frac=1, random_state=0, ignore_index=True)
        notes.append("Rows with the same time were shuffled: their order gave the label away.")
    return reading


def _kind(column: pd.Series, roles: dict[str, Any], notation: Notation) -> Kind | None:
    """None for a column that can't be read but is ignored, which must not stop the user."""
    name = str(column.name)
    if name in roles.get("ignore", []):
        with suppress(InputError):
            kind = schema.infer_kind(column)
            schema.conform(column.to_frame(), {name: kind}, notation)
            return kind
        with suppress(InputError):
            schema.as_text(column)
            return "text"
        return None
    if name == roles.get("time") or _named_as_time(name):
        # Taken for text, it would be passed over, and the rows would be split at random.
        text = cleaned(sample(column)).dropna()
        if text.str.fullmatch(DATE).mean() > 0.5:
            return "date"
        if text.str.fullmatch(_EPOCH_MICROSECONDS).mean() > 0.5:
            return "number"
    timely = name == roles.get("time") or _TIME_WORDS.intersection(words(name))
    if timely and "time_unit" not in roles and schema.is_compact_date(column):
        return "date"
    kind = schema.infer_kind(column)
    if kind == "text" and _amounts([name]) and schema.numeric_share(cleaned(column)) > 0.5:
        return "number"  # so that its corrupt cells are named
    return kind


def _resolved(role: str, value: Any, raw: pd.DataFrame) -> Any:
    if role in ("time_unit", "label_delay", "date_order", "decimal"):
        return value
    if role in ("entities", "ignore"):
        return [schema.require_column(name, raw.columns) for name in value]
    return schema.require_column(value, raw.columns)


def _label(raw: pd.DataFrame, names: list[str]) -> str:
    plain = [n for n in names if re.fullmatch(r"(is|tx)?(fraud|class|label|target)", _joined(n))]
    named = [n for n in names if re.search(r"fra?u?d|chargeback|label|target", n.lower())]
    for candidates in (plain, [n for n in named if _distinct(raw[n]) <= 2]):
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            raise InputError(f"The label could be {' or '.join(candidates)}. Name it with --label.")
    raise InputError("No column looks like a fraud label. Name it with --label.")


def _distinct(column: pd.Series) -> int:
    return int((column if is_numeric_dtype(column) else cleaned(column)).nunique())


def _joined(name: str) -> str:
    return "".join(words(name))


def _is_row_id(column: pd.Series) -> bool:
    name = str(column.name)
    if not is_named_like_an_id(name) or set(words(name)) & set(_PARTY_WORDS):
        return False
    return set(words(name)) <= _EVENT_WORDS | {"id"} or _distinct(column) == len(column)


def _is_label_time(name: str, kind: Kind) -> bool:
    named = set(words(name))
    counted = kind == "number" and bool(named & _TIME_WORDS) and named <= _TIME_WORDS | _LABEL_WORDS
    return bool(named & _LABEL_WORDS) and (kind == "date" or counted)


def _amounts(names: list[str]) -> list[str]:
    plain = _AMOUNT_WORDS | _EVENT_WORDS | {"purchase", "total", "usd", "eur", "gbp"}
    return [n for n in names if _AMOUNT_WORDS & set(words(n)) and set(words(n)) <= plain]


def _entities(raw: pd.DataFrame, names: list[str]) -> list[str]:
    """Columns that name a party to the payment, the most card-like first."""
    allowed = {*_PARTY_WORDS, *_ID_WORDS, "credit", "name", "address"}
    rank = {
        name: min(_PARTY_WORDS.index(word) for word in parties)
        for name in names
        if (parties := set(words(name)) & set(_PARTY_WORDS))
        and set(words(name)) <= allowed
        and not re.search(r"[2-9]$", name)  # card2 and card3 describe the card; they aren't cards
        and _distinct(raw[name]) >= 20
    }
    return sorted(rank, key=rank.__getitem__)


def _named_as_time(name: str) -> bool:
    named = set(words(name))
    return bool(named & _TIME_WORDS) and named <= _TIME_WORDS | _EVENT_WORDS


def _clocks(table: pd.DataFrame, kinds: dict[str, Kind], names: list[str]) -> list[str]:
    """Columns that could be the transaction's time, the likeliest first."""

    clocks = [
        name
        for name in names
        if (kinds[name] == "number" and _named_as_time(name) and table[name].nunique() > 24)
        or (
            kinds[name] == "date"
            and not _OTHER_DATE_WORDS & set(words(name))
            and (_named_as_time(name) or not table[name].hasnans)
        )
    ]
    return sorted(
        clocks, key=lambda n: (kinds[n] != "date", not _named_as_time(n), -table[n].nunique())
    )


def _sorts_the_labels(clock: pd.Series, label: pd.Series) -> bool:
    fraud, legit = (clock[label == value].quantile([0.05, 0.95]).to_numpy() for value in (1, 0))
    return bool(fraud[0] > legit[1] or legit[0] > fraud[1])


def _ties_sort_the_labels(clock: pd.Series, label: pd.Series) -> bool:
    """As when frauds are appended to a table of dates. History features would see their place."""
    tied = clock.duplicated(keep=False)
    ties = clock[tied].groupby(clock[tied])
    place = (ties.cumcount() / (ties.transform("size") - 1))[label[tied] == 1]
    return len(place) > 0 and abs(place.mean() - 0.5) > 0.1 + 1.5 / np.sqrt(len(place))


def _settle_clock(reading: Reading, given: dict[str, Any]) -> None:
    """Choose the time's unit and the label delay, unless the user did."""
    roles = reading.roles
    clock = reading.table[roles.time]
    if "time_unit" not in given and reading.kinds[str(roles.time)] == "number":
        unit = ("s", "ms", "us", "ns")[np.searchsorted([1e11, 1e14, 1e17], clock.max())]
        if words(str(roles.time)) == ["step"]:
            unit = "h"
        if clock.between(30_000, 60_000).all() and (clock % 1).any():
            unit = "d"  # a spreadsheet's dates
        roles = roles.model_copy(update={"time_unit": unit})
        reading.notes.append(f"{roles.time} is read in {unit!r}. If that is wrong, set time_unit.")
    days = np.ptp(schema.event_times(reading.table, roles)) / DAY
    if "label_delay" not in given and days < 35:
        # Labels that come sooner than they would in life must not reach the features.
        roles = roles.model_copy(update={"label_delay": f"{int(days // 7)}d"})
        reading.label_history = False
        reading.notes.append(
            f"{days:.1f} days are too few for the usual label delay of 7d. It is set to "
            f"{roles.label_delay}, and no feature uses earlier labels."
        )
    reading.roles = roles
