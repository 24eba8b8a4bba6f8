"""The compiled loops behind kernel blocks."""

import math

import numpy as np

from .._utils.arrays import Array, FlatRows
from .._utils.jit import compiled

# Taylor's series of 2**f for |f| <= 1/2, long enough for each precision.
_SERIES = [math.log(2) ** k / math.factorial(k) for k in range(13, -1, -1)]
_DOUBLE = tuple(_SERIES)
_SINGLE = tuple(np.float32(term) for term in _SERIES[-7:])


# A kernel's *link* is its function of the inner product of two points. Compiled loops
# know it by a code: the degree of a polynomial, or one of these.
EXP2, IDENTITY = -1, 1
# The points are the rows of a table of kernel values, which need no link.
TABLE = -2


@compiled(reorder=True)
def apply_link(values: Array, link: int) -> None:
    """Apply a link to each entry of a vector, in place."""
    if link == EXP2 and values.itemsize == 4:
        _exp2_single(values)
    elif link == EXP2:
        _exp2_double(values)
    elif link >= 8 or link == 0:
        for i in range(values.size):
            values[i] **= link
    elif link > IDENTITY:
        # A power written as a fixed number of products can be vectorised.
        for i in range(values.size):
            x = values[i]
            square = x * x
            y = x if link & 1 else square if link & 2 else square * square
            y = y * square if link & 3 == 3 else y
            values[i] = y * square * square if link > 4 else y


@compiled(reorder=True)
def add_products(A: Array, B: Array, coef: Array, link: int, out: Array) -> None:
    """Add link(A @ B.T) @ coef to `out`, in tiles that fit a core's cache."""
    # Longer rows need larger tiles to spread the cost of arranging them for BLAS.
    height = min(max(2 * A.shape[1], 128), 512, len(A))
    space = np.empty(height * min(512, len(B)), A.dtype)
    for first in range(0, len(B), 512):
        columns, factors = B[first : first + 512], coef[first : first + 512]
        for top in range(0, len(A), height):
            rows = A[top : top + height]
            values = space[: len(rows) * len(columns)]
            tile = values.reshape(len(rows), len(columns))
            np.dot(rows, columns.T, tile)
            apply_link(values, link)
            for i in range(len(rows)):
                out[top + i] += dot(tile[i], factors)


@compiled(reorder=True)
def fill_block(A: Array, B: Array, link: int, out: Array) -> None:
    """Set `out = link(A @ B.T)`, in strips that are linked while they are in cache."""
    height = max(2 * A.shape[1], 32, 2**16 // len(B))
    for top in range(0, len(A), height):
        strip = out[top : top + height]
        np.dot(A[top : top + height], B.T, strip)
        apply_link(strip.reshape(strip.size), link)


@compiled(reorder=True)
def dot(a: Array, b: Array) -> float:
    """Return the inner product of a with as much of b, without the cost of BLAS."""
    total = a.dtype.type(0)
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@compiled(reorder=True)
def _exp2_single(values: Array) -> None:
    """Replace each x <= 0 by 2**x, two to four times as fast as NumPy.

    Negligible results become zero before they can turn into subnormal numbers, on
    which processors crawl.
    """
    for i in range(values.size):
        x = values[i] if values[i] < np.float32(0) else np.float32(0)
        x = x if x > np.float32(-100) else np.float32(-100)
        whole, y = np.rint(x), np.float32(0)
        for term in _SINGLE:
            y = y * (x - whole) + term
        power = np.int32((np.int32(whole) + 127) << 23).view(np.float32)
        values[i] = y * power if values[i] > np.float32(-40) else np.float32(0)


@compiled(reorder=True)
def _exp2_double(values: Array) -> None:
    for i in range(values.size):
        x = values[i] if values[i] < 0.0 else 0.0
        x = x if x > -1000.0 else -1000.0
        whole, y = np.rint(x), 0.0
        for term in _DOUBLE:
            y = y * (x - whole) + term
        power = np.int64((np.int64(np.int32(whole)) + 1023) << 52).view(np.float64)
        values[i] = y * power if values[i] > -300.0 else 0.0


@compiled(reorder=True)
def add_sparse_products(A: FlatRows, B: FlatRows, width: int, out: Array) -> None:
    """Add A @ B.T to `out`, for sparse rows of some width."""
    values, starts, columns = B
    n = out.shape[1]
    # B is sorted into columns. One that is a sixth full is given a place for every
    # row, since a loop over those runs six times as fast as scattered additions.
    ends = np.zeros(width + 2, np.uintp)
    for p in range(starts[n]):
        ends[columns[p] + 2] += 1
    full = np.zeros(width, np.bool_)
    for j in range(width):
        full[j] = 6 * ends[j + 2] > n
        ends[j + 2] = ends[j + 1] + (np.uintp(n) if full[j] else ends[j + 2])
    sorted_values, rows = np.zeros(ends[-1]), np.empty(ends[-1], np.uint32)
    for k in range(n):
        for p in range(starts[k], starts[k + 1]):
            j = columns[p]
            place = ends[j + 1] + np.uintp(k * full[j])
            sorted_values[place], rows[place] = values[p], k
            ends[j + 1] += np.uintp(not full[j])
    for j in range(width):
        ends[j + 1] += np.uintp(n * full[j])
    values, starts, columns = A
    for i in range(out.shape[0]):
        row = out[i]
        for p in range(starts[i], starts[i + 1]):
            j, value = columns[p], values[p]
            if full[j]:
                column = sorted_values[ends[j] :]
                for k in range(n):
                    row[k] += value * column[k]
            else:
                for q in range(ends[j], ends[j + 1]):
                    row[rows[q]] += value * sorted_values[q]


@compiled()
def gather(table: Array, rows: Array, columns: Array, out: Array) -> None:
    """Set `out = table[np.ix_(rows, columns)]`, several times faster than NumPy."""
    for i in range(rows.size):
        source, target = table[rows[i]], out[i]
        for j in range(columns.size):
            target[j] = source[np.uintp(columns[j])]


@compiled(reorder=True)
def subtract_rows(table: Array, slots: Array, factors: Array, r: Array) -> None:
    """Subtract `factors @ table[slots]` from r."""
    for k in range(slots.size):
        row, factor = table[slots[k]], factors[k]
        if factor != 0.0:
            for i in range(r.size):
                r[i] -= factor * row[i]


@compiled()
def move_origin(K: Array, point: int, factor: float, out: Array) -> None:
    """Set `out` to `factor` times the kernel of the points less one of them."""
    anchor = K[point]
    for i in range(anchor.size):
        row, target, own = K[i], out[i], anchor[i] - anchor[point]
        for j in range(anchor.size):
            target[j] = ((row[j] - anchor[j]) - own) * factor
