"""Kernel values of dense points, at a cost that follows their unusual entries.

Real tables have many columns that mostly hold one value: zero in a count, or whatever
standardising has made of zero in a one-hot column. For a row u of such usual values,
a @ b = a @ u + a @ (b - u), and most terms of the last sum vanish.

One set of points is listed as `Terms`. The other is copied, as many points at a time as
there are lanes, into a *panel* that has a line for each feature and first one for
a @ u. A listed point's inner products are then a short sum of lines, and stay in the
processor's registers until the link has been applied.
"""

from typing import Any, NamedTuple

import numpy as np

from .._utils.arrays import Array
from .._utils.jit import compiled
from .._utils.simd import load, n_lanes, store, zeros
from .links import IDENTITY, linked

# Fewer points than this would neither fill a panel nor repay listing the others.
_FEWEST_PACKED = 100
# The points from which usual values are judged.
_SAMPLE = 48
# Lines that are used together must stay in a core's first cache.
_BLOCK_BYTES = 20_000
# The listed points in a tile of kernel values, and in a list, which should stay in the
# first cache and in the second.
_TILE, _LISTED = 32, 1024


class Terms(NamedTuple):
    """Points as sums of a panel's lines, in blocks of neighbouring lines."""

    factors: Array
    lines: Array
    ends: Array  # of each block of each point, after a zero
    n_blocks: int
    usual: Array


def suits_panels(packed: Array, listed: Array) -> bool:
    """Whether panels of some points, against a list of others, are faster than BLAS."""
    if len(packed) < _FEWEST_PACKED or not len(listed):
        return False
    # A term costs about 1.6 of BLAS's columns, whose separate passes for the link and
    # the sums cost 40 more.
    return has_fewer_terms(listed, (listed.shape[1] + 40) / 1.6)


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
def list_terms(points: Array, blocked: bool) -> Terms:
    """List some points; if `blocked`, for lines that are used many times over."""
    n, d = points.shape
    usual = np.empty(d, points.dtype)
    n_terms = usual_values(points, usual)
    # A block must have enough terms to repay storing the sums and loading them again.
    wanted = d * panel_width(points) * points.itemsize // _BLOCK_BYTES + 1
    n_blocks = max(min(wanted, int(n_terms) // 16), 1) if blocked else 1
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


@compiled(inline=True)
def panel_width(like: Array) -> int:
    """Return the points in a panel. Two sets of lanes keep the multipliers busy."""
    return 2 * n_lanes(like)


@compiled(inline=True)
def add_line(sums: Any, factor: float, lines: Array, at: int) -> Any:
    """Return a pair of lanes, plus a multiple of the line that starts `at` an index."""
    first, second = load(lines, at), load(lines, at + n_lanes(lines))
    return sums[0] + factor * first, sums[1] + factor * second


@compiled(inline=True)
def store_line(sums: Any, link: int, lines: Array, at: int) -> None:
    """Write the link of a pair of lanes."""
    store(lines, at, linked(sums[0], link))
    store(lines, at + n_lanes(lines), linked(sums[1], link))


@compiled()
def aligned_zeros(size: int, like: Array) -> Array:
    """Return a vector that starts where a cache line does, so that no load is split."""
    space = np.zeros(size + 64 // like.itemsize, like.dtype)
    return space[-np.intp(space.ctypes.data) % 64 // like.itemsize :]


@compiled()
def _fill_panel(points: Array, usual: Array, panel: Array) -> None:
    width, total = panel_width(panel), (zeros(panel), zeros(panel))
    # Several points at a time, so that each line is visited less often.
    last = len(points) - 1
    for i in range(0, len(points), 4):
        a, b = np.uintp(min(i + 1, last)), np.uintp(min(i + 2, last))
        c = np.uintp(min(i + 3, last))
        for f in range(usual.size):
            at = np.uintp((f + 1) * width + i)
            panel[at], panel[at + np.uintp(1)] = points[i, f], points[a, f]
            panel[at + np.uintp(2)], panel[at + np.uintp(3)] = (
                points[b, f],
                points[c, f],
            )
    for f in range(usual.size):
        total = add_line(total, usual[f], panel, (f + 1) * width)
    store_line(total, IDENTITY, panel, 0)


@compiled()
def _fill_tile(
    terms: Any, first: int, n: int, panel: Array, link: int, tile: Array
) -> None:
    """Compute the kernel between a panel's points and n listed ones."""
    width, n_blocks = panel_width(panel), terms.n_blocks
    for block in range(n_blocks):
        for k in range(n):
            sums, part = (zeros(tile), zeros(tile)), (first + k) * n_blocks + block
            if block:
                sums = add_line(sums, 1.0, tile, k * width)
            for p in range(terms.ends[part], terms.ends[part + 1]):
                sums = add_line(sums, terms.factors[p], panel, terms.lines[p] * width)
            store_line(
                sums, link if block + 1 == n_blocks else IDENTITY, tile, k * width
            )


@compiled()
def add_products(A: Array, B: Array, coef: Array, link: int, out: Array) -> None:
    """Add link(A @ B.T) @ coef to the matrix `out`."""
    width, n_sums = panel_width(A), coef.shape[1]
    panel = aligned_zeros((A.shape[1] + 1) * width, A)
    tile, sums = aligned_zeros(_TILE * width, A), aligned_zeros(n_sums * width, A)
    for start in range(0, len(B), _LISTED):
        terms, n = (
            list_terms(B[start : start + _LISTED], True),
            min(_LISTED, len(B) - start),
        )
        for top in range(0, len(A), width):
            _fill_panel(A[top : top + width], terms.usual, panel)
            for first in range(0, n, _TILE):
                height = min(_TILE, n - first)
                _fill_tile(terms, first, height, panel, link, tile)
                for j in range(n_sums):
                    part = zeros(tile), zeros(tile)
                    for k in range(height):
                        factor = coef[np.uintp(start + first + k), j]
                        part = add_line(part, factor, tile, k * width)
                    if first:
                        part = add_line(part, 1.0, sums, j * width)
                    store_line(part, IDENTITY, sums, j * width)
            for i in range(min(width, len(A) - top)):
                for j in range(n_sums):
                    out[top + i, j] += sums[j * width + i]


@compiled()
def fill_block(A: Array, B: Array, link: int, out: Array, start: int) -> None:
    """Write link(A @ B.T) to the columns of a contiguous `out`, from `start` on."""
    width, stride = panel_width(B), out.shape[1]
    panel, tile = (
        aligned_zeros((B.shape[1] + 1) * width, B),
        aligned_zeros(_TILE * width, B),
    )
    for top in range(0, len(A), _LISTED):
        terms, n = list_terms(A[top : top + _LISTED], True), min(_LISTED, len(A) - top)
        for left in range(0, len(B), width):
            _fill_panel(B[left : left + width], terms.usual, panel)
            for first in range(0, n, _TILE):
                height = min(_TILE, n - first)
                _fill_tile(terms, first, height, panel, link, tile)
                for k in range(height):
                    row, column = top + first + k, start + left
                    if left + width <= len(B):
                        line = add_line(
                            (zeros(tile), zeros(tile)), 1.0, tile, k * width
                        )
                        store_line(line, IDENTITY, out, row * stride + column)
                    else:
                        for i in range(len(B) - left):
                            out[row, column + i] = tile[k * width + i]
