"""Cholesky factorisation in place, on the allowed threads and without the GIL.

SciPy's wrappers hold the GIL, and NumPy's spends half its time on copies. Calling the
same routines through ctypes does neither. They see each C-ordered array transposed.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg.blas import dtrsv

from .arrays import Array
from .jit import routine_address
from .threads import map_threads, raise_if_cancelled, tiles

# Columns eliminated at a time, and rows in a thread's share of that work. It is enough
# for BLAS to run at full speed.
_PANEL = 256
# A matrix of up to this many rows is factored before threads would have started.
_ONE_PANEL = 512


def factor_in_place(A: Array, first: int = 0, least_pivot: float = 0.0) -> bool:
    """Overwrite the lower triangle of A with its factor; say if A was definite.

    The columns before `first` must hold the factor already. It also gives up at a
    diagonal entry of the factor that is below `least_pivot`.
    """
    n = len(A)
    if first:
        _subtract_panel(A, slice(0, first))
    for panel in tiles(n - first, _PANEL if n - first > _ONE_PANEL else n):
        raise_if_cancelled()
        a, b, failed = first + panel.start, first + panel.stop, np.zeros(1, np.intc)
        _call(A, "lapack", "potrf", b"U", b - a, A[a:, a:], n, failed)
        if failed[0] or (least_pivot and A.diagonal()[a:b].min() < least_pivot):
            return False
        if b < n:
            _divide_panel(A, slice(a, b))
            _subtract_panel(A, slice(a, b))
    return True


def divide_rows(L: Array, rows: Array) -> None:
    """Replace each row x by the solution of L @ y = x. Either may be a view."""
    steps = L.strides[0] // L.itemsize, max(rows.strides[0] // L.itemsize, len(L))
    flags = b"L", b"U", b"T", b"N"
    _call(
        L, "blas", "trsm", *flags, len(L), len(rows), 1.0, L, steps[0], rows, steps[1]
    )


def _divide_panel(A: Array, panel: slice) -> None:
    """Finish the panel's columns, below its own factor."""
    L, below = A[panel, panel], A[panel.stop :, panel]
    map_threads(lambda rows: divide_rows(L, below[rows]), tiles(len(below), _PANEL))


def _subtract_panel(A: Array, panel: slice) -> None:
    """Turn the rows and columns after the panel into its Schur complement."""
    n, width = len(A), panel.stop - panel.start
    below, rest = A[panel.stop :, panel], A[panel.stop :, panel.stop :]

    def subtract(rows: slice) -> None:
        own, height, left = below[rows], rows.stop - rows.start, rows.start
        before = left, height, width, -1.0, below, n, own, n, 1.0, rest[rows], n
        _call(A, "blas", "gemm", b"T", b"N", *before)
        square = height, width, -1.0, own, n, 1.0, rest[rows, rows], n
        _call(A, "blas", "syrk", b"U", b"T", *square)

    # The longest strips go first, so that the threads end together.
    map_threads(subtract, tiles(len(below), _PANEL)[::-1])


def _call(A: Array, library: str, name: str, *arguments: Any) -> None:
    """Call a routine in the precision of A."""
    letter, real = ("s", ctypes.c_float) if A.itemsize == 4 else ("d", ctypes.c_double)
    routine = _routine(library, letter + name, len(arguments))
    routine(*(_pointer(value, real) for value in arguments))


def _pointer(value: Any, real: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.ctypes.data
    if isinstance(value, bytes):
        return value
    kind = real if isinstance(value, float) else ctypes.c_int
    return ctypes.byref(kind(value))


@functools.cache
def _routine(library: str, name: str, n_arguments: int) -> Any:
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)
    return signature(routine_address(library, name))


def factor_with_ridge(build: Callable[[float], Array]) -> Array:
    """Factor `build(growth)`, for the least growth of its ridge that succeeds."""
    # These reach from rounding error to beyond the size of any eigenvalue.
    for growth in 100.0 ** np.arange(12):
        if factor_in_place(matrix := build(growth)):
            return matrix
    raise ArithmeticError("The matrix cannot be made positive definite.")


def cholesky_solver(
    A: Array, diagonal: Array | float, ridge: Array
) -> Callable[[Array], Array]:
    """Return the solver of A plus a diagonal, and as much of a ridge as it needs."""

    def build(growth: float) -> Array:
        matrix = A.copy()
        matrix.reshape(-1)[:: len(A) + 1] += diagonal + growth * ridge
        return matrix

    upper = factor_with_ridge(build).T
    return lambda b: dtrsv(upper, dtrsv(upper, b, trans=1))
