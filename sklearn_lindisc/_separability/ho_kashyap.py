"""The procedure of Ho and Kashyap (1965): least squares with margins that may grow.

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

from .._utils.arrays import Array, Rows
from .._utils.threads import raise_if_cancelled
from .convex_hulls import common_point, common_point_among, hulls_touch
from .least_squares import LeastSquaresSolver

# Past the usual number of steps, or of steps with no gain, the columns are probably
# nearly collinear, and least squares switches to its precise form.
_USUAL_STEPS, _USUAL_IDLE, _MAX_IDLE = 25, 2, 10


@dataclass(frozen=True)
class HoKashyapStep:
    """The state after one step."""

    coef: Array
    intercept: float
    margins: Array  # b
    multipliers: Array  # -c e where that is positive
    criterion: float
    verdict: str  # "separable", "overlapping" or "undecided"


def ho_kashyap_steps(
    X: Rows, signs: Array, weights: Array, *, rate: float = 0.5, n_plain: float = 1
) -> Iterator[HoKashyapStep]:
    """Yield each step, up to one with a verdict. Newton's follow `n_plain` plain ones.

    The columns of X should be roughly centred and of unit size. The steps also end,
    undecided, if rounding keeps Newton's from making progress.
    """
    coef, intercept = np.zeros(X.shape[1]), 0.0
    signed_scores, margins = np.zeros(signs.size), np.ones(signs.size)
    active = np.arange(signs.size)
    solver = LeastSquaresSolver(X, weights)
    n_steps, n_idle, before, precise = 0, 0, np.inf, False
    while n_idle < _MAX_IDLE:
        raise_if_cancelled()
        newton = n_steps >= n_plain
        if newton:
            # Rounding must not decide about the rows that were just fitted exactly.
            short = np.flatnonzero(signed_scores < 1 + 1e-9)
            stuck = (
                n_steps - n_plain >= _USUAL_STEPS + X.shape[1] // 4
                or n_idle >= _USUAL_IDLE
            )
            if stuck != precise or not np.array_equal(short, active):
                active, precise = short, stuck
                solver = LeastSquaresSolver(X[active], weights[active], precise)
            margins = np.maximum(signed_scores, 1)
        else:
            margins = margins + 2 * rate * np.maximum(signed_scores - margins, 0)
        direction, offset = solver.fit((signs * (margins - signed_scores))[active])
        gains = signs * (X @ direction + offset)
        length = _best_length(1 - signed_scores, gains, weights) if newton else 1.0
        coef, intercept = coef + length * direction, intercept + length * offset
        signed_scores = signed_scores + length * gains
        if newton:
            margins = np.maximum(signed_scores, 1)
        criterion = float(weights @ (signed_scores - margins) ** 2)
        multipliers = (
            weights * (margins - signed_scores) * (margins - signed_scores > 1e-12)
        )
        verdict = "undecided"
        # Updated scores gather rounding errors, so the verdict is checked afresh on X.
        if signed_scores.min() > 1e-9 and (signs * (X @ coef + intercept)).min() > 0:
            verdict = "separable"
        elif (
            hulls_touch(X, signs * multipliers, 20.0)  # a cheap and generous first test
            and common_point(X, signs, multipliers) is not None
        ):
            verdict = "overlapping"
        elif n_idle == _MAX_IDLE - 1:
            # The rows are the right ones, but rounding has spoilt their multipliers.
            found = common_point_among(X, signs, np.flatnonzero(signed_scores < 1.001))
            if found is not None:
                verdict, multipliers = "overlapping", found
        yield HoKashyapStep(coef, intercept, margins, multipliers, criterion, verdict)
        if verdict != "undecided":
            return
        n_idle += newton and criterion > before * (1 - 1e-12)
        n_steps, before = n_steps + 1, criterion


def _best_length(shortfalls: Array, gains: Array, weights: Array) -> float:
    """Minimise sum(weights * max(shortfalls - t * gains, 0)^2) over t >= 0."""
    low, high, length = 0.0, np.inf, 1.0
    multipliers = weights * gains
    # Newton's method, in a bracket: it ends as soon as it stays on one quadratic piece.
    for _ in range(50):
        acting = multipliers * (shortfalls > length * gains)
        curvature = acting @ gains
        if not curvature:
            break
        best = (acting @ shortfalls) / curvature
        if abs(best - length) <= 1e-9 * length:
            break
        low, high = (length, high) if best > length else (low, length)
        length = best if low < best < high else (low + high) / 2
    return length
