"""The feature selectors that a recipe can name."""

from collections.abc import Callable

import numpy as np

from fraudops.config.recipe import Recipe
from fraudops.features.encoding import Encoder
from fraudops.features.spec import STEP_WIDTH
from fraudops.tuning import garra_rufa

SELECTORS: dict[str, Callable[[np.ndarray, np.ndarray, int], np.ndarray] | None] = {
    "none": None,
    "garra_rufa": garra_rufa.select,
}


def narrow(
    encoder: Encoder, x: np.ndarray, y: np.ndarray, recipe: Recipe, steps: int, seed: int
) -> tuple[Encoder, np.ndarray]:
    """The encoder and its rows, with only the chosen columns. A card's sequence is kept whole."""
    if (select := SELECTORS[recipe.selector]) is None:
        return encoder, x
    first = steps * STEP_WIDTH if recipe.sequence else 0
    kept = np.append(np.arange(first), first + select(x[:, first:], y, seed))
    return encoder.model_copy(update={"selected": kept.tolist()}), x.take(kept, axis=1)
