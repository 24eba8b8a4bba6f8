"""The spans of support vectors (Vapnik and Chapelle, 2000).

A row's span is its distance, in the kernel's space, from the affine hull of the free
support vectors other than itself. All spans here are squared. With the origin at one of
the free rows, let L be the Cholesky factor of the kernel among the others. Then:

- a bounded row with kernel values k has K(x, x) - |k / L|**2;
- the free row j has 1 / |e_j / L|**2, for the unit vector e_j;
- the origin has the same, for a vector of ones.
"""

from typing import Any

import numpy as np

from .._kernels.functions import Kernel
from .._kernels.links import apply_link
from .._utils.arrays import EPS, Array, Rows, squared_norms
from .._utils.cholesky import divide_rows, factor_in_place, factor_with_ridge
from .._utils.jit import compiled
from .._utils.threads import TILE, map_threads, raise_if_cancelled, tiles
from .batch import link_arguments
from .scale import KernelScale

# Rows in a thread's share of the divisions; enough for BLAS to run at full speed.
_ROWS = 256
# From this many free rows on, float32 is tried, which halves the time. Its ridge, as a
# share of the variance, must cover the rounding of the whole factor.
_SINGLE_ROWS, _SINGLE_RIDGE = 250, 2e-4
# The ridge lengthens each span, so it may move a score by this much at most.
_SINGLE_ERROR = 0.03
# Beyond this many operations for a problem, LAPACK repays the cost of calling it.
_LOOPED = 6e6


def hull_ridge(scale: KernelScale) -> float:
    """Return what is added to a diagonal, since free rows may be affinely dependent."""
    return 1e-12 * scale.variance + 64 * EPS * scale.magnitude


def find_spans(
    kernel: Kernel,
    points: Rows,
    n_free: int,
    scale: KernelScale,
    largest: float,
    shortcut: tuple[Kernel, Rows] | None,
) -> Array:
    """Return the spans of support vectors whose first `n_free` are free; two or more.

    `largest` is the largest multiplier, and `shortcut` a faster kernel in float32.
    """
    ridge, diagonal = _SINGLE_RIDGE * scale.variance, kernel.diagonal(points)
    rough = n_free >= _SINGLE_ROWS and largest * ridge <= _SINGLE_ERROR
    if rough and scale.suits_float32(largest):
        single = shortcut or (kernel, kernel.single(points))
        factored = _Hull(*single, n_free, np.float32)
        if factor_in_place(L := factored.among_free(ridge)):
            return factored.spans(L, diagonal)
        del L
    hull, ridge = _Hull(kernel, points, n_free, np.float64), hull_ridge(scale)
    L = factor_with_ridge(lambda growth: hull.among_free(growth * ridge))
    return hull.spans(L, diagonal)


class _Hull:
    """The kernel against the free rows, with the origin at the last of them."""

    def __init__(self, kernel: Kernel, points: Rows, n_free: int, dtype: type) -> None:
        self.kernel, self.points, self.dtype = kernel, points, dtype
        self.size, self.basis = n_free - 1, points[: n_free - 1]
        self.at_origin = kernel.block(points[n_free - 1 : n_free], points)[0]
        self.at_origin = self.at_origin.astype(dtype)

    def block(self, rows: slice, n_columns: int) -> Array:
        raise_if_cancelled()
        basis = self.basis if n_columns == self.size else self.basis[:n_columns]
        K: Array = self.kernel.block(self.points[rows], basis)
        K = K.astype(self.dtype, copy=False)
        K -= self.at_origin[:n_columns]
        K -= (self.at_origin[rows] - self.at_origin[self.size])[:, None]
        return K

    def among_free(self, ridge: float) -> Array:
        """Return the matrix to be factored. Only its lower triangle is filled."""
        M: Array = np.empty((self.size, self.size), self.dtype)

        def fill(rows: slice) -> None:
            M[rows, : rows.stop] = self.block(rows, rows.stop)

        map_threads(fill, tiles(self.size, _ROWS // 2)[::-1])
        M.reshape(-1)[:: self.size + 1] += ridge
        return M

    def spans(self, L: Array, diagonal: Array) -> Array:
        size, lengths = self.size, np.empty(diagonal.size)

        def divide(rows: slice) -> None:
            # A unit vector stays zero up to its own place.
            first = rows.start if rows.stop <= size else 0
            if rows.stop <= size:
                part: Array = np.eye(rows.stop - first, size - first, dtype=self.dtype)
            else:
                part = self.block(rows, size)
                part[: rows.start == size] = 1.0
            raise_if_cancelled()
            divide_rows(L[first:, first:], part)
            lengths[rows] = squared_norms(part)

        others = tiles(diagonal.size - size, max(_ROWS, TILE // size))
        parts = [slice(size + part.start, size + part.stop) for part in others]
        parts += tiles(size, _ROWS // 2)
        map_threads(divide, parts, threaded=size * size * diagonal.size > _LOOPED)
        spans = diagonal - 2 * self.at_origin + self.at_origin[size] - lengths
        spans[: size + 1] = 1 / lengths[: size + 1]
        return spans


@compiled(reorder=True)
def find_small_spans(
    first: int,
    last: int,
    source: Any,
    members: Array,
    ends: Array,
    kinds: Array,
    diagonal: Array,
    ridge: float,
    wanted: Array,
    spans: Array,
) -> None:
    """Do as `find_spans` for the small `wanted` problems of a batch, and unmark them.

    A row's kind is 1 if it is free, and 2 if it is bounded.
    """
    for k in range(first, last):
        rows, m, size = np.empty(ends[k + 1] - ends[k], np.intp), 0, -1
        for kind in range(1, 3 * wanted[k]):
            size = m - 1
            for i in range(ends[k], ends[k + 1]):
                if kinds[i] == kind:
                    rows[m] = i
                    m += 1
        if size < 1 or size * size * m > _LOOPED:
            continue
        support = np.empty(m, np.intp)
        for i in range(m):
            support[i] = members[rows[i]]
        K = link_arguments(source, support[: size + 1], support)
        apply_link(K.reshape(K.size), source.link)
        lengths = np.zeros(m + size)
        if _eliminate(K, ridge, lengths):
            wanted[k] = False
            for i in range(m):
                own = diagonal[rows[i]] - 2 * K[size, i] + K[size, size]
                length = lengths[m + i] if i < size else lengths[i]
                spans[rows[i]] = 1 / length if i <= size else own - length


@compiled(reorder=True)
def _eliminate(K: Array, ridge: float, lengths: Array) -> bool:
    """Factor the free rows' kernel, dividing the other columns and an identity too.

    Add up the squares of each column, and say whether the kernel was definite.
    """
    size, m = len(K) - 1, K.shape[1]
    R, origin = np.zeros((size, m + size)), K[size]
    for j in range(size):
        line, shift = R[j, j : m + j + 1], origin[j] - origin[size]
        for i in range(m - j):
            line[i] = (K[j, j + i] - origin[j + i]) - shift
        line[0] += ridge
        line[size - j] = line[m] = 1.0
        # Two rows at a time, so that the line is loaded and stored half as often.
        for k in range(0, j, 2):
            first, second = R[k, j:], R[min(k + 1, j - 1), j:]
            a, b = first[0], second[0] * (k + 1 < j)
            for i in range(line.size):
                line[i] -= a * first[i] + b * second[i]
        if not line[0] > 0:
            return False
        factor, sums = 1 / np.sqrt(line[0]), lengths[j:]
        for i in range(line.size):
            line[i] *= factor
            sums[i] += line[i] * line[i]
    return True
