"""The Ho-Kashyap procedure: least squares with margins that may grow.

With z_i = s_i (x_i, 1), minimise sum_i c_i (a @ z_i - b_i)^2 over a and b >= 1. The
plain iteration raises b by a share of the positive errors e = Za - b and solves for a
again. It reaches Za > 0 if the classes are separable. If not, it tends to e <= 0 with
Z.T @ (c e) = 0, and then -c e mixes the rows of each class into one common point.

That can take millions of steps. The best b for a given a is max(Za, 1), which leaves a
convex, piecewise quadratic function of a; Newton's method minimises it in a few. Each
of its steps is least squares on the rows with a @ z < 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import Array, Rows
from .._numerics.threads import checkpoint
from .regression import Regression
from .separation import TOUCHING, common_point

# The first keeps rounding errors out of the weights. The second is as little as a
# Cholesky factorisation allows, for the nearly collinear columns that are left.
_DAMPING, _LEAST_DAMPING, _DAMPED_STEPS = 1e-11, 1e-14, 20


@dataclass(frozen=True)
class Iterate:
    """The state after one step."""

    coef: Array
    intercept: float
    margins: Array  # b
    criterion: float
    verdict: str  # "separable", "overlapping" or "undecided"


def ho_kashyap(
    X: Rows, signs: Array, weights: Array, *, rate: float = 0.5, n_plain: float = 1
) -> Iterator[Iterate]:
    """Yield each step, up to one with a verdict. Newton's follow `n_plain` plain ones.

    The columns of X should be roughly centred and of unit size. The steps also end,
    undecided, if rounding keeps Newton's from making progress.
    """
    coef, intercept = np.zeros(X.shape[1]), 0.0
    leads, margins = np.zeros(signs.size), np.ones(signs.size)
    active = np.arange(signs.size)
    regression = Regression(X, weights, _DAMPING)
    n_steps, n_idle, before = 0, 0, np.inf
    while n_idle < _DAMPED_STEPS + 5:
        checkpoint()
        newton = n_steps >= n_plain
        if newton:
            # Rounding must not decide about the rows that were just fitted exactly.
            short = np.flatnonzero(leads < 1 + 1e-9)
            age = n_steps - n_plain
            if age == _DAMPED_STEPS or not np.array_equal(short, active):
                damping = _DAMPING if age < _DAMPED_STEPS else _LEAST_DAMPING
                active = short
                regression = Regression(X[active], weights[active], damping)
            margins = np.maximum(leads, 1)
        else:
            margins = margins + 2 * rate * np.maximum(leads - margins, 0)
        direction, offset = regression.fit((signs * (margins - leads))[active])
        gains = signs * (X @ direction + offset)
        length = _best_length(1 - leads, gains, weights) if newton else 1.0
        coef, intercept = coef + length * direction, intercept + length * offset
        leads = leads + length * gains
        if newton:
            margins = np.maximum(leads, 1)
        criterion = float(weights @ (leads - margins) ** 2)
        verdict = _verdict(X, signs, weights, leads, margins)
        yield Iterate(coef, intercept, margins, criterion, verdict)
        if verdict != "undecided":
            return
        n_idle += newton and criterion > before * (1 - 1e-12)
        n_steps, before = n_steps + 1, criterion


def _verdict(
    X: Rows, signs: Array, weights: Array, leads: Array, margins: Array
) -> str:
    # The leads are about 1 in size, and one that is positive by rounding is no proof.
    if leads.min() > 1e-9:
        return "separable"
    lacking = margins - leads
    pulls = weights * np.where(lacking > 1e-12, lacking, 0.0)
    if np.abs((signs * pulls) @ X).max() <= 10 * TOUCHING * pulls.sum():
        support = np.flatnonzero(pulls)
        if common_point(X[support], signs[support], pulls[support]) is not None:
            return "overlapping"
    return "undecided"


def _best_length(lacking: Array, gains: Array, weights: Array) -> float:
    """Minimise sum(weights * max(lacking - t * gains, 0)^2) over t >= 0."""
    low, high, length = 0.0, np.inf, 1.0
    pulls = weights * gains
    # Newton's method, in a bracket: it ends as soon as it stays on one quadratic piece.
    for _ in range(50):
        acting = pulls * (lacking > length * gains)
        curvature = acting @ gains
        if not curvature:
            break
        best = (acting @ lacking) / curvature
        if abs(best - length) <= 1e-9 * length:
            break
        low, high = (length, high) if best > length else (low, length)
        length = best if low < best < high else (low + high) / 2
    return length
