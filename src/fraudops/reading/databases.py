"""A query's rows, from any database that SQLAlchemy can reach. Nothing is ever committed."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from fraudops.config.settings import PASSWORD, Query
from fraudops.errors import InputError
from fraudops.reading import limits, naming

if TYPE_CHECKING:
    import sqlalchemy

_ROWS_AT_ONCE = 100_000


def read(source: Query, since: Mapping[str, datetime | float] | None = None) -> pd.DataFrame:
    """The query's rows. With `since`, those that reach it in a column, or lack its first."""
    import sqlalchemy as sql

    # A colon would start a parameter. The line's end closes a comment.
    text = source.query.strip().rstrip(";").replace(":", r"\:") + "\n"
    statement: Any = sql.text(text)
    if since:
        columns: list[Any] = [sql.column(sql.quoted_name(name, True)) for name in since]
        rows = statement.columns(*columns).subquery("source")
        leading = rows.c[next(iter(since))]
        recent = sql.or_(leading.is_(None), *(rows.c[n] >= first for n, first in since.items()))
        statement = sql.select(sql.text("*")).select_from(rows).where(recent)
    with _connection(source.url) as connection:
        result = connection.execution_options(stream_results=True).execute(statement)
        names = list(result.keys())
        limits.check_columns("The query", len(names))
        columns_read: list[list[Any]] = [[] for _ in names]
        for part in result.partitions(_ROWS_AT_ONCE):
            for values, more in zip(columns_read, zip(*part, strict=True), strict=True):
                values.extend(more)
    table = pd.DataFrame(dict(enumerate(map(_column, columns_read))))
    return table.set_axis(names, axis=1)


def scheduled(source: Query, columns: Iterable[str]) -> Query:
    """The source as the scheduled flow reads it, from another folder perhaps."""
    relative = re.fullmatch(r"(sqlite[\w+]*:///)([^/].*)", source.url)
    url = f"{relative[1]}{Path(relative[2]).absolute()}" if relative else source.url
    changed = next(filter(naming.is_change_time, columns), None)
    return source.model_copy(update={"url": url, "changed": changed})


@contextmanager
def _connection(address: str) -> Iterator[sqlalchemy.Connection]:
    import sqlalchemy as sql

    try:
        url = sql.make_url(re.sub(r"^postgres(ql)?://", "postgresql+psycopg2://", address))
        backend, options = url.get_backend_name(), dict[str, Any]()
        if backend == "sqlite":
            if not Path(url.database or "").is_file():  # connecting would make an empty one
                raise InputError(f"There is no database {url.database}.")
        elif password := os.environ.get(PASSWORD):
            url = url.set(password=password)
        if url.get_driver_name() == "psycopg2":
            options["connect_args"] = {"connect_timeout": 30}
        engine = sql.create_engine(url, poolclass=sql.NullPool, hide_parameters=True, **options)
    except ImportError as error:
        raise InputError(
            f"This database needs the driver {error.name}. Install it; for PostgreSQL, install "
            "fraudops[postgres]."
        ) from None
    except sql.exc.ArgumentError, ValueError:
        raise InputError("SQLAlchemy doesn't know that kind of database address.") from None
    try:
        with engine.connect() as connection:
            if backend == "postgresql":
                connection.exec_driver_sql("SET TRANSACTION READ ONLY; SET LOCAL TIME ZONE 'UTC'")
            elif backend == "sqlite":
                connection.exec_driver_sql("PRAGMA query_only = ON")
            yield connection
    except sql.exc.DataError:  # its words would quote the value
        raise InputError("The query failed on a value that doesn't fit its type.") from None
    except sql.exc.SQLAlchemyError as error:
        cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        advice = f" The password goes in {PASSWORD}." if "password" in cause else ""
        raise InputError(f"Can't read from the database: {cause}.{advice}") from None


def _column(values: Sequence[Any]) -> pd.Series:
    """In the database's own type. Long integers and decimals keep every digit."""
    with suppress(pa.ArrowException, OverflowError, TypeError):
        typed = pa.array(values)
        if pa.types.is_integer(typed.type):
            return pd.Series(values, dtype="Int64")
        if pa.types.is_temporal(typed.type) or typed.type in (pa.float64(), pa.string()):
            return typed.to_pandas(date_as_object=False)
    return pd.Series(values, dtype=object)
