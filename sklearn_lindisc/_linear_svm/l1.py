"""The L1 penalty with the squared hinge, by proximal Newton steps (Yuan et al., 2012).

Each step solves a lasso on the rows inside the margin, over a working set of features.
The dual asks that no entry of X.T @ v exceed 1 in size.
"""

from typing import Any

import numpy as np

from .._svm.dual_loops import restore_sum
from .._utils.arrays import EPS, Array, flatten_rows
from .._utils.cholesky import factor_with_ridge
from .._utils.jit import compiled
from .._utils.row_loops import add_row
from .._utils.threads import raise_if_cancelled
from .lasso import solve_lasso
from .problem import Limits, Problem, Solution, Watch, relative

# A step brings in as many features as there are already, and at least this many.
_LEAST_NEW = 100
# A step divides the violation of its own lasso by this much.
_GAIN = 10
# The least damping after a step that was cut short.
_DAMPING = 1e-5


def solve_l1(problem: Problem, start: Solution | None, limits: Limits) -> Solution:
    """Minimise until `limits` end it, or the progress ends."""
    start = start or problem.origin()
    w, b, state = start.coef.copy(), start.intercept, problem.state
    terms = problem.signs, problem.costs, state, problem.has_intercept
    design, watch, n_iter = problem.design, Watch(limits, 20), 0
    damping, sizes = 0.0, design.column_squares * problem.costs.mean()
    problem.take_model(w, b)
    while True:
        raise_if_cancelled()
        pulls = np.zeros(w.size)
        objective, gap = _l1_gap(design.flat, terms, w, b, pulls)
        if watch.ends(Solution(w, b, objective, relative(gap, objective), n_iter)):
            return watch.best
        chosen = np.flatnonzero((np.abs(pulls) > 1) | (w != 0))
        if chosen.size > (most := 2 * np.count_nonzero(w) + _LEAST_NEW):
            urgency = np.where(w[chosen], np.inf, np.abs(pulls[chosen]))
            chosen = np.sort(chosen[np.argpartition(-urgency, most)[:most]])
        ridge = damping * sizes[chosen]
        new, db = _direction(problem, chosen, w[chosen], ridge, limits.tol)
        length = _move(design.columns, terms, chosen, new, db, w, b)
        b, n_iter = b + length * db, n_iter + 1
        # A step is cut short by the rows that enter the margin, which the lasso does
        # not see. A share of all the rows' curvature then stands in for them.
        damping = damping / 4 if length == 1 else max(2 * damping, _DAMPING / length)


def _direction(
    problem: Problem, chosen: Array, w: Array, ridge: Array, tol: float
) -> tuple[Array, float]:
    """Return the lasso's weights for some features, and its change of intercept."""
    v, has_intercept = problem.state[1], problem.has_intercept
    inside = v.nonzero()[0]
    v, roots = v[inside], np.sqrt(2 * problem.costs[inside])
    total = roots @ roots or 1.0
    if isinstance(problem.X, np.ndarray):
        Z = problem.X[inside]
        Z = Z if chosen.size == Z.shape[1] else Z.take(chosen, axis=1)
        means = (roots**2 @ Z) * (has_intercept / total)
        Z -= means
        pulls = v @ Z
        Z *= roots[:, None]
        Z = _short_columns(Z)
        # They are centred already, so the lasso need not do it.
        columns, centring = flatten_rows(Z), (np.zeros(w.size), np.zeros(Z.shape[1]))
        # Few short columns can be solved well at little cost.
        gain = max(_GAIN, 1e7 / (Z.size + 1) ** 1.5)
    else:
        pulls, means = np.empty((2, chosen.size))
        columns = _take(
            problem.design.columns, chosen, problem.state[1], roots, pulls, means
        )
        means *= has_intercept / total
        pulls -= v.sum() * means
        centring, gain = (means, roots), _GAIN
    new = w.copy()
    solve_lasso(columns, *centring, pulls, ridge, new, 1 / gain, tol / 10)
    return new, v.sum() / total * has_intercept - means @ (new - w)


def _short_columns(Z: Array) -> Array:
    """Return as rows some vectors that have the inner products of Z's columns."""
    if len(Z) <= Z.shape[1] or not Z.size:
        return np.ascontiguousarray(Z.T)
    products = Z.T @ Z
    ridge = np.diag(64 * EPS * products.diagonal() + 1e-300)
    return np.tril(factor_with_ridge(lambda growth: products + growth * ridge))


@compiled(reorder=True)
def _take(
    columns: Any, chosen: Array, v: Array, roots: Array, pulls: Array, sums: Array
) -> Any:
    """Return sparse columns on the rows that have a multiplier, times their `roots`.

    Fill in the products of the columns with v, and with the squared roots.
    """
    values, starts, rows = columns
    places, size = np.empty(v.size, np.uint32), 0
    for i in range(v.size):
        places[i] = size
        size += v[i] != 0.0
    size = 1
    for j in chosen:
        size += np.intp(starts[j + 1] - starts[j])  # type: ignore[assignment]
    kept, where = np.zeros(size), np.zeros(size, np.uint32)
    ends, size = np.zeros(chosen.size + 1, np.uint64), 0
    for k, j in enumerate(chosen):
        first, pull, total = size, 0.0, 0.0
        for p in range(starts[j], starts[j + 1]):
            kept[size], where[size] = values[p], places[rows[p]]
            pull += values[p] * v[rows[p]]
            size += v[rows[p]] != 0.0
        for p in range(first, size):
            kept[p] *= roots[where[p]]
            total += kept[p] * roots[where[p]]
        pulls[k], sums[k], ends[k + 1] = pull, total, size
    return kept, ends, where


@compiled(reorder=True)
def _move(
    columns: Any, terms: Any, chosen: Array, new: Array, db: float, w: Array, b: float
) -> float:
    """Go toward the new weights as long as the objective falls, and update the state.

    Return the share of the way that was gone.
    """
    values, starts, rows = columns
    signs, costs, state, _ = terms
    r, v, u = state[0], state[1], np.zeros(signs.size)
    for k, j in enumerate(chosen):
        if new[k] != w[j]:
            add_row(values, rows, starts[j], starts[j + 1], new[k] - w[j], u)
    x = 1.0
    for _ in range(40):
        change = 0.0
        for k, j in enumerate(chosen):
            change += abs(w[j] + x * (new[k] - w[j])) - abs(w[j])
        for i in range(r.size):
            before = signs[i] * (r[i] - b)
            after = max(before - x * signs[i] * (u[i] + db), 0.0)
            change += costs[i] * (after - max(before, 0.0)) * (after + max(before, 0.0))
        if change <= 0:
            break
        x /= 2
    else:
        x = 1.0  # the change is rounding, and the full step keeps the zeros exact
    for k, j in enumerate(chosen):
        w[j] = new[k] if x == 1 else w[j] + x * (new[k] - w[j])
    for i in range(r.size):
        r[i] -= x * u[i]
        v[i] = 2 * costs[i] * signs[i] * max(signs[i] * (r[i] - b - x * db), 0.0)
    return x


@compiled(reorder=True)
def _l1_gap(rows: Any, terms: Any, w: Array, b: float, pulls: Array) -> Any:
    """Return the objective and the gap, and add X.T @ v to `pulls`."""
    values, starts, columns = rows
    signs, costs, state, has_intercept = terms
    v = state[1].copy()
    if has_intercept:
        restore_sum(v, state[2], state[3])
    objective = alpha_sum = squares = 0.0
    for i in range(v.size):
        objective += costs[i] * max(signs[i] * (state[0, i] - b), 0.0) ** 2
        alpha_sum, squares = alpha_sum + abs(v[i]), squares + v[i] ** 2 / (4 * costs[i])
    for i in range(v.size):
        if v[i] != 0.0:
            add_row(values, columns, starts[i], starts[i + 1], v[i], pulls)
    largest = 1.0
    for j in range(w.size):
        objective, largest = objective + abs(w[j]), max(largest, abs(pulls[j]))
    return objective, objective - (alpha_sum - squares / largest) / largest
