"""Positive semidefinite matrices that are multiplied, cut down and factored."""

import ctypes
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg.blas import dtrsv

from .._kernels.loops import gather, move_origin
from .._utils.arrays import EPS, Array
from .._utils.jit import lapack_address

Solve = Callable[[Array], Array]


@functools.cache
def _potrf() -> Any:
    # SciPy's wrapper holds the GIL, and NumPy's spends half its time on copies.
    # ctypes does neither.
    integer = ctypes.POINTER(ctypes.c_int)
    signature = (ctypes.c_char_p, integer, ctypes.c_void_p, integer, integer)
    return ctypes.CFUNCTYPE(None, *signature)(lapack_address("dpotrf"))


def cholesky_solver(build: Callable[[], Array], diagonal: Any, ridge: Any) -> Solve:
    """Return the solver of `build() + diag(diagonal + ridge)`.

    `build` returns a new C-ordered float64 matrix, which is overwritten. The ridge
    grows until the sum is positive definite.
    """
    # Each try is a hundred times larger: these reach from rounding error to beyond
    # the size of any eigenvalue.
    for growth in range(12):
        matrix = build()
        size, failed = ctypes.c_int(len(matrix)), ctypes.c_int()
        matrix.reshape(-1)[:: len(matrix) + 1] += diagonal + ridge * 100.0**growth
        _potrf()(b"L", size, matrix.ctypes.data, size, failed)
        if not failed.value:
            factor = matrix.T
            return lambda b: dtrsv(factor, dtrsv(factor, b, lower=1), lower=1, trans=1)
    raise ArithmeticError("The matrix cannot be made positive definite.")


def anchor_block(K: Array, constant: float) -> Array:
    """Move a kernel block's origin to its shortest point, and add a constant.

    For x that sum to zero, x @ K @ x stays as it was, and K @ x changes by the same
    amount in every entry: the returned vector @ x is what it loses. Unlike the mean,
    the shortest point cannot be dragged far away by outliers.
    """
    shortest = K.diagonal().argmin()
    anchor = K[shortest].copy()
    move_origin(K, anchor, anchor[shortest] + constant)
    return anchor


@dataclass(frozen=True)
class DenseHessian:
    """A matrix held whole. `noise` is the rounding error of its diagonal entries."""

    matrix: Array
    noise: Array

    def times(self, x: Array) -> Array:
        return self.matrix @ x

    def solver(self, rows: Array, diagonal: Any) -> Solve:
        """Return the solver of the principal submatrix on `rows`, plus a diagonal."""

        def build() -> Array:
            part = np.empty((rows.size, rows.size))
            gather(self.matrix, rows, rows, part)
            return part

        return cholesky_solver(build, diagonal, self.noise[rows] * 4 * rows.size**0.5)


@dataclass(frozen=True)
class LowRankHessian:
    """The matrix Z @ Z.T for a tall Z, solved in the space of Z's columns."""

    Z: Array

    def times(self, x: Array) -> Array:
        return self.Z @ (x @ self.Z)

    def solver(self, rows: Array, diagonal: Any) -> Solve:
        """Return the solver of the principal submatrix on `rows`, plus a diagonal."""
        Z = self.Z[rows]
        # Woodbury's formula divides rounding errors by the diagonal, so that has a
        # floor. The callers iterate, which removes its effect.
        root = (diagonal + 1e3 * EPS * np.vdot(Z, Z) / rows.size**0.5) ** -0.5
        root = np.broadcast_to(root, rows.size)
        Z *= root[:, None]
        inner = Z.T @ Z
        solve_inner = cholesky_solver(inner.copy, 1.0, EPS * inner.diagonal())

        def solve(b: Array) -> Array:
            scaled = b * root
            return (scaled - Z @ solve_inner(scaled @ Z)) * root

        return solve


Hessian = DenseHessian | LowRankHessian
