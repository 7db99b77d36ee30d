"""Sending a function to the executors, which see the workspace at the same path."""

import gc
import io
import pickle
import sys
import uuid
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from zipimport import zipimporter

import cloudpickle
import numpy as np

from fraudops.config import environment

_LARGE = 1_000_000  # bytes


@cache
def _cut_task_overhead(modules: int) -> None:
    """Spare Spark's worker 0.3 s of work around each task.

    It re-reads every archive that was imported from, and searches all objects for cycles. `modules`
    only keys the cache, so that this runs again once more modules are loaded.
    """
    for path, finder in list(sys.path_importer_cache.items()):
        if isinstance(finder, zipimporter):
            del sys.path_importer_cache[path]
    gc.freeze()


@dataclass
class Shipped:
    """A pickled function, which loads itself on its first call, once telemetry is off."""

    content: bytes

    @cached_property
    def _function(self) -> Callable[..., Any]:
        environment.prepare()
        function = pickle.loads(self.content)
        _cut_task_overhead(len(sys.modules))
        return function

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)


class Shipper:
    """Large arrays travel as the names of files, which are written once and mapped by each task."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._written: dict[int, Path] = {}

    def __call__(self, function: Callable[..., Any]) -> Shipped:
        stored = self._stored

        class Pickler(cloudpickle.Pickler):
            def reducer_override(self, value: Any) -> Any:
                if type(value) is np.ndarray and value.nbytes > _LARGE and value.dtype != object:
                    return _mapped, (stored(value),)
                return super().reducer_override(value)

        content = io.BytesIO()
        Pickler(content).dump(function)
        return Shipped(content.getvalue())

    def _stored(self, array: np.ndarray) -> Path:
        """The file that holds this array. It is written unless the array is mapped from one."""
        file = array.base
        if isinstance(file, np.memmap) and file.shape == array.shape:
            return Path(str(file.filename))
        key = id(array)
        if key not in self._written:
            path = self._scratch / f"{uuid.uuid4().hex}.npy"
            np.save(path, array)
            self._written[key] = path
            weakref.finalize(array, self._written.pop, key, None)
        return self._written[key]


def _mapped(path: Path) -> np.ndarray:
    return np.asarray(np.load(path, mmap_mode="r"))
