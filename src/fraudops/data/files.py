"""Tables in and out of files."""

import io
import re
from pathlib import Path
from typing import TypeAlias

import charset_normalizer
import duckdb
import pandas as pd
import pyarrow as pa

from fraudops.config.layout import replacing
from fraudops.errors import InputError

Source: TypeAlias = pd.DataFrame | str | Path
_SHAPE = "It must start with one line of column names, and every row must have as many cells."
_ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]


def read_table(source: Source) -> pd.DataFrame:
    """The user's table. Text files stay text here, so that no id loses a digit."""
    table = source if isinstance(source, pd.DataFrame) else _read_file(Path(source))
    return table.rename(columns=lambda name: str(name).strip()).reset_index(drop=True)


def _duckdb() -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    return db.execute("SET enable_progress_bar = false")


def _read_file(path: Path) -> pd.DataFrame:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size == 0:
        raise InputError(f"{path.name} is empty.")
    try:
        return pd.read_parquet(path) if path.suffix.lower() == ".parquet" else _read_text(path)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Can't read {path.name}: {error}") from None


def _read_text(path: Path) -> pd.DataFrame:
    with pa.input_stream(path) as stream:  # unpacks by the name's ending
        text = charset_normalizer.from_bytes(stream.read(), cp_isolation=_ENCODINGS).best()
    if text is None:
        raise InputError(f"{path.name} is not text in UTF-8, UTF-16 or Windows-1252, nor .parquet.")
    lines = b"\n".join(line for line in text.output().splitlines() if line.strip())
    with _duckdb() as db:
        try:
            table = db.read_csv(
                io.BytesIO(lines), all_varchar=True, header=True, comment=""
            ).to_arrow_table()
        except duckdb.Error as error:
            # The rest of DuckDB's message quotes the file, which may hold card numbers.
            line = re.search(r"on Line: (\d+)", str(error))
            place = f" at line {line[1]}, not counting blank ones" if line else ""
            raise InputError(f"Can't read {path.name}{place}. {_SHAPE}") from None
    named = [name for name in table.column_names if not re.fullmatch(r"column\d+", name)]
    if len(named) < max(2, table.num_columns / 2):
        raise InputError(f"Can't find the columns of {path.name}. {_SHAPE}")
    return table.to_pandas().dropna(how="all")


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write Parquet or CSV, by the name's ending, whole or not at all."""
    try:
        with replacing(path) as draft:
            draft.touch()  # fails with the system's own words if the folder can't be written
            if path.suffix.lower() == ".parquet":
                table.to_parquet(draft, index=False)
            else:
                cells = pa.Table.from_pandas(_without_formulas(table), preserve_index=False)
                with _duckdb() as db:
                    db.from_arrow(cells).write_csv(str(draft), use_tmp_file=False)
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror or error}") from None


def _without_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """A spreadsheet would run a cell that starts like a formula."""

    def quoted(text: pd.Series) -> pd.Series:
        return text.mask(text.str.match(r"[=+@\t\r]|-[^0-9]|-.*[^0-9.]", na=False), "'" + text)

    safe = table.copy()
    for name in table.select_dtypes("str"):
        safe[name] = quoted(table[name])
    return safe.set_axis(quoted(pd.Series(table.columns, dtype="str")), axis=1)
