"""Kernel values among points, at a cost that follows their unusual entries.

Real tables have many columns that mostly hold one value: zero in a count, or whatever
standardising has made of zero in a one-hot column. For a row u of such usual values,
a @ b = a @ u + a @ (b - u), and most terms of the last sum vanish.

One set of points is *listed*, as `terms`. The other is *packed*, a few dozen points at
a time, into a *panel* that has a line for each feature and first one for a @ u. A
listed point's inner products are then a short sum of lines, and stay in the processor's
registers until the link has been applied.

For sparse points u is zero. Their panel has lines only for the features that it uses,
and `places` says where; all the others are sent to the first line.
"""

from typing import Any

import numpy as np

from .._utils.alignment import aligned, aligned_zeros
from .._utils.arrays import Array, FlatRows
from .._utils.jit import compiled
from .._utils.parts import in_parts
from .._utils.simd import load, n_lanes, store, zeros
from .links import IDENTITY, linked
from .terms import Terms, has_fewer_terms, list_terms

# Lines that are used together must stay in a core's first cache.
_BLOCK_BYTES = 20_000
# The listed points in a tile of kernel values, and in a list, which should stay in the
# first cache and in the second.
_TILE, _LISTED = 32, 1024
# numba tests every signed index for being negative.
_ONE = np.uintp(1)


def suits_panels(packed: Array, listed: Array, passes: int) -> bool:
    """Whether panels of some points, against a list of others, are faster than BLAS.

    After BLAS, the values would need so many `passes`: for the link, a sum or a copy.
    """
    # Costs are for one value, in units of what BLAS takes for one column. A pass takes
    # 16. Listing a point takes 40 a column and packing one 10, and both have a fixed
    # cost. A term takes 1.5, and more if panels are not full.
    (n, d), m = listed.shape, len(packed)
    room = d + 16 * passes - d * (40 / m + 10 / n) - 3e5 / (n * m)
    return room > 0 and has_fewer_terms(listed, room / (1.5 + 64 / m))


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
def _terms_of(points: FlatRows, d: int) -> Terms:
    values, starts, columns = points
    own = values[starts[0] : starts[-1]]
    if _is_dense(points):
        size = d * panel_width(values) * values.itemsize
        return list_terms(own.reshape(-1, d), size // _BLOCK_BYTES + 1)
    lines = columns[starts[0] : starts[-1]].view(np.int32)
    return Terms(own, lines, starts - starts[0], 1, own[:0])


@compiled()
def _is_dense(points: FlatRows) -> bool:
    return points[0].size > points[2].size


@compiled()
def _part_of(points: FlatRows, first: int, n: int) -> FlatRows:
    return points[0], points[1][first : first + n + 1], points[2]


@compiled()
def _empty_panel(points: FlatRows, d: int) -> tuple[Array, Array]:
    """Return room for any panel of some points, and for the places of its lines."""
    values, starts, _ = points
    width, n = panel_width(values), starts.size - 1
    if _is_dense(points):
        return aligned_zeros((d + 1) * width, values), np.zeros(0, np.int32)
    most = 0
    for top in range(0, n, width):
        entries: Any = np.intp(starts[min(top + width, n)] - starts[top])
        most = max(most, entries)
    space = np.empty((min(most, d) + 1) * width + 16, values.dtype)
    return aligned(space), np.zeros(d, np.int32)


@compiled()
def _fill_panel(points: FlatRows, usual: Array, panel: Array, places: Array) -> None:
    values, starts, columns = points
    width, last, total = (
        panel_width(panel),
        starts.size - 2,
        (zeros(panel), zeros(panel)),
    )
    if not _is_dense(points):
        end = width
        store_line(total, IDENTITY, panel, 0)
        for i in range(last + 1):
            for p in range(starts[i], starts[i + 1]):
                if not places[columns[p]]:
                    places[columns[p]] = end
                    store_line(total, IDENTITY, panel, end)
                    end += width
                panel[places[columns[p]] + i] = values[p]
        return
    # Four points at a time, so that each line is visited less often.
    for i in range(0, last + 1, 4):
        a, b = starts[i], starts[min(i + 1, last)]
        c, d = starts[min(i + 2, last)], starts[min(i + 3, last)]
        for f in range(np.uintp(usual.size)):
            at = (f + _ONE) * np.uintp(width) + np.uintp(i)
            panel[at], panel[at + _ONE] = values[a + f], values[b + f]
            at += _ONE + _ONE
            panel[at], panel[at + _ONE] = values[c + f], values[d + f]
    for f in range(usual.size):
        total = add_line(total, usual[f], panel, (f + 1) * width)
    store_line(total, IDENTITY, panel, 0)


@compiled()
def _clear_places(points: FlatRows, places: Array) -> None:
    for column in points[2][points[1][0] : points[1][-1]]:
        places[column] = 0


@compiled()
def _fill_tile(
    terms: Any, first: int, n: int, panel: Array, places: Array, link: int, tile: Array
) -> None:
    """Compute the kernel between a panel's points and n listed ones."""
    width, n_blocks = panel_width(panel), terms.n_blocks
    for block in range(n_blocks):
        for k in range(n):
            sums, part = (zeros(tile), zeros(tile)), (first + k) * n_blocks + block
            if block:
                sums = add_line(sums, 1.0, tile, k * width)
            for p in range(terms.ends[part], terms.ends[part + 1]):
                line = terms.lines[p]
                at = places[np.uintp(line)] if places.size else line * width
                sums = add_line(sums, terms.factors[p], panel, at)
            last = block + 1 == n_blocks
            store_line(sums, link if last else IDENTITY, tile, k * width)


@compiled()
def _add_to_sums(tile: Array, coef: Array, sums: Array) -> None:
    width = panel_width(tile)
    for j in range(coef.shape[1]):
        part = zeros(tile), zeros(tile)
        for k in range(len(coef)):
            part = add_line(part, coef[k, j], tile, k * width)
        store_line(add_line(part, 1.0, sums, j * width), IDENTITY, sums, j * width)


@compiled()
def add_products(
    board: Array, A: FlatRows, B: FlatRows, d: int, link: int, coef: Array, out: Array
) -> None:
    """Add link(A @ B.T) @ coef to the matrix `out`, for points of d columns."""
    n_panels = -(-len(out) // panel_width(coef))
    for start in range(0, len(coef), _LISTED):
        terms = _terms_of(_part_of(B, start, _LISTED), d)
        arguments = A, terms, d, link, coef[start : start + _LISTED], out
        in_parts(board, n_panels, _least_panels(terms, d), _add_panels, arguments)


@compiled()
def _least_panels(terms: Any, d: int) -> int:
    """Return how many panels repay a part of their own, which begins with d zeros."""
    return 1 + (4000 + d // 8) // (np.intp(terms.ends[-1]) + 8 * terms.ends.size)


@compiled()
def _add_panels(
    begin: int,
    end: int,
    A: FlatRows,
    terms: Any,
    d: int,
    link: int,
    coef: Array,
    out: Array,
) -> None:
    width, (n, n_sums) = panel_width(coef), coef.shape
    panel, places = _empty_panel(_part_of(A, begin * width, (end - begin) * width), d)
    tile, sums = aligned_zeros(_TILE * width, coef), aligned_zeros(n_sums * width, coef)
    for top in range(begin * width, end * width, width):
        packed = _part_of(A, top, width)
        _fill_panel(packed, terms.usual, panel, places)
        for first in range(0, n, _TILE):
            _fill_tile(terms, first, min(_TILE, n - first), panel, places, link, tile)
            _add_to_sums(tile, coef[first : first + _TILE], sums)
        _clear_places(packed, places)
        for j in range(n_sums):
            for i in range(min(width, len(out) - top)):
                out[top + i, j] += sums[j * width + i]
            store_line((zeros(sums), zeros(sums)), IDENTITY, sums, j * width)


@compiled()
def fill_block(
    board: Array, A: FlatRows, B: FlatRows, d: int, link: int, out: Array
) -> None:
    """Write link(A @ B.T) to `out`."""
    n_panels = -(-out.shape[1] // panel_width(B[0]))
    for top in range(0, len(out), _LISTED):
        terms = _terms_of(_part_of(A, top, _LISTED), d)
        arguments = terms, B, d, link, out[top : top + _LISTED]
        in_parts(board, n_panels, _least_panels(terms, d), _fill_panels, arguments)


@compiled()
def _fill_panels(
    begin: int, end: int, terms: Any, B: FlatRows, d: int, link: int, out: Array
) -> None:
    width, (n, n_columns) = panel_width(B[0]), out.shape
    panel, places = _empty_panel(_part_of(B, begin * width, (end - begin) * width), d)
    tile = aligned_zeros(_TILE * width, panel)
    for left in range(begin * width, end * width, width):
        packed = _part_of(B, left, width)
        _fill_panel(packed, terms.usual, panel, places)
        used = np.uintp(min(width, n_columns - left))
        for first in range(0, n, _TILE):
            height = min(_TILE, n - first)
            _fill_tile(terms, first, height, panel, places, link, tile)
            for k in range(height):
                row, at = np.uintp(first + k), np.uintp(k * width)
                for i in range(used):
                    out[row, np.uintp(left) + i] = tile[at + i]
        _clear_places(packed, places)
