"""Screening for the linear kernel, by an augmented Lagrangian method (Hestenes, 1969).

With the current multipliers v0 and a penalty sigma, let v = clip(v0 + sigma * (s -
X @ w - b), low, high). Semismooth Newton steps find the (w, b) with w = X.T @ v and
sum(v) = 0; then v becomes v0 and sigma grows. Unlike SMO, this is slowed neither by a
large C nor by features in unequal units. `dual` defines the other symbols.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._separability.convex_hulls import hulls_touch
from .._utils.arrays import Array, Rows, dense, squared_norms, with_values
from .._utils.jit import compiled
from .._utils.threads import raise_if_cancelled
from .newton_step import newton_step
from .route import STIFF
from .scale import KernelScale
from .verification import Stop

# A ratio of squares at which a row stands far out; ordinary tails stay below it.
_DWARFS = 1e4


@dataclass(frozen=True)
class Hyperplane:
    coef: Array
    intercept: float | None  # None if there is to be none
    sigma: float


@dataclass(frozen=True)
class NewtonResult:
    plane: Hyperplane
    n_steps: int
    converged: bool
    unbounded: bool  # a hard margin on classes that overlap


def first_sigma(widths: Array, scale: KernelScale) -> float:
    """Return the sigma at which a row that crosses the margin crosses its whole box."""
    # A huge or endless box says nothing of the multipliers' size.
    return min(widths.mean() / 2, STIFF / scale.variance)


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
    # Beyond this, the rounding error of the scores would show in the multipliers.
    max_sigma = 1e7 * (high - low).mean()
    hard = bool(np.isinf(high).any())
    if hard:
        # Far rows must not make the classes' distance look like rounding error.
        damped = sparse.diags_array(np.sqrt(least_shares)) @ X
        column_sizes = dense(abs(damped).max(axis=0)).ravel()
    (rates, t), bounds = np.empty((2, v.size)), np.empty((2, v.size))
    n_steps, converged, unbounded, restart = 0, False, False, True
    while n_steps < max_steps and not (converged or unbounded):
        raise_if_cancelled()
        n_steps += 1
        if restart:
            r[:] = signs - X @ w
            _begin_stage(state, b or 0.0, sigma, least_shares, rates, t, bounds)
        assumed = bounds if restart and n_steps > 1 else state[2:]
        step = newton_step(X, t, rates, assumed, w, b is not None)
        b = None if b is None else b + step.intercept
        error, misled = _review(state, rates, t, assumed)
        restart = not misled and (step.exact or step.moved <= max(0.1 * error, 1e-15))
        if restart:
            np.clip(t, low, high, out=v)
            converged = error <= tol / 4
            unbounded = hard and hulls_touch(X, v, column_sizes)
            if stop(error):
                break
            if not converged and sigma < max_sigma:
                sigma *= 5
    r[:] = signs - X @ w
    return NewtonResult(Hyperplane(w, b, sigma), n_steps, converged, unbounded)


@compiled()
def _begin_stage(
    state: Array,
    b: float,
    sigma: float,
    least_shares: Array,
    rates: Array,
    t: Array,
    bounds: Array,
) -> None:
    """Fill in the last three arguments, for `newton_step`.

    A larger sigma throws many free rows onto their bounds, and they return only a few
    at a step. So a stage's first step has `bounds` in which they stay free.
    """
    r, v, low, high = state[0], state[1], state[2], state[3]
    largest = 0.0
    for i in range(v.size):
        largest = max(largest, abs(v[i]))
    for i in range(v.size):
        rates[i] = sigma * max(least_shares[i], abs(v[i]) / (largest or 1.0))
        t[i] = v[i] + rates[i] * (r[i] - b)
        free = (low[i] < v[i]) & (v[i] < high[i])
        bounds[0, i], bounds[1, i] = (
            -np.inf if free else low[i],
            np.inf if free else high[i],
        )


@compiled()
def _review(state: Array, rates: Array, t: Array, assumed: Array) -> tuple[float, bool]:
    """Return how far rows are from their margins, and if the `assumed` bounds fail."""
    v, low, high = state[1], state[2], state[3]
    error, misled = np.int64(0), False
    for i in range(v.size):
        held = min(max(t[i], low[i]), high[i])
        # Sizes sort as their bits do, and only maxima of integers vectorise.
        error = max(error, np.float64(abs(held - v[i]) / rates[i]).view(np.int64))
        misled |= held != min(max(t[i], assumed[0, i]), assumed[1, i])
    return float(np.int64(error).view(np.float64)), misled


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
