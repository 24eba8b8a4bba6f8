"""The compiled loops behind kernel blocks."""

import math

import numpy as np

from .._utils.arrays import Array
from .._utils.jit import compiled

# Taylor's series of 2**f for |f| <= 1/2, long enough for each precision.
_SERIES = [math.log(2) ** k / math.factorial(k) for k in range(13, -1, -1)]
_DOUBLE = tuple(_SERIES)
_SINGLE = tuple(np.float32(term) for term in _SERIES[-7:])


def exp2_inplace(exponents: Array) -> None:
    """Replace each x <= 0 of a C-ordered array by 2**x.

    This is two to four times as fast as NumPy. Negligible results become zero before
    they can turn into subnormal numbers, on which processors crawl.
    """
    loop = _exp2_single if exponents.dtype == np.float32 else _exp2_double
    loop(exponents.reshape(-1))


@compiled(reorder=True)
def _exp2_single(values: Array) -> None:
    for i in range(values.size):
        x = values[i] if values[i] < np.float32(0) else np.float32(0)
        whole, y = np.rint(x), np.float32(0)
        for term in _SINGLE:
            y = y * (x - whole) + term
        power = np.int32((np.int32(whole) + 127) << 23).view(np.float32)
        values[i] = y * power if values[i] > np.float32(-40) else np.float32(0)


@compiled(reorder=True)
def _exp2_double(values: Array) -> None:
    for i in range(values.size):
        x = values[i] if values[i] < 0.0 else 0.0
        whole, y = np.rint(x), 0.0
        for term in _DOUBLE:
            y = y * (x - whole) + term
        power = np.int64((np.int32(whole) + 1023) << 52).view(np.float64)
        values[i] = y * power if values[i] > -300.0 else 0.0


@compiled()
def add_sparse_products(
    by_row: tuple[Array, Array, Array],
    by_column: tuple[Array, Array, Array],
    out: Array,
) -> None:
    """Add A @ B.T to `out`, given (data, indices, indptr) of CSR A and of CSC B."""
    a, a_columns, a_starts = by_row
    b, b_rows, b_starts = by_column
    for i in range(out.shape[0]):
        row = out[i]
        for p in range(a_starts[i], a_starts[i + 1]):
            column, value = a_columns[p], a[p]
            # Unsigned indices spare numba's test for negative ones.
            for q in range(b_starts[column], b_starts[column + 1]):
                row[np.uintp(b_rows[np.uintp(q)])] += value * b[np.uintp(q)]


@compiled()
def move_origin(K: Array, anchor: Array, constant: float) -> None:
    """Subtract anchor[i] + anchor[j] - constant from each K[i, j]."""
    for i in range(anchor.size):
        row, own = K[i], anchor[i] - constant
        for j in range(anchor.size):
            row[j] = (row[j] - anchor[j]) - own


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
