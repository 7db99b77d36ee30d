"""Stumps weighted by a linear program: "Linear Programming Boosting via Column Generation"."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from fraudops.ledger.splits import sample
from fraudops.models.base import ArrayModel, Job

# `slack` sets the share of rows that may lie inside the margin, as a multiple of twice the best
# stump's error. Far below 1, the program's optimum may give every row a score of 0.
_DEFAULTS: dict[str, Any] = {"rounds": 30, "slack": 1.0}
_MOST_ROWS = 1500  # the program has a variable for each


@dataclass
class LpBoost(ArrayModel):
    hyperparameters: ClassVar[frozenset[str]] = frozenset(_DEFAULTS)

    columns: np.ndarray
    cuts: np.ndarray
    shares: np.ndarray  # negative where fraud lies below the cut

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, weight: np.ndarray, params: dict[str, Any], job: Job
    ) -> Self:
        from scipy.optimize import linprog

        params = _DEFAULTS | params
        rows, stands_for = sample(y, _MOST_ROWS, job.seed)
        x, sign, weight = x[rows], 2.0 * y[rows] - 1, weight[rows] * stands_for
        weight = weight / weight.sum()
        attention = weight  # the dual variables: how much each row counts for the next stump
        edge, agreement = -1.0, []
        stumps: list[tuple[int, float, float]] = []
        order = np.argsort(x, axis=0, kind="stable")
        for _ in range(params["rounds"]):
            column, cut, side = _best_stump(x, order, attention * sign)
            right = side * sign * np.where(x[:, column] > cut, 1, -1)
            if right @ attention <= edge + 1e-6 or (stumps and job.overdue):
                break
            stumps.append((column, cut, side))
            agreement.append(np.append(right, -1))
            inside = params["slack"] * (1 - agreement[0][:-1] @ weight)
            most = weight / np.clip(inside, 1e-6, 1 - 1e-6)
            # The dual: the attention on rows under which the best stump so far does worst.
            solved = linprog(
                np.append(0 * sign, 1),
                A_ub=agreement,
                b_ub=np.zeros(len(stumps)),
                A_eq=[np.append(np.ones(len(sign)), 0)],
                b_eq=[1],
                bounds=np.vstack([np.column_stack([0 * most, most]), [-np.inf, np.inf]]),
                options={"presolve": False},
            )
            if not solved.success:
                raise ValueError(solved.message)
            attention, edge = solved.x[:-1], solved.x[-1]
        columns, cuts, sides = map(np.array, zip(*stumps, strict=True))
        return cls(columns, cuts, -solved.ineqlin.marginals * sides)

    def margin(self, x: np.ndarray) -> np.ndarray:
        """The vote runs from -1 to 1, and is stretched to about the range of log-odds."""
        return 5 * np.where(x[:, self.columns] > self.cuts, 1.0, -1.0) @ self.shares


def _best_stump(x: np.ndarray, order: np.ndarray, pull: np.ndarray) -> tuple[int, float, float]:
    """The column, cut and side whose votes agree most with each row's signed pull."""
    values = np.take_along_axis(x, order, axis=0)
    edges = pull.sum() - 2 * np.cumsum(pull[order], axis=0)
    edges[:-1] *= np.diff(values, axis=0) > 0  # no cut parts equal values
    row, column = np.unravel_index(np.abs(edges).argmax(), edges.shape)
    # Past the last row the stump is a constant, and must stay one for larger values.
    cut = values[row : row + 2, column].mean(dtype=float) if row + 1 < len(x) else np.inf
    return int(column), cut, np.sign(edges[row, column])
