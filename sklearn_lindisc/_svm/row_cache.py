"""Kernel rows in float32, which compiled loops compute when they first need them."""

from typing import Any, NamedTuple

import numpy as np

from .._kernels.functions import Kernel
from .._kernels.loops import TABLE, apply_link
from .._utils.arrays import Array
from .._utils.jit import compiled


class KernelSource(NamedTuple):
    """A kernel as compiled loops read it: link(points @ points[:, order].T)."""

    points: Array  # or, if the link is TABLE, all the kernel values
    order: Array
    link: int
    diagonal: Array  # in float32, as are
    partners: Array  # the second factors, a feature to a row

    @classmethod
    def of(cls, kernel: Kernel, points: Array) -> "KernelSource":
        link = kernel.link(points)
        assert link is not None
        order = kernel.partners(np.arange(points.shape[1])[None])[0]
        diagonal = kernel.diagonal(points).astype(np.float32)
        return cls(
            points, order, link, diagonal, points.T[order].astype(np.float32, "C")
        )

    @classmethod
    def of_table(cls, table: Array) -> "KernelSource":
        diagonal, nothing = (
            table.diagonal().astype(np.float32),
            np.empty((0, 0), np.float32),
        )
        return cls(table, np.empty(0, np.intp), TABLE, diagonal, nothing)


class RowCache(NamedTuple):
    """Rows of the kernel among some points. They may end in padding."""

    table: Array
    slots: Array  # each row's place in the table, or -1; last, the number filled
    diagonal: Array
    members: Array  # the points
    columns: Array  # the same, a feature to a row

    @classmethod
    def of_block(cls, block: Array) -> "RowCache":
        """Return the cache that has all its rows."""
        slots = np.arange(len(block) + 1)
        return cls(block, slots, block.diagonal().copy(), slots, block)


NO_SOURCE = KernelSource.of_table(np.empty((0, 0)))


@compiled(reorder=True)
def empty_cache(source: Any, members: Array, space: Array) -> RowCache:
    """Return a cache for some points, whose table is the start of `space`."""
    partners, n = source.partners, members.size
    # Whole vectors of 16 spare each loop a slow remainder.
    width = (n + 15) // 16 * 16
    columns = np.zeros(((len(partners) + 3) // 4 * 4, width), np.float32)
    diagonal, slots = np.zeros(width, np.float32), np.empty(n + 1, np.intp)
    first = 0
    for last in range(n):
        # A class's rows are consecutive, and a run of them is copied much faster.
        if last + 1 == n or members[last + 1] != members[last] + 1:
            for f in range(len(partners)):
                run, out = partners[f, members[first] :], columns[f, first:]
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
    points, order, link, _, _ = source
    table, slots, _, members, columns = cache
    slots[k] = slots[-1]
    slots[-1] += 1
    out, own, last = table[slots[k]], points[members[k]], order.size - 1
    for j in range(out.size):
        out[j] = 0.0
    if link == TABLE:
        for j in range(members.size):
            out[j] = own[np.uintp(members[j])]
        return
    # Four features at a time, so that the sums are loaded and stored less often.
    for f in range(0, len(columns), 4):
        a, b = np.float32(own[f]), np.float32(own[min(f + 1, last)])
        c, d = np.float32(own[min(f + 2, last)]), np.float32(own[min(f + 3, last)])
        for j in range(out.size):
            out[j] += (
                a * columns[f, j]
                + b * columns[f + 1, j]
                + c * columns[f + 2, j]
                + d * columns[f + 3, j]
            )
    apply_link(out, link)
