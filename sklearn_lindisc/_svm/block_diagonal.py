"""A Hessian that is held in memory: one dense block for each two-class problem.

A block keeps only its lower triangle, row after row. Between the iterations of the
interior-point method, the added diagonal changes much only for rows near a bound. With
those rows last, the start of each Cholesky factor is kept, and only its end redone.
"""

from typing import Any

import numpy as np

from .._kernels.functions import Kernel, tile_area
from .._kernels.loops import dot
from .._utils.arrays import EPS, Array, Rows
from .._utils.cholesky import factor_in_place, factor_with_ridge
from .._utils.jit import compiled
from .._utils.parts import count_shares, run_in_parts
from .._utils.threads import helpers, map_threads, raise_if_cancelled, tiles
from .hessian import Solve
from .scale import KernelScale
from .triangular import solve_lower, solve_upper, substitute

# A row is factored again once its diagonal has moved by this share of its pivot. cvxopt
# corrects for a stale factor, and gains no more than two digits an iteration anyway.
_STALE = 1e-2
# Beyond this many operations for a block, LAPACK repays the cost of calling it.
_LOOPED = 100**3
# A factor of this many rows is tried in float32, which halves the time. It is given up
# at a pivot below this share of the variance, which would leave under two digits.
_SINGLE_ROWS, _SINGLE_PIVOT = 600, 1e-5
# A thread's least share of a product, in entries of the triangle.
_SHARE = 2**15


class BlockDiagonal:
    """Blocks whose triangles follow each other in `packed`, at `block_starts`."""

    def __init__(self, packed: Array, starts: Array, scale: KernelScale) -> None:
        self.packed, self.starts = packed, starts
        self.sizes = sizes = starts[1:, 0] - starts[:-1, 0]
        # The rows of `work` are named in `_prepare`.
        self.work = np.empty((5, starts[-1, 0]))
        self.diagonal = self.work[0]
        _prepare(packed, starts, scale.variance, scale.magnitude, self.work)
        self.factors: Array | None = None
        self.n_uses = 0
        self.least_pivot = (_SINGLE_PIVOT * scale.variance) ** 0.5
        large = sizes.size == 1 and sizes[0] >= _SINGLE_ROWS
        self.dtype = np.float32 if large and scale.suits_float32(1.0) else np.float64

    @classmethod
    def of(cls, kernel: Kernel, points: Rows, scale: KernelScale) -> "BlockDiagonal":
        """Return the one block of the kernel among some points."""
        n = points.shape[0]
        packed = np.empty(triangle(n))

        def fill(rows: slice) -> None:
            raise_if_cancelled()
            strip = kernel.block(points[rows], points[: rows.stop])
            pack(strip, rows.start, packed)

        area = tile_area(points)
        # The longest strips go first, so that threads end together.
        map_threads(fill, tiles(n, max(area // n, int(area**0.5) // 3))[::-1])
        return cls(packed, block_starts(np.array([n])), scale)

    def times(self, x: Array) -> Array:
        # Many blocks are shared out whole, and a lone one by rows.
        n_shares = count_shares(self.packed.size * (self.sizes.size == 1), _SHARE)
        out = np.zeros((n_shares, x.size))
        board = helpers(self.packed.size / 2e3)
        run_in_parts(
            board,
            self.sizes.size * len(out),
            _multiply,
            self.packed,
            self.starts,
            x,
            out,
        )
        return out[0] if len(out) == 1 else out.sum(axis=0)

    def solver(self, extra: Array) -> Solve:
        sizes, work = self.sizes, self.work
        if self.factors is None:
            self.factors = np.empty(self.starts[-1, 2], self.dtype)
        factors, starts, left = self.factors, self.starts, np.empty(sizes.size, np.intp)

        def solve(b: Array) -> tuple[Array, Array]:
            y = np.empty(sizes.size)
            board = helpers(self.packed.size / 1e3)
            run_in_parts(board, sizes.size, _solve, board, factors, starts, work, b, y)
            return b, y

        self.n_uses += 1
        board = helpers(self.packed.size / 250 * (sizes.size > 1))
        arguments = self.packed, starts, extra, work, factors, left
        run_in_parts(board, sizes.size, _refactor, *arguments)
        rest = (left >= 0).nonzero()[0].tolist()
        factored = all(self._refactor_by_lapack(k, int(left[k])) for k in rest)
        if self.dtype == np.float64 or (factored and self._suffices(solve, extra)):
            return solve
        self.factors, self.dtype, work[3] = None, np.float64, np.nan
        return self.solver(extra)

    def _suffices(self, solve: Solve, extra: Array) -> bool:
        """Whether a factor in float32 is exact enough for cvxopt."""
        # As the diagonal shrinks, the matrix can become too hard for it. That shows
        # as a need for more iterations than usual.
        if self.n_uses > 1:
            return self.n_uses <= 8
        b = np.random.default_rng(0).standard_normal(extra.size)
        x, y = solve(b.copy())
        error = np.linalg.norm(self.times(x) + extra * x + y - b)
        return bool(error <= _STALE * np.linalg.norm(b))

    def _refactor_by_lapack(self, k: int, first: int) -> bool:
        """Redo one block's factor from row `first` on. Fail only in float32."""
        assert self.factors is not None
        (row, entry, corner), n = self.starts[k].tolist(), self.sizes[k]
        L = self.factors[corner : corner + n * n].reshape(n, n)

        def build(growth: float, first: int = 0) -> Array:
            board, block = helpers((n - first) ** 2 / 1e3), self.packed[entry:]
            arguments = block, self.work, row, first, growth, L
            run_in_parts(board, n - first, _copy_tail, *arguments)
            return L

        if self.dtype == np.float32:
            if not factor_in_place(build(1.0, first), first, self.least_pivot):
                return False
        elif not (first and factor_in_place(build(1.0, first), first)):
            factor_with_ridge(build)
            first = 0
        _update_ones(L, first, self.work[4, row:])
        return True


@compiled()
def pack(strip: Array, first: int, packed: Array) -> None:
    """Copy a block's rows, from row `first` on, into its triangle."""
    for i in range(first, first + len(strip)):
        line, out = strip[i - first], packed[i * (i + 1) // 2 :]
        for j in range(i + 1):
            out[j] = line[j]


def triangle(n: Any) -> Any:
    """Return the number of entries that a block of n rows keeps."""
    return n * (n + 1) // 2


@compiled()
def block_starts(sizes: Array) -> Array:
    """Return where each block starts: among the rows, the triangles and the factors."""
    starts = np.zeros((sizes.size + 1, 3), np.intp)
    for k, n in enumerate(sizes):
        for j, size in enumerate((n, n * (n + 1) // 2, n * n)):
            starts[k + 1, j] = starts[k, j] + size
    return starts


@compiled()
def _prepare(
    packed: Array, starts: Array, variance: float, magnitude: float, work: Array
) -> None:
    """Find each block's diagonal, and what must be added to factor it.

    Subtracting anchor[i] + anchor[j] moves the origin to the block's shortest point,
    and adds a constant. That changes nothing for vectors that sum to zero, and makes
    the block definite wherever the problem is strictly convex.
    """
    diagonal, anchor, ridge, extra = work[0], work[1], work[2], work[3]
    for k in range(len(starts) - 1):
        row, entry = starts[k, 0], starts[k, 1]
        n, shortest = starts[k + 1, 0] - row, 0
        for i in range(n):
            diagonal[row + i] = packed[entry + i * (i + 3) // 2]
            shortest = i if diagonal[row + i] < diagonal[row + shortest] else shortest
        constant = (diagonal[row + shortest] + variance) / 2
        for i in range(n):
            a, b = max(i, shortest), min(i, shortest)
            anchor[row + i] = packed[entry + a * (a + 1) // 2 + b] - constant
            ridge[row + i] = 4 * n**0.5 * EPS * (abs(diagonal[row + i]) + magnitude)
            extra[row + i] = np.nan  # as it was when last factored


@compiled(reorder=True)
def _multiply(
    first: int, last: int, packed: Array, starts: Array, x: Array, out: Array
) -> None:
    """Add the product with x to `out`, whose lines each take a share of the rows."""
    for item in range(first, last):
        k, share = item // len(out), item % len(out)
        row, entry = starts[k, 0], starts[k, 1]
        part, sums = x[row:], out[share, row:]
        for i in range(share, starts[k + 1, 0] - row, len(out)):
            line, own, total = packed[entry + i * (i + 1) // 2 :], part[i], 0.0
            for j in range(i):
                total += line[j] * part[j]
                sums[j] += line[j] * own
            sums[i] += total + line[i] * own


@compiled()
def _copy_tail(
    begin: int,
    end: int,
    packed: Array,
    work: Array,
    row: int,
    first: int,
    growth: float,
    L: Array,
) -> None:
    """Write the matrix to be factored into L, from row and column `first` on."""
    anchor, ridge, extra = work[1, row:], work[2, row:], work[3, row:]
    others = anchor[first:]
    # The longest rows go first, so that threads end together.
    for i in range(len(L) - end, len(L) - begin):
        line, out, own = packed[i * (i + 1) // 2 + first :], L[i, first:], anchor[i]
        for j in range(i + 1 - first):
            out[j] = (line[j] - others[j]) - own
        L[i, i] += extra[i] + growth * ridge[i]


@compiled(reorder=True)
def _refactor(
    begin: int,
    end: int,
    packed: Array,
    starts: Array,
    extra: Array,
    work: Array,
    factors: Array,
    left: Array,
) -> None:
    """Bring the factors up to date, or say in `left` from which row LAPACK should."""
    used = work[3]
    for k in range(begin, end):
        row, entry, corner = starts[k, 0], starts[k, 1], starts[k, 2]
        n = starts[k + 1, 0] - row
        L, first = factors[corner : corner + n * n].reshape(n, n), 0
        allowed = _STALE * _least_pivot(L) if used[row] >= 0 else -1.0
        while first < n and abs(extra[row + first] - used[row + first]) <= allowed:
            first += 1
        for i in range(row + first, row + n):
            used[i] = extra[i]
        looped = (n - first) ** 2 * n <= _LOOPED
        if looped:
            _copy_tail(0, n - first, packed[entry:], work, row, first, 1.0, L)
        if looped and _factor_tail(L, first):
            _update_ones(L, first, work[4, row:])
            first = -1
        left[k] = first


@compiled()
def _least_pivot(L: Array) -> float:
    least = np.inf
    for i in range(len(L)):
        least = min(least, L[i, i])
    return least * least


@compiled(reorder=True)
def _factor_tail(L: Array, first: int) -> bool:
    # Column by column, no sum has to wait for the one before it.
    for j in range(first, len(L)):
        inverse = 0.0
        for i in range(j, len(L)):
            rest = L[i, j]
            for k in range(j):
                rest -= L[i, k] * L[j, k]
            if i == j:
                if not rest > 0:
                    return False
                inverse = 1 / np.sqrt(rest)
            L[i, j] = rest * inverse
    return True


@compiled()
def _update_ones(L: Array, first: int, ones: Array) -> None:
    """Keep `ones` equal to a vector of ones, divided by L."""
    for i in range(first, len(L)):
        ones[i] = 1.0
    substitute(L, first, len(L), 0, ones)


@compiled(reorder=True)
def _solve(
    first: int,
    last: int,
    board: Array,
    factors: Array,
    starts: Array,
    work: Array,
    b: Array,
    y: Array,
) -> None:
    """Overwrite b with the x, and fill in the y, that `Hessian.solver` describes."""
    for block in range(first, last):
        row, corner = starts[block, 0], starts[block, 2]
        n = starts[block + 1, 0] - row
        L = factors[corner : corner + n * n].reshape(n, n)
        x, ones = b[row : row + n], work[4, row : row + n]
        solve_lower(board, L, x)
        constant = dot(ones, x) / dot(ones, ones)
        for i in range(n):
            x[i] -= constant * ones[i]
        solve_upper(board, L, x)
        y[block] = constant - dot(x, work[1, row:])
