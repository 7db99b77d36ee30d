"""Small boosted trees that need no tuning, for questions that a rough model can answer."""

import numpy as np

_OPTIONS = {
    "objective": "binary",
    "learning_rate": 0.08,
    "min_data_in_leaf": 15,
    "feature_fraction": 0.4,
    "lambda_l2": 3.0,
    "max_bin": 63,
    "max_delta_step": 2.0,
    "num_threads": 1,
    "force_col_wise": True,
    "deterministic": True,
    "verbosity": -1,
}


class QuickTrees:
    """Fitted at the class balance of the rows as they are: weights count within a class.

    Attributes:
        offset: What to add to a margin to get back to the weighted odds of fraud.
        gains: How much the trees gained from each column.
    """

    def __init__(
        self,
        x: np.ndarray,
        label: np.ndarray,
        weight: np.ndarray,
        seed: int,
        trees: int = 80,
        leaves: int = 16,
    ) -> None:
        import lightgbm

        class_mean = np.bincount(label, weight) / np.bincount(label)
        data = lightgbm.Dataset(x, label, weight=weight / class_mean[label])
        self._booster = lightgbm.train(_OPTIONS | {"seed": seed, "num_leaves": leaves}, data, trees)
        self.offset = float(np.log(class_mean[1] / class_mean[0]))
        self.gains = self._booster.feature_importance("gain")

    def margin(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self._booster.predict(x, raw_score=True, num_threads=1))
