"""The compiled loops behind kernel blocks."""

import numpy as np

from .._utils.arrays import Array, FlatRows
from .._utils.jit import compiled


@compiled(reorder=True)
def dot(a: Array, b: Array) -> float:
    """Return the inner product of a with as much of b, without the cost of BLAS."""
    total = a.dtype.type(0)
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@compiled(reorder=True)
def fill_points(
    X: Array, origin: Array, factor: float, slope: float, level: float, out: Array
) -> None:
    """Write x = (row - origin) * factor, then slope * x @ x + level, and then 1."""
    for i in range(len(X)):
        square = 0.0
        for j in range(origin.size):
            out[i, j] = x = (X[i, j] - origin[j]) * factor
            square += x * x
        out[i, -2], out[i, -1] = slope * square + level if slope else level, 1.0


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
