"""Ranking rows in dictionary order, by multikey quicksort (Bentley, Sedgewick 1997).

Unlike a hash of the bits, this order survives a change of units, an offset, an added
constant column and a change of storage.

A row is read as a word. The letters of a dense one are its entries. A sparse one has
two for each nonzero entry: its sign times the number of columns left, then its value.
"""

import numpy as np

from .arrays import Array, Rows
from .jit import compiled


def rank_rows(X: Rows) -> Array:
    """Number the distinct rows 0, 1, ... in dictionary order; equal rows tie."""
    n, d = X.shape
    if isinstance(X, np.ndarray):
        dtype = np.float32 if X.dtype == np.float32 else np.float64
        values = np.ascontiguousarray(X, dtype).reshape(-1).view()
        starts, columns = np.empty(0, np.int64), np.empty(0, np.int32)
        letters = values[::d].astype(np.float64)
    else:
        if not X.data.all():
            X = X.copy()
            X.eliminate_zeros()
        values, starts = X.data.view(), X.indptr.astype(np.int64)
        columns, letters = X.indices.astype(np.int32, copy=False).view(), np.zeros(n)
        rows = np.flatnonzero(np.diff(starts))
        letters[rows] = np.copysign(d - columns[starts[rows]], values[starts[rows]])
    # numba compiles again for read-only arrays, so all are passed as read-only.
    values.flags.writeable = columns.flags.writeable = False
    # NumPy's vectorised sort settles nearly all rows of continuous data.
    order = letters.argsort()
    ends, depths, ranks = np.zeros((3, n), np.int64)
    _rank(values, starts, columns, d, letters[order], order, ends, depths, ranks)
    return ranks


@compiled()
def _rank(
    values: Array,
    starts: Array,
    columns: Array,
    d: int,
    letters: Array,
    order: Array,
    ends: Array,
    depths: Array,
    ranks: Array,
) -> None:
    """Finish sorting rows that are sorted by their first letters: multikey quicksort.

    The run of rows that begins at place p ends at `ends[p]`, and agrees on the first
    `depths[p]` letters. `letters` holds the next letter of each.
    """

    def letter(i: int, depth: int) -> float:
        if not starts.size:
            return values[i * d + depth] if depth < d else 0.0
        p = starts[i] + depth // 2
        if p >= starts[i + 1]:
            return 0.0
        return values[p] if depth % 2 else np.copysign(d - columns[p], values[p])

    def gather(low: int, high: int, bound: float, or_equal: bool) -> int:
        # Swapping whatever the outcome spares a branch that could not be predicted.
        for p in range(low, high):
            value, i = letters[p], order[p]
            letters[p], order[p] = letters[low], order[low]
            letters[low], order[low] = value, i
            low += (value < bound) | (or_equal & (value == bound))
        return low

    low, rank, seed = 0, 0, 1
    while low < order.size:
        high, depth, tied = ends[low], depths[low], True
        if not high:
            high = low + 1
            while high < order.size and letters[high] == letters[low]:
                high += 1
        for p in range(low + 1, high):
            tied &= letters[p] == letters[low]
        while tied and high - low > 1 and (letters[low] if starts.size else depth < d):
            depth += 1
            for p in range(low, high):
                letters[p] = letter(order[p], depth)
                tied &= letters[p] == letters[low]
        if tied:
            for p in range(low, high):
                ranks[order[p]] = rank
            low, rank = high, rank + 1
            continue
        # A random pivot keeps any arrangement of the rows from taking quadratic time.
        seed = (seed * 1103515245 + 12345) & (2**31 - 1)
        pivot = letters[low + (seed * (high - low) >> 31)]
        equal = gather(low, high, pivot, False)
        above = gather(equal, high, pivot, True)
        for first, last in ((low, equal), (equal, above), (above, high)):
            if first < last:
                ends[first], depths[first] = last, depth
