"""The space in which a machine is linear: that of the rows, or of a kernel's basis.

A *point* is a model's coefficients followed by its intercept. Its scores are
`values(X) @ expand(coefficients) + intercept`.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg.blas import dtrmv, dtrsv

from .._kernels.basis import differences, with_anchor
from .._kernels.functions import Kernel
from .._utils.arrays import Array, Rows, in_float64, shift
from .._utils.cholesky import divide_rows
from .._utils.threads import map_rows, map_threads, tiles

# The cost over the least eigenvalue of the basis magnifies the rounding of a Hessian.
# Up to this, what comes of it is less than the penalty.
_WELL_CONDITIONED = 2e13


@dataclass(frozen=True)
class LinearValues:
    """The rows themselves, less an origin. It is small enough to send to workers."""

    origin: Array
    whitener = None

    def __call__(self, X: Rows) -> Rows:
        return shift(X, self.origin) if self.origin.any() else in_float64(X)

    def width(self, X: Rows) -> int:
        """Return how many numbers a row of X takes on its way."""
        return X.size // X.shape[0] + 1

    def rough(self) -> "LinearValues":
        """Return the same in float32 if that is faster and safe, and else itself."""
        return self

    def expand(self, coef: Array) -> Array:
        return coef

    def contract(self, values: Array) -> Array:
        """Apply the transpose of `expand`."""
        return values


@dataclass(frozen=True)
class KernelValues:
    """The kernel values with the basis, with the methods of `LinearValues`."""

    kernel: Kernel
    origin: Array | None
    points: Rows
    # Turns contracted values into features. It is given only where the values are so
    # nearly dependent that neither their scatter nor float32 would keep enough digits.
    whitener: Array | None = None

    def __call__(self, X: Rows) -> Array:
        points = self.kernel.points(X, self.origin)
        if self.points.dtype == np.float32:
            # A row beyond float32's range has values of zero all the same.
            with np.errstate(over="ignore", invalid="ignore"):
                return self.kernel.block(points.astype(np.float32), self.points)
        return self.kernel.block(points, self.points)

    def rough(self) -> "KernelValues":
        points = self.points
        if getattr(self.kernel, "name", None) == "rbf" and self.whitener is None:
            points = self.kernel.single(points)
        return self if points is self.points else replace(self, points=points)

    def width(self, X: Rows) -> int:
        return self.points.shape[0]

    def expand(self, coef: Array) -> Array:
        return with_anchor(coef)

    def contract(self, values: Array) -> Array:
        return differences(values)


@dataclass(frozen=True)
class Span:
    """Values, and the penalty |factor.T @ coefficients|^2 / 2. None is the identity."""

    values: LinearValues | KernelValues
    factor: Array | None = None

    @staticmethod
    def of_kernel(values: KernelValues, factor: Array, cost: float) -> "Span":
        """Return the span for losses that weigh `cost` in all."""
        span, weakest = Span(values, factor), np.ones(len(factor))
        for _ in range(4):  # the power method
            weakest /= np.linalg.norm(weakest)
            weakest = span.coefficients(span.features(weakest))
        if cost * np.linalg.norm(weakest) < _WELL_CONDITIONED:
            return span
        return Span(
            replace(values, whitener=span.features(np.eye(len(factor)))), factor
        )

    @cached_property
    def gram(self) -> Array | None:
        """The penalty's Hessian."""
        return None if self.factor is None else self.factor @ self.factor.T

    def weights(self, coef: Array) -> Array:
        """Return the weights on the orthonormal features."""
        return coef if self.factor is None else dtrmv(self.factor.T, coef)

    def times_factor(self, weights: Array) -> Array:
        """Return the penalty's gradient."""
        factor = self.factor
        return weights if factor is None else dtrmv(factor.T, weights, trans=1)

    def contracted(self, X: Rows) -> Rows:
        """Return new values of some rows, for the coefficients."""
        values = self.values
        if self.factor is None:
            return values(X).copy()
        return map_rows(lambda rows: values.contract(values(rows)), X, 512)

    def features(self, values: Rows) -> Rows:
        """Turn a line of contracted values, or several, into orthonormal features."""
        if (factor := self.factor) is not None:
            lines = np.atleast_2d(values)
            map_threads(
                lambda at: divide_rows(factor, lines[at]), tiles(len(lines), 1024)
            )
        return values

    def coefficients(self, weights: Array) -> Array:
        """Invert `weights`."""
        return weights if self.factor is None else dtrsv(self.factor.T, weights)
