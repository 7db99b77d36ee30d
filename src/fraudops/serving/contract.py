"""What requests and answers hold, made from the workspace's own columns."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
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

from fraudops.config.settings import UNITS, Notation, Roles
from fraudops.ledger import identity
from fraudops.ledger.decided import CAUSES
from fraudops.reading.cards import Cards, NoKey
from fraudops.reading.cells import label_of, text_of
from fraudops.reading.derivation import Derivation, Lookups, Row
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
    503: "The decision log can't be used just now. Send the request again",
}
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


class Refused(Exception):
    """`faults` are places in the body, each with its problem. Neither may quote a value."""

    def __init__(self, status: int, *faults: tuple[Sequence[object], str]) -> None:
        self.status, self.faults = status, faults


def _unsigned(sign: str, value: object) -> object:
    """An amount may come as the workspace's files have it, like "$12.50"."""
    return value.replace(sign, "", 1) if isinstance(value, str) else value


def _date(value: Any) -> int | None:
    if value is None:
        return None
    try:
        moment = datetime.fromisoformat(str.strip(value, "'"))
        moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except TypeError, ValueError, OverflowError:  # their own words would quote the value
        raise ValueError("should be an ISO 8601 time, like 2025-01-31T12:00:00Z") from None
    return (moment - _EPOCH) // _MICROSECOND


def _not_null(value: object) -> object:
    if value is None:
        raise ValueError("can't be empty")
    return value


def _json_schema(*types: str, **more: object) -> WithJsonSchema:
    return WithJsonSchema({"type": list(types), **more})


_Number = Annotated[float, Field(ge=-1e30, le=1e30, allow_inf_nan=False)]
_TEXT = _json_schema("string", "number", "boolean", "null", maxLength=LONGEST_TEXT)


def _text(notation: Notation, cards: Cards, name: str) -> Any:
    """The type of a field of text. Validation replaces its card numbers by tokens."""

    def text(value: object) -> str | None:
        if isinstance(value, list | dict) or (isinstance(value, str) and len(value) > LONGEST_TEXT):
            raise ValueError(f"should be text of at most {LONGEST_TEXT:,} characters, or a number")
        cell = None if value is None else text_of(value, notation.single_quotes)
        try:
            return cell and cards.text(cell, name)
        except NoKey as error:
            raise ValueError(str(error)) from None

    return Annotated[Any, PlainValidator(text), _TEXT]


def _types(notation: Notation) -> dict[Kind, Any]:
    meaning = BeforeValidator(partial(label_of, words=notation.label_words))
    return {
        "number": _Number | None,
        "date": Annotated[
            Any, PlainValidator(_date), _json_schema("string", "null", format="date-time")
        ],
        "label": Annotated[Literal[0, 1] | None, meaning],
    }


def _one_or_many(row: Any) -> TypeAdapter[Any]:
    many = Annotated[list[row], Field(max_length=MOST_ROWS), Tag("list")]
    which = Discriminator(lambda body: "list" if isinstance(body, list) else "one")
    return TypeAdapter(Annotated[Annotated[row, Tag("one")] | many, which])


class Contract:
    """Validation gives dicts of typed values, with dates in microseconds, and drops other keys.

    Attributes:
        identifying: The raw columns in which a retry must agree with its payment.
        first_id: The first raw column of text that is an id: the payment's, or else a party's.
    """

    def __init__(
        self,
        kinds: dict[str, Kind],
        roles: Roles,
        read: Collection[str],
        made: Derivation,
        lookups: Lookups,
    ) -> None:
        """`kinds` are the ledger's columns, and `read` those that the champion needs."""
        self.id, self._roles = roles.id or "decision_id", roles
        self._latest = 2e17 / UNITS[roles.time_unit]
        by_kind = _types(roles.notation)
        if made.cards.columns:
            made.cards.require_key()
        text = partial(_text, roles.notation, made.cards)
        types = {
            name: text(name) if kind == "text" else by_kind[kind]
            for name, kind in kinds.items()
            if name != roles.decision
        }
        for name in filter(None, (roles.time, roles.label_time)):
            if kinds.get(name) == "number":
                limits = Field(ge=-self._latest, le=self._latest, allow_inf_nan=False)
                types[name] = Annotated[float, limits] | None
        for name in types.keys() & {roles.time, roles.id}:
            types[name] = Annotated[types[name], AfterValidator(_not_null)]
        if roles.weight in types:
            types[roles.weight] = Annotated[_Number, Field(gt=0)]
        if roles.currency and roles.amount in types:
            unsigned = BeforeValidator(partial(_unsigned, roles.currency))
            types[roles.amount] = Annotated[types[roles.amount], unsigned]
        required = {*made.sources(roles.of_payment), *read} - {roles.weight}
        fields = {
            name: (Required if name in required else NotRequired)[field_type]
            for name, field_type in types.items()
        }
        raw = {name: field for name, field in fields.items() if name not in made.made}
        self.transactions = _one_or_many(TypedDict("Transaction", raw))  # type: ignore[operator]
        self.identifying = list(dict.fromkeys([*made.sources(identity.defining(roles)), *read]))
        ids = made.sources(filter(None, [roles.id, *roles.entities]))
        self.first_id = next((name for name in ids if kinds.get(name) == "text"), None)
        # An outcome is made only for a row that comes with what it is made from.
        names = [n for n in roles.special if n in made.made and n != roles.decision]
        self._made = {n: made.sources([n]) if n in roles.outcomes else [] for n in names}
        self._complete = made.for_rows(names, lookups)

        label = {name: fields[name] for name in filter(None, [roles.label_time])}
        id_type: Any = text(self.id)
        label[self.id] = Annotated[id_type, AfterValidator(_not_null)]
        meaning = BeforeValidator(partial(label_of, words=roles.notation.label_words))
        label[roles.label] = Annotated[Literal[0, 1], meaning]
        self.labels = _one_or_many(TypedDict("Label", label))  # type: ignore[operator]

        answer = {
            self.id: str,
            "fraud_probability": float,
            "decision": Literal["approve", "review", "decline"],
            "model_version": int,
            "reasons": Annotated[str, Field(description="Empty unless it is an alert.")],
            "cause": Annotated[str, Field(description=f"{', '.join(CAUSES)}:NAME")],
            "rules": Annotated[str, Field(description="All that fired, in shadow too.")],
            "policy_version": Annotated[str, Field(description="Of the rules and the costs.")],
        }
        self.answers = _one_or_many(TypedDict("Answer", answer))  # type: ignore[operator]

    def with_roles(self, row: Row, place: Sequence[object]) -> Row:
        """A valid transaction, with the derived columns that have a role."""
        if not self._made:
            return row
        roles, whole, row = self._roles, self._complete(row), row.copy()
        for name, sources in self._made.items():
            if not sources or all(source in row for source in sources):
                value = row[name] = whole[name]
                is_time = name in (roles.time, roles.label_time)
                is_missing = name in (roles.id, roles.time) and value is None
                is_too_far = is_time and isinstance(value, float) and abs(value) > self._latest
                is_bad_weight = name == roles.weight and not (value or 0) > 0
                is_bad_label = name == roles.label and value == -1
                if is_missing or is_too_far or is_bad_weight or is_bad_label:
                    raise Refused(422, ([*place, name], "can't be worked out from these fields"))
        return row
