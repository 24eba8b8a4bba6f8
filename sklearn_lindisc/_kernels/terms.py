"""Listing dense points by their unusual entries, for the sums of `panels`."""

from typing import NamedTuple

import numpy as np

from .._utils.arrays import Array
from .._utils.jit import compiled

# The points from which usual values are judged.
_SAMPLE = 48


class Terms(NamedTuple):
    """Points as sums of a panel's lines, in blocks of neighbouring lines."""

    factors: Array
    lines: Array
    ends: Array  # of each block of each point, after a zero
    n_blocks: int
    usual: Array


def has_fewer_terms(points: Array, limit: float) -> bool:
    """Whether the average point has fewer unusual entries than a limit."""
    return points.shape[1] < limit or usual_values(points, points[0].copy()) < limit


@compiled(reorder=True)
def usual_values(points: Array, usual: Array) -> float:
    """Find each column's least or greatest value, if it is common, and else zero.

    Return about how many of a point's entries differ from those.
    """
    n, d = points.shape
    size = min(n, _SAMPLE)
    low, high = points[0].copy(), points[0].copy()
    n_low, n_high = np.zeros(d, np.int32), np.zeros(d, np.int32)
    for k in range(size):
        point = points[k * n // size]
        for f in range(d):
            n_low[f] = 1 if point[f] < low[f] else n_low[f] + (point[f] == low[f])
            n_high[f] = 1 if point[f] > high[f] else n_high[f] + (point[f] == high[f])
            low[f], high[f] = min(low[f], point[f]), max(high[f], point[f])
    n_usual = 0
    for f in range(d):
        count = max(n_low[f], n_high[f])
        # Among few points, a value that is met twice may still be a far one.
        count = count if 8 * count > size + 16 else 0
        usual[f] = 0 if not count else low[f] if count == n_low[f] else high[f]
        n_usual += count
    return d - n_usual / size


@compiled(reorder=True)
def list_terms(points: Array, most_blocks: int) -> Terms:
    """List some points, in up to so many blocks."""
    n, d = points.shape
    usual = np.empty(d, points.dtype)
    n_terms = usual_values(points, usual)
    # A block must have enough terms to repay storing the sums and loading them again.
    n_blocks = max(min(most_blocks, int(n_terms) // 16), 1)
    factors, lines = (
        np.empty(n * (d + 1), points.dtype),
        np.empty(n * (d + 1), np.int32),
    )
    ends, nothing = np.zeros(n * n_blocks + 1, np.uintp), np.zeros(d, points.dtype)
    count = np.uintp(0)
    for k in range(n):
        point, excess = points[k], usual.dtype.type(0)
        for f in range(d):
            squares = usual[f] * usual[f] - np.float32(64) * point[f] * point[f]
            excess += squares if point[f] != usual[f] else np.float32(0)
        # Subtracting values far larger than a point's own would cost it digits.
        origin = usual if excess <= 0 else nothing
        factors[count], lines[count] = 1, 0
        count += np.uintp(excess <= 0)
        for block in range(n_blocks):
            for f in range(block * d // n_blocks, (block + 1) * d // n_blocks):
                factor = point[np.uintp(f)] - origin[np.uintp(f)]
                factors[count], lines[count] = factor, f + 1
                count += np.uintp(factor != 0)
            ends[k * n_blocks + block + 1] = count
    return Terms(factors, lines, ends, n_blocks, usual)
