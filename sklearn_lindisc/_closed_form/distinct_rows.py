"""Counting distinct rows by their hashes, so that copies are not taken for evidence.

Each class keeps a sorted set of hashes. Sets merge by union, so batches and partitions
count as one fit does. Counting stops once the rows are known to be plenty.
"""

import functools
from itertools import pairwise

import numpy as np

from .._utils.arrays import Array, Rows, with_values
from .._utils.threads import TILE, map_rows

# With this many distinct rows for each feature, regularising gains about one point.
PLENTY = 12
# Fewer rows could not show that a weak direction is more than chance; see `rounding`.
_FEWEST = 1024
_HALF = np.uint64(32)


def count_limit(d: int) -> int:
    """Return the number of distinct rows, over all classes, at which counting stops."""
    return max(PLENTY * d, _FEWEST)


def hash_rows(X: Rows) -> Array:
    """Return a 64-bit hash of each row, the same in any dtype and storage.

    One half of the bits comes from the even columns, and the other from the odd ones.
    """
    n, d = X.shape
    factors = _factors(d)

    def sums(rows: Rows) -> Array:
        is_dense = isinstance(rows, np.ndarray)
        # Adding zero turns -0.0 into 0.0. Round numbers differ only in their leading
        # bytes, which a product modulo 2**64 would lose unless they are moved down.
        values = np.add(rows if is_dense else rows.data, 0.0, dtype=np.float64)
        bits = values.view(np.uint64).byteswap(inplace=True)
        if not is_dense:
            halves = np.where(np.arange(d)[:, None] % 2 == [0, 1], factors[:, None], 0)
            return with_values(rows, bits) @ halves
        parts = [np.vecdot(bits[:, k::2], factors[k::2]) for k in (0, 1)]
        return np.column_stack(parts)

    height = max(TILE // 2 // d, 8) if isinstance(X, np.ndarray) else n
    even, odd = (map_rows(sums, X, height) >> _HALF).T
    return even << _HALF | odd


@functools.lru_cache(maxsize=1)
def _factors(d: int) -> Array:
    return np.random.PCG64(0).random_raw(d) | np.uint64(1)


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


def chance_share(hashes: list[Array]) -> float:
    """Return how far equal rows are separate observations (1), and not copies (0).

    Rows recur by chance only where the features take few values. Then distinct rows
    also often agree in half of their columns, or differ only in their class.
    """
    every = np.concatenate(hashes)
    halves = every >> _HALF, every << _HALF
    agreeing = 1 - max(np.unique(half).size for half in halves) / every.size
    # Continuous rows stay under a tenth, and a full table of patterns passes 0.4.
    return float(np.clip((agreeing - 0.1) / 0.3, 0, 1))


def count_independent(
    hashes: list[Array], n_observations: Array, d: int, per_class: bool
) -> Array:
    """Return the number of independent rows in each class."""
    distinct = np.array([len(own) for own in hashes], np.float64)
    counted = (distinct.sum() < count_limit(d)) | (per_class & (distinct < PLENTY * d))
    repeats = np.maximum(n_observations / np.maximum(distinct, 1), 1)
    if not (counted & (repeats > 1)).any():
        return np.where(counted, distinct, n_observations)
    return np.where(counted, distinct * repeats ** chance_share(hashes), n_observations)
