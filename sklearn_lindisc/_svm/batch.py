"""Many small problems, solved side by side.

Alone, each would spend most of its time in Python and in cvxopt's set-up, holding the
GIL. Here compiled loops go from one problem to the next, and all share one programme.
The steps are those of `solver`, which takes over any problem that is not finished.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse

from .._kernels.links import IDENTITY, TABLE, apply_link
from .._kernels.loops import gather_rows
from .._kernels.panels import add_products
from .._utils.arrays import Array, FlatRows, Rows
from .._utils.jit import compiled
from .._utils.parts import run_in_parts
from .._utils.threads import helpers
from .block_diagonal import BlockDiagonal, block_starts, pack
from .dual import Dual
from .dual_loops import DOUBT
from .hessian import Hessian
from .row_cache import KernelSource
from .scale import KernelScale
from .smo_loops import screen_problems
from .solver import SMALL_TOLERANCE, exact_violation, solve_rows_in_doubt
from .verification import Solutions, Status, summarise, verify

# With more rows in doubt, a problem may be better off with another kind of Hessian.
_MOST_IN_DOUBT = 1000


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
        # Screening takes about this long, and so does computing all the residuals.
        self._microseconds = float(self.sizes @ (self.sizes + 300)) / 3e3

    @contextmanager
    def part(self, chosen: Array) -> Iterator["BatchDual"]:
        """Yield the marked problems as a batch, and keep the point that it reaches."""
        rows = chosen.repeat(self.sizes).nonzero()[0]
        part = BatchDual(
            self.source,
            self.members[rows],
            self.signs[rows],
            np.concatenate([[0], self.sizes[chosen].cumsum()]),
            self.scale,
            self.error_factors.take(rows, 1),
            self.features,
        )
        part.upper, part.score_sizes = self.upper[rows], self.score_sizes[chosen]
        part.state[:] = self.state[:, rows]
        yield part
        self.state[:, rows] = part.state

    def screen(self, tols: Array) -> Array:
        """Screen each problem by SMO. Return its steps, negated if it stalled."""
        board = helpers(self._microseconds * (tols.size > 1))
        return screen_problems(
            board, self.source, self.members, self.ends, self.state, tols
        )

    def at_ceiling(self) -> Array:
        """Mark the problems in which a multiplier is held below its own bound."""
        width = self.high - self.low
        held = (width < self.upper) & (np.abs(self.v) >= width)
        return np.logical_or.reduceat(held, self.ends[:-1])

    def restrict(self, rows: Array, sizes: Array) -> Hessian:
        used = sizes[sizes > 0]
        starts = block_starts(used)
        packed = np.empty(starts[-1, 1])
        arguments = self.source, self.members[rows], starts, packed
        run_in_parts(helpers(packed.size / 300), used.size, _fill_blocks, *arguments)
        K = BlockDiagonal(packed, starts, self.scale)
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
        problems = self.source, self.members, self.ends, self.signs, self.state
        board = helpers(self._microseconds * rows.size / self.v.size)
        row_ends = np.concatenate([[0], sizes.cumsum()])
        run_in_parts(board, sizes.size, _residuals, board, problems, rows, row_ends)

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
    steps = dual.screen(SMALL_TOLERANCE * dual.score_sizes)
    hopeful = (steps >= 0) & ~dual.at_ceiling()
    solutions, again = _solve_round(dual, hopeful, C, memory, thorough=False)
    solutions.n_iter[:] += np.abs(steps)
    # The second round is for the few solutions that are degenerate.
    if again.any():
        with dual.part(again) as part:
            later, _ = _solve_round(part, True, C[again], memory, thorough=True)
        solutions.update(again, later)
    return solutions


def _solve_round(
    dual: BatchDual, hopeful: Array | bool, C: Array, memory: float, thorough: bool
) -> tuple[Solutions, Array]:
    """Solve and verify. Also mark the problems that cvxopt took but did not finish."""

    def choose(state: Array, rows: Array, sizes: Array) -> tuple[Array, Array]:
        kept = sizes <= _MOST_IN_DOUBT
        kept &= (12 * sizes**2 * kept).cumsum() <= memory
        return rows[kept.repeat(sizes)], sizes * kept

    margins = DOUBT * SMALL_TOLERANCE * dual.score_sizes * hopeful
    exact = exact_violation(dual)
    _, sizes, n_iter = solve_rows_in_doubt(
        dual, margins, choose, exact, thorough=thorough
    )
    if (taken := (sizes > 0) & (n_iter > 0)).any():
        dual.refresh()
    status = np.full(C.size, Status.OPTIMAL.value)
    solutions = summarise(dual, verify(dual), status, taken * n_iter, C)
    finished = taken & solutions.are_exact(exact)
    status[~finished] = Status.STALLED.value
    return solutions, taken & ~finished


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
def _flat(points: Array, rows: Array) -> FlatRows:
    """Return some points where they lie. Only as a list must they be consecutive."""
    starts = np.empty(rows.size + 1, np.uint64)
    for i, row in enumerate(rows):
        starts[i], starts[i + 1] = row * points.shape[1], (row + 1) * points.shape[1]
    return points.reshape(-1), starts, np.empty(0, np.uint32)


@compiled(reorder=True)
def _residuals(
    first: int, last: int, board: Array, problems: Any, rows: Array, row_ends: Array
) -> None:
    """Compute the residuals of some rows, which end at `row_ends` for each problem."""
    source, members, ends, signs, state = problems
    table, link = source.points, source.link
    for k in range(first, last):
        done, size = row_ends[k], row_ends[k + 1] - row_ends[k]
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
            rows_of = _flat(table, own), _flat(partners, np.arange(len(partners)))
            coef, sums = v[: len(partners)].reshape(-1, 1), scores.reshape(-1, 1)
            d = partners.shape[1]
            add_products(board, rows_of[0], rows_of[1], d, link, coef, sums)
        for i in range(size):
            state[0, rows[done + i]] = signs[rows[done + i]] - scores[i]


@compiled()
def link_arguments(source: Any, rows: Array, columns: Array) -> Array:
    """Return the kernel between two sets of points, before its link is applied."""
    block = np.empty((rows.size, columns.size))
    if source.link == TABLE:
        gather_rows(0, rows.size, source.points, rows, columns, block)
    else:
        np.dot(_take(source, rows, False), _take(source, columns, True).T, block)
    return block


@compiled()
def _fill_blocks(
    first: int, last: int, source: Any, members: Array, starts: Array, packed: Array
) -> None:
    """Write the kernel among each run of `members` as `BlockDiagonal` keeps it."""
    for k in range(first, last):
        own = members[starts[k, 0] : starts[k + 1, 0]]
        triangle = packed[starts[k, 1] : starts[k + 1, 1]]
        pack(link_arguments(source, own, own), 0, triangle)
        apply_link(triangle, source.link)
