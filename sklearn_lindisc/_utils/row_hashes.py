"""Hashes of rows, and what they show of why equal rows recur."""

import functools

import numpy as np

from .arrays import Array, Rows, with_values
from .threads import TILE, map_threads, tiles

_HALF = np.uint64(32)
# The expected number of chance twins of a row. Below the first, real tables have few
# equal rows; above the second, most of their rows recur.
_SPARSE, _CROWDED = 0.02, 0.1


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
    blocks = [X] if n <= height else [X[tile] for tile in tiles(n, height)]
    parts = map_threads(sums, blocks, threaded=X.size > 4 * TILE)
    even, odd = (np.concatenate(parts) >> _HALF).T
    return even << _HALF | odd


@functools.lru_cache(maxsize=1)
def _factors(d: int) -> Array:
    return np.random.PCG64(0).random_raw(d) | np.uint64(1)


def chance_share(hashes: Array) -> float:
    """Return how far equal rows are separate observations (1), and not copies (0).

    There is a hash for each distinct pair of a row and a class, so copies cannot sway
    the answer. Rows recur by chance only where they crowd the values that the features
    can take. Then some differ only in their class, and many pairs agree in the even or
    in the odd columns; the product of those two rates is that of agreeing in all.
    """
    n = hashes.size
    if n < 2:
        return 0.0
    ordered = np.sort([hashes >> _HALF, hashes << _HALF, hashes])
    # For each place in each order, how many equal values come before it.
    places = np.arange(1, n)
    firsts = places * (ordered[:, 1:] != ordered[:, :-1])
    earlier = places - np.maximum.accumulate(firsts, axis=1)
    even, odd = (earlier[:2].sum(axis=1) / (n * (n - 1) / 2)).tolist()
    twins = max(n * even * odd, int(np.count_nonzero(earlier[2])) / n)
    return min(max((twins - _SPARSE) / (_CROWDED - _SPARSE), 0.0), 1.0)
