"""Links of the inner products of points: `panels`, as Python calls them."""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np

from .._utils.arrays import Array, FlatRows, Rows, flatten_rows
from .._utils.team import STARTING
from .._utils.threads import helpers, raise_if_cancelled, thread_budget, tiles
from .links import IDENTITY
from .panels import add_products, fill_block

# Ctrl-C waits for a compiled call, which should take no more microseconds than this.
_LONGEST = 60_000


def linked_matrix(A: Rows, B: Rows, link: int, out: Array) -> Array:
    """Fill `out` with link(A @ B.T), and return it."""
    packed, d = _flat(B), A.shape[1]

    def fill(board: Array, listed: FlatRows, rows: slice) -> None:
        fill_block(board, listed, packed, d, link, out[rows])

    _in_strips(fill, A, B.shape[0])
    return out


def linked_product(A: Rows, B: Rows, coef: Array, link: int) -> Array:
    """Return link(A @ B.T) @ coef."""
    n, d = A.shape
    out = np.zeros((n, *coef.shape[1:]))
    coef = np.ascontiguousarray(coef.reshape(B.shape[0], -1), A.dtype)
    packed = _flat(A)

    def add(board: Array, listed: FlatRows, rows: slice) -> None:
        add_products(board, packed, listed, d, link, coef[rows], out.reshape(n, -1))

    _in_strips(add, B, n)
    return out


def inner_products(A: Rows, B: Rows) -> Array:
    """Return A @ B.T as a C-ordered array, however the two are stored."""
    if isinstance(A, np.ndarray) and isinstance(B, np.ndarray):
        return A @ B.T
    if isinstance(A, np.ndarray) or isinstance(B, np.ndarray):
        return np.ascontiguousarray(A @ B.T)
    # A panel that a few rows fill only in part costs less than arranging many.
    if A.shape[0] < min(B.shape[0], 64):
        return np.ascontiguousarray(inner_products(B, A).T)
    return linked_matrix(A, B, IDENTITY, np.empty((A.shape[0], B.shape[0]), A.dtype))


def _in_strips(
    work: Callable[[Array, FlatRows, slice], None], listed: Rows, n_packed: int
) -> None:
    """Call `work` with the helpers' board, for each strip of the listed points."""
    n, (values, starts, columns) = listed.shape[0], _flat(listed)
    # A value costs about twelve terms more than its sum.
    microseconds = n_packed * (listed.size + 12 * n) * values.itemsize / 3e5
    # Each strip arranges the panels again, which a few hundred points repay.
    strips = tiles(n, max(int(n * _LONGEST / (microseconds + 1)), 256))
    # Forming a team would cost a small prediction a third of its time.
    with thread_budget() if microseconds >= STARTING else nullcontext():
        for rows in strips:
            raise_if_cancelled()
            part = values, starts[rows.start : rows.stop + 1], columns
            work(helpers(microseconds / len(strips)), part, rows)


def _flat(A: Rows) -> FlatRows:
    values, starts, columns = flatten_rows(A)
    # numba would compile again for read-only arrays.
    if not (values.flags.carray and columns.flags.writeable):
        values, columns = values.copy(), columns.copy()
    return values, starts, columns
