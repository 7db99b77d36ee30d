"""Gradient-boosted trees: "LightGBM: A Highly Efficient Gradient Boosting Decision Tree"."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from fraudops.errors import FraudopsError, unknown
from fraudops.models.base import Job, Model

_TREE = ("split_feature", "threshold", "left_child", "right_child", "leaf_value")
# Linear leaves, splits on categories, and zeros taken as missing: only LightGBM can follow these.
_EXOTIC = re.compile(r"\n(is_linear=1|num_cat=[1-9]|decision_type=.*\b[46]\b)")
# A file of its own, as a forest that the first release stored was calibrated on its sum.
_AVERAGED = "averaged_over.txt"
_BINNED_ROWS = 4000
_FEW_COLUMNS = 0.6  # up to this `feature_fraction`, histograms are quicker made column by column
_DEFAULTS = {
    "objective": "binary",
    "max_bin": 127,
    "bagging_freq": 1,
    "max_delta_step": 2.0,  # with few frauds, one unbounded Newton step can wreck the fit
    "deterministic": True,
    "verbosity": -1,
}


@cache
def _known() -> dict[str, str]:
    """Every name of a hyperparameter, and its main one. LightGBM has no public list of them."""
    import lightgbm

    aliases = lightgbm.basic._ConfigAliases._get_all_param_aliases()
    del aliases["num_iterations"]
    return {"trees": "trees"} | {name: main for main, names in aliases.items() for name in names}


def _bins(x: np.ndarray, y: np.ndarray, options: dict[str, Any]) -> Any:
    """Fraud lives in the tails, which bins of equal size blur. So the bins are cut on a sample in
    which frauds are as common as legitimate rows. A fold's trials share them."""
    import lightgbm

    rng = np.random.default_rng(options["seed"])
    even = x[np.concatenate([rng.choice(np.flatnonzero(y == k), _BINNED_ROWS) for k in (0, 1)])]
    binning = lightgbm.Dataset(even, params=options).get_params()
    binning |= {name: options[name] for name in ("seed", "num_threads", "verbosity")}
    cached = _cached_bins(hashlib.sha256(even.tobytes()).digest(), repr(binning))
    if not cached:
        cached.append(lightgbm.Dataset(even, params=binning).construct())
    return cached[0]


@lru_cache(16)
def _cached_bins(*key: object) -> list[Any]:
    """A list that is empty until one set of bins is put in it. The key holds none of their rows."""
    return []


@dataclass
class Gbdt(Model):
    """`trees` is the number of rounds. Other hyperparameters go to LightGBM as they are."""

    text: str  # the model, in LightGBM's format
    averaged_over: int = 1  # a random forest's trees, whose raw scores LightGBM only adds up

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, weight: np.ndarray, params: dict[str, Any], job: Job
    ) -> Self:
        import lightgbm

        for name in params.keys() - _known().keys():  # LightGBM would pass over it in silence
            raise unknown("hyperparameter", name, dict.fromkeys(_known().values()))
        params = {_known()[name]: value for name, value in params.items()}  # an alias would lose
        # Filtering would tie the bins to one trial's `min_data_in_leaf`.
        fixed = {"seed": job.seed, "num_threads": job.threads, "feature_pre_filter": False}
        options: dict[str, Any] = _DEFAULTS | params | fixed
        reads_few = params.get("feature_fraction", 1) <= _FEW_COLUMNS
        by_column = reads_few and not params.get("force_row_wise")
        by_column = options.setdefault("force_col_wise", by_column)
        options.setdefault("force_row_wise", not by_column)
        trees = options.pop("trees", 100)
        try:
            bins = _bins(x, y, options)
            data = lightgbm.Dataset(x, y, reference=bins, weight=weight, params=options)
            booster = lightgbm.Booster(options, data)
            for _ in range(trees):
                booster.update()
                if job.overdue:
                    break
        except lightgbm.basic.LightGBMError as error:
            raise ValueError(str(error)) from None
        text = booster.model_to_string()
        return cls(text, booster.num_trees() if "\naverage_output\n" in text else 1)

    @cached_property
    def _predict(self) -> Callable[[np.ndarray], Any]:
        if _EXOTIC.search(self.text):
            import lightgbm

            return partial(lightgbm.Booster(model_str=self.text).predict, raw_score=True)
        from fraudops.models.forest import Forest, Trees  # Numba is slow to load

        trees = []
        for fields in zip(
            *(re.findall(f"\n{name}=(.*)", self.text) for name in _TREE), strict=True
        ):
            feature, threshold, left, right, leaves = (np.array(f.split(), float) for f in fields)
            children = np.array([left, right])  # leaf n is written as -1 - n
            children = np.where(children < 0, len(feature) - 1 - children, children)
            trees.append(
                (
                    np.append(feature, np.full(len(leaves), -1)),
                    np.append(threshold, leaves),
                    np.hstack([children, np.zeros((2, len(leaves)))]),
                )
            )
        return Forest(Trees.of(trees)).total

    def margin(self, x: np.ndarray) -> np.ndarray:
        return self._predict(x) / self.averaged_over

    def save(self, folder: Path) -> None:
        (folder / "lightgbm.txt").write_text(self.text)
        if self.averaged_over != 1:
            (folder / _AVERAGED).write_text(str(self.averaged_over))

    @classmethod
    def load(cls, folder: Path) -> Self:
        if "end of trees" not in (text := (folder / "lightgbm.txt").read_text()):
            raise FraudopsError(f"The model in {folder} is cut short.")
        averaged = folder / _AVERAGED
        return cls(text, int(averaged.read_text()) if averaged.exists() else 1)
