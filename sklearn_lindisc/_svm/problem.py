"""From training data to two-class dual problems, and from their solutions back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._base.multiclass import Split
from .._base.sparse_coef import stack_weights
from .._base.ties import RESOLUTION, ROUNDING
from .._base.training_set import TrainingSet
from .._kernels.base import KernelData, kernel_data
from .._kernels.functions import DotKernel, LinearKernel, PrecomputedKernel
from .._utils.arrays import EPS, Array, Rows
from ..exceptions import NotSeparableError
from .dual import SingleDual
from .kernel_dual import KernelDual
from .kernel_order import order_by_kernel
from .linear_dual import LinearDual
from .scale import KernelScale
from .verification import ACCEPTED, EXACT, Solutions, Status


@dataclass(frozen=True)
class SVMProblem(KernelData):
    """The points of all classes, from which the two-class problems are cut."""

    ends: list[int]  # class k has the rows from ends[k] up to ends[k + 1]
    scale: KernelScale

    @classmethod
    def of(cls, data: TrainingSet, *kernel_params: Any) -> "SVMProblem":
        prepared = kernel_data(data, *kernel_params)
        ends = [0, *np.bincount(prepared.merged.data.codes).cumsum().tolist()]
        scale = KernelScale.of(prepared.kernel, prepared.points)
        # Equal rows have been merged, so more rows than classes means some differ.
        flat = scale.variance <= 4 * EPS * scale.magnitude and ends[-1] >= len(ends)
        if isinstance(prepared.kernel, DotKernel) and (
            flat or scale.peak > 1e30 * scale.variance
        ):
            raise ValueError(
                "The kernel's values differ by no more than rounding, or span too many "
                "powers of ten. Centre and scale the features, or change gamma."
            )
        return cls(**vars(prepared), ends=ends, scale=scale)

    def __sizeof__(self) -> int:
        # Dask sends an argument once, not with every task, only if it looks large.
        return 8 * self.points.size

    @cached_property
    def diagonal(self) -> Array:
        """K(x, x) for each point."""
        return self.kernel.diagonal(self.points)

    @cached_property
    def places(self) -> Array:
        """Each point's place within its class, in an order that is not the caller's."""
        data = self.merged.data
        places = np.arange(data.codes.size)
        if isinstance(self.kernel, PrecomputedKernel):
            table = self.kernel.block(self.points, self.points)
            numbers = order_by_kernel(replace(data, X=table))
            places = np.lexsort((numbers, data.codes)).argsort()
        return places - np.take(self.ends, data.codes)

    def suits_threads(self, sides: Array) -> bool:
        """Whether threads would compute more than they would queue for the GIL."""
        n = self.ends[-1]
        rows = n if sides[0, 0] < 0 else 2 * n / (len(self.ends) - 1)
        if rows > 800 and not isinstance(self.kernel, LinearKernel):
            return True
        return rows * (self.points.size / n + 20) > 8e4

    def rows(self, split: Split) -> Array | slice:
        """Return the rows that take part in a two-class problem."""
        if split.negative is None:
            return slice(None)
        a, b = self.ends[split.negative : split.negative + 2]
        c, d = self.ends[split.positive : split.positive + 2]
        return (
            slice(a, d)
            if b == c
            else np.concatenate([np.arange(a, b), np.arange(c, d)])
        )

    def dual(self, rows: Array | slice, signs: Array, memory: float) -> SingleDual:
        """Return the dual of a two-class problem on some rows."""
        kind = LinearDual if isinstance(self.kernel, LinearKernel) else KernelDual
        return kind(self.kernel, self.points[rows], signs, self.scale, memory)

    def members(self, sides: Array) -> tuple[Array, Array, Array]:
        """Return the rows of some problems in turn, their signs, and their ends."""
        codes, starts = self.merged.data.codes, np.array(self.ends)
        if sides[0, 0] < 0:
            signs = np.where(codes == sides[:, 1:], 1.0, -1.0).ravel()
            places = np.arange(signs.size + 1)
            return places[:-1] % codes.size, signs, places[:: codes.size].copy()
        last = starts[sides.ravel() + 1]
        counts = last - starts[sides.ravel()]
        ends = counts.cumsum()
        members = np.arange(ends[-1]) + (last - ends).repeat(counts)
        signs = np.array([-1.0, 1.0] * len(sides)).repeat(counts)
        return members, signs, np.concatenate([[0], ends[1::2]])

    def weights(self, models: Sequence[Solutions], scheme: str) -> Rows:
        """Return the linear kernel's weights: each problem's, for each model."""
        values = np.transpose([each.coef for each in models]).ravel()
        columns = np.transpose([each.columns for each in models]).ravel()
        width = self.points.shape[1]
        return stack_weights(values.tolist(), columns.tolist(), width, scheme == "ovo")

    def resolution(self, solutions: Solutions) -> Array:
        """Return the least difference in each problem's scores that is not an error."""
        # The error grows with the terms of a score, and so with C, until it reaches
        # the precision to which the solver works.
        terms = np.minimum(solutions.alpha_sum * self.scale.variance, 1e3)
        # The intercept is rounded beside the margin of 1, however small C is. That
        # must not turn all the scores of a tiny C into ties.
        intercept = np.minimum(ROUNDING, 1e-6 * terms)
        # A solution that was stopped early is taken as it is.
        violation = np.minimum(
            solutions.violation, ACCEPTED * EXACT * terms.clip(max=1)
        )
        return RESOLUTION * terms + intercept + 4 * solutions.noise + 10 * violation

    def tabulate(self, sides: Array, values: Array) -> Array:
        """Lay out a value for each row of each problem in turn like `dual_coef_`.

        If there are several lines of values, the table has each line for all in turn.
        """
        n, values = self.ends[-1], np.atleast_2d(values)
        if sides[0, 0] < 0 or len(sides) == 1:
            return values.reshape(-1, len(sides), n).swapaxes(0, 1).reshape(-1, n)
        # Each class of each pair has a run of rows, in the line for the other class.
        classes, lines = sides.ravel(), (sides[:, ::-1] - [1, 0]).ravel()
        order = np.lexsort((classes, lines))
        counts = np.diff(self.ends)[classes]
        shifts = counts.cumsum()[order] - counts[order].cumsum()
        places = np.arange(values.shape[1]) + shifts.repeat(counts[order])
        table = values.take(places, axis=1).reshape(len(values), -1, n)
        return table.swapaxes(0, 1).reshape(-1, n)


def raise_on_failure(status: Array, sides: Array, classes: Array) -> None:
    """Raise for the first of some problems that has no solution."""
    for k in (status >= Status.OVERLAP.value).nonzero()[0][:1]:
        what = Split.of(sides[k]).describe(classes)
        if status[k] == Status.OVERLAP.value:
            raise NotSeparableError(
                f"No hard margin separates {what}, to within float64's precision. Use "
                "a finite C."
            )
        raise ValueError(
            f"float64 cannot resolve {what}: the kernel values times C are so large, "
            "or small, that rounding swamps the scores. Centre and scale the features, "
            "as StandardScaler does, or change C."
        )


def multipliers_of(split: Split, table: Array, codes: Array) -> Array:
    """Read a problem's multipliers from a table laid out like `dual_coef_`.

    One-vs-rest has a line per class. In one-vs-one, a row meets each other class
    once, and has a line for each of them, in order. Other classes' rows get zero.
    """
    if split.negative is None:
        return table[split.positive]
    as_negative = table[split.positive - 1] * (codes == split.negative)
    return as_negative + table[split.negative] * (codes == split.positive)
