"""A point of the SVM dual, and the bookkeeping that keeps its residuals exact.

With signs s and v = s * alpha, the dual is to maximise s @ v - v @ K @ v / 2 over
low <= v <= high, keeping sum(v) = 0. The residuals are r = s - K @ v. A point is
optimal when some intercept b has r <= b wherever v could rise, and r >= b wherever
it could fall; the amount by which that fails is the *violation*.
"""

from dataclasses import dataclass

import numpy as np

from .._kernels.functions import Kernel, LinearKernel
from .._separability.convex_hulls import hulls_touch_in_feature_space
from .._utils.arrays import EPS, Array, Rows, dense
from .dual_loops import set_bounds
from .hessian import DenseHessian, Hessian, LowRankHessian, anchor_block

# The violation at which a solution counts as exact, in units of the margin.
EXACT = 1e-10


@dataclass(frozen=True)
class KernelScale:
    """Typical sizes of a kernel."""

    magnitude: float  # of K(x, x)
    variance: float  # the same about the points' mean
    peak: float  # the largest K(x, x)

    @classmethod
    def of(cls, kernel: Kernel, points: Rows) -> "KernelScale":
        sample = points[:: -(-points.shape[0] // 31)]
        K = kernel.block(sample, sample)
        own = K.diagonal()
        peak = float(np.abs(kernel.diagonal(points)).max())
        # Medians, since a few outliers of a polynomial kernel dwarf the rest.
        magnitude = abs(float(np.sort(own)[own.size // 2])) or peak or 1.0
        distances = np.sort(np.abs(own + own[:, None] - 2 * K), axis=None)
        distance = distances[(distances.size + own.size) // 2 - 1] or distances[-1]
        return cls(magnitude, max(float(distance) / 2, EPS * magnitude), peak)

    def suits_float32(self, bound: float) -> bool:
        """Whether seven digits leave the three or four that screening needs."""
        return (
            1e-100 < self.magnitude * bound <= 1e4
            # An outlier's multiplier stays small, however large the bound.
            and self.peak * min(bound, 1 / self.variance) <= 1e7
            and self.magnitude <= 1e3 * self.variance
            and 1e-4 < self.variance < 1e6
        )


def max_qp_rows(kernel: Kernel, n_features: int, memory: float) -> int:
    """Return how many rows cvxopt can be given at once, in `memory` bytes."""
    square = max(int((memory / 16) ** 0.5), 16)  # the block and its factor
    if isinstance(kernel, LinearKernel) and n_features < square // 2:
        # Three copies of the rows, and about sixty vectors of cvxopt's and ours.
        return max(int(memory / (24 * n_features + 480)), square)
    return square


class DualPoint:
    """The multipliers of one two-class problem, with their bounds and residuals.

    Screening changes `v`, updates `r` only roughly, and adds the change to `pending`.
    `exact_r`, and `coef` for the linear kernel, are exact for `v - pending`.
    """

    def __init__(
        self, kernel: Kernel, points: Rows, signs: Array, scale: KernelScale
    ) -> None:
        self.width = points.shape[1]
        self.columns: Array | slice = slice(None)
        if isinstance(kernel, LinearKernel) and not isinstance(points, np.ndarray):
            # Hashed text leaves most columns empty, and each would cost every step.
            used = np.bincount(points.indices, minlength=1)
            if 0 < 2 * np.count_nonzero(used) < self.width:
                self.columns = used.nonzero()[0]
                points = points[:, self.columns]
        self.kernel, self.points, self.signs, self.scale = kernel, points, signs, scale
        n, d = points.shape
        self.state = np.zeros((4, n))
        self.r, self.v, self.low, self.high = self.state
        self.r[:] = signs
        self.exact_r, self.pending = signs.copy(), np.zeros(n)
        self.coef = np.zeros(d) if isinstance(kernel, LinearKernel) else None

    def start_from(self, v: Array) -> None:
        """Move from zero to any multipliers that have the right signs and sum."""
        self.v[:] = self.pending[:] = v
        self.refresh()

    def bound(self, upper: Array, ceiling: float) -> None:
        """Set alpha <= min(upper, ceiling), and take the best multiple of v inside."""
        factor = set_bounds(
            self.state, self.signs, upper, ceiling, self.exact_r, self.pending
        )
        if self.coef is not None:
            self.coef *= factor

    def adopt(self, coef: Array | None) -> None:
        """Recompute the residuals after a linear screen has overwritten `v`.

        Their weights are summed from them, unless `coef` gives those more exactly.
        """
        v = self.v
        # Their sum is only nearly zero. Scale down the side that is too heavy: its
        # free multipliers if they suffice, and else all of them.
        if abs(excess := v.sum()) > EPS * np.abs(v).sum():
            heavy = v * excess > 0
            adjusted = heavy & (self.low < v) & (v < self.high)
            if abs(v @ adjusted) < 2 * abs(excess):
                adjusted = heavy
            v[adjusted] *= 1 - excess / (v @ adjusted)
        self.coef = self.points.T @ v if coef is None else coef.copy()
        self.exact_r = self.signs - self.points @ self.coef
        self.r[:], self.pending[:] = self.exact_r, 0.0

    def weights(self) -> tuple[Array, Array] | None:
        """Return, for the linear kernel, the weights as kept and as summed from v."""
        if self.coef is None:
            return None
        coef = np.zeros(self.width)
        coef[self.columns] = self.coef
        return coef, self.points.T @ self.v

    def proves_overlap(self) -> bool:
        """Whether v mixes the two classes into points too close to tell apart."""
        squared_distance = (
            self.v @ (self.signs - self.r) / (np.abs(self.v).sum() / 2) ** 2
        )
        return hulls_touch_in_feature_space(squared_distance, self.scale.variance)

    def restrict(self, rows: Array) -> tuple[Hessian, Array, Array]:
        """Return the kernel among some rows, their exact residuals, and an anchor.

        The kernel is shifted to be definite wherever the problem is strictly convex.
        For a change x that sums to zero, the true K @ x is its product plus anchor @ x.
        """
        points = self.points[rows]
        if self.coef is not None and rows.size > max(2 * points.shape[1], 256):
            r = self.exact_r[rows] - self._kernel_times(points, self.pending)
            Z = dense(points)
            middle = Z.mean(axis=0)
            constant = np.full(rows.size, self.scale.variance**0.5)
            return (
                LowRankHessian(np.column_stack([Z - middle, constant])),
                r,
                Z @ middle,
            )
        outside = self.pending.copy()
        outside[rows] = 0.0
        K = self.kernel.matrix(points, points)
        r = (
            self.exact_r[rows]
            - self._kernel_times(points, outside)
            - K @ self.pending[rows]
        )
        noise = EPS * (np.abs(K.diagonal()) + self.scale.magnitude)
        return DenseHessian(K, noise), r, anchor_block(K, self.scale.variance)

    def refresh(self, known: Array | None = None, known_r: Array | None = None) -> None:
        """Make every residual exact, given those of the rows `known`."""
        if self.coef is not None:
            self.coef += self.points.T @ self.pending
            self.exact_r = self.signs - self.points @ self.coef
        elif known is None or known.size < max(self.v.size / 8, 64):
            # Recomputing a few rows is cheaper than copying all the others.
            self.exact_r -= self._kernel_times(self.points, self.pending)
        else:
            rest = np.ones(self.v.size, bool)
            rest[known] = False
            self.exact_r[rest] -= self._kernel_times(self.points[rest], self.pending)
            self.exact_r[known] = known_r
        self.pending[:] = 0.0
        self.r[:] = self.exact_r

    def _kernel_times(self, points: Rows, change: Array) -> Array | float:
        """Return K @ change at some points."""
        moved = change.nonzero()[0]
        if not moved.size or not points.shape[0]:
            return 0.0
        return self.kernel.product(points, self.points[moved], change[moved])
