"""From a model's margin to the true log-odds of fraud."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Self

import numpy as np

from fraudops.config.settings import Strict

_FLATTEST = 0.02  # the curve always rises, so it never changes a ranking


def sigmoid(logit: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0.0, -logit))


def log_loss(logit: np.ndarray, label: np.ndarray, weight: np.ndarray) -> tuple[float, np.ndarray]:
    """The summed loss, and its gradient with respect to each logit."""
    loss = weight @ (np.logaddexp(0, logit) - label * logit)
    return float(loss), weight * (sigmoid(logit) - label)


class Calibration(Strict):
    """Platt scaling with bends: a rising, piecewise-linear curve in log-odds."""

    knots: list[float]
    slopes: list[float]
    intercept: float

    def __call__(self, margin: np.ndarray) -> np.ndarray:
        return self._curve(np.ascontiguousarray(margin, float))

    @cached_property
    def _curve(self) -> Callable[[np.ndarray], np.ndarray]:
        from fraudops.detector.curve import heights  # Numba is slow to load

        knots, slopes = np.array([self.knots[0], *self.knots]), np.array(self.slopes)
        at_knots = _pieces(knots, self.knots) @ slopes + self.intercept
        return partial(heights, np.column_stack([knots, at_knots, slopes]))

    @classmethod
    def fit(cls, margin: np.ndarray, label: np.ndarray, weight: np.ndarray) -> Self:
        """The curve with the least weighted log loss on held-out rows."""
        from scipy.optimize import minimize

        knots = np.unique(np.quantile(margin[label == 1], [0.1, 0.25, 0.5])).tolist()
        pieces = _pieces(margin, knots)
        weight = weight / weight[label == 1].mean()

        def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
            loss, error = log_loss(pieces @ theta[1:] + theta[0], label, weight)
            # With few frauds, stay near one straight line of slope 1.
            bend, tilt = theta[1:] - theta[1:].mean(), theta[1:] - 1
            penalty = 5 * bend @ bend + 0.5 * tilt @ tilt
            return loss + penalty, np.append(error.sum(), error @ pieces + 10 * bend + tilt)

        start = np.append(knots[0], np.ones(len(knots) + 1))
        bounds = [(None, None)] + [(_FLATTEST, None)] * (len(knots) + 1)
        theta = minimize(objective, start, jac=True, bounds=bounds, method="L-BFGS-B").x
        return cls(knots=knots, slopes=theta[1:].tolist(), intercept=theta[0])


def _pieces(margin: np.ndarray, knots: list[float]) -> np.ndarray:
    """How far each margin reaches into each stretch between knots."""
    inside = np.clip(margin[:, None], [-np.inf, *knots], [*knots, np.inf])
    return inside - np.array([knots[0], *knots])
