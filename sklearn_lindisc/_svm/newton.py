"""Screening for the linear kernel, by an augmented Lagrangian method (Hestenes, 1969).

With the current multipliers v0 and a penalty sigma, let v = clip(v0 + sigma * (s -
X @ w - b), low, high). Semismooth Newton steps find the (w, b) with w = X.T @ v and
sum(v) = 0; then v becomes v0 and sigma grows. Unlike SMO, this is slowed neither by a
large C nor by features in unequal units. `dual` defines the other symbols.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from .._separability.convex_hulls import hulls_touch
from .._utils.arrays import EPS, Array, Rows, dense, squared_norms, with_values
from .._utils.cholesky import cholesky_solver
from .._utils.jit import compiled
from .._utils.threads import raise_if_cancelled, sum_over_tiles
from .scale import KernelScale
from .verification import Stop

# With more features than this, conjugate gradients replace the factorisation.
MOST_FACTORED = 1500
# A ratio of squares at which a row stands far out; ordinary tails stay below it.
_DWARFS = 1e4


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
    stop: Stop,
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
    if hard:
        # Far rows must not make the classes' distance look like rounding error.
        damped = sparse.diags_array(np.sqrt(least_shares)) @ X
        column_sizes = dense(abs(damped).max(axis=0)).ravel()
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
            if stop(error):
                break
            if not converged and sigma < max_sigma:
                sigma *= 5
    r[:] = signs - X @ w
    return NewtonResult(Hyperplane(w, b, sigma), n_steps, converged, unbounded)


def lone_row_shares(X: Rows, scale: KernelScale) -> Array:
    """Return 1 for each row, or less if in some column it dwarfs all the others.

    Nothing can cancel such a row, so its multiplier is tiny. The usual sigma would
    drown that in rounding.
    """
    shares = np.ones(X.shape[0])
    if scale.peak > _DWARFS * scale.magnitude:
        far = np.flatnonzero(squared_norms(X) > _DWARFS * scale.magnitude)
        squares = sparse.csr_array(X[far]) ** 2
        others = (squared_norms(X.T)[squares.indices] - squares.data).clip(0)
        excess = with_values(squares, squares.data / (others + scale.magnitude))
        shares[far] /= np.maximum(excess.sum(axis=1) / _DWARFS, 1.0)
    return shares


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
    return dw, -gb / (sigma * total) - mean @ dw


def _scatter(X: Rows) -> Array:
    m, d = X.shape
    # Threads pay once the product takes a few milliseconds.
    if m * d * d < 2e8 or not isinstance(X, np.ndarray):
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
    gram, dw = Z @ Z.T, np.zeros(rhs.size)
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
    # Scaling by the diagonal evens out numeric columns that stand beside words.
    unit = (np.maximum(squared_norms(XT) - total * mean**2, 0.0) + 1 / sigma) ** -0.5

    def times(x: Array) -> Array:
        raise_if_cancelled()
        scores = X @ (x := unit * x)
        return unit * (XT @ (scores - root * (root @ scores / total)) + x / sigma)

    scaled = LinearOperator((rhs.size, rhs.size), times, dtype=float)
    return unit * cg(scaled, unit * rhs, rtol=0.03, maxiter=300)[0]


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
