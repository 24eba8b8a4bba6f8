"""Counting distinct rows by their hashes, so that copies are not taken for evidence.

Each class keeps a sorted set of hashes. Sets merge by union, so batches and partitions
count as one fit does. Counting stops once the rows are known to be plenty.
"""

from itertools import pairwise

import numpy as np

from .._utils.arrays import Array, Rows
from .._utils.row_hashes import chance_share, hash_rows
from .._utils.threads import TILE

# With this many distinct rows for each feature, regularising gains about one point.
PLENTY = 12
# Fewer rows could not show that a weak direction is more than chance; see `rounding`.
_FEWEST = 1024


def count_limit(d: int) -> int:
    """Return the number of distinct rows, over all classes, at which counting stops."""
    return max(PLENTY * d, _FEWEST)


def distinct_hashes(
    X: Rows, codes: Array, weights: Array, sizes: Array, per_class: bool
) -> list[Array]:
    """Return the distinct hashes of each class's rows of positive weight.

    All are found, unless there are `count_limit` in all and, with `per_class`, also
    `PLENTY` for each feature in that class.
    """
    c, d = sizes.size, X.shape[1]
    found, limit = [np.empty(0, np.uint64)] * c, count_limit(d)

    def add(rows: Array) -> None:
        is_run = rows[-1] - rows[0] < rows.size  # then no copy is needed
        hashes = hash_rows(X[rows[0] : rows[-1] + 1] if is_run else X[rows])
        own = codes[rows].astype(np.min_scalar_type(c))  # short integers sort faster
        hashes = hashes[own.argsort(kind="stable")]
        ends = [0, *np.bincount(own, minlength=c).cumsum().tolist()]
        for k, (start, end) in enumerate(pairwise(ends)):
            if start < end:
                found[k] = _union(found[k], hashes[start:end], limit)

    # Blocks that double in length stop early on plenty of rows, and stay few otherwise.
    start, length = 0, max(limit, per_class * PLENTY * d * c) * 5 // 4
    while start < codes.size:
        counts = np.array([len(hashes) for hashes in found])
        wanted = (counts.sum() < limit) | (per_class & (counts < PLENTY * d))
        if not (wanted & (counts < sizes)).any():
            break
        block = slice(start, start + length)
        rows = start + np.flatnonzero(wanted[codes[block]] & (weights[block] > 0))
        if rows.size:
            add(rows)
        start, length = block.stop, min(2 * length, max(length, 8 * TILE // d))
    return found


def merge_hashes(first: list[Array], second: list[Array], d: int) -> list[Array]:
    """Return the hashes of the rows of both."""
    return [_union(a, b, count_limit(d)) for a, b in zip(first, second, strict=True)]


def _union(first: Array, second: Array, limit: int) -> Array:
    both = np.concatenate([first, second])
    both.sort()
    is_new = np.ones(both.size, bool)
    is_new[1:] = both[1:] != both[:-1]
    return both[is_new][:limit]


def count_independent(
    hashes: list[Array], n_observations: Array, d: int, per_class: bool
) -> Array:
    """Return the number of independent rows in each class."""
    distinct = np.array([len(own) for own in hashes], np.float64)
    counted = (distinct.sum() < count_limit(d)) | (per_class & (distinct < PLENTY * d))
    repeats = np.maximum(n_observations / np.maximum(distinct, 1), 1)
    if not (counted & (repeats > 1)).any():
        return np.where(counted, distinct, n_observations)
    share = chance_share(np.concatenate(hashes))
    return np.where(counted, distinct * repeats**share, n_observations)
