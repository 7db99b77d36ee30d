"""What requests and answers hold, made from the workspace's own columns."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, NotRequired, Required

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    PlainValidator,
    Tag,
    TypeAdapter,
    WithJsonSchema,
)
from typing_extensions import TypedDict

from fraudops.config.settings import UNITS, Roles
from fraudops.ledger.decided import CAUSES
from fraudops.reading.cells import label_of, text_of
from fraudops.reading.schema import Kind

MOST_ROWS = 1000
MOST_BYTES = 4_000_000
LONGEST_TEXT = 1000
REFUSALS = {
    400: "The Host header is not this machine's",
    401: "The API key is missing or wrong",
    405: "The method is not POST",
    413: f"The body is over {MOST_BYTES:,} bytes",
    415: "The body is not declared as application/json",
    422: f"A field is missing or wrong, or the list is over {MOST_ROWS:,} long",
    503: "The request could not be recorded, so it had no effect",
}
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


class Refused(Exception):
    """`faults` are places in the body, each with its problem. Neither may quote a value."""

    def __init__(self, status: int, *faults: tuple[Sequence[object], str]) -> None:
        self.status, self.faults = status, faults


def _text(value: object) -> str | None:
    if isinstance(value, list | dict) or (isinstance(value, str) and len(value) > LONGEST_TEXT):
        raise ValueError(f"should be text of at most {LONGEST_TEXT:,} characters, or a number")
    return None if value is None else text_of(value)


def _date(value: Any) -> int | None:
    if value is None:
        return None
    try:
        moment = datetime.fromisoformat(value)
        moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (TypeError, ValueError, OverflowError):  # their own words would quote the value
        raise ValueError("should be an ISO 8601 time, like 2025-01-31T12:00:00Z") from None
    return (moment - _EPOCH) // _MICROSECOND


def _filled(value: object) -> object:
    if value is None:
        raise ValueError("can't be empty")
    return value


def _shown(*types: str, **more: object) -> WithJsonSchema:
    return WithJsonSchema({"type": list(types), **more})


_Number = Annotated[float, Field(ge=-1e30, le=1e30, allow_inf_nan=False)]
_TEXT = _shown("string", "number", "boolean", "null", maxLength=LONGEST_TEXT)
_TYPES: dict[Kind, Any] = {
    "number": _Number | None,
    "text": Annotated[Any, PlainValidator(_text), _TEXT],
    "date": Annotated[Any, PlainValidator(_date), _shown("string", "null", format="date-time")],
    "label": Annotated[Literal[0, 1] | None, BeforeValidator(label_of)],
}


def _one_or_many(row: Any) -> TypeAdapter[Any]:
    many = Annotated[list[row], Field(max_length=MOST_ROWS), Tag("list")]
    which = Discriminator(lambda body: "list" if isinstance(body, list) else "one")
    return TypeAdapter(Annotated[Annotated[row, Tag("one")] | many, which])


class Contract:
    """Validation gives dicts of typed values, with dates in microseconds, and drops other keys."""

    def __init__(self, kinds: dict[str, Kind], roles: Roles, read: Collection[str]) -> None:
        self.id = roles.id or "decision_id"
        types = {name: _TYPES[kind] for name, kind in kinds.items() if name != roles.decision}
        for name in filter(None, (roles.time, roles.label_time)):
            if kinds[name] == "number":
                most = 2e17 / UNITS[roles.time_unit]
                types[name] = Annotated[float, Field(ge=-most, le=most, allow_inf_nan=False)] | None
        for name in filter(None, (roles.time, roles.id)):
            types[name] = Annotated[types[name], AfterValidator(_filled)]
        if roles.weight:
            types[roles.weight] = Annotated[_Number, Field(gt=0)]
        required = {*roles.of_payment, *read} - {roles.weight}
        fields = {n: (Required if n in required else NotRequired)[t] for n, t in types.items()}
        self.transactions = _one_or_many(TypedDict("Transaction", fields))  # type: ignore[operator]

        label = {name: fields[name] for name in filter(None, [roles.label_time])}
        label[self.id] = Annotated[Any, PlainValidator(_text), _TEXT, AfterValidator(_filled)]
        label[roles.label] = Annotated[Literal[0, 1], BeforeValidator(label_of)]
        self.labels = _one_or_many(TypedDict("Label", label))  # type: ignore[operator]

        answer = {
            self.id: str,
            "fraud_probability": float,
            "decision": Literal["approve", "review", "decline"],
            "model_version": int,
            "reasons": Annotated[str, Field(description="Empty unless it is an alert.")],
            "cause": Literal[CAUSES],
        }
        self.answers = _one_or_many(TypedDict("Answer", answer))  # type: ignore[operator]
