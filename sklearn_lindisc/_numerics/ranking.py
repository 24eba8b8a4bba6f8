"""Ranking rows in dictionary order.

Unlike a hash of the bits, this order survives a change of units, an offset, an added
constant column and a change of storage.
"""

import numpy as np

from .arrays import Array, Rows
from .jit import compiled, helper


def rank_rows(X: Rows) -> Array:
    """Number the distinct rows 0, 1, ... in dictionary order; equal rows tie."""
    n, d = X.shape
    if isinstance(X, np.ndarray):
        values = np.ascontiguousarray(X, np.float64).reshape(-1).view()
        starts, columns = np.arange(n + 1) * d, np.empty(0, np.int64)
        leading = values[::d].copy()
    else:
        values = X.data.view()
        starts, columns = X.indptr.astype(np.int64), X.indices.astype(np.int64)
        leading = np.zeros(n)
        if values.size and values.all():
            # The first entry's sign, column and size order the rows as the rest would.
            rows = np.flatnonzero(np.diff(starts))
            first, column = values[starts[rows]], columns[starts[rows]]
            size = first / np.abs(first).max() / 2
            leading[rows] = np.sign(first) * (d - column) + size
    values.flags.writeable = False  # one compilation serves memory maps too
    # NumPy's vectorised sort settles nearly all rows of continuous data.
    order = leading.argsort()
    ranks = np.empty(n, np.int64)
    _rank(values, starts, columns, leading[order], order, order.copy(), ranks)
    return ranks


@helper()
def _compare(values: Array, starts: Array, columns: Array, i: int, j: int) -> float:
    """Return the first nonzero entry of row i minus row j, or zero."""
    p, p_end, q, q_end = starts[i], starts[i + 1], starts[j], starts[j + 1]
    while p < p_end or q < q_end:
        in_i, in_j = p < p_end, q < q_end
        if in_i and in_j and columns.size:
            in_i, in_j = columns[p] <= columns[q], columns[q] <= columns[p]
        difference = (values[p] if in_i else 0.0) - (values[q] if in_j else 0.0)
        if difference != 0.0:
            return difference
        p += in_i
        q += in_j
    return 0.0


@compiled()
def _rank(
    values: Array,
    starts: Array,
    columns: Array,
    leading: Array,
    order: Array,
    spare: Array,
    ranks: Array,
) -> None:
    """Merge-sort each run of rows that tie on `leading`, and number them."""
    rank, first = -1, 0
    while first < order.size:
        last = first + 1
        while last < order.size and leading[last] == leading[first]:
            last += 1
        source, target, width = order, spare, 1
        while width < last - first:
            for low in range(first, last, 2 * width):
                middle, high = min(low + width, last), min(low + 2 * width, last)
                p, q = low, middle
                for k in range(low, high):
                    left = q == high or (
                        p < middle
                        and _compare(values, starts, columns, source[p], source[q]) <= 0
                    )
                    target[k] = source[p] if left else source[q]
                    p += left
                    q += not left
            source, target, width = target, source, 2 * width
        for k in range(first, last):
            i = source[k]
            if k == first or _compare(values, starts, columns, source[k - 1], i) != 0:
                rank += 1
            ranks[i] = rank
        first = last
