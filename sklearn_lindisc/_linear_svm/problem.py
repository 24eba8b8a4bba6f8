"""A linear machine's primal problem, and the bound on the distance from its minimum.

Minimise a penalty on w, plus the sum of costs * loss(signs * (X @ w + b)). Any signed
multipliers v that the dual allows give a lower bound. The residuals are
r = signs - X @ w.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._svm.dual_loops import restore_sum
from .._svm.verification import Stop
from .._utils.arrays import Array, Rows, flatten_rows, squared_norms
from .._utils.jit import compiled
from .._utils.row_loops import add_row


class Solution(NamedTuple):
    """A model and its relative duality gap. Crammer-Singer has a row a class."""

    coef: Array
    intercept: Any
    objective: float = np.inf
    gap: float = 1.0
    n_iter: int = 0


class Limits(NamedTuple):
    """When a solver ends. It tells `stop` its gap after each round."""

    tol: float
    max_iter: int
    stop: Stop

    def ends(self, solution: Solution) -> bool:
        spent = solution.n_iter >= self.max_iter
        return solution.gap <= self.tol or spent or self.stop(solution.gap)


class Watch:
    """Keeps the best model, and also ends a solver after some rounds of no progress."""

    def __init__(self, limits: Limits, patience: int = 12) -> None:
        self.limits, self.patience = limits, patience
        self.objective, self.gap, self.n_idle = np.inf, np.inf, 0

    def ends(self, solution: Solution) -> bool:
        lower = solution.objective < self.objective * (1 - 1e-10)
        # Near 1, the gap's progress shows only in what is left of it.
        nearer = solution.gap < 0.7 * self.gap or 1 - solution.gap > 1.5 * (
            1 - self.gap
        )
        self.n_idle = 0 if lower or nearer else self.n_idle + 1
        if lower or solution.gap < self.gap:
            self.best = solution._replace(coef=solution.coef.copy())
        self.objective = min(self.objective, solution.objective)
        self.gap = min(self.gap, solution.gap)
        return self.limits.ends(solution) or self.n_idle >= self.patience


@dataclass
class Design:
    """Rows in float64, with the forms of them that several problems may share."""

    X: Rows

    @cached_property
    def flat(self) -> Any:
        return flatten_rows(self.X)

    @cached_property
    def lengths(self) -> Array:
        """The squared length of each row."""
        _square_rows(self.flat[0], self.flat[1], lengths := np.empty(self.X.shape[0]))
        return lengths

    @cached_property
    def column_squares(self) -> Array:
        """The squared length of each column."""
        return squared_norms(self.X.T)

    @cached_property
    def columns(self) -> Any:
        """The rows of X.T, for compiled loops."""
        XT = self.X.T
        return flatten_rows(XT.copy() if isinstance(XT, np.ndarray) else XT.tocsr())


class Problem:
    """One two-class problem. `state` has r, v and the bounds on v, as in the SVM."""

    def __init__(
        self, design: Design, signs: Array, costs: Array, squared: bool, intercept: bool
    ) -> None:
        self.design, self.X, self.signs, self.costs = design, design.X, signs, costs
        self.squared, self.has_intercept = squared, intercept
        self.state = np.empty((4, signs.size))
        _set_up(signs, costs, squared, self.state)

    def origin(self) -> Solution:
        """Return the best model that has no weights, for the squared hinge."""
        mean = self.signs @ self.costs / self.costs.sum()
        return Solution(np.zeros(self.X.shape[1]), mean * self.has_intercept)

    def better_start(self, start: Solution) -> Solution | None:
        """Return the start, unless its squared hinge loss is above that of `origin`."""
        losses = [
            self.costs @ (1 - self.signs * (self.X @ coef + intercept)).clip(0) ** 2
            for coef, intercept, *_ in (start, self.origin())
        ]
        return start if losses[0] <= losses[1] else None

    def take_model(self, coef: Array, intercept: float) -> None:
        """Set r, and the multipliers that the squared hinge would have there."""
        _take_scores(self.X @ coef, intercept, self.signs, self.costs, self.state)

    def certify(self, coef: Array, intercept: float, n_iter: int) -> Solution:
        """Return a model whose residuals are in `state`, with its gap under L2."""
        terms = self.signs, self.costs, self.state, self.squared, self.has_intercept
        objective, gap = _l2_gap(self.design.flat, terms, coef, intercept)
        return Solution(coef, intercept, objective, relative(gap, objective), n_iter)


def relative(gap: float, objective: float) -> float:
    """Return the gap as a share of the objective, which is never negative."""
    return max(gap, 0.0) / objective if gap < objective else float(objective != 0)


@compiled(reorder=True)
def _square_rows(values: Array, starts: Array, out: Array) -> None:
    """Do as `squared_norms`, without its copy of the entries."""
    for i in range(out.size):
        total = 0.0
        for p in range(starts[i], starts[i + 1]):
            total += values[p] * values[p]
        out[i] = total


@compiled()
def _set_up(signs: Array, costs: Array, squared: bool, state: Array) -> None:
    for i in range(signs.size):
        most = np.inf if squared else costs[i]
        state[0, i], state[1, i] = signs[i], 0.0
        state[2, i], state[3, i] = (0.0, most) if signs[i] > 0 else (-most, 0.0)


@compiled()
def _take_scores(
    scores: Array, intercept: float, signs: Array, costs: Array, state: Array
) -> None:
    r, v, low, high = state[0], state[1], state[2], state[3]
    for i in range(signs.size):
        r[i] = signs[i] - scores[i]
        v[i] = min(max(2 * costs[i] * (r[i] - intercept), low[i]), high[i])


@compiled(reorder=True)
def _l2_gap(rows: Any, terms: Any, w: Array, b: float) -> tuple[float, float]:
    """Return the objective, and the gap as a sum of terms that are never negative."""
    values, starts, columns = rows
    signs, costs, state, squared, has_intercept = terms
    v, summed = state[1].copy(), np.zeros(w.size)
    if has_intercept:
        restore_sum(v, state[2], state[3])
    objective = gap = 0.0
    for i in range(v.size):
        inside, alpha = signs[i] * (state[0, i] - b), abs(v[i])
        loss = costs[i] * max(inside, 0.0) * (inside if squared else 1.0)
        objective += loss
        gap += loss - alpha * inside + squared * alpha * (alpha / (4 * costs[i]))
    for i in range(v.size):
        if v[i] != 0.0:
            add_row(values, columns, starts[i], starts[i + 1], v[i], summed)
    norm = mismatch = 0.0
    for j in range(w.size):
        norm, mismatch = norm + w[j] ** 2, mismatch + (w[j] - summed[j]) ** 2
    return objective + norm / 2, gap + mismatch / 2
