"""Screening for the linear kernel, by an augmented Lagrangian method (Hestenes, 1969).

With the current multipliers v0 and a penalty sigma, let v = clip(v0 + sigma * (s -
X @ w - b), low, high). Semismooth Newton steps find the (w, b) with w = X.T @ v and
sum(v) = 0; then v becomes v0 and sigma grows. Unlike SMO, this is slowed neither by a
large C nor by features in unequal units. `dual` defines the other symbols.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from .._separability.convex_hulls import hulls_touch
from .._utils.arrays import EPS, Array, Rows, dense, squared_norms
from .._utils.cholesky import cholesky_solver
from .._utils.jit import compiled
from .._utils.threads import raise_if_cancelled

# With more features than this, conjugate gradients replace the factorisation.
MOST_FACTORED = 1500


@dataclass(frozen=True)
class Hyperplane:
    coef: Array
    intercept: float
    sigma: float


@dataclass(frozen=True)
class NewtonResult:
    plane: Hyperplane
    n_steps: int
    converged: bool
    unbounded: bool  # a hard margin on classes that overlap


def screen_by_newton(
    X: Rows,
    signs: Array,
    state: Array,
    start: Hyperplane,
    least_shares: Array,
    tol: float,
    max_steps: int,
    stop: Callable[[], bool],
) -> NewtonResult:
    """Improve `state` (r, v, low, high) in place until the margins are within `tol`.

    A row gets only a share of sigma, from `least_shares` up, while its multiplier is
    far below the others.
    """
    r, v, low, high = state
    w, b, sigma = start.coef.copy(), start.intercept, start.sigma
    XT = X.T
    # Beyond this, the rounding error of the scores would show in the multipliers.
    max_sigma = 1e7 * (high - low).mean()
    hard = bool(np.isinf(high).any())
    column_sizes = dense(abs(X).max(axis=0)).ravel() if hard else np.ones(0)
    n_steps, converged, unbounded, restart = 0, False, False, True
    while n_steps < max_steps and not (converged or unbounded):
        raise_if_cancelled()
        n_steps += 1
        if restart:
            shares = np.maximum(least_shares, np.abs(v) / (np.abs(v).max() or 1.0))
            rates = sigma * shares
            t = v + rates * (signs - X @ w - b)
            held = np.minimum(np.maximum(t, low), high)
        before, inside = held, held == t
        dw, db = _direction(
            X[inside], shares[inside], w - XT @ held, -held.sum(), sigma
        )
        u = X @ dw
        u += db
        length = _line_search(t, u, low, high, w.dot(dw), dw.dot(dw), rates)
        w += length * dw
        b += length * db
        held = np.minimum(np.maximum(t, low), high)
        # How far the rows are from their margins, and how far this step moved them.
        error = np.abs((held - v) / rates).max()
        moved = max(length, 1.0) * np.abs(u).max()
        # A full step on which no row changes sides lands on the minimum.
        restart = moved <= max(0.1 * error, 1e-15) or (
            X.shape[1] <= MOST_FACTORED
            and length == 1
            and (held == np.where(inside, t, before)).all()
        )
        if restart:
            v[:] = held
            converged = error <= tol / 4
            unbounded = hard and hulls_touch(X, v, column_sizes)
            if stop():
                break
            if not converged and sigma < max_sigma:
                sigma *= 5
    r[:] = signs - X @ w
    return NewtonResult(Hyperplane(w, b, sigma), n_steps, converged, unbounded)


def _direction(
    X: Rows, shares: Array, gw: Array, gb: float, sigma: float
) -> tuple[Array, float]:
    """Return the Newton step for gradient (gw, gb), given the rows on the margin."""
    m, d = X.shape
    if not m:
        return -gw, -gb / sigma
    # Eliminating the intercept centres the rows.
    total, root = shares.sum(), np.sqrt(shares)
    mean = X.T @ (shares / total)
    if total < m:
        X = sparse.diags_array(root) @ X
    XT = X.T
    rhs = (gb * mean - gw) / sigma
    if (
        2 * m < d <= MOST_FACTORED
        and isinstance(X, np.ndarray)
        and d > 200
        and sigma * squared_norms(X).max() < 1e12
    ):
        # Woodbury's formula needs a factor only as large as the rows are many. It
        # loses the digits of sigma times their products, which repeating restores.
        Z = X - root[:, None] * mean
        gram = Z @ Z.T
        solve = cholesky_solver(gram, 1 / sigma, 8 * EPS * gram.diagonal())
        dw = np.zeros(d)
        for _ in range(3):
            rest = rhs - (Z @ dw) @ Z - dw / sigma
            dw += sigma * (rest - solve(Z @ rest) @ Z)
    elif d <= MOST_FACTORED:
        scatter = dense(XT @ X)
        ridge = 8 * EPS * scatter.diagonal()
        scatter -= total * mean * mean[:, None]
        dw = cholesky_solver(scatter, 1 / sigma, ridge)(rhs)
    else:

        def times(x: Array) -> Array:
            raise_if_cancelled()
            scores = X @ x
            return XT @ (scores - root * (root @ scores / total)) + x / sigma

        # Scaling by the diagonal evens out numeric columns that stand beside words.
        own = np.maximum(squared_norms(XT) - total * mean**2, 0.0) + 1 / sigma
        unit = own**-0.5
        scaled = LinearOperator((d, d), lambda x: unit * times(unit * x), dtype=float)
        dw = unit * cg(scaled, unit * rhs, rtol=0.03, maxiter=300)[0]
    return dw, -gb / (sigma * total) - mean @ dw


@compiled(reorder=True)
def _line_search(
    t: Array,
    u: Array,
    low: Array,
    high: Array,
    slope: float,
    curvature: float,
    rates: Array,
) -> float:
    """Find the root of slope + bend * x - u @ clip(t - x * rates * u, low, high).

    The function rises piecewise linearly, and is negative at 0. On return, t has
    moved to the root.
    """
    x, below, above, scale = 1.0, 0.0, np.inf, 0.0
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
        if abs(value) <= max(1e-3 * x * rate, 1e-15 * scale):
            break
        below, above = (x, above) if value < 0 else (below, x)
        x -= value / rate
        if not below < x < above:
            x = 4 * below if above == np.inf else (below + above) / 2
    for i in range(t.size):
        t[i] -= x * rates[i] * u[i]
    return x
