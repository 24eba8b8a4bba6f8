"""Solving the SVM dual over some rows with cvxopt, the other multipliers fixed.

Find the change x that minimises x @ K @ x / 2 - r @ x, keeping sum(x) = 0 and
low <= v + x <= high. The symbols are those of `svm_dual`.
"""

from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import Array
from .._numerics.curvature import Curvature
from .._numerics.qp import solve_qp

# Guesses of which bounds hold. Each costs one factorisation, where the programme
# with all its bounds costs about twenty.
_GUESSES = 8


@dataclass(frozen=True)
class Block:
    """The problem, and a feasible point of it."""

    K: Curvature
    r: Array
    v: Array
    low: Array
    high: Array


@dataclass(frozen=True)
class BlockSolution:
    v: Array  # exactly on the bounds where they hold
    change: Array  # kept apart, since it may be too small to show in `v`
    n_iter: int


def solve_block(block: Block, tol: float, screened: bool) -> BlockSolution:
    """Solve to within `tol`, in the residuals.

    If the block is `screened`, the bounds that hold at `v` are a good guess, and
    cvxopt first gets the smaller programme that takes them as known.
    """
    if screened and ((block.low < block.v) & (block.v < block.high)).any():
        solution = _solve_on_faces(block, block.v, tol)
        if solution is not None:
            return solution
    inside, guess = _solve_with_bounds(block)
    pull = block.K.times(inside.change)
    moved = Block(block.K, block.r - pull, inside.v, block.low, block.high)
    # Interior points approach the bounds without reaching them.
    if (exact := _solve_on_faces(moved, guess, tol)) is not None:
        n_iter = inside.n_iter + exact.n_iter
        return BlockSolution(exact.v, inside.change + exact.change, n_iter)
    if inside.change @ (block.r - pull / 2) > 0:
        return inside
    return BlockSolution(block.v, np.zeros_like(block.v), inside.n_iter)


def _solve_with_bounds(block: Block) -> tuple[BlockSolution, Array]:
    """Return the interior-point solution, and a copy moved onto its active bounds."""
    K, v, low, high = block.K, block.v, block.low, block.high
    rows = np.arange(v.size)
    unit = float((high - low).mean())
    box = (low - v) / unit, (high - v) / unit
    # A constant added to r changes only the multiplier of the sum.
    r = block.r - np.median(block.r)
    size = float(np.abs(r).max()) + unit * float(np.abs(K.times(box[1])).max())
    scale = min(size, 1.0) or 1.0
    ratio = unit / scale

    def factor(diagonal: Array):  # type: ignore[no-untyped-def]
        solve = K.solver(rows, diagonal / ratio)
        return lambda b: solve(b) / ratio

    gap = 1e-11 * max(np.abs(v).sum() / unit, 1e-9)
    qp = solve_qp(lambda x: ratio * K.times(x), factor, -r / scale, 0.0, box, gap)
    x = np.clip(qp.x, *box)
    solved = np.clip(v + unit * x, low, high)
    # A bound holds where its multiplier outweighs its slack, each on its own scale.
    span = np.minimum(high - low, np.abs(solved).max())
    pressure = qp.bound_multipliers * span
    guess = np.where(pressure[0] > solved - low, low, solved)
    guess = np.where(pressure[1] > high - solved, high, guess)
    return BlockSolution(solved, unit * x, qp.n_iter), guess


def _solve_on_faces(block: Block, guess: Array, tol: float) -> BlockSolution | None:
    """Hold the multipliers that `guess` has on a bound, and solve for the others.

    Correct the guess from the result, and repeat. Return None if it does not settle.
    """
    K, low, high = block.K, block.low, block.high
    v = guess.copy()
    change = v - block.v
    r = block.r - K.times(change) if change.any() else block.r
    is_free = (low < v) & (v < high)
    # Closer to a bound than this is rounding error, and would pin the intercept.
    hair = 1e-13 * np.minimum(high - low, np.abs(v).max())
    for n_iter in range(1, _GUESSES + 1):
        free = is_free.nonzero()[0]
        if free.size:
            step, intercept = _solve_face(K, free, r, -change.sum())
            v += step
            change += step
            r = r - K.times(step)
        else:
            if abs(change.sum()) > hair.sum():
                return None
            top, bottom = r[v < high].max(initial=-np.inf), r[v > low].min(initial=np.inf)
            intercept = float(np.clip(r.mean(), min(top, bottom), max(top, bottom)))
        excess = r - intercept
        blocked = is_free & ((v < low + hair) | (v > high - hair))
        pulled = ((excess > tol / 2) & (v < high)) | ((excess < -tol / 2) & (v > low))
        if blocked.any():
            step = np.where(blocked, np.where(v < low + hair, low, high) - v, 0.0)
            v = np.where(blocked, np.where(v < low + hair, low, high), v)
            change += step
            r = r - K.times(step)
        elif not pulled.any():
            return BlockSolution(v, change, n_iter)
        is_free = (is_free | pulled) & ~blocked
        if blocked.sum() > 8 + free.size // 4:
            return None  # so poor a guess will not recover
    return None


def _solve_face(K: Curvature, free: Array, r: Array, total: float) -> tuple[Array, float]:
    step = np.zeros(r.size)

    def times(x: Array) -> Array:
        step[free] = x
        return K.times(step)[free]

    # Without the offset, the solve would be a small difference of large numbers.
    offset = r[free[0]]
    qp = solve_qp(times, lambda d: K.solver(free, d), offset - r[free], total)
    step[free] = qp.x
    return step, offset + qp.multiplier
