"""Solving the dual over some rows: a primal-dual active set method around cvxopt.

Find the change x that minimises x @ K @ x / 2 - r @ x, keeping sum(x) = 0 and
low <= v + x <= high. See Hintermueller, Ito and Kunisch (2002), and `dual_point`.
"""

from typing import NamedTuple

import numpy as np

from .._utils.arrays import Array
from .dual_loops import update_active_set
from .hessian import Hessian
from .qp import Box, QPSolution, solve_qp

# Each guess at the active bounds costs one factorisation, and the interior-point
# method about twenty.
_MAX_ACTIVE_SETS = 8
# Where the solution is not unique, steps along the flat directions would be rounding
# error divided by zero. Damping stops a residual this far below the tolerance from
# carrying a multiplier across its box.
DAMPING = 0.1


class Block(NamedTuple):
    """The problem, and a feasible point of it."""

    K: Hessian
    r: Array
    v: Array
    low: Array
    high: Array
    score_size: float  # the scale on which residuals differ near the margin
    least_alpha_sum: float  # a low estimate of sum(abs(v)) at the optimum


class BlockSolution(NamedTuple):
    v: Array  # exactly on the bounds where they hold
    change: Array  # kept apart, since it may be too small to show in `v`
    r: Array
    n_iter: int


def solve_block(block: Block, tol: float, screened: bool) -> BlockSolution:
    """Solve to within `tol`, in the residuals.

    If the block is `screened`, some multipliers are free and the bounds that hold at
    `v` are a good guess. cvxopt then first gets the smaller programme that takes
    those as known.
    """
    if screened:
        solution = _solve_by_active_set(block, block.v, tol)
        if solution is not None:
            return solution
    qp = _solve_with_bounds(block, tol)
    inside = _moved_to(block, np.clip(block.v + qp.x, block.low, block.high), qp.n_iter)
    # Interior points approach the bounds without reaching them.
    guess = _snapped(block, qp, inside.v, np.abs(inside.v).max())
    exact = _solve_by_active_set(block._replace(r=inside.r, v=inside.v), guess, tol)
    if exact is not None:
        return exact._replace(
            change=inside.change + exact.change, n_iter=inside.n_iter + exact.n_iter
        )
    # The solution is nearly degenerate. Round only the clearest multipliers to their
    # bounds, and let the one furthest from its own keep the sum at zero.
    guess = _snapped(block, qp, inside.v, block.least_alpha_sum)
    shed, room = (
        (inside.v - guess).sum(),
        np.minimum(guess - block.low, block.high - guess),
    )
    if room.max() > abs(shed):
        guess[room.argmax()] += shed
        inside = _moved_to(block, guess, inside.n_iter)
    gain = inside.change @ (block.r + inside.r) / 2
    if gain > -tol * np.abs(inside.v).sum():
        return inside
    return _moved_to(block, block.v, inside.n_iter)


def _moved_to(block: Block, v: Array, n_iter: int) -> BlockSolution:
    change = v - block.v
    return BlockSolution(v, change, block.r - block.K.times(change), n_iter)


def _snapped(block: Block, qp: QPSolution, v: Array, size: float) -> Array:
    """Move v onto each bound whose multiplier is larger than its slack / `size`."""
    holds = qp.bound_multipliers * np.minimum(block.high - block.low, size) > qp.slacks
    return np.where(holds[0], block.low, np.where(holds[1], block.high, v))


def _solve_with_bounds(block: Block, tol: float) -> QPSolution:
    K, v, low, high = block.K, block.v, block.low, block.high
    rows = np.arange(v.size)
    damping = DAMPING * tol / (high - low).mean()
    # So small a gap leaves each row with a negligible slack or a negligible multiplier.
    gap = 1e-19 * max(np.abs(v).sum(), block.least_alpha_sum) * block.score_size
    return solve_qp(
        K.times,
        lambda diagonal: K.solver(rows, diagonal + damping),
        # A constant added to r changes only the multiplier of the sum.
        np.median(block.r) - block.r,
        np.zeros(1),
        np.array([v.size]),
        Box(low - v, high - v, block.score_size, gap),
    )


def _solve_by_active_set(
    block: Block, guess: Array, tol: float
) -> BlockSolution | None:
    """Hold the multipliers that `guess` has on a bound, and solve for the others.

    Correct the guess from the result, and repeat. Return None if it does not converge.
    """
    K, low, high = block.K, block.low, block.high
    v = guess.copy()
    change = v - block.v
    r = block.r if guess is block.v else block.r - K.times(change)
    is_free = (low < v) & (v < high)
    damping = DAMPING * tol / np.minimum(high - low, np.abs(v).max() or np.inf)
    for n_iter in range(1, _MAX_ACTIVE_SETS + 1):
        free = is_free.nonzero()[0]
        if free.size:
            step, intercept = _solve_for_free(K, free, r, -change.sum(), damping[free])
            v += step
            change += step
            r = r - K.times(step)
        elif abs(change.sum()) > 1e-13 * np.abs(v).sum():
            return None
        else:
            step = np.empty_like(v)
            intercept = _middle(r[v < high], r[v > low])
        n_clipped, n_freed = update_active_set(
            r, v, low, high, intercept, tol, is_free, step
        )
        if not n_clipped + n_freed:
            return BlockSolution(v, change, r, n_iter)
        if n_clipped > 8 + free.size // 4:
            return None  # so poor a guess will not recover
        change += step
        r = r - K.times(step)
    return None


def _middle(risers: Array, fallers: Array) -> float:
    """Return the intercept that best suits residuals on their bounds."""
    ends = [*np.sort(risers)[-1:], *np.sort(fallers)[:1]]
    return float(np.mean(ends))


def _solve_for_free(
    K: Hessian, free: Array, r: Array, total: float, damping: Array
) -> tuple[Array, float]:
    step = np.zeros(r.size)

    def times(x: Array) -> Array:
        step[free] = x
        return K.times(step)[free]

    # Without the offset, the solve would be a small difference of large numbers.
    offset = r[free[0]]
    qp = solve_qp(
        times,
        lambda _: K.solver(free, damping),
        offset - r[free],
        np.array([total]),
        np.array([free.size]),
    )
    step[free] = qp.x
    return step, offset + qp.multipliers[0]
