"""Python values spread over the executors.

A piece is a whole table or array, not a row. Spark schedules, shuffles and retries the pieces as
bytes, so no value is converted to Spark's types and back.
"""

import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fraudops.distributed.session import explained
from fraudops.distributed.shipping import Shipper
from fraudops.errors import FraudopsError


@dataclass(frozen=True)
class _Raised:
    """An error travels on as a piece, and is raised as itself on the driver."""

    error: Exception


@dataclass(frozen=True)
class Pieces:
    """An RDD of pieces. Nothing runs until `each` is called, or it is iterated."""

    rdd: Any
    ship: Shipper

    def map(self, change: Callable[[Any], Any]) -> Pieces:
        return self.flat_map(lambda piece: [change(piece)])

    def flat_map(self, change: Callable[[Any], Iterable[Any]]) -> Pieces:
        return replace(self, rdd=self.rdd.flatMap(partial(_guarded, self.ship(change))))

    def __add__(self, other: Pieces) -> Pieces:
        return replace(self, rdd=self.rdd.union(other.rdd))

    def shuffled(self, count: int) -> Pieces:
        """From pairs of a number below `count` and a value, to each number's list of values."""
        keyed = self.rdd.map(lambda piece: (0, piece) if isinstance(piece, _Raised) else piece)
        return replace(self, rdd=keyed.partitionBy(count, int).mapPartitions(_gathered))

    @contextmanager
    def kept(self) -> Iterator[Pieces]:
        """Meanwhile, a piece is stored on its executor's disk once it is computed."""
        from py4j.protocol import Py4JError
        from pyspark import StorageLevel

        self.rdd.persist(StorageLevel.DISK_ONLY)
        try:
            yield self
        finally:
            with suppress(Py4JError):  # Spark is gone, and its disks are cleared
                self.rdd.unpersist()

    def each(self, work: Callable[[Any], Any]) -> list[Any]:
        """Apply `work` to every piece, and bring the results to the driver in order."""
        with explained(FraudopsError, "Spark failed"):
            return list(map(_checked, self.map(work).rdd.collect()))

    def __iter__(self) -> Iterator[Any]:
        """In order, one partition at a time. Spark computes them that way too, unless kept."""
        with explained(FraudopsError, "Spark failed"):
            yield from map(_checked, self.rdd.toLocalIterator())


def _guarded(change: Callable[[Any], Iterable[Any]], piece: Any) -> Iterator[Any]:
    try:
        yield from [piece] if isinstance(piece, _Raised) else change(piece)
    except OSError, MemoryError:
        raise  # Spark tries again, perhaps on a machine that can
    except Exception as error:
        error.add_note(f"On a Spark executor:\n{traceback.format_exc()}")
        yield _Raised(error)


def _gathered(pairs: Iterable[tuple[int, Any]]) -> list[Any]:
    """A partition's values as one piece or, if any are errors, those errors."""
    values = [value for _, value in pairs]
    errors = [value for value in values if isinstance(value, _Raised)]
    if errors:
        return errors
    return [values] if values else []


def _checked(piece: Any) -> Any:
    if isinstance(piece, _Raised):
        raise piece.error
    return piece
