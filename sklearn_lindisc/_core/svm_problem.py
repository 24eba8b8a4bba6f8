"""From training data to two-class dual problems, and from their solutions back."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._numerics.arrays import Array, Rows, centre, dense
from .._numerics.kernels import Kernel, PrecomputedKernel
from .._solvers.svm_dual import Dual, Scale
from .kernel_choice import (
    SHIFT_INVARIANT,
    check_mercer,
    check_square,
    make_kernel,
    resolve_gamma,
)
from .schemes import Split
from .training import Merged, TrainingSet, merge_rows


@dataclass(frozen=True)
class Problem:
    """Distinct rows, class by class, as the points of a kernel."""

    merged: Merged  # whose X is dropped in favour of `points`
    kernel: Kernel
    points: Rows
    scale: Scale
    gamma: float
    origin: Array | None

    @classmethod
    def of(cls, data: TrainingSet, kernel: Any, gamma: Any, degree: int, coef0: float) -> "Problem":
        origin, value = None, np.nan
        if kernel == "precomputed":
            check_square(data.X)
            function: Kernel = PrecomputedKernel(_table(data.X))
            merged = merge_rows(replace(data, X=np.arange(data.codes.size)[:, None]))
            points = merged.data.X
        else:
            merged = merge_rows(data)
            rows = merged.data
            # As in SVC, class weights do not affect gamma.
            centred = centre(rows.X, rows.weights / rows.class_weights[rows.codes])
            value = resolve_gamma(gamma, centred.variance)
            function = make_kernel(kernel, value, degree, coef0)
            if kernel in SHIFT_INVARIANT:
                origin, points = centred.origin, function.points(centred.X)
            else:
                points = function.points(dense(rows.X) if isinstance(rows.X, np.ndarray) else rows.X)
        check_mercer(function, points)
        merged = replace(merged, data=replace(merged.data, X=None))
        return cls(merged, function, points, Scale.of(function, points), value, origin)

    def rows(self, split: Split) -> Array | slice:
        """Return the rows that take part in a two-class problem."""
        if split.negative is None:
            return slice(None)
        codes = [split.negative, split.negative + 1, split.positive, split.positive + 1]
        a, b, c, d = self.merged.data.codes.searchsorted(codes).tolist()
        return slice(a, d) if b == c else np.concatenate([np.arange(a, b), np.arange(c, d)])

    def dual(self, split: Split, memory: float) -> tuple[Dual, Array]:
        """Return a two-class problem, and the weights of its rows."""
        rows, data = self.rows(split), self.merged.data
        signs = split.signs(data.codes[rows])
        return Dual(self.kernel, self.points[rows], signs, self.scale, memory), data.weights[rows]

    def table_index(self, split: Split) -> tuple[Any, Array]:
        """Locate a problem's multipliers in a table laid out like `dual_coef_`."""
        codes = self.merged.data.codes
        rows = np.arange(codes.size)[self.rows(split)]
        return table_lines(split, codes[rows]), rows


def table_lines(split: Split, codes: Array) -> Any:
    """Return the line of `dual_coef_` that holds a problem's multiplier of each row.

    One-vs-rest has a line per class. In one-vs-one, a row meets each other class
    once, and has a line for each of them, in order.
    """
    if split.negative is None:
        return split.positive
    return np.where(codes == split.positive, split.negative, split.positive - 1)


def _table(X: Rows) -> Array:
    if not isinstance(X, np.ndarray):
        raise TypeError("A precomputed kernel must be dense, not sparse.")
    return X if X.dtype == np.float32 else dense(X)
