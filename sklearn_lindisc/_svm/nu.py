"""The nu-SVM, as a search along C (Chang and Lin, 2001).

It is the usual SVM at the C where sum(alpha) = nu * C * sum(weights). That share falls
as C rises, smoothly between the points at which a multiplier meets a bound.
"""

from collections.abc import Callable

import numpy as np

from .._base.multiclass import Split
from .._utils.arrays import Array
from .dual import Dual
from .verification import Solutions, Status

# The relative error in nu at which the search ends.
_PRECISION = 1e-9
# C changes by at most this factor, as a logarithm, until it is bracketed.
_LONGEST_STEP = np.log(30.0)
# Past this value of C times the kernel's variance, the gap is mostly rounding.
_LARGEST = 1e8
# Bisection alone would reach float64's precision in this many steps.
_MOST_STEPS = 80


def solve_for_nu(
    solve: Callable[[Array], Solutions],
    dual: Dual,
    weights: Array,
    nu: float,
    describe: Callable[[int], str],
) -> Solutions:
    """Return the solution of each of the problems in `dual`, at the C that nu asks."""
    totals, variance = np.add.reduceat(weights, dual.ends[:-1]), dual.scale.variance
    x = np.log(dual.sizes / totals / variance)  # log(C)
    largest = 1 - np.abs(np.add.reduceat(weights * dual.signs, dual.ends[:-1])) / totals
    ceiling = x + np.log(_LARGEST)
    below, above = np.full(x.size, -np.inf), np.full(x.size, np.inf)
    last_x, last_excess = x - 1, np.full(x.size, np.nan)
    n_iter = np.zeros(x.size, np.intp)
    for count in range(_MOST_STEPS):
        solutions = solve(np.exp(x))
        n_iter += solutions.n_iter
        # On the way up, C can outgrow float64 before it reaches the ceiling.
        lost = (solutions.status == Status.IMPRECISE.value) & (last_excess > 0)
        for k in lost.nonzero()[0]:
            raise _too_small(nu, nu * np.exp(last_excess[k]), largest[k], describe(k))
        if np.isin(solutions.status, _UNFINISHED).any():
            return solutions
        excess = np.log(solutions.alpha_sum / (solutions.C * totals) / nu)
        below, above = np.where(excess > 0, [x, above], [below, x])
        precision = np.maximum(_PRECISION, solutions.violation / 10)
        found = (np.abs(excess) <= precision) | (above - below <= precision)
        if found.all():
            break
        for k in (~found & (below >= ceiling)).nonzero()[0]:
            raise _too_small(nu, nu * np.exp(excess[k]), largest[k], describe(k))
        # The secant method, kept inside the bracket. It can creep where the share is
        # nearly constant, so later on every other step is a bisection.
        with np.errstate(divide="ignore", invalid="ignore"):
            slope = np.nan_to_num((excess - last_excess) / (x - last_x), nan=-0.3)
            step = (excess / np.abs(slope)).clip(-_LONGEST_STEP, _LONGEST_STEP)
            middle = (below + above) / 2
        inside = (below < x + step) & (x + step < above) & (count < 10 or count % 2)
        target = np.where(np.isfinite(middle) & (inside == 0), middle, x + step)
        last_x, last_excess = x, excess
        x = np.where(found, x, np.minimum(target, ceiling))
    C = _middle_of_ties(dual, solutions.C)
    for k in (np.log(C) > ceiling).nonzero()[0]:  # its weights are all but zero
        raise _too_small(nu, nu, largest[k], describe(k))
    if (C != solutions.C).any():
        solutions = solve(C)
        n_iter += solutions.n_iter
    return solutions._replace(n_iter=n_iter)


def _too_small(nu: float, least: float, largest: float, what: str) -> ValueError:
    if least > 0.999 * largest:
        return ValueError(
            f"No nu suits {what}: they overlap so much that this kernel finds no "
            "boundary. Use class_weight='balanced', or another kernel."
        )
    return ValueError(
        f"nu={nu} is too small for {what}, which overlap: the least possible is about "
        f"{least:.3g}."
    )


_UNFINISHED = [Status.STOPPED.value, Status.OVERLAP.value, Status.IMPRECISE.value]


def _middle_of_ties(dual: Dual, C: Array) -> Array:
    """Return C or, where a range of values gives the same nu, the middle of that.

    That happens to a class with no free multiplier, whose margin can then lie anywhere
    between its support vectors and its other rows. As in LIBSVM, it is put half way.
    """
    r, v, low, high = dual.state
    share, scores = np.abs(v) / (high - low), 1 - dual.signs * r
    widths = np.zeros(C.size)
    for side in (dual.signs > 0, dual.signs < 0):
        inner = np.where(side & (share > 1e-6), scores, -np.inf)
        outer = np.where(side & (share < 1 - 1e-6), scores, np.inf)
        inner = np.maximum.reduceat(inner, dual.ends[:-1])
        outer = np.minimum.reduceat(outer, dual.ends[:-1])
        widths += (inner + np.where(outer < np.inf, outer, inner)) / 4
    return np.where(np.abs(widths - 1) > 1e-6, C / widths.clip(1e-12), C)


def check_nu(nu: float, totals: Array, sides: Array, classes: Array) -> None:
    """Raise if nu is too large for some problem, given each class's total weight."""
    positive = totals[sides[:, 1]]
    negative = np.where(sides[:, 0] < 0, totals.sum() - positive, totals[sides[:, 0]])
    largest = 2 * np.minimum(positive, negative) / (positive + negative)
    if nu > largest.min() * (1 + _PRECISION / 10):
        what = Split.of(sides[largest.argmin()]).describe(classes)
        # Rounded down, so that the number in the message is itself feasible.
        unit = 10 ** (np.floor(np.log10(largest.min())) - 3)
        most = np.floor(largest.min() / unit + 1e-7) * unit
        raise ValueError(
            f"nu={nu} is infeasible: the largest possible is {most:.4g}, which is "
            f"twice the lighter side's share of the weight in {what}. Lower nu, or use "
            "class_weight='balanced'."
        )
