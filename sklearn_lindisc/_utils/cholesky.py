"""Cholesky factorisation in place, on the allowed threads and without the GIL.

SciPy's wrappers hold the GIL, and NumPy's spends half its time on copies. Calling the
same routines by address does neither. They see each C-ordered array transposed.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg.blas import dtrsv

from .arrays import Array
from .jit import compiled, routine_address
from .native import call_fortran
from .parts import run_in_parts
from .threads import helpers, raise_if_cancelled, thread_budget

_L, _U, _T, _N = b"LUTN"


def factor_in_place(A: Array, first: int = 0, least_pivot: float = 0.0) -> bool:
    """Overwrite the lower triangle of A with its factor; say if A was definite.

    The columns before `first` must hold the factor already. It also gives up at a
    diagonal entry of the factor that is below `least_pivot`.
    """
    n, routines, failed = len(A), _routines(A.itemsize), np.zeros(1, np.intc)
    # BLAS is at full speed on tiles of 256 rows, but threads need several each.
    size = min(max((n - first) // 8 // 32 * 32, 96), 256)
    with thread_budget():
        for start in range(first - size, n - size, size):
            raise_if_cancelled()
            board = helpers(
                (n - start - size) * size * (start + size) * A.itemsize / 2e5
            )
            done = start < first
            arguments = routines, A, start, size, done, failed
            n_tiles = 1 if done else (n - start - 1) // size
            run_in_parts(board, n_tiles, _finish_tiles, *arguments)
            pivots = A.diagonal()[start + size : start + 2 * size]
            if failed[0] or (least_pivot and pivots.min() < least_pivot):
                return False
    return True


def divide_rows(L: Array, rows: Array) -> None:
    """Replace each row x by the solution of L @ y = x. Either may be a view."""
    _divide(_routines(L.itemsize), L, rows)


@functools.cache
def _routines(itemsize: int) -> tuple[int, ...]:
    """Return the addresses of trsm, gemm, syrk and potrf."""
    letter = "s" if itemsize == 4 else "d"
    blas = [routine_address("blas", letter + name) for name in ("trsm", "gemm", "syrk")]
    return *blas, routine_address("lapack", letter + "potrf")


@compiled()
def _divide(routines: Any, L: Array, rows: Array) -> None:
    step, one = max(rows.strides[0] // L.itemsize, len(L)), L.dtype.type(1)
    factor = len(L), len(rows), one, L, L.strides[0] // L.itemsize
    call_fortran(routines[0], (_L, _U, _T, _N, *factor, rows, step))


@compiled()
def _finish_tiles(
    first: int,
    last: int,
    routines: Any,
    A: Array,
    start: int,
    size: int,
    done: bool,
    failed: Array,
) -> None:
    """Finish tiles below the diagonal one at `start`, and the next on the diagonal.

    The factor of the one at `start` must be there. If `done`, so are those below it.
    """
    n, one, stop = len(A), A.dtype.type(1), start + size
    for top in range(stop + first * size, stop + last * size, size):
        rows = A[top : top + size]
        if not done:
            tile, sizes = rows[:, start:stop], (size, len(rows), start)
            product = -one, A[start], n, rows, n, one, tile, n
            call_fortran(routines[1], (_T, _N, *sizes, *product))
            _divide(routines, A[start:stop, start:stop], tile)
        # Factoring this tile now spares the other threads a wait for it.
        if top == stop:
            square = -one, rows, n, one, rows[:, top:], n
            call_fortran(routines[2], (_U, _T, len(rows), top, *square))
            call_fortran(routines[3], (_U, len(rows), rows[:, top:], n, failed))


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
