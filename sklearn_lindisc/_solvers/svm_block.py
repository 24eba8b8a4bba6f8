"""Solving the SVM dual over some rows with cvxopt, the other multipliers fixed.

Find the change x that minimises x @ K @ x / 2 - r @ x, keeping sum(x) = 0 and
low <= v + x <= high. The symbols are those of `svm_state`.
"""

from typing import NamedTuple

import numpy as np

from .._numerics.arrays import Array
from .._numerics.curvature import Curvature, Solve
from .._numerics.qp import solve_qp
from .svm_loops import correct_guess

# Guesses of which bounds hold. Each costs one factorisation, where the programme
# with all its bounds costs about twenty.
_GUESSES = 8
# Where the solution is not unique, steps along the flat directions would be rounding
# error divided by zero. Damping stops a residual this far below the tolerance from
# carrying a multiplier across its box.
_DAMPING = 0.1


class Block(NamedTuple):
    """The problem, and a feasible point of it."""

    K: Curvature
    r: Array
    v: Array
    low: Array
    high: Array
    score_size: float  # the scale on which residuals differ near the margin
    least_mass: float  # a low estimate of sum(abs(v)) at the optimum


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
        solution = _solve_on_faces(block, block.v, tol)
        if solution is not None:
            return solution
    inside, guess = _solve_with_bounds(block, tol)
    # Interior points approach the bounds without reaching them.
    exact = _solve_on_faces(block._replace(r=inside.r, v=inside.v), guess, tol)
    if exact is not None:
        return exact._replace(
            change=inside.change + exact.change, n_iter=inside.n_iter + exact.n_iter
        )
    # Failing that, the roomiest multiplier takes up what the others shed.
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


def _solve_with_bounds(block: Block, tol: float) -> tuple[BlockSolution, Array]:
    """Return the interior-point solution, and a copy moved onto its active bounds."""
    K, v, low, high = block.K, block.v, block.low, block.high
    rows = np.arange(v.size)
    unit = float((high - low).mean())
    box = (low - v) / unit, (high - v) / unit
    # A constant added to r changes only the multiplier of the sum.
    r = block.r - np.median(block.r)
    scale = block.score_size
    ratio = unit / scale

    def factor(diagonal: Array) -> Solve:
        solve = K.solver(rows, diagonal / ratio + _DAMPING * tol / unit)
        return lambda b: solve(b) / ratio

    # So small a gap leaves each row with a negligible slack or a negligible multiplier.
    gap = 1e-19 * max(np.abs(v).sum(), block.least_mass) / unit
    qp = solve_qp(lambda x: ratio * K.times(x), factor, -r / scale, 0.0, box, gap)
    solved = np.clip(v + unit * qp.x, low, high)
    # A bound holds where its multiplier outweighs its slack, each on its own scale.
    span = np.minimum(high - low, np.abs(solved).max())
    pressure = qp.bound_multipliers * span
    guess = np.where(pressure[0] > unit * qp.slacks[0], low, solved)
    guess = np.where(pressure[1] > unit * qp.slacks[1], high, guess)
    return _moved_to(block, solved, qp.n_iter), guess


def _solve_on_faces(block: Block, guess: Array, tol: float) -> BlockSolution | None:
    """Hold the multipliers that `guess` has on a bound, and solve for the others.

    Correct the guess from the result, and repeat. Return None if it does not settle.
    """
    K, low, high = block.K, block.low, block.high
    v = guess.copy()
    change = v - block.v
    r = block.r if guess is block.v else block.r - K.times(change)
    is_free = (low < v) & (v < high)
    damping = _DAMPING * tol / np.minimum(high - low, np.abs(v).max() or np.inf)
    for n_iter in range(1, _GUESSES + 1):
        free = is_free.nonzero()[0]
        if free.size:
            step, intercept = _solve_face(K, free, r, -change.sum(), damping[free])
            v += step
            change += step
            r = r - K.times(step)
        elif abs(change.sum()) > 1e-13 * np.abs(v).sum():
            return None
        else:
            step = np.empty_like(v)
            intercept = _middle(r[v < high], r[v > low])
        n_blocked, n_pulled = correct_guess(
            r, v, low, high, intercept, tol, is_free, step
        )
        if not n_blocked + n_pulled:
            return BlockSolution(v, change, r, n_iter)
        if n_blocked > 8 + free.size // 4:
            return None  # so poor a guess will not recover
        change += step
        r = r - K.times(step)
    return None


def _middle(risers: Array, fallers: Array) -> float:
    """Return the intercept that best suits residuals on their bounds."""
    ends = [*np.sort(risers)[-1:], *np.sort(fallers)[:1]]
    return float(np.mean(ends))


def _solve_face(
    K: Curvature, free: Array, r: Array, total: float, damping: Array
) -> tuple[Array, float]:
    step = np.zeros(r.size)

    def times(x: Array) -> Array:
        step[free] = x
        return K.times(step)[free]

    # Without the offset, the solve would be a small difference of large numbers.
    offset = r[free[0]]
    qp = solve_qp(times, lambda _: K.solver(free, damping), offset - r[free], total)
    step[free] = qp.x
    return step, offset + qp.multiplier
