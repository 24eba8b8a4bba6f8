"""The SVM dual of a kernel that is known only by its values."""

from typing import Any

import numpy as np
from numpy.linalg import norm

from .._utils.arrays import EPS, Array, Rows
from .dual import SingleDual
from .hessian import Hessian, LowRankHessian
from .low_rank import low_rank_factor

# Even in three dimensions the rank is some 200, which must be under a fifth of the rows
# for a failed attempt to cost little.
_THIN_ROWS = 1000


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

    def low_rank_hessian(self) -> Hessian | None:
        assert self.restricted is not None
        rows = self.restricted[0]
        if rows.size < _THIN_ROWS:
            return None
        # The factor is as exact as its own rounding allows.
        tols = 4e3 * EPS * np.maximum(self.lengths[rows] ** 2, self.scale.variance)
        # Its three copies may take a quarter of the memory.
        most = min(rows.size // 5, int(self.memory / 4 / (24 * rows.size)))
        Z = low_rank_factor(self.kernel, self.points[rows], tols, most)
        return None if Z is None else LowRankHessian(Z)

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
        """Return the way from the exact point to v, or from zero if that is long."""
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
