"""The SVM dual of the linear kernel, which has weights to work with."""

from typing import Any

import numpy as np
from numpy.linalg import norm
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, lsmr

from .._kernels.functions import Kernel
from .._utils.arrays import EPS, Array, Rows, squared_norms, without_empty_columns
from .dual import SingleDual
from .hessian import Hessian


class LinearDual(SingleDual):
    """A problem with the linear kernel, whose residuals come from its weights.

    The weights are X.T @ v but for rounding. They are kept apart, because that sum
    can cancel until none of its digits is left.
    """

    def __init__(self, kernel: Kernel, points: Rows, *args: Any) -> None:
        self.width = points.shape[1]
        points, self.columns = without_empty_columns(points)
        super().__init__(kernel, points, *args)
        self.coef = np.zeros(points.shape[1])

    def start_from(self, v: Array) -> None:
        self.v[:] = v
        self.coef = self.points.T @ v
        self.refresh()

    def start_from_weights(self, coef: Array) -> None:
        """Take weights that are more exact than v, and bring the free v into line."""
        self.coef = coef.copy()
        self.refresh()
        free = np.flatnonzero((self.low < self.v) & (self.v < self.high))
        if free.size < 2:
            return
        X = self.points[free]
        sizes = np.sqrt(squared_norms(X.T))
        sizes[sizes == 0] = np.inf

        def transposed(w: Array) -> Array:
            return (scores := X @ (w / sizes)) - scores.mean()

        shape = X.shape[::-1]
        sums = LinearOperator(
            shape, lambda x: (x - x.mean()) @ X / sizes, transposed, dtype=float
        )
        missing = (coef - self.points.T @ self.v) / sizes
        v = self.v[free] + lsmr(sums, missing, atol=1e-10, btol=1e-10, maxiter=200)[0]
        if ((self.low[free] <= v) & (v <= self.high[free])).all():
            self.v[free] = v

    def scores_at(self, points: Rows) -> Array:
        return points[:, self.columns] @ self.coef

    def bound(self, upper: Array, ceiling: float) -> float:
        factor = super().bound(upper, ceiling)
        self.coef *= factor
        return factor

    def restrict(self, rows: Array, sizes: Array) -> Hessian:
        return self._hessian(rows)

    def move(self, rows: Array, v: Array, change: Array) -> None:
        super().move(rows, v, change)
        self.coef += change @ self.points[rows]

    def refresh(self) -> None:
        np.subtract(self.signs, self.points @ self.coef, out=self.r)

    def noise(self) -> tuple[Array, Array]:
        each = EPS * norm(self.coef) * self.lengths
        # That bound is far too high where a huge column has a tiny weight.
        if each.max() > 1e-13:
            each = EPS * (abs(self.points) @ np.abs(self.coef))
        sample = np.sort(each[:: -(-each.size // 31)])
        return each, sample[[sample.size // 2]]

    def weights(self) -> tuple[Rows, float, float]:
        coef, summed = self.coef[None].copy(), self.points.T @ self.v
        if not isinstance(self.columns, slice):
            entries = coef[0], self.columns, [0, coef.size]
            coef = sparse.csr_array(entries, (1, self.width))
        error = summed - self.coef
        return coef, error @ error, error @ (summed + self.coef)
