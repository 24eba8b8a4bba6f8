"""Deciding linear separability by linear programming (after Mangasarian, 1965).

With z_i = s_i (x_i, 1), maximise t over a = (w, b), keeping a @ z_i >= t and every
entry of a in [-1, 1]. If t > 0, a separates the classes. If not, the multipliers of the
constraints give a mixture of each class's rows, and the two mixtures coincide.

Few rows matter, so the programme is solved on a working set to which violated rows are
added. Least squares chooses the first of them; with many columns, the Ho-Kashyap
procedure goes on from there and nearly always finds a certificate itself.

If the gap is below the solver's tolerance, the problem is refined: the columns are
rescaled to the rows at the gap, and the plane that fits those becomes a new column.

No answer is taken on trust: each is checked on the rows as they were given.
"""

import functools
from collections import deque
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from .._utils.arrays import Array, Rows, dense
from .._utils.far_rows import damped_weights
from .._utils.interruptible import interruptibly
from .._utils.scaling import Scaling, rescale
from .convex_hulls import common_point, common_point_among
from .ho_kashyap import ho_kashyap_steps
from .least_squares import LeastSquaresSolver

# With more columns, a simplex solve takes seconds.
_MANY_COLUMNS = 200
# A refinement magnifies the gap by up to 1e7, so a few exhaust float64.
_MAX_REFINEMENTS = 6
# Mixtures this many times nearer than touching differ only by rounding, so no further
# refinement could fit a plane between them.
_ROUNDING = 1e-3


@dataclass(frozen=True)
class Separation:
    """A verdict with its certificate, in the units of the given rows."""

    separable: bool | None  # None if float64 can express neither certificate
    coef: Array | None = None  # signs * (X @ coef + intercept) > 0
    intercept: float | None = None
    mixture: Array | None = None  # a weight per row, summing to 1 in each class


def separate(X: Rows, signs: Array) -> Separation:
    """Decide whether the rows of sign +1 and of sign -1 (both occur) are separable."""
    X = dense(X) if isinstance(X, np.ndarray) else X
    n, d = X.shape
    mapped, scaling = rescale(X, np.ones(n))
    steps = ho_kashyap_steps(mapped, signs, np.ones(n))
    (guess,) = deque(islice(steps, 200 if d > _MANY_COLUMNS else 1), maxlen=1)
    mixture = None
    if guess.verdict == "overlapping":
        mixture = common_point(X, signs, guess.multipliers)
    if mixture is not None:
        return Separation(False, mixture=mixture)
    coef, intercept = scaling.to_user(guess.coef, guess.intercept)
    extra, offsets = np.empty((0, d)), np.empty(0)  # planes that serve as columns
    working = np.empty(0, np.intp)
    margins = signs * (X @ coef + intercept)
    while margins.min() <= 0 and len(extra) <= _MAX_REFINEMENTS:
        # Rows that are nearly violated would be the next round's violators.
        batch = max(2 * min(d, 250) + 20, working.size // 2)
        worst = margins.argsort()
        working = np.append(working, worst[~np.isin(worst, working)][:batch])
        rows = X[working]
        solution = _solve_programme(
            scaling.apply(rows), rows @ extra.T + offsets, signs[working]
        )
        if solution is None:
            break
        plane, multipliers = solution
        coef, intercept = scaling.to_user(plane[:d], plane[-1])
        coef, intercept = coef + plane[d:-1] @ extra, intercept + plane[d:-1] @ offsets
        margins = signs * (X @ coef + intercept)
        if margins[working].min() > 0:
            continue
        multipliers = np.bincount(working, multipliers, n)
        if (touching := common_point(X, signs, multipliers)) is not None:
            mixture = touching
            if common_point(X, signs, multipliers, _ROUNDING) is not None:
                break
        support = np.flatnonzero(multipliers)
        scaling = _local_scaling(scaling, X[support])
        ones = np.ones(support.size)
        normal, offset = LeastSquaresSolver(X[support], ones, precise=True).fit(
            signs[support]
        )
        extra, offsets = np.vstack([extra, normal]), np.append(offsets, offset)
    if margins.min() > 0:
        return Separation(True, coef, float(intercept))
    if mixture is None:
        # HiGHS takes entries below 1e-9 for zeros, which shows in its multipliers.
        mixture = common_point_among(X, signs, working)
    if mixture is None:
        mixture = _overlap_without_far_rows(X, signs)
    return Separation(None if mixture is None else False, mixture=mixture)


def _overlap_without_far_rows(X: Rows, signs: Array) -> Array | None:
    """Return a mixture of the rows that are not far, since those can swamp float64."""
    near = np.flatnonzero(damped_weights(X, np.ones(signs.size), (signs > 0) * 1))
    mixture = separate(X[near], signs[near]).mixture if near.size < signs.size else None
    return None if mixture is None else np.bincount(near, mixture, signs.size)


def _solve_programme(X: Rows, extra: Array, signs: Array) -> tuple[Array, Array] | None:
    """Return the best plane and the rows' multipliers, or None if HiGHS fails."""
    ones = np.ones((signs.size, 1))
    Z = sparse.hstack([sparse.csr_array(X), extra, ones], format="csr")
    # The length of a row does not change the verdict, but an outlier's would drown
    # the others in the solver's tolerance.
    lengths = abs(Z).max(axis=1).toarray().ravel()
    used = np.unique(Z.indices)
    constraints = sparse.diags_array(-signs / lengths) @ Z[:, used]
    programme = functools.partial(
        linprog,
        np.append(np.zeros(used.size), -1.0),
        A_ub=sparse.hstack([constraints, ones]),
        b_ub=np.zeros(signs.size),
        bounds=np.array([(-1.0, 1.0)] * used.size + [(-np.inf, np.inf)]),
        method="highs-ds",
        options={"presolve": False},
    )
    result = interruptibly(programme)
    if not result.success:
        return None
    plane = np.bincount(used, result.x[:-1], Z.shape[1])
    multipliers = -result.ineqlin.marginals
    # They sum to 1. What is left of a zero after rounding must not count as support.
    return plane, np.where(multipliers > 1e-12, multipliers / lengths, 0.0)


def _local_scaling(scaling: Scaling, X: Rows) -> Scaling:
    """Return units in which these rows lie well apart."""
    local = rescale(X, np.ones(X.shape[0]))[1]
    return replace(local, factor=np.where(local.factor, local.factor, scaling.factor))
