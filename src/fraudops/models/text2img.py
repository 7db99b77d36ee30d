"""A row as a 6 x 5 image, read by a CNN whose two deep features may feed another classifier.

The method of "A Novel text2IMG Mechanism of Credit Card Fraud Detection: A Deep Learning Approach".
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from fraudops.config.layout import read_json, write_json
from fraudops.errors import unknown
from fraudops.models.base import Job, Model
from fraudops.models.image_cnn import ImageCnn
from fraudops.models.jpeg import Jpeg
from fraudops.models.knn import Knn
from fraudops.models.lpboost import LpBoost
from fraudops.models.random_forest import RandomForest
from fraudops.models.subspace import Subspace

# The paper's classifiers, read as the presets of MATLAB's Classification Learner.
HEADS: dict[str, tuple[type[Model], dict[str, Any]]] = {
    "fine_knn": (Knn, {"neighbours": 1}),
    "medium_knn": (Knn, {"neighbours": 10}),
    "coarse_knn": (Knn, {"neighbours": 100}),
    "lpboost": (LpBoost, {}),
    "bagged_trees": (RandomForest, {"n_estimators": 30, "max_features": None}),
    "subspace": (Subspace, {}),
}
SOFTMAX = "softmax"  # no head: the CNN's own output


@dataclass
class Text2Img(Model):
    least_seconds: ClassVar[float] = 20
    hyperparameters: ClassVar[frozenset[str]] = frozenset(
        {"head", "jpeg", "learning_rate", "batch_size", "epochs", "max_steps", "ema"}
    )

    jpeg: Jpeg | None
    cnn: ImageCnn
    head_name: str = SOFTMAX
    head: Model | None = None
    shift: float = 0  # the head learns without class weights; this puts them back

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, weight: np.ndarray, params: dict[str, Any], job: Job
    ) -> Self:
        name, quality = params.get("head", SOFTMAX), params.get("jpeg")
        if name not in (names := [SOFTMAX, *HEADS]):
            raise unknown("head", name, names)
        jpeg = Jpeg.fit(x, quality) if quality else None
        x = jpeg(x) if jpeg else x
        cnn = ImageCnn.fit(x, y, weight, params, job)
        if name == SOFTMAX:
            return cls(jpeg, cnn)
        family, settings = HEADS[name]
        by_class = np.bincount(y, weight) / np.bincount(y)
        deep = cnn.hidden(x).astype(np.float32)
        head = family.fit(deep, y, weight / by_class[y], settings, job)
        return cls(jpeg, cnn, name, head, float(np.log(by_class[1] / by_class[0])))

    def deep_features(self, x: np.ndarray) -> np.ndarray:
        return self.cnn.hidden(self.jpeg(x) if self.jpeg else x).astype(np.float32)

    def margin(self, x: np.ndarray) -> np.ndarray:
        if self.head:
            return self.head.margin(self.deep_features(x)) + self.shift
        return self.cnn.margin(self.jpeg(x) if self.jpeg else x)

    def save(self, folder: Path) -> None:
        jpeg = self.jpeg and self.jpeg.model_dump()
        state = {"jpeg": jpeg, "head": self.head_name, "shift": self.shift}
        write_json(folder / "text2img.json", state)
        for part in filter(None, (self.cnn, self.head)):
            part.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        state = read_json(folder / "text2img.json")
        name, jpeg = state["head"], state["jpeg"] and Jpeg(**state["jpeg"])
        head = None if name == SOFTMAX else HEADS[name][0].load(folder)
        return cls(jpeg, ImageCnn.load(folder), name, head, state["shift"])
