"""The shared database: PostgreSQL, with one writer at a time and a limit on every wait."""

import re
import selectors
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import islice
from typing import Any

import numpy as np

from fraudops.errors import InputError
from fraudops.ledger.database import Database, DatabaseError, DatabaseUnavailable, Row

_TYPES = {"INTEGER": "BIGINT", "REAL": "DOUBLE PRECISION", "BLOB": "BYTEA"}
WRITERS_LOCK = int.from_bytes(b"fraudops")
_ROWS_AT_ONCE = 2000
_MARK = "\uffff"  # PostgreSQL's text can't hold a NUL, so that is written as this and a 0


class PostgreSQL(Database):
    """It connects when it is first used, and again after it has lost the connection.

    `patience` is how many seconds it waits for an answer. The server waits twice as long for this
    client in mid-transaction, so that one that hangs can't keep the others out. Connections
    with the same `lock` take turns to write.
    """

    is_shared = True
    _begin_reading = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

    def __init__(self, address: str, patience: float, lock: int = WRITERS_LOCK) -> None:
        if not find_spec("psycopg2"):
            raise InputError("team.decisions_database needs: pip install 'fraudops[postgres]'.")
        import psycopg2.errors

        self._driver, self._address, self.patience = psycopg2, address, patience
        self._connection: Any = None
        self._lock = lock
        self._begin_writing = (
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({lock})"
        )

    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        if values:
            sql = sql.replace("%", "%%").replace("?", "%s")
        errors = self._driver.errors
        try:
            return self._run(sql, [*map(_stored, values)] or None)
        except (errors.IntegrityError, errors.DataError, errors.ProgramLimitExceeded) as error:
            raise DatabaseError(f"PostgreSQL refused a value: {type(error).__name__}.") from None
        except errors.ProgrammingError as error:  # such as a right that is lacking
            raise DatabaseError(f"PostgreSQL refused: {type(error).__name__}.") from None
        except (errors.Error, TimeoutError) as error:
            self.close()
            cause = str(error).partition("\n")[0]  # further lines may quote the statement
            raise DatabaseUnavailable(f"team.decisions_database can't be used: {cause}") from None

    def insert(self, table: str, rows: Iterable[Sequence[object]], on_conflict: str = "") -> None:
        rows, ending = iter(rows), f" ON CONFLICT {on_conflict}" if on_conflict else ""
        while some := list(islice(rows, _ROWS_AT_ONCE)):
            places = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
            values = [value for row in some for value in row]
            self.execute(f"INSERT INTO {table} VALUES {places}{ending}", values)

    def define(self, sql: str) -> None:
        self.execute(re.sub(rf"\b({'|'.join(_TYPES)})\b", lambda found: _TYPES[found[0]], sql))

    def tables(self) -> list[str]:
        sql = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
        return [name for (name,) in self.execute(sql)]

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    @contextmanager
    def keeping_writers_out(self) -> Iterator[None]:
        """For a `with` block that has more to do after its transaction's commit."""
        self.execute(f"SELECT pg_advisory_lock({self._lock})")
        try:
            yield
        finally:
            self.close()  # which frees the lock

    def _run(self, sql: str, values: list[object] | None) -> list[Row]:
        if self._in_transaction:
            if not self._connection:
                raise self._driver.InterfaceError("the connection was lost")
            return self._ask(sql, values)
        if self._connection:
            try:
                return self._ask(sql, values)
            except self._driver.Error:
                if not self._connection.closed:  # or else the server has restarted since
                    raise
        self._connect()
        return self._ask(sql, values)

    def _connect(self) -> None:
        # Only an asynchronous connection lets us give up on a server that has frozen.
        self._connection = self._driver.connect(self._address, async_=True, client_encoding="utf8")
        self._wait()
        extensions = self._driver.extensions
        as_bytes = extensions.new_type(self._driver.BINARY.values, "BLOB", self._bytes)
        extensions.register_type(as_bytes, self._connection)
        as_text = extensions.new_type(self._driver.STRING.values, "TEXT", _text)
        extensions.register_type(as_text, self._connection)
        self._ask("SET idle_in_transaction_session_timeout = %s", [int(2000 * self.patience)])

    def _bytes(self, text: str | None, cursor: Any) -> bytes | None:
        return None if text is None else bytes(self._driver.BINARY(text, cursor))

    def _ask(self, sql: str, values: list[object] | None) -> list[Row]:
        cursor = self._connection.cursor()
        cursor.execute(sql, values)
        self._wait()
        return cursor.fetchall() if cursor.description else []

    def _wait(self) -> None:
        extensions = self._driver.extensions
        while (need := self._connection.poll()) != extensions.POLL_OK:
            event = selectors.EVENT_READ if need == extensions.POLL_READ else selectors.EVENT_WRITE
            with selectors.PollSelector() as selector:
                selector.register(self._connection, event)
                try:
                    if not selector.select(self.patience):
                        raise TimeoutError(f"no answer in {self.patience:g} seconds")
                except BaseException:
                    self.close()  # its answer would be taken for the next statement's
                    raise


def _stored(value: object) -> object:
    if isinstance(value, str):
        return value.replace(_MARK, f"{_MARK}1").replace("\0", f"{_MARK}0")
    return value.item() if isinstance(value, np.generic) else value


def _text(stored: str | None, cursor: Any) -> str | None:
    return stored and stored.replace(f"{_MARK}0", "\0").replace(f"{_MARK}1", _MARK)
