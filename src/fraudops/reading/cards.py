"""Replacing card numbers by tokens, with a workspace's key. All input goes through here."""

import hmac
import os
import re
import secrets
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fraudops import expressions
from fraudops.config.layout import Layout, replacing
from fraudops.config.settings import Strict
from fraudops.errors import InputError
from fraudops.expressions import Expression
from fraudops.expressions.calls import calls_on
from fraudops.reading import card_numbers, schema
from fraudops.reading.card_numbers import BIN_LENGTHS, SHORTEST, Scope
from fraudops.reading.cells import as_text, from_arrow

KEY_VARIABLE = "FRAUDOPS_CARD_KEY"
_SHORTEST_KEY = 32  # characters
_QUANTITY = re.compile(r"\s*[-+]?[\d.,]+(?:[eE][-+]?\d+)?\s*")
_PROBES = ("4539148803436467", "5425233430109903")  # made up, to try expressions on


class NoKey(InputError):
    """The workspace's key is missing, or wrong. The table is not at fault."""


class CardColumns(Strict):
    """What a ledger notes of its card numbers. It holds no secret."""

    cards: tuple[str, ...] = ()  # every long number in these is replaced
    codes: tuple[str, ...] = ()  # ids and other long numbers, which are left as they are
    bin_length: int = BIN_LENGTHS[0]  # the leading digits that a token keeps
    key_check: str  # tells the right key from a wrong one
    migrating: bool = False  # some files may still hold numbers


@dataclass(frozen=True)
class Cards:
    """A workspace's rule. In a column of neither cards nor codes, valid numbers are replaced.

    Without `noted`, as for a ledger of format 1 that has yet to be migrated, nothing is.
    """

    noted: CardColumns | None = None
    key: bytes | None = field(default=None, repr=False)  # only ever the right one
    kinds: Mapping[str, schema.Kind] = field(default_factory=dict, compare=False)  # the ledger's

    @classmethod
    def of(cls, layout: Layout, noted: CardColumns | None) -> Self:
        """A temporary copy, for a replay or an experiment, finds the key of the one around it."""
        places = (Layout(root).card_key for root in (layout.root, *layout.root.parents))
        stored = [path.read_bytes().strip() for path in places if os.access(path, os.R_OK)]
        keys = [_from_environment(), *stored]
        right = (key for key in keys if noted and key and _check(key) == noted.key_check)
        return cls(noted, next(right, None))

    @classmethod
    def new(cls, layout: Layout | None, cards: Iterable[str], bin_length: int) -> Self:
        """With the environment's key, the one in the folder, or else a new one. See `save_key`."""
        key = _from_environment()
        if key and len(key) < _SHORTEST_KEY:
            raise InputError(
                f"{KEY_VARIABLE} needs {_SHORTEST_KEY} characters or more. "
                "Make one with `openssl rand -hex 32`."
            )
        if not key and layout and layout.card_key.exists():
            key = layout.card_key.read_bytes().strip()
        key = key or secrets.token_hex(32).encode()
        noted = CardColumns(cards=tuple(cards), bin_length=bin_length, key_check=_check(key))
        return cls(noted, key)

    def save_key(self, layout: Layout) -> None:
        """Write the key to the workspace, unless it came from the environment."""
        if self.key != _from_environment():
            layout.local.mkdir(exist_ok=True)
            with replacing(layout.card_key) as draft:
                draft.touch(0o600)
                draft.write_bytes(self.require_key() + b"\n")

    def noting(self, **changes: object) -> Self:
        assert self.noted
        return replace(self, noted=self.noted.model_copy(update=changes))

    def storing(self, kinds: Mapping[str, schema.Kind]) -> Self:
        """The same, for a ledger with these columns."""
        return replace(self, kinds=kinds)

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that hold card numbers."""
        return self.noted.cards if self.noted else ()

    def require_key(self) -> bytes:
        if self.key:
            return self.key
        problem = f"{KEY_VARIABLE} is another key" if _from_environment() else "it isn't here"
        raise NoKey(
            f"Card numbers are hashed with this workspace's key, and {problem}. Set "
            f"{KEY_VARIABLE} to what .fraudops/card.key holds where the workspace was made."
        )

    def scope(self, name: str | None) -> Scope | None:
        """What is replaced in a column. A value of no column, as in a list, may be any one's."""
        if not self.noted or name in self.noted.codes:
            return None
        return "every" if name in self.columns or (name is None and self.columns) else "valid"

    def known_as(self, name: str) -> str | None:
        """The column of cards or codes that a table means by this name, if any."""
        if name not in self._names:
            known = (*self.noted.cards, *self.noted.codes) if self.noted else ()
            self._names[name] = schema.find_column(name, known)
        return self._names[name]

    def kind_of(self, name: str) -> schema.Kind | None:
        """How the ledger stores the column that a table means by this name, if it does."""
        return self.kinds.get(schema.find_column(name, self.kinds) or "")

    def is_quantity(self, cell: str, name: str) -> bool:
        """Whether it is a number, in a column that the ledger stores as numbers."""
        is_number = _QUANTITY.fullmatch(cell) and not self.known_as(name)
        return bool(is_number) and self.kind_of(name) == "number"

    def text(self, text: str, name: str | None = None) -> str:
        """A cell of that column, with its numbers replaced. A token stays as it is."""
        scope = self.scope(name) if len(text) >= SHORTEST else None
        return self.within(text, scope) if scope and not card_numbers.is_fraction(text) else text

    def within(self, text: str, scope: Scope) -> str:
        """Any text, with these numbers replaced."""
        if self.noted:
            for place, digits in reversed(card_numbers.found_in(text, scope)):
                token = card_numbers.token(digits, self.require_key(), self.noted.bin_length)
                text = text[: place.start] + token + text[place.stop :]
        return text

    def column(self, text: pd.Series, name: str | None) -> pd.Series:
        """`text` for a column of text, which is itself returned if it holds no number."""
        if not self.scope(name):
            return text
        old = card_numbers.candidates(text)
        new = pa.array([self.text(cell, name) for cell in old.to_pylist()], old.type)
        if new.equals(old):
            return text
        cells = pa.array(text)
        return from_arrow(pc.coalesce(new.take(pc.index_in(cells, old)), cells), text)

    def hidden(self, table: pd.DataFrame) -> pd.DataFrame:
        """A typed table of payments, with its numbers replaced."""
        text = (str(name) for name, type in table.dtypes.items() if type == "str")
        return table.assign(**{name: self.column(table[name], name) for name in text})

    def hidden_before_typing(self, raw: pd.DataFrame, single_quotes: bool = True) -> pd.DataFrame:
        """A table as it was read, with its columns of cards as tokens, and so as text."""
        found = {name: schema.find_column(name, raw.columns) for name in self.columns}
        tokens = {
            own: self.column(as_text(raw[own], single_quotes), name)
            for name, own in found.items()
            if own
        }
        return raw.assign(**tokens)

    def in_rule(self, sql: str, source: str) -> str:
        """A condition, with the numbers in its quotes replaced as they are in its columns."""
        if self.columns:
            calls = calls_on(sql, dict.fromkeys(self.columns, "text"), source)
            for call, expression in calls.items():
                self.check(expression, call, self.columns, source)
        for literal, names in expressions.compared(sql, source):
            cards = [name for name in names if name in self._folded]
            if cards and self._asks_too_much(self.within(literal, "every")):
                raise self._refusal(source)
            if cards or not self._folded_codes.intersection(names):
                hidden = self.within(literal, "every" if cards else "valid")
                sql = sql.replace(f"'{literal}'", f"'{hidden}'")
        return sql

    def check(self, expression: Expression, sql: str, cards: Collection[str], source: str) -> bool:
        """Refuse an expression that tells tokens from the numbers in these columns.

        Returns whether its value is a whole number, or has one in it.
        """
        assert self.noted
        folded = {name.casefold() for name in cards}
        for literal, names in expressions.compared(sql, source):
            if folded.intersection(names) and self._asks_too_much(literal):
                raise self._refusal(source)
        others = {name: "1" if type == "text" else 1 for name, type in expression.columns.items()}
        whole = False
        for number in _PROBES:
            token = card_numbers.token(number, b"", self.noted.bin_length)
            true = expression.on_row(others | dict.fromkeys(cards, number))
            seen = expression.on_row(others | dict.fromkeys(cards, token))
            if isinstance(seen, str) and token.casefold() in seen.casefold():
                whole = True
            elif seen != true:
                raise self._refusal(source)
        return whole

    @cached_property
    def _names(self) -> dict[str, str | None]:
        return {}

    @cached_property
    def _folded(self) -> set[str]:
        return {name.casefold() for name in self.columns}

    @cached_property
    def _folded_codes(self) -> set[str]:
        return {name.casefold() for name in (self.noted.codes if self.noted else ())}

    def _asks_too_much(self, literal: str) -> bool:
        """Whether it is more of a number than a BIN. With letters, it is a token or a name."""
        assert self.noted
        runs = [] if re.search("[a-z]", literal) else re.findall(r"\d+", literal)
        return any(len(run) > self.noted.bin_length for run in runs)

    def _refusal(self, source: str) -> InputError:
        assert self.noted
        kept = self.noted.bin_length
        longer = " `init` keeps 8 if a --derive reads them." if kept < BIN_LENGTHS[-1] else ""
        return InputError(
            f"{source} reads digits of a card's number that are not stored. Read its first {kept} "
            f"with left(column, {kept}), or its last four with right(column, 4).{longer}"
        )


def _from_environment() -> bytes:
    return os.environ.get(KEY_VARIABLE, "").strip().encode()


def _check(key: bytes) -> str:
    return hmac.new(key, b"fraudops", "sha256").hexdigest()[:16]
