"""Deciding by linear programming whether a hyperplane separates two classes.

With z_i = s_i (x_i, 1), maximise t over a = (w, b), keeping a @ z_i >= t and every
entry of a in [-1, 1]. If t > 0, a separates the classes. If not, the multipliers of the
constraints give a mixture of each class's rows, and the two mixtures coincide.

Few rows matter, so the programme is solved on a working set to which violated rows are
added. Least squares chooses the first of them; with many columns, the Ho-Kashyap
procedure goes on from there and nearly always finds a certificate itself.

No answer is taken on trust: each is checked on the rows as they were given.
"""

from collections import deque
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from .._numerics.arrays import Array, Rows, dense
from .._numerics.scaling import Scaling, rescale
from .._numerics.threads import checkpoint
from .ho_kashyap import ho_kashyap
from .hulls import common_point

# With more columns, a simplex solve takes seconds, during which Ctrl-C has to wait.
_MANY_COLUMNS = 200
# Each magnifies by up to 1e10, so a few exhaust float64.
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
    steps = ho_kashyap(mapped, signs, np.ones(n))
    (guess,) = deque(islice(steps, 200 if d > _MANY_COLUMNS else 1), maxlen=1)
    mixture = None
    if guess.verdict == "overlapping":
        mixture = common_point(X, signs, guess.pulls)
    if mixture is not None:
        return Separation(False, mixture=mixture)
    plane = np.append(guess.coef, guess.intercept)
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
        mixture = common_point(X, signs, np.bincount(working, multipliers, n))
        if mixture is not None:
            return Separation(False, mixture=mixture)
        if (signs[working] * (X[working] @ coef + intercept)).min() <= 0:
            # The gap, if there is one, is below the solver's tolerance.
            zoomed = _zoom(scaling, X[working[multipliers > 0]])
            plane = np.append(*zoomed.from_user(coef, intercept))
            scaling, n_zooms = zoomed, n_zooms + 1
    return Separation(None)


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


def _zoom(scaling: Scaling, X: Rows) -> Scaling:
    """Return units in which these rows lie well apart."""
    local = rescale(X, np.ones(X.shape[0]))[1]
    return replace(local, factor=np.where(local.factor, local.factor, scaling.factor))
