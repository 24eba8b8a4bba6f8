"""The triangular factor of Z, at the speed of Z.T @ Z but with the precision of QR.

Forming Z.T @ Z squares the condition number. Pivoted Cholesky (Higham, 1990) shows
which columns suffer: those that the others nearly explain. Only their residuals are
formed again from Z, and factored in turn.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from .._utils.arrays import Array
from .._utils.interruptible import decompose, eigh

# A residual this much shorter than its column has lost six digits by squaring.
WEAK_PIVOT = 1e-3


@dataclass(frozen=True)
class CholeskyFactor:
    """R with R.T @ R = Z.T @ Z and independent rows; R[:, pivots] is triangular."""

    R: Array
    pivots: Array  # independent columns of Z, which explain the others

    @property
    def rank(self) -> int:
        return self.pivots.size

    @cached_property
    def _is_plain(self) -> bool:
        return self.pivots.tolist() == list(range(self.R.shape[1]))

    @cached_property
    def _lower(self) -> Array:
        """The transpose of the triangular part, in the layout that LAPACK wants."""
        return (self.R if self._is_plain else self.R.take(self.pivots, axis=1)).T

    def inverse(self) -> Array:
        """Return W, zero outside the pivot rows, such that Z @ W is orthonormal."""
        if not self.rank:
            return self.R.T
        square = lapack.dtrtri(self._lower, lower=True)[0].T
        if self._is_plain:
            return square
        W = np.zeros(self.R.shape[::-1])
        W[self.pivots] = square
        return W

    def solve(self, B: Array) -> Array:
        """Return the shortest V that comes closest to Z.T @ Z @ V = B."""
        null, V = self.null_space(), np.zeros(B.shape)
        if self.rank:
            B = B - null @ (null.T @ B)
            V[self.pivots] = lapack.dpotrs(self._lower, B[self.pivots], lower=True)[0]
        return V - null @ (null.T @ V)

    def principal_axes(self, rough: bool = False) -> tuple[Array, Array]:
        """Return Z's nonzero singular values, decreasing, and their axes as rows.

        With `rough`, six digits of the smallest will do, and otherwise ten.
        """
        weak = WEAK_PIVOT / 100 if rough else WEAK_PIVOT
        diagonal = np.abs(self._lower.diagonal())
        if self.rank > 32 and diagonal.min() > weak * diagonal.max():
            # Three times as fast, if squaring turns out to leave enough digits.
            values, vectors = eigh(self.R @ self.R.T)
            if values[0] > weak**2 * values[-1]:
                lengths = np.sqrt(values[::-1])
                return lengths, (vectors[:, ::-1] / lengths).T @ self.R
        return decompose(lambda R: np.linalg.svd(R, full_matrices=False), self.R)[1:]

    def in_order(self) -> Array:
        """Return a factor that is triangular as it stands, if the rank is full."""
        return self.R if self._is_plain else np.asarray(np.linalg.qr(self.R, mode="r"))

    def residuals(self, columns: Array) -> Array:
        """Return T such that Z @ T is what the pivots leave of some other columns."""
        T = np.zeros((self.R.shape[1], columns.size))
        T[columns, np.arange(columns.size)] = 1.0
        if self.rank and columns.size:
            T[self.pivots] = blas.dtrsm(
                -1.0, self._lower, self.R[:, columns], lower=True, trans_a=True
            )
        return T

    def null_space(self) -> Array:
        """Return orthonormal columns that span the directions Z sends to zero."""
        d = self.R.shape[1]
        if self.rank == d:
            return np.empty((d, 0))
        return np.linalg.qr(self.residuals(np.delete(np.arange(d), self.pivots)))[0]


def factor_gram(
    gram: Array,
    gram_of: Callable[[Array], Array],
    noise: Array,
    lengths: Array | None = None,
) -> CholeskyFactor:
    """Factor Z, given Z.T @ Z and a function from T to (Z @ T).T @ (Z @ T).

    A column, or what others leave of it, is zero if it is no longer than its `noise`.
    If `gram` is a difference, `lengths` are those of the columns before subtracting.
    """
    d = len(gram)
    if not d:
        return CholeskyFactor(gram, np.arange(0))
    if lengths is None:
        lengths = np.sqrt(gram.diagonal())
    # Pivoting is slower, and is needed only if the columns are ill-conditioned.
    lower, failed = lapack.dpotrf(gram.T, lower=True)
    if (
        not failed
        and (lower.diagonal() > np.maximum(WEAK_PIVOT * lengths, noise)).all()
        and lapack.dtrcon(lower / lengths[:, None], "I", "L")[0] > WEAK_PIVOT / d
    ):
        return CholeskyFactor(lower.T, np.arange(d))
    live = lengths > noise
    # Later columns are made a little shorter, so that ties go to the earlier one.
    units = np.maximum(lengths, noise / WEAK_PIVOT) * (1 + 1e-9 * np.arange(d))
    shrink = np.divide(1.0, units, out=np.zeros(d), where=live)
    scaled = gram * shrink
    scaled *= shrink[:, None]
    lower, order, rank, _ = lapack.dpstrf(
        scaled.T, WEAK_PIVOT**2, True, overwrite_a=True
    )
    if rank and lower[0, 0] <= WEAK_PIVOT:  # LAPACK takes the first pivot untested
        rank = 0
    order -= 1
    R = np.triu(lower.T[:rank]).take(order.argsort(), axis=1)
    R *= units
    strong = CholeskyFactor(R, order[:rank])
    weak = np.sort(order[rank:])
    weak = weak[live[weak]]
    if not weak.size:
        return strong
    T = strong.residuals(weak)
    # If no pivot was found, the noise floor doubles, so that the recursion ends.
    floor = np.linalg.norm(T * noise[:, None], axis=0) * (1 if rank else 2)
    rest = factor_gram(gram_of(T), lambda U: gram_of(T @ U), floor)
    below = np.zeros((rest.rank, d))
    below[:, weak] = rest.R
    return CholeskyFactor(
        np.vstack([R, below]), np.append(strong.pivots, weak[rest.pivots])
    )


def factor_rows(Z: Array, noise: Array, ridge: float = 0.0) -> CholeskyFactor:
    """Factor a matrix in memory, with sqrt(ridge) times the identity beneath it."""

    def gram_of(T: Array) -> Array:
        product = Z @ T
        return product.T @ product + ridge * (T.T @ T)

    gram = Z.T @ Z
    gram.flat[:: len(gram) + 1] += ridge
    return factor_gram(gram, gram_of, noise)
