"""One semismooth Newton step on the weights and intercept of a linear machine.

Each row has a value t that falls at its own *rate* as its score rises, and the
multiplier v = clip(t, low, high). The steps solve w = X.T @ v and sum(v) = 0. That is
the minimum for the squared hinge, and one stage of `newton` for the hinge.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from .._kernels.loops import dot
from .._utils.arrays import EPS, Array, Rows, dense, squared_norms
from .._utils.cholesky import cholesky_solver
from .._utils.jit import compiled
from .._utils.threads import raise_if_cancelled, sum_over_tiles

# With more features than this, conjugate gradients replace the factorisation.
MOST_FACTORED = 1500
# Up to this many dense features, one compiled call is faster than NumPy and LAPACK.
_NARROW = 128


class Step(NamedTuple):
    intercept: float  # its change
    moved: float  # the largest change of a score, had the step been at least full
    exact: bool  # whether it has landed on the solution


def newton_step(
    X: Rows, t: Array, rates: Array, bounds: Array, w: Array, has_intercept: bool
) -> Step:
    """Improve w in place, and t with it. `bounds` has the lines low and high."""
    d = X.shape[1]
    if d <= _NARROW and isinstance(X, np.ndarray) and X.flags.c_contiguous:
        return Step(*_narrow_step(X, t, rates, bounds, w, has_intercept))
    held = np.minimum(np.maximum(t, bounds[0]), bounds[1])
    inside, sigma = held == t, float(rates.max())
    gradient = w - held @ X, -held.sum()
    part = X if inside.all() else X[inside]
    dw, db = _direction(part, rates[inside] / sigma, *gradient, sigma, has_intercept)
    step = Step(*line_search(t, X @ dw + db, rates, bounds, w, dw, db))
    return step._replace(exact=step.exact and d <= MOST_FACTORED)


@compiled(reorder=True)
def _narrow_step(
    X: Array, t: Array, rates: Array, bounds: Array, w: Array, has_intercept: bool
) -> Any:
    n, d = X.shape
    held, inside = np.empty(n), np.empty(n + 1, np.intp)
    m, total, excess, sigma = 0, 0.0, 0.0, 0.0
    for i in range(n):
        held[i], inside[m] = min(max(t[i], bounds[0, i]), bounds[1, i]), i
        m += held[i] == t[i]
        excess, sigma = excess + held[i], max(sigma, rates[i])
    dw, mean = np.dot(held, X), np.zeros(d)
    for i in inside[:m]:
        total += rates[i]
        for j in range(d):
            mean[j] += rates[i] * X[i, j]
    for j in range(d):
        # Eliminating the intercept centres the rows.
        mean[j] = mean[j] / total if m and has_intercept else 0.0
        dw[j] -= w[j] + excess * mean[j]
    hessian, ridge, tile = np.zeros((d, d)), np.empty(d), np.empty((min(m, 256), d))
    for first in range(0, m, 256):
        rows = tile[: min(m - first, 256)]
        for k in range(len(rows)):
            i = inside[first + k]
            root = np.sqrt(rates[i])
            for j in range(d):
                rows[k, j] = root * (X[i, j] - mean[j])
        product = np.dot(rows.T, rows)
        for j in range(d):
            for k in range(j + 1):
                hessian[j, k] += product[j, k]
    # The ridge covers the rounding of the rows, from before they were centred.
    for j in range(d):
        ridge[j] = 1 + 8 * EPS * (hessian[j, j] + total * mean[j] ** 2)
    _solve(hessian, ridge, dw)
    db = (excess / (total or sigma) - dot(mean, dw)) * has_intercept
    u = np.dot(X, dw)
    for i in range(n):
        u[i] += db
    return line_search(t, u, rates, bounds, w, dw, db)


@compiled(reorder=True)
def _solve(A: Array, ridge: Array, b: Array) -> None:
    """Overwrite b with the solution for the lower triangle A, plus a diagonal."""
    for j in range(b.size):
        line = A[j]
        for k in range(j):
            line[k] = (line[k] - dot(line[:k], A[k])) / A[k, k]
        line[j] = np.sqrt(max(line[j] + ridge[j] - dot(line[:j], line), ridge[j]))
        b[j] = (b[j] - dot(line[:j], b)) / line[j]
    for j in range(b.size - 1, -1, -1):
        b[j] /= A[j, j]
        for k in range(j):
            b[k] -= b[j] * A[j, k]


def _direction(
    X: Rows, shares: Array, gw: Array, gb: float, sigma: float, has_intercept: bool
) -> tuple[Array, float]:
    """Return the Newton step for gradient (gw, gb), given the rows on the margin."""
    m, d = X.shape
    if not m:
        return -gw, -gb / sigma * has_intercept
    # Eliminating the intercept centres the rows.
    total, root = shares.sum(), np.sqrt(shares)
    mean = X.T @ (shares * (has_intercept / total))
    rhs = (gb * mean - gw) / sigma
    if total < m:
        X = sparse.diags_array(root) @ X
    if d > MOST_FACTORED:
        dw = _by_conjugate_gradients(X, root, mean, sigma, rhs)
    elif _few_rows(X, sigma):
        dw = _by_woodbury(X - root[:, None] * mean, sigma, rhs)
    else:
        scatter = _scatter(X)
        ridge = 8 * EPS * scatter.diagonal()
        scatter -= total * mean * mean[:, None]
        dw = cholesky_solver(scatter, 1 / sigma, ridge)(rhs)
    return dw, -gb / (sigma * total) * has_intercept - mean @ dw


def _scatter(X: Rows) -> Array:
    m, d = X.shape
    # Threads pay once the product takes a few milliseconds.
    if m * d * d < 5e7 or not isinstance(X, np.ndarray):
        return dense(X.T @ X)
    return sum_over_tiles(lambda rows: (X[rows].T @ X[rows],), m, m, threaded=True)[0]


def _few_rows(X: Rows, sigma: float) -> bool:
    """Whether a factor as large as the rows are many is cheaper, and exact enough."""
    m, d = X.shape
    # Below 200 features the calls cost more than the factor.
    if d < 200 or m > 0.9 * d or not isinstance(X, np.ndarray):
        return False
    return bool(sigma * squared_norms(X).max() < 1e12)


def _by_woodbury(Z: Array, sigma: float, rhs: Array) -> Array:
    """Solve (Z.T @ Z + 1 / sigma) @ dw = rhs in the space of Z's rows."""
    gram, dw = _scatter(Z.T), np.zeros(rhs.size)
    solve = cholesky_solver(gram, 1 / sigma, 8 * EPS * gram.diagonal())
    # The formula loses the digits of sigma times a product, which repeating restores.
    for _ in range(3):
        rest = rhs - (Z @ dw) @ Z - dw / sigma
        dw += sigma * (rest - solve(Z @ rest) @ Z)
    return dw


def _by_conjugate_gradients(
    X: Rows, root: Array, mean: Array, sigma: float, rhs: Array
) -> Array:
    """Solve roughly, for rows that have been multiplied by `root` but not centred."""
    XT, total = X.T, root @ root
    diagonal = np.maximum(squared_norms(XT) - total * mean**2, 0.0) + 1 / sigma

    def times(x: Array) -> Array:
        return XT @ (X @ x - root * (mean @ x)) + x / sigma

    return solve_roughly(times, diagonal, rhs)


def solve_roughly(
    times: Callable[[Array], Array], diagonal: Array, rhs: Array
) -> Array:
    """Return a Newton step by conjugate gradients, given products with the Hessian."""
    # Scaling by the diagonal evens out numeric columns that stand beside words.
    unit = diagonal**-0.5

    def scaled(x: Array) -> Array:
        raise_if_cancelled()
        return unit * times(unit * x)

    operator = LinearOperator((rhs.size, rhs.size), scaled, dtype=float)
    return unit * cg(operator, unit * rhs, rtol=0.03, maxiter=300)[0]


@compiled(reorder=True)
def line_search(
    t: Array, u: Array, rates: Array, bounds: Array, w: Array, dw: Array, db: float
) -> tuple[float, float, bool]:
    """Take the best multiple of a step that changes the scores by u; return a `Step`.

    That is the root of (w + x * dw) @ dw - u @ clip(t - x * rates * u), which rises
    piecewise linearly in x, and is negative at 0.
    """
    low, high, slope, curvature = bounds[0], bounds[1], dot(w, dw), dot(dw, dw)
    x, below, above, first = 1.0, 0.0, np.inf, slope
    for i in range(t.size):
        held = t[i] if t[i] > low[i] else low[i]
        first -= (held if held < high[i] else high[i]) * u[i]
    for _ in range(60):
        clipped_sum = free_squares = scale = 0.0
        for i in range(t.size):
            moved = t[i] - x * rates[i] * u[i]
            held = moved if moved > low[i] else low[i]
            held = held if held < high[i] else high[i]
            clipped_sum += held * u[i]
            scale += abs(held * u[i])
            free_squares += rates[i] * u[i] * u[i] if held == moved else 0.0
        value = slope + curvature * x - clipped_sum
        rate = curvature + free_squares
        # A far row makes the function so steep that x may be close, and yet far worse.
        if abs(value) <= max(min(1e-3 * x * rate, abs(first) / 10), 1e-15 * scale):
            break
        below, above = (x, above) if value < 0 else (below, x)
        x -= value / rate
        if not below < x < above:
            x = 4 * below if above == np.inf else (below + above) / 2
    n_crossed, largest = 0, np.int64(0)
    for i in range(t.size):
        moved = t[i] - x * rates[i] * u[i]
        n_crossed += ((t[i] < low[i]) != (moved < low[i])) | (
            (t[i] > high[i]) != (moved > high[i])
        )
        # Sizes sort as their bits do, and only maxima of integers vectorise.
        t[i], largest = moved, max(largest, np.float64(abs(u[i])).view(np.int64))
    for j in range(w.size):
        w[j] += x * dw[j]
    # A full step on which no row changes sides lands on the minimum.
    reach = max(x, 1.0) * np.int64(largest).view(np.float64)
    return x * db, reach, x == 1 and not n_crossed
