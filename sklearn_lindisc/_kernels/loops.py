"""The compiled loops behind kernel blocks."""

import math

import numpy as np

from .._utils.arrays import Array, FlatRows
from .._utils.jit import compiled

# Taylor's series of 2**f for |f| <= 1/2, long enough for each precision.
_SERIES = [math.log(2) ** k / math.factorial(k) for k in range(13, -1, -1)]
_ODD, _EVEN = tuple(_SERIES[::2]), tuple(_SERIES[1::2])
_SINGLE = tuple(np.float32(term) for term in _SERIES[-7:])


# A kernel's *link* is its function of the inner product of two points. Compiled loops
# know it by a code: the degree of a polynomial, or one of these.
EXP2, IDENTITY = -1, 1
# The points are the rows of a table of kernel values, which need no link.
TABLE = -2
# The columns in a tile of kernel values.
_WIDTH = 512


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
    """Add link(A @ B.T) @ coef to `out`, tile by tile."""
    height, space = _tile_space(A, B)
    for first in range(0, len(B), _WIDTH):
        columns, factors = B[first : first + _WIDTH], coef[first : first + _WIDTH]
        for top in range(0, len(A), height):
            tile = _linked_tile(A[top : top + height], columns, link, space)
            for i in range(len(tile)):
                out[top + i] += dot(tile[i], factors)


@compiled(reorder=True)
def fill_block(A: Array, B: Array, link: int, out: Array, start: int) -> None:
    """Write link(A @ B.T) to the columns of `out` from `start` on, tile by tile."""
    height, space = _tile_space(A, B)
    for first in range(0, len(B), _WIDTH):
        columns = B[first : first + _WIDTH]
        for top in range(0, len(A), height):
            tile = _linked_tile(A[top : top + height], columns, link, space)
            for i in range(len(tile)):
                line, target = tile[i], out[top + i, start + first :]
                for j in range(line.size):
                    target[j] = line[j]


@compiled()
def _tile_space(A: Array, B: Array) -> tuple[int, Array]:
    """Return the height of tiles that fit a core's cache, and room for one."""
    # Longer rows need larger tiles to spread the cost of arranging them for BLAS.
    height = max(min(max(2 * A.shape[1], 128), 512, len(A)), 1)
    return height, np.empty(height * min(_WIDTH, len(B)), A.dtype)


@compiled()
def _linked_tile(rows: Array, columns: Array, link: int, space: Array) -> Array:
    values = space[: len(rows) * len(columns)]
    tile = values.reshape(len(rows), len(columns))
    np.dot(rows, columns.T, tile)
    apply_link(values, link)
    return tile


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
        whole, odd, even = np.rint(x), 0.0, 0.0
        f = x - whole
        # Two short chains of products overlap in the processor, where one would wait.
        for k in range(len(_ODD)):
            odd, even = odd * (f * f) + _ODD[k], even * (f * f) + _EVEN[k]
        # Adding 2**52 leaves a whole number in the lowest bits.
        bits = np.float64(whole + (2.0**52 + 1023)).view(np.int64)
        power = np.int64(bits << 52).view(np.float64)
        values[i] = (even + f * odd) * power if values[i] > -300.0 else 0.0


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
