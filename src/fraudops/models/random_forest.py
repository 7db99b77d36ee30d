"""A random forest. With `max_features: null` it is plain bagged trees."""

from typing import ClassVar

from fraudops.models.extra_trees import ExtraTrees


class RandomForest(ExtraTrees):
    forest: ClassVar[str] = "RandomForestClassifier"
