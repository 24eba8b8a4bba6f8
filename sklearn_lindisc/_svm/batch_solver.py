"""The first round of `dual_solver` for many small problems at once.

Alone, each would spend most of its time in Python and in cvxopt's set-up. Here they
are cut from one kernel table and share one block-diagonal programme. The few that do
not pass verification are left to `dual_solver`. The symbols are those of `dual_point`.
"""

import numpy as np

from .._kernels.loops import gather
from .._utils.arrays import EPS, Array
from .._utils.threads import raise_if_cancelled
from .active_set import DAMPING
from .block_diagonal import BlockDiagonal
from .dual_point import EXACT, KernelScale
from .dual_solver import SMALL_TOL, DualSolution, Status, summarise
from .qp import Box, solve_qp
from .smo_loops import smo_steps

# With more free multipliers, LAPACK factors a problem faster on its own.
_MOST_FREE = 200


def solve_batch(
    table: Array, members: Array, sizes: Array, signed_upper: Array, scale: KernelScale
) -> list[DualSolution | None]:
    """Solve the problems that `BlockDiagonal(table, members, sizes)` holds.

    `signed_upper` is s times the bound on alpha. The table is overwritten.
    """
    # As sum(v) = 0, a constant changes nothing except to make the blocks definite.
    table += scale.variance
    K, signs = BlockDiagonal(table, members, sizes), np.sign(signed_upper)
    state = np.array([signs, 0 * signs, signed_upper.clip(max=0), signed_upper.clip(0)])
    r, v, low, high = state
    ends = sizes.cumsum()
    starts = ends - sizes
    lighter = np.minimum(np.add.reduceat(high, starts), -np.add.reduceat(low, starts))
    score_sizes = np.minimum(scale.variance * lighter, 1.0)
    spans = list(zip(starts.tolist(), ends.tolist(), strict=True))
    steps = _screen(K, state, spans, (SMALL_TOL * score_sizes).tolist())
    r -= K.times(v)

    owner = np.repeat(np.arange(sizes.size), sizes)
    tol = np.maximum(EXACT * score_sizes, 8 * EPS)
    is_free = (low < v) & (v < high)
    n_free = np.add.reduceat(is_free, starts, dtype=np.intp)
    change = np.zeros(v.size)
    if (rows := (is_free & (n_free <= _MOST_FREE)[owner]).nonzero()[0]).size:
        damping = (
            DAMPING * tol[owner[rows]] / (high - low)[rows] + 64 * EPS * scale.peak
        )
        change[rows] = _solve_all_free(K, rows, owner, r, damping)
    if not n_free.all():
        _solve_vertices(K, state, owner, starts, n_free == 0, change)
    v += change
    r -= K.times(change)

    # A multiplier that is all but on a bound needs `dual_solver`'s finer judgement.
    rounding = 1e-12 * (high - low)
    strays = (is_free | (change != 0)) & ((v < low + rounding) | (v > high - rounding))
    top, bottom = _extremes(state, starts)
    passed = (top - bottom <= tol) & (n_free <= _MOST_FREE)
    passed &= ~np.logical_or.reduceat(strays, starts)
    return [
        summarise(state[:, a:b].copy(), signs[a:b], Status.OPTIMAL, n + 1)
        if ok
        else None
        for (a, b), n, ok in zip(spans, steps, passed.tolist(), strict=True)
    ]


def _screen(
    K: BlockDiagonal, state: Array, spans: list[tuple[int, int]], tols: list[float]
) -> list[int]:
    places, steps = np.arange(K.members.size), []
    for (a, b), tol in zip(spans, tols, strict=True):
        raise_if_cancelled()
        block, rows = np.empty((b - a, b - a), np.float32), K.members[a:b]
        gather(K.table, rows, rows, block)
        limit = 40 * (b - a + 100)
        steps.append(smo_steps(block, 1.0, state, places[a:b], tol, limit)[0])
    return steps


def _extremes(state: Array, starts: Array) -> tuple[Array, Array]:
    r, v, low, high = state
    return (
        np.maximum.reduceat(np.where(v < high, r, -np.inf), starts),
        np.minimum.reduceat(np.where(v > low, r, np.inf), starts),
    )


def _restricted(K: BlockDiagonal, rows: Array, owner: Array) -> BlockDiagonal:
    counts = np.bincount(owner[rows])
    return BlockDiagonal(K.table, K.members[rows], counts[counts > 0])


def _solve_all_free(
    K: BlockDiagonal, rows: Array, owner: Array, r: Array, damping: Array
) -> Array:
    """Return the change of the free multipliers, with the others held fixed."""
    P = _restricted(K, rows, owner)
    offsets = r[rows[P.sizes.cumsum() - 1]].repeat(P.sizes)
    totals = np.zeros(P.sizes.size)
    return solve_qp(
        P.times, lambda _: P.solver(damping), offsets - r[rows], totals, P.sizes
    ).x


def _solve_vertices(
    K: BlockDiagonal,
    state: Array,
    owner: Array,
    starts: Array,
    chosen: Array,
    change: Array,
) -> None:
    """For problems with no free multiplier, solve over those nearest to being free."""
    r, v, low, high = state
    top, bottom = _extremes(state, starts)
    nearest = r == np.where(v < high, top[owner], bottom[owner])
    rows = (nearest & chosen[owner]).nonzero()[0]
    P, unit = _restricted(K, rows, owner), (high - low)[rows].mean()
    linear = ((top + bottom) / 2)[owner[rows]] - r[rows]
    totals, size = np.zeros(P.sizes.size), np.abs(linear).mean() + EPS
    bounds = Box((low - v)[rows], (high - v)[rows], size, 1e-12 * unit * size)
    x = solve_qp(P.times, P.solver, linear, totals, P.sizes, bounds).x
    # Interior points approach the bounds without reaching them.
    change[rows] = np.where(np.abs(x) < 1e-8 * unit, 0.0, x)
