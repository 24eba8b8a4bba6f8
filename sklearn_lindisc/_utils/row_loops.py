"""Steps on one row, for compiled loops. A row is a run of entries of `FlatRows`."""

import numpy as np

from .arrays import Array
from .jit import compiled
from .simd import prefetch

# A plain number would make an unsigned index signed.
_1, _2, _3, _4 = np.arange(1, 5, dtype=np.uint64)


@compiled(reorder=True, inline=True)
def row_product(
    values: Array, columns: Array, first: np.uint64, last: np.uint64, w: Array
) -> float:
    """Return the inner product of a row with w."""
    a = b = c = d = 0.0
    if not columns.size:
        for j in range(last - first):
            a += values[first + j] * w[j]
        return a
    # Unrolled by hand: the compiler would use gathers, which are slower.
    p = first
    while p + _3 < last:
        a += values[p] * w[columns[p]]
        b += values[p + _1] * w[columns[p + _1]]
        c += values[p + _2] * w[columns[p + _2]]
        d += values[p + _3] * w[columns[p + _3]]
        p += _4
    while p < last:
        a += values[p] * w[columns[p]]
        p += _1
    return a + b + c + d


@compiled(reorder=True, inline=True)
def add_row(
    values: Array,
    columns: Array,
    first: np.uint64,
    last: np.uint64,
    factor: float,
    w: Array,
) -> None:
    """Add a multiple of a row to w."""
    if columns.size:
        for p in range(first, last):
            w[columns[p]] += factor * values[p]
    else:
        for j in range(last - first):
            w[j] += factor * values[first + j]


@compiled(inline=True)
def prefetch_row(values: Array, columns: Array, first: np.uint64) -> None:
    """Start loading a row. In random order, the wait would double a step's time."""
    for offset in range(0, 24, 8):
        prefetch(values, np.int64(first) + offset)
    for offset in range(0, 32, 16):
        prefetch(columns, np.int64(first) + offset)


@compiled()
def shuffle(order: Array, seed: int) -> None:
    """Permute an array at random, several times faster than NumPy."""
    # This generator stays within 63 bits, so that Python gives the same numbers.
    state = (seed * 2654435761 + 1) & 0xFFFFFFFF
    for i in range(order.size - 1, 0, -1):
        state = (state * 1664525 + 1013904223) & 0xFFFFFFFF
        j = state * (i + 1) >> 32
        order[i], order[j] = order[j], order[i]
