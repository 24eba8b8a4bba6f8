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
from numpy.linalg import norm
from scipy.sparse.linalg import LinearOperator, lsmr

from .._kernels.functions import Kernel, LinearKernel
from .._separability.convex_hulls import hulls_touch_in_feature_space
from .._utils.arrays import EPS, Array, Rows, dense, squared_norms
from .block_diagonal import BlockDiagonal
from .dual_loops import lighter_classes, set_bounds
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

    def bound(self, upper: Array, ceiling: float) -> float:
        """Set alpha <= min(upper, ceiling), and take the best multiple of v inside."""
        self.upper, self.score_sizes = upper, np.empty(self.ends.size - 1)
        lighter_classes(self.signs, upper, self.ends, self.score_sizes)
        # A small C shrinks the scores, and what counts as a violation with them.
        self.score_sizes = np.minimum(self.scale.variance * self.score_sizes, 1.0)
        return set_bounds(self.state, self.signs, upper, ceiling)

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
        """Estimate the rounding error of each residual, and each problem's usual one."""
        terms, ends = self.v * self.error_factors[1], self.ends
        totals = EPS * np.sqrt(np.add.reduceat(terms * terms, ends[:-1]))
        each = self.error_factors[0] * totals.repeat(ends[1:] - ends[:-1])
        return each, totals * self.scale.magnitude**0.5

    def weights(self) -> tuple[Array, Array] | None:
        """For the linear kernel, return each problem's weights: as kept, and from v."""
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

    @abstractmethod
    def start_from(self, v: Array) -> None:
        """Move to any multipliers that have the right signs and sum."""

    def balance(self) -> None:
        """Restore sum(v) = 0 after a screen that kept it only nearly."""
        v = self.v
        # Scale down the side that is too heavy: its free multipliers if they suffice,
        # and else all of them.
        if abs(excess := v.sum()) > EPS * np.abs(v).sum():
            heavy = v * excess > 0
            adjusted = heavy & (self.low < v) & (v < self.high)
            if abs(v @ adjusted) < 2 * abs(excess):
                adjusted = heavy
            v[adjusted] *= 1 - excess / (v @ adjusted)

    def proves_overlap(self) -> bool:
        """Whether v mixes the two classes into points too close to tell apart."""
        squared_distance = (
            self.v @ (self.signs - self.r) / (np.abs(self.v).sum() / 2) ** 2
        )
        return hulls_touch_in_feature_space(squared_distance, self.scale.variance)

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

        def times(x: Array) -> Array:
            if plan.form is Form.STORED:
                return block().times(x)
            return kernel.product(points, points, x)

        if not plan.patience:
            return block()
        direct = block if plan.may_factor else None
        return IterativeHessian(
            times, kernel.diagonal(points), scale, plan.patience, direct
        )


class KernelDual(SingleDual):
    """A problem whose residuals are sums of kernel values.

    It remembers the last point at which they were exact, and sums only over the
    multipliers that have moved since.
    """

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.exact_v, self.exact_r = np.zeros(self.v.size), self.signs.copy()
        # The rows that were last restricted to, their kernel, and their residuals
        # if they had not moved.
        self.restricted: tuple[Array, Hessian, Array] | None = None

    def start_from(self, v: Array) -> None:
        self.v[:] = v
        self.refresh()

    def restrict(self, rows: Array, sizes: Array) -> Hessian:
        K, moves = self._hessian(rows), self._moves()
        own, moves[rows] = moves[rows], 0.0
        unmoved = self.exact_r[rows] - self._times(self.points[rows], moves)
        self.r[rows] = unmoved - K.times(own)
        self.restricted = rows, K, unmoved
        return K

    def refresh(self) -> None:
        moves = self._moves()
        restricted, self.restricted = self.restricted, None
        # Computing a few rows again is cheaper than copying all the others.
        if restricted is None or restricted[0].size < max(self.v.size / 16, 64):
            self.exact_r -= self._times(self.points, moves)
        else:
            rows, K, unmoved = restricted
            rest = np.ones(self.v.size, bool)
            rest[rows] = False
            self.exact_r[rows] = unmoved - K.times(moves[rows])
            del restricted, K
            self.exact_r[rest] -= self._times(self.points[rest], moves)
        self.r[:], self.exact_v[:] = self.exact_r, self.v

    def _moves(self) -> Array:
        """Return how far v is from the exact point, going back to zero if that's far."""
        moves = self.v - self.exact_v
        # A long move would leave its rounding error behind in a shorter sum.
        if (
            self.exact_v.any()
            and norm(moves * self.lengths) > norm(self.v * self.lengths) / 2
        ):
            self.exact_v[:], self.exact_r[:], self.restricted = 0.0, self.signs, None
            return self.v.copy()
        return moves

    def _times(self, points: Rows, moves: Array) -> Array | float:
        """Return K @ moves at some points."""
        moved = moves.nonzero()[0]
        if not moved.size or not points.shape[0]:
            return 0.0
        return self.kernel.product(points, self.points[moved], moves[moved])


class LinearDual(SingleDual):
    """A problem with the linear kernel, whose residuals come from its weights.

    The weights are X.T @ v but for rounding. They are kept apart, because that sum
    can cancel until none of its digits is left.
    """

    def __init__(self, kernel: Kernel, points: Rows, *args: Any) -> None:
        self.width = points.shape[1]
        self.columns: Array | slice = slice(None)
        if not isinstance(points, np.ndarray):
            # Hashed text leaves most columns empty, and each would cost every step.
            used = np.bincount(points.indices, minlength=1)
            if 0 < 2 * np.count_nonzero(used) < self.width:
                self.columns = used.nonzero()[0]
                points = points[:, self.columns]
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

    def weights(self) -> tuple[Array, Array]:
        both = np.zeros((2, 1, self.width))
        both[:, 0, self.columns] = self.coef, self.points.T @ self.v
        return both[0], both[1]
