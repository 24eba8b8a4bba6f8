"""Many small problems, solved side by side.

Alone, each would spend most of its time in Python and in cvxopt's set-up, holding the
GIL. Here compiled loops go from one problem to the next, and all share one programme.
The steps are those of `solver`, which takes over any problem that is not finished.
"""

from typing import Any

import numpy as np
from scipy import sparse

from .._kernels.links import IDENTITY, TABLE, apply_link
from .._kernels.loops import gather
from .._kernels.panels import add_products
from .._utils.arrays import Array, FlatRows, Rows
from .._utils.jit import compiled
from .._utils.threads import raise_if_cancelled
from .block_diagonal import BlockDiagonal, pack, triangle
from .dual import Dual
from .dual_loops import DOUBT
from .hessian import Hessian
from .row_cache import KernelSource
from .scale import KernelScale
from .smo_loops import cache_entries, screen_problems
from .solver import (
    ACCEPTED,
    SMALL_TOLERANCE,
    exact_violation,
    solve_rows_in_doubt,
)
from .verification import EXACT_GAP, Solutions, Status, summarise, verify

# With more rows in doubt, a problem may be better off with another kind of Hessian.
_MOST_IN_DOUBT = 1000
# The second round is for the few solutions that are degenerate.
_ROUNDS = 2


class BatchDual(Dual):
    """Problems whose rows are the `members` of one set of points.

    For the linear kernel, `features` are the rows behind the points.
    """

    def __init__(
        self,
        source: KernelSource,
        members: Array,
        signs: Array,
        ends: Array,
        scale: KernelScale,
        error_factors: Array,
        features: Rows | None,
    ) -> None:
        super().__init__(signs, ends, scale)
        self.source, self.members, self.features = source, members, features
        self.error_factors = error_factors

    def screen(self, tols: Array) -> Array:
        """Screen each problem by SMO. Return its steps, negated if it stalled."""
        steps, done = np.zeros(tols.size, np.intp), 0
        space = np.empty(cache_entries(int(self.sizes.max())), np.float32)
        while done < tols.size:
            raise_if_cancelled()
            done = screen_problems(
                self.source,
                self.members,
                self.ends,
                self.state,
                tols,
                space,
                steps,
                done,
            )
        return steps

    def at_ceiling(self) -> Array:
        """Mark the problems in which a multiplier is held below its own bound."""
        width = self.high - self.low
        held = (width < self.upper) & (np.abs(self.v) >= width)
        return np.logical_or.reduceat(held, self.ends[:-1])

    def restrict(self, rows: Array, sizes: Array) -> Hessian:
        packed = np.empty(triangle(sizes).sum())
        _fill_blocks(self.source, self.members[rows], sizes[sizes > 0], packed)
        K = BlockDiagonal(packed, sizes[sizes > 0], self.scale)
        # These rows' own part of their scores needs no further kernel values.
        own, self.v[rows] = self.v[rows], 0.0
        self._make_exact(rows, sizes)
        self.v[rows] = own
        self.restricted = rows, sizes, K, self.r[rows]
        self.r[rows] -= K.times(own)
        return K

    def refresh(self) -> None:
        rows, sizes, K, others = self.restricted
        self.r[rows] = others - K.times(self.v[rows])
        rest = (sizes > 0).repeat(self.sizes)
        rest[rows] = False
        self._make_exact(rest.nonzero()[0], (self.sizes - sizes) * (sizes > 0))
        del self.restricted

    def _make_exact(self, rows: Array, sizes: Array) -> None:
        _residuals(
            self.source, self.members, self.ends, self.signs, rows, sizes, self.state
        )

    def weights(self) -> tuple[Rows, float, float] | None:
        if self.features is None:
            return None
        shape = self.sizes.size, self.features.shape[0]
        multipliers = sparse.csr_array((self.v, self.members, self.ends), shape)
        weights = multipliers @ self.features
        if sparse.issparse(weights):
            weights.sort_indices()
        return weights, 0.0, 0.0


def screen_batch(dual: BatchDual, C: Array, tol: float) -> Solutions:
    """Return each problem as screening leaves it; STALLED if that misses `tol`."""
    steps = dual.screen(tol * dual.score_sizes)
    status = np.where(
        (steps < 0) | dual.at_ceiling(), Status.STALLED.value, Status.OPTIMAL.value
    )
    return summarise(dual, verify(dual), status, np.abs(steps), C)


def solve_batch(dual: BatchDual, C: Array, memory: float) -> Solutions:
    """Return each problem's solution as far as it got; STALLED if it is not exact."""
    rough = SMALL_TOLERANCE * dual.score_sizes
    steps, exact = dual.screen(rough), exact_violation(dual)
    n_iter, finished, hopeful = np.abs(steps), np.zeros(steps.size, bool), steps >= 0
    hopeful, verdict = hopeful & ~dual.at_ceiling(), None

    def choose(state: Array, rows: Array, sizes: Array) -> tuple[Array, Array]:
        kept = sizes <= _MOST_IN_DOUBT
        kept &= (12 * sizes**2 * kept).cumsum() <= memory
        return rows[kept.repeat(sizes)], sizes * kept

    for count in range(_ROUNDS):
        margins = DOUBT * rough * hopeful
        _, sizes, taken = solve_rows_in_doubt(
            dual, margins, choose, exact, thorough=count > 0
        )
        if not taken:
            break
        hopeful = sizes > 0
        n_iter += hopeful * taken
        dual.refresh()
        verdict = verify(dual)
        finished |= hopeful & (verdict.violation <= exact * ACCEPTED**count)
        if not (hopeful := hopeful & ~finished).any():
            break
    status = np.full(steps.size, Status.OPTIMAL.value)
    solutions = summarise(dual, verdict or verify(dual), status, n_iter, C)
    status[~(finished & (solutions.gap <= EXACT_GAP))] = Status.STALLED.value
    return solutions


@compiled()
def _take(source: Any, members: Array, as_partners: bool) -> Array:
    points, order = source.points, source.order
    out = np.empty((members.size, order.size))
    for k, member in enumerate(members):
        row, point = out[k], points[member]
        for f in range(order.size):
            row[f] = point[f]
        # Partners differ from points in their last two entries at most.
        for f in range(max(order.size - 2, 0), order.size * as_partners):
            row[f] = point[order[f]]
    return out


@compiled()
def _flat(points: Array) -> FlatRows:
    starts = np.empty(len(points) + 1, np.uint64)
    for i in range(starts.size):
        starts[i] = i * points.shape[1]
    return points.reshape(-1), starts, np.empty(0, np.uint32)


@compiled(reorder=True)
def _residuals(
    source: Any,
    members: Array,
    ends: Array,
    signs: Array,
    rows: Array,
    sizes: Array,
    state: Array,
) -> None:
    """Compute the residuals of some rows, `sizes[k]` of them from problem k."""
    table, link, done = source.points, source.link, 0
    for k, size in enumerate(sizes):
        if not size:
            continue
        support = np.empty(ends[k + 1] - ends[k], np.intp)
        v, count = np.empty(support.size), 0
        for i in range(ends[k], ends[k + 1]):
            support[count], v[count] = members[i], state[1, i]
            count += state[1, i] != 0.0
        own, scores = np.empty(size, np.intp), np.zeros(size)
        for i in range(size):
            own[i] = members[rows[done + i]]
        if link == TABLE:
            for i in range(size):
                for j in range(count):
                    scores[i] += table[own[i], np.uintp(support[j])] * v[j]
        elif count:
            partners = _take(source, support[:count], True)
            if link == IDENTITY:  # the support vectors add up to one
                weights = np.zeros((1, partners.shape[1]))
                for j in range(count):
                    for f in range(weights.size):
                        weights[0, f] += v[j] * partners[j, f]
                partners, v[0] = weights, 1.0
            rows_of = _flat(_take(source, own, False)), _flat(partners)
            coef, sums = v.reshape(-1, 1), scores.reshape(-1, 1)
            add_products(rows_of[0], rows_of[1], partners.shape[1], link, coef, sums)
        for i in range(size):
            state[0, rows[done + i]] = signs[rows[done + i]] - scores[i]
        done += size


@compiled()
def link_arguments(source: Any, rows: Array, columns: Array) -> Array:
    """Return the kernel between two sets of points, before its link is applied."""
    block = np.empty((rows.size, columns.size))
    if source.link == TABLE:
        gather(source.points, rows, columns, block)
    else:
        np.dot(_take(source, rows, False), _take(source, columns, True).T, block)
    return block


@compiled()
def _fill_blocks(source: Any, members: Array, sizes: Array, packed: Array) -> None:
    """Write the kernel among each run of `members` as `BlockDiagonal` keeps it."""
    row = entry = 0
    for n in sizes:
        own = members[row : row + n]
        triangle = packed[entry : entry + n * (n + 1) // 2]
        pack(link_arguments(source, own, own), 0, triangle)
        apply_link(triangle, source.link)
        row += n
        entry += triangle.size
