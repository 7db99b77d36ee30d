"""How large input may be. Each limit is checked before the work that it guards."""

import io
import zipfile

from fraudops.errors import InputError

COLUMNS = 5_000
CELL = 100_000  # characters
CELLS = 2_000_000_000  # in a Parquet file, where a few bytes can stand for any number of them
BYTES = 8 * 10**9
GROWTH = 200  # how many times its own size an archive may unpack to,
SMALL = 100 * 10**6  # unless it stays below this


def check_columns(name: str, count: int) -> None:
    if count > COLUMNS:
        raise InputError(f"{name} has {count:,} columns, and the limit is {COLUMNS:,}.")


def check_cells(name: str, count: int) -> None:
    if count > CELLS:
        raise InputError(f"{name} has {count:,} cells, and the limit is {CELLS:,}. Split it.")


def check_size(name: str, size: int, packed: int | None = None) -> None:
    """In bytes. `packed` is the size of the archive that it comes from."""
    if size > BYTES:
        raise InputError(f"{name} holds more than the limit of {BYTES // 10**9} GB. Split it.")
    if packed:
        check_growth(name, size, packed)


def check_growth(name: str, size: int, packed: int) -> None:
    if size > max(SMALL, GROWTH * packed):
        raise InputError(f"{name} unpacks to more than the limit of {GROWTH} times its size.")


def opened_zip(name: str, content: bytes) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(io.BytesIO(content))
    check_size(name, sum(member.file_size for member in archive.infolist()), packed=len(content))
    return archive
