"""The SVM dual, and the bookkeeping that keeps its residuals exact.

With signs s and v = s * alpha, the dual is to maximise s @ v - v @ K @ v / 2 over
low <= v <= high, keeping sum(v) = 0. The residuals are r = s - K @ v. A point is
optimal when some intercept b has r <= b wherever v could rise, and r >= b wherever
it could fall; the amount by which that fails is the *violation*.
"""

import functools
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from .._kernels.functions import Kernel, LinearKernel
from .._separability.convex_hulls import hulls_touch_in_feature_space
from .._utils.arrays import EPS, Array, Rows, dense
from .block_diagonal import BlockDiagonal
from .dual_loops import lighter_classes, restore_sum, set_bounds
from .hessian import Hessian, IterativeHessian, LowRankHessian
from .route import Form, choose_algebra
from .scale import KernelScale


class Dual(ABC):
    """A feasible point of one two-class problem, or of several side by side.

    Problem k has the rows from `ends[k]` up to `ends[k + 1]`. Screening changes `v`,
    and updates `r` only roughly.
    """

    error_factors: Array  # as the kernel gives them

    def __init__(self, signs: Array, ends: Array, scale: KernelScale) -> None:
        self.signs, self.ends, self.scale = signs, ends, scale
        self.state = np.zeros((4, signs.size))
        self.r, self.v, self.low, self.high = self.state
        self.r[:] = signs
        self.sizes = ends[1:] - ends[:-1]

    def bound(self, upper: Array, ceiling: float) -> float:
        """Set alpha <= min(upper, ceiling), and take the best multiple of v inside."""
        self.upper, self.score_sizes = upper, np.empty(self.ends.size - 1)
        lighter_classes(self.signs, upper, self.ends, self.score_sizes)
        # A small C shrinks the scores, and what counts as a violation with them.
        self.score_sizes = np.minimum(self.scale.variance * self.score_sizes, 1.0)
        return set_bounds(self.state, self.signs, upper, self.ends, ceiling)

    @abstractmethod
    def restrict(self, rows: Array, sizes: Array) -> Hessian:
        """Return the kernel among some rows, and make their residuals exact.

        `sizes` says how many of them belong to each problem.
        """

    def move(self, rows: Array, v: Array, change: Array) -> None:
        """Take new multipliers for the rows of the last `restrict`."""
        self.v[rows] = v

    @abstractmethod
    def refresh(self) -> None:
        """Make every residual exact."""

    def noise(self) -> tuple[Array, Array]:
        """Estimate each residual's rounding error, and each problem's usual one."""
        terms = self.v * self.error_factors[1]
        totals = EPS * np.sqrt(np.add.reduceat(terms * terms, self.ends[:-1]))
        each = self.error_factors[0] * totals.repeat(self.sizes)
        return each, totals * self.scale.magnitude**0.5

    def far_row_shifts(self) -> Array | float:
        """Return what to add to the residuals, so that far rows aim beyond the margin.

        Rounding blurs a far row's score much more than the others. Just inside the
        margin that error would cost C times itself, and just outside next to nothing.
        """
        if self.error_factors[0].max() <= 10 * self.scale.magnitude**0.5:
            return 0.0
        each, usual = self.noise()
        excess = each - 10 * usual.repeat(self.sizes)
        return 3 * self.signs * np.maximum(excess, 0.0)

    def weight_noise(self) -> Array:
        """Bound the rounding error of X.T @ v, whose partial sums need not cancel."""
        terms = np.abs(self.v) * self.error_factors[1]
        return EPS * np.add.reduceat(terms, self.ends[:-1])

    def weights(self) -> tuple[Rows, Any, Any] | None:
        """For the linear kernel, return each problem's weights, in a new matrix.

        With them come their squared distance from X.T @ v, and by how much the squared
        length of that exceeds theirs.
        """
        return None


class SingleDual(Dual):
    """One problem with its own points. Its kernel values may take `memory` bytes."""

    def __init__(
        self,
        kernel: Kernel,
        points: Rows,
        signs: Array,
        scale: KernelScale,
        memory: float,
    ) -> None:
        super().__init__(signs, np.array([0, signs.size]), scale)
        self.kernel, self.points, self.memory = kernel, points, memory
        self.error_factors = kernel.error_factors(points)
        self.lengths = self.error_factors[1]
        self.needs_factor = False  # since conjugate gradients have failed

    @abstractmethod
    def start_from(self, v: Array) -> None:
        """Move to any multipliers that have the right signs and sum."""

    def scores_at(self, points: Rows) -> Array:
        """Return the function at other points, without its intercept."""
        used = self.v.nonzero()[0]
        return self.kernel.product(points, self.points[used], self.v[used])

    def balance(self) -> None:
        """Restore sum(v) = 0 after a screen that kept it only nearly."""
        restore_sum(self.v, self.low, self.high)

    def proves_overlap(self) -> bool:
        """Whether v mixes the two classes into points too close to tell apart."""
        squared_distance = (
            self.v @ (self.signs - self.r) / (np.abs(self.v).sum() / 2) ** 2
        )
        return hulls_touch_in_feature_space(squared_distance, self.scale.variance)

    def _give_up(self) -> Hessian:
        self.needs_factor = True
        # This is how a KKT solver tells cvxopt to stop where it is.
        raise ArithmeticError("The factor does not fit in memory.")

    def low_rank_hessian(self) -> Hessian | None:
        """Return the restricted rows' kernel as a thin factor, if it has one."""
        return None

    def _hessian(self, rows: Array) -> Hessian:
        kernel, points, scale = self.kernel, self.points[rows], self.scale
        linear = isinstance(kernel, LinearKernel)
        plan = choose_algebra(
            points.shape, points.size if linear else None, self.memory
        )
        if plan.form is Form.LOW_RANK:
            return LowRankHessian(dense(points))

        @functools.cache
        def block() -> Hessian:
            return BlockDiagonal.of(kernel, points, scale)

        transposed = points.T if linear else None  # which SciPy is slow to make

        def times(x: Array) -> Array:
            if plan.form is Form.STORED:
                return block().times(x)
            if linear:
                return points @ (transposed @ x)
            return kernel.product(points, points, x)

        if not plan.patience:
            return block()
        direct = block if plan.may_factor else self._give_up
        return IterativeHessian(
            times, kernel.diagonal(points), scale, plan.patience, direct
        )
