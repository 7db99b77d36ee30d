"""Any scikit-learn classifier, named in the recipe and stored with skops.

A class from a file in the workspace is stored with that file's text, so that a later edit can't
change a detector, and a detector needs nothing from outside its folder.
"""

import hashlib
import sys
import threading
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, Self

import numpy as np

from fraudops.errors import InputError
from fraudops.models.base import Job, Model

_SMALLEST = 1e-6  # a probability of 0 or 1 has no log-odds
_IMPORTING = threading.Lock()  # folds are fitted side by side


def find_class(name: str | None) -> type:
    """`name` is `package.Class` or, for a file of the user's, `path.py:Class`."""
    file, _, attribute = (name or "").rpartition(":")
    try:
        if file.endswith(".py"):
            return getattr(_own_module(Path(file)), attribute)
        return resolve_name(name or "")
    except Exception as error:  # importing runs the user's code
        raise InputError(
            f"Can't import the estimator {name!r}: {error}. Name an installed class, or one in a "
            "file of the workspace: `mine.Model` is the class Model in mine.py."
        ) from None


def _own_module(path: Path) -> ModuleType:
    """Named after its text, as the champion and the challenger may hold two editions of a file."""
    source = path.read_bytes()
    name = f"own_{hashlib.sha256(source).hexdigest()[:16]}"
    with _IMPORTING:
        if name not in sys.modules:
            module = sys.modules[name] = module_from_spec(ModuleSpec(name, None))
            vars(module)["__source__"] = source
            try:
                exec(compile(source, path, "exec"), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
    return sys.modules[name]


@dataclass
class Estimator(Model):
    estimator: Any

    @classmethod
    def build(cls, params: dict[str, Any], columns: int, job: Job) -> Any:
        return find_class(job.estimator)(**params)

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, weight: np.ndarray, params: dict[str, Any], job: Job
    ) -> Self:
        from sklearn.utils.validation import has_fit_parameter

        estimator = cls.build(params, x.shape[1], job)
        offered = estimator.get_params()
        if "random_state" in offered and "random_state" not in params:
            estimator.set_params(random_state=job.seed)
        if has_fit_parameter(estimator, "sample_weight"):
            return cls(estimator.fit(x, y, sample_weight=weight))
        if np.ptp(weight) > 1e-6:  # the same in expectation, for an estimator without weights
            chance = weight / weight.sum(dtype=np.float64)
            rows = np.random.default_rng(job.seed).choice(len(y), len(y), p=chance / chance.sum())
            x, y = x[rows], y[rows]
        return cls(estimator.fit(x, y))

    def margin(self, x: np.ndarray) -> np.ndarray:
        if not hasattr(self.estimator, "predict_proba"):
            return self.estimator.decision_function(x)
        legit, fraud = self.estimator.predict_proba(x).T + _SMALLEST
        return np.log(fraud / legit)

    def save(self, folder: Path) -> None:
        import skops.io

        module = type(self.estimator).__module__
        skops.io.dump(self.estimator, folder / "estimator.skops")
        (folder / "estimator.txt").write_text(module.partition(".")[0])
        if source := vars(sys.modules[module]).get("__source__"):
            (folder / "estimator.py").write_bytes(source)

    @classmethod
    def load(cls, folder: Path) -> Self:
        import skops.io

        packages = (
            "sklearn",
            "numpy",
            "scipy",
            "collections",
            (folder / "estimator.txt").read_text(),
        )
        needed = skops.io.get_untrusted_types(file=folder / "estimator.skops")
        trusted = [name for name in needed if name.partition(".")[0] in packages]
        if (folder / "estimator.py").exists():
            _own_module(folder / "estimator.py")
            trusted = needed  # the class may wrap any library, and its code has just run anyway
        return cls(skops.io.load(folder / "estimator.skops", trusted=trusted))
