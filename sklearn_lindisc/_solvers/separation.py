"""Deciding by linear programming whether a hyperplane separates two classes.

With z_i = s_i (x_i, 1), maximise t over a = (w, b), keeping a @ z_i >= t and every
entry of a in [-1, 1]. If t > 0, a separates the classes. If not, the multipliers of the
constraints give a mixture of each class's rows, and the two mixtures coincide.

Few rows matter, so the programme is solved on a working set to which violated rows are
added. No answer is taken on trust: each is checked on the rows as they were given.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.sparse.linalg import LinearOperator, lsqr

from .._numerics.arrays import Array, Rows, centre, dense
from .._numerics.scaling import Scaling, rescale
from .._numerics.threads import checkpoint

# Two mixtures coincide if they differ by this share of the spread of the mixed rows,
# in every column. The simplex method's own rounding errors reach a hundredth of it.
TOUCHING = 1e-10
# Each magnifies by up to 1/TOUCHING, so a few exhaust float64.
_MAX_ZOOMS = 4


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
    plane = _least_squares_guess(mapped, signs)
    working, n_zooms = np.empty(0, np.intp), 0
    while n_zooms <= _MAX_ZOOMS:
        checkpoint()
        coef, intercept = scaling.to_user(plane[:-1], plane[-1])
        margins = signs * (X @ coef + intercept)
        if margins.min() > 0:
            return Separation(True, coef, float(intercept))
        # Rows that are nearly violated would be the next round's violators.
        batch = max(2 * min(d, 250) + 20, working.size // 2)
        margins[working] = np.inf
        worst = margins.argsort()[: min(batch, n - working.size)]
        working = np.concatenate([working, worst])
        solution = _solve(scaling.apply(X[working]), signs[working])
        if solution is None:
            break
        plane, multipliers = solution
        coef, intercept = scaling.to_user(plane[:-1], plane[-1])
        support = working[multipliers > 0]
        mixture = common_point(X[support], signs[support], multipliers[multipliers > 0])
        if mixture is not None:
            return Separation(False, mixture=np.bincount(support, mixture, n))
        if (signs[working] * (X[working] @ coef + intercept)).min() <= 0:
            # The gap, if there is one, is below the solver's tolerance.
            zoomed = _zoom(scaling, X[support])
            plane = np.append(*zoomed.from_user(coef, intercept))
            scaling, n_zooms = zoomed, n_zooms + 1
    return Separation(None)


def _least_squares_guess(X: Rows, signs: Array) -> Array:
    """Return a plane that tells which rows matter; on wide data it often separates."""
    augmented = LinearOperator(
        (X.shape[0], X.shape[1] + 1),
        matvec=lambda a: X @ a[:-1] + a[-1],
        rmatvec=lambda r: np.append(r @ X, r.sum()),
        dtype=np.float64,
    )
    return lsqr(augmented, signs, iter_lim=100 if X.shape[1] > 200 else 5)[0]


def _solve(X: Rows, signs: Array) -> tuple[Array, Array] | None:
    """Return the best plane and the rows' multipliers, or None if HiGHS fails."""
    ones = np.ones((signs.size, 1))
    Z = sparse.hstack([sparse.csr_array(X), ones], format="csr")
    # The length of a row does not change the verdict, but an outlier's would drown
    # the others in the solver's tolerance.
    lengths = abs(Z).max(axis=1).toarray().ravel()
    used = np.unique(Z.indices)
    constraints = sparse.diags_array(-signs / lengths) @ Z[:, used]
    result = linprog(
        np.append(np.zeros(used.size), -1.0),
        A_ub=sparse.hstack([constraints, ones]),
        b_ub=np.zeros(signs.size),
        bounds=np.array([(-1.0, 1.0)] * used.size + [(-np.inf, np.inf)]),
        method="highs-ds",
        options={"presolve": False},
    )
    if not result.success:
        return None
    plane = np.bincount(used, result.x[:-1], Z.shape[1])
    multipliers = -result.ineqlin.marginals
    # They sum to 1. What is left of a zero after rounding must not count as support.
    return plane, np.where(multipliers > 1e-12, multipliers / lengths, 0.0)


def common_point(X: Rows, signs: Array, weights: Array) -> Array | None:
    """Scale the weights to a mixture of each class; return them if the two coincide."""
    side = (signs > 0).astype(np.intp)
    totals = np.bincount(side, weights, 2)
    if not totals.all():
        return None
    mixture = weights / totals[side]
    local = centre(X, mixture)
    gap = np.abs((signs * mixture) @ local.X)
    return mixture if (gap <= TOUCHING * np.sqrt(local.variance)).all() else None


def _zoom(scaling: Scaling, X: Rows) -> Scaling:
    """Return units in which these rows lie well apart."""
    local = rescale(X, np.ones(X.shape[0]))[1]
    return replace(local, factor=np.where(local.factor, local.factor, scaling.factor))
