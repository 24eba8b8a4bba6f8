"""Kernel rows in float32, which compiled loops compute when they first need them."""

from typing import Any, NamedTuple

import numpy as np

from .._kernels.functions import Kernel
from .._kernels.links import TABLE
from .._kernels.panels import add_line, panel_width, store_line
from .._kernels.terms import Terms, list_terms
from .._utils.alignment import aligned_zeros
from .._utils.arrays import Array
from .._utils.jit import compiled
from .._utils.simd import zeros


class KernelSource(NamedTuple):
    """A kernel as compiled loops read it: link(points @ points[:, order].T)."""

    points: Array  # or, if the link is TABLE, all the kernel values
    order: Array
    link: int
    diagonal: Array  # in float32, as are
    terms: Terms  # the first factors, and
    partners: Array  # the second, as the lines of one wide panel

    @classmethod
    def of(cls, kernel: Kernel, points: Array) -> "KernelSource":
        link = kernel.link(points)
        assert link is not None
        order = kernel.partners(np.arange(points.shape[1])[None])[0]
        diagonal = kernel.diagonal(points).astype(np.float32)
        terms = list_terms(single := points.astype(np.float32), 1)
        partners = np.empty((order.size + 1, len(points)), np.float32)
        partners[0], partners[1:] = points @ terms.usual[order], single.T[order]
        return cls(points, order, link, diagonal, terms, partners)

    @classmethod
    def of_table(cls, table: Array) -> "KernelSource":
        diagonal, nothing = table.diagonal().astype(np.float32), np.empty(0, np.float32)
        terms = Terms(nothing, np.empty(0, np.int32), np.empty(0, np.uintp), 1, nothing)
        return cls(
            table, np.empty(0, np.intp), TABLE, diagonal, terms, nothing[:, None]
        )


class RowCache(NamedTuple):
    """Rows of the kernel among some points. They may end in padding."""

    table: Array
    slots: Array  # each row's place in the table, or -1; last, the number filled
    diagonal: Array
    members: Array  # the points
    columns: Array  # their partners; the lines are as long as those of the table

    @classmethod
    def of_block(cls, block: Array) -> "RowCache":
        """Return the cache that has all its rows."""
        slots = np.arange(len(block) + 1)
        return cls(block, slots, block.diagonal().copy(), slots, block.ravel())


NO_SOURCE = KernelSource.of_table(np.empty((0, 0)))


@compiled(reorder=True)
def empty_cache(source: Any, members: Array, space: Array) -> RowCache:
    """Return a cache for some points, whose table is the start of `space`."""
    partners, n = source.partners, members.size
    # Whole vectors of 16 spare each loop a slow remainder.
    width = (n + 15) // 16 * 16
    columns = aligned_zeros(len(partners) * width + panel_width(space), space)
    diagonal, slots = np.zeros(width, np.float32), np.empty(n + 1, np.intp)
    first = 0
    for last in range(n):
        # A class's rows are consecutive, and a run of them is copied much faster.
        if last + 1 == n or members[last + 1] != members[last] + 1:
            for f in range(len(partners)):
                run, out = partners[f, members[first] :], columns[f * width + first :]
                for k in range(last + 1 - first):
                    out[k] = run[k]
            first = last + 1
    for k in range(n):
        diagonal[k], slots[k] = source.diagonal[members[k]], -1
    slots[n] = 0
    table = space[: n * width].reshape(n, width)
    return RowCache(table, slots, diagonal, members, columns)


@compiled(reorder=True)
def fill_row(source: Any, cache: Any, k: int) -> None:
    """Compute the row of the cache's k-th point."""
    table, slots, _, members, columns = cache
    slots[k] = slots[-1]
    slots[-1] += 1
    out, own, terms = table[slots[k]], members[k], source.terms
    if source.link == TABLE:
        for j in range(out.size):
            out[j] = source.points[own, np.uintp(members[j])] if j < members.size else 0
        return
    # The last piece may run on into the next row, which is not in use yet.
    for j in range(0, out.size, panel_width(out)):
        sums = zeros(out), zeros(out)
        for p in range(terms.ends[own], terms.ends[own + 1]):
            sums = add_line(
                sums, terms.factors[p], columns, terms.lines[p] * out.size + j
            )
        store_line(sums, source.link, out, j)
