"""Compiled loops over points, and over tables of kernel values."""

import numpy as np

from .._utils.arrays import Array
from .._utils.jit import compiled
from .._utils.parts import count_shares, run_in_parts
from .._utils.threads import helpers


@compiled(reorder=True, inline=True)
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


def gather(table: Array, rows: Array, columns: Array, out: Array) -> None:
    """Set `out = table[np.ix_(rows, columns)]`, several times faster than NumPy."""
    run_in_parts(
        helpers(out.size / 1e3), rows.size, gather_rows, table, rows, columns, out
    )


@compiled()
def gather_rows(
    first: int, last: int, table: Array, rows: Array, columns: Array, out: Array
) -> None:
    """Do as `gather` for some of the rows."""
    for i in range(first, last):
        source, target = table[rows[i]], out[i]
        for j in range(columns.size):
            target[j] = source[np.uintp(columns[j])]


def subtract_rows(table: Array, slots: Array, factors: Array, r: Array) -> None:
    """Subtract `factors @ table[slots]` from r."""
    sums = np.zeros((count_shares(slots.size * r.size, 2**17), r.size))
    board = helpers(slots.size * r.size / 4e3)
    run_in_parts(board, len(sums), _add_shares, table, slots, factors, sums)
    r -= sums.sum(axis=0)


@compiled(reorder=True)
def _add_shares(
    first: int, last: int, table: Array, slots: Array, factors: Array, sums: Array
) -> None:
    for share in range(first, last):
        total = sums[share]
        for k in range(share, slots.size, len(sums)):
            row, factor = table[slots[k]], factors[k]
            if factor != 0.0:
                for i in range(total.size):
                    total[i] += factor * row[i]


@compiled()
def move_origin(K: Array, point: int, factor: float, out: Array) -> None:
    """Set `out` to `factor` times the kernel of the points less one of them."""
    anchor = K[point]
    for i in range(anchor.size):
        row, target, own = K[i], out[i], anchor[i] - anchor[point]
        for j in range(anchor.size):
            target[j] = ((row[j] - anchor[j]) - own) * factor


def touch_pages(out: Array) -> None:
    """Have the system map an array that is about to be filled, overwriting a little.

    Threads that first touch the same large page would each wait for it to be zeroed.
    """
    marks = out.reshape(-1).view(np.uint8)[:: 2**21]
    if marks.size > 1:
        run_in_parts(helpers(100 * marks.size), marks.size, _zero, marks)


@compiled()
def _zero(first: int, last: int, marks: Array) -> None:
    for k in range(first, last):
        marks[k] = 0
