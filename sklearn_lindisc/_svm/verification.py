"""The last step in solving an SVM dual: checking every row, and measuring the gap.

Each residual is taken to be uncertain by its rounding error. That error is forgiven in
the violation, and held against the gap. `dual` defines the symbols.
"""

import enum
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._utils.arrays import EPS, Array
from .._utils.jit import compiled
from .dual import Dual

# The violation at which a solution counts as exact, in units of the margin.
EXACT = 1e-10
# cvxopt aims at that. Where thousands of rows all but lie on the margin, it may end
# this many times higher, and another round would cost much and gain little.
ACCEPTED = 100
# Heavy rows turn even that into a large gap, so the gap must be below this too.
EXACT_GAP = 1e-9


# Hears the violation after each round of a solver, and says whether to stop.
Stop = Callable[[float], bool]


class Status(enum.Enum):
    OPTIMAL = enum.auto()
    STOPPED = enum.auto()  # by the caller
    STALLED = enum.auto()  # short of the tolerance, but not necessarily by much
    # With the statuses from here on, there is no model.
    OVERLAP = enum.auto()  # a hard margin does not exist
    IMPRECISE = enum.auto()  # rounding error swamps the scores


class Verdict(NamedTuple):
    """For each problem, how far it is from optimal."""

    violation: Array
    intercept: Array
    noise: Array  # the usual rounding error of a score
    row_noise: Array


class Solutions(NamedTuple):
    """Solved problems. Each array has an entry for each."""

    v: Array  # of arrays
    coef: Array  # of arrays too, for the linear kernel
    columns: Array  # of the features that each of those is for
    intercept: Array
    alpha_sum: Array
    norm: Array  # of the weight vector, squared
    objective: Array
    gap: Array  # relative
    mismatch: Array  # the squared distance from X.T @ v to `coef`, relative
    violation: Array
    noise: Array  # the usual rounding error of a score
    n_iter: Array
    status: Array  # the values of `Status`
    C: Array
    # Of arrays, if asked for. Their lines are each row's score, its change if the row
    # is left out, and the row's multiplier as a share of its bound.
    left_out: Array

    @classmethod
    def join(cls, parts: Sequence["Solutions"]) -> "Solutions":
        if len(parts) == 1:
            return parts[0]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, problems: Any) -> "Solutions":
        return Solutions(*(field[problems] for field in self))

    def update(self, problems: Array, later: "Solutions") -> None:
        """Replace the solutions of some problems by those that went on from them."""
        later.n_iter[:] += self.n_iter[problems]
        for field, part in zip(self, later, strict=True):
            field[problems] = part

    def are_exact(self, aim: Array | float) -> Array:
        """Mark the problems that are solved, if cvxopt aimed at this violation."""
        return (self.violation <= ACCEPTED * aim) & (self.gap <= EXACT_GAP)


def verify(dual: Dual) -> Verdict:
    """Test the optimality conditions on residuals that are exact."""
    row_noise, noise = dual.noise()
    found, aims = np.empty((2, noise.size)), dual.r + dual.far_row_shifts()
    _violations(aims, dual.state, row_noise, dual.ends, found)
    return Verdict(found[0], found[1], noise, row_noise)


def summarise(
    dual: Dual, verdict: Verdict, status: Array, n_iter: Array, C: Array
) -> Solutions:
    """Return the solution of each problem, as it stands."""
    intercept, ends = verdict.intercept, dual.ends
    if (
        status.size == 1
        and status[0] != Status.OPTIMAL.value
        and np.isfinite(dual.state).all()
    ):
        intercept = np.array([_intercept_of_least_loss(dual.state)])
    found, v = np.empty((4, status.size)), dual.v.copy()
    _gaps(
        dual.state, dual.signs, dual.upper, verdict.row_noise, ends, intercept, v, found
    )
    stretch, alpha_sum, norm, gap = found
    dual_norm, mismatch = norm, np.zeros(norm.size)
    coef, columns = np.full((2, norm.size), slice(None))
    if (weights := dual.weights()) is not None:
        kept, distance, surplus = weights
        if isinstance(kept, np.ndarray):
            kept *= stretch[:, None]
            coef = np.fromiter(kept, object)
        else:
            kept.data *= stretch.repeat(np.diff(kept.indptr))
            coef, columns = (
                by_problem(x, kept.indptr) for x in (kept.data, kept.indices)
            )
        norm = np.array([own @ own for own in coef])
        dual_norm = norm + stretch**2 * surplus
        # Weights near zero are compared with those that would move a score.
        least = dual.score_sizes**2 / dual.scale.variance
        gap = gap + distance / 2
        distance = np.maximum(distance, dual.weight_noise() ** 2)
        mismatch = distance / np.maximum(norm, least + 1e-320)
    objective = alpha_sum - dual_norm / 2
    # The primal objective is the dual plus the gap, and at least its own first term.
    gap = np.minimum(gap, 1e300)
    gap /= np.maximum(objective + gap, norm / 2) + 1e-320
    sizes = alpha_sum, norm, objective
    errors = gap, mismatch, verdict.violation, verdict.noise
    rest = n_iter, status, C.copy(), np.empty(C.size, object)
    return Solutions(
        by_problem(v, ends), coef, columns, intercept * stretch, *sizes, *errors, *rest
    )


def by_problem(values: Array, ends: Array) -> Array:
    """Cut the last axis into an array of arrays, one for each problem."""
    return np.fromiter((values[..., a:b] for a, b in pairwise(ends.tolist())), object)


def _intercept_of_least_loss(state: Array) -> float:
    """Return the best intercept for any multipliers: a weighted median of r."""
    r, _, low, high = state
    order = r.argsort()
    passed = (high - low)[order].cumsum()
    return float(r[order[min(passed.searchsorted(high.sum()), r.size - 1)]])


@compiled()
def _violations(r: Array, state: Array, noise: Array, ends: Array, out: Array) -> None:
    for k in range(ends.size - 1):
        top, bottom, total = -np.inf, np.inf, 0.0
        for i in range(ends[k], ends[k + 1]):
            top = max(top, r[i] - noise[i] if state[1, i] < state[3, i] else -np.inf)
            bottom = min(
                bottom, r[i] + noise[i] if state[1, i] > state[2, i] else np.inf
            )
            total += r[i] + noise[i]
        # A maximum passes over NaN, which must not look optimal.
        out[0, k] = max(top - bottom, 0.0) if abs(total) < np.inf else np.inf
        out[1, k] = (top + bottom) / 2


@compiled()
def _gaps(
    state: Array,
    signs: Array,
    upper: Array,
    noise: Array,
    ends: Array,
    intercepts: Array,
    v: Array,
    out: Array,
) -> None:
    """Stretch v; give the stretch, sum(alpha), v @ K @ v and a bound on primal - dual.

    Rounding can leave a free row just inside the margin, at a cost of C, which may be
    infinite. If the bounds allow it, a stretch just above 1 moves that row out.
    """
    r = state[0]
    for k, b in enumerate(intercepts):
        worst, fullest = 0.0, 0.0
        for i in range(ends[k], ends[k + 1]):
            worst = max(worst, signs[i] * (r[i] - b) + noise[i])
            fullest = max(fullest, abs(v[i]) / upper[i])
        stretch = 1 / (1 - worst - 4 * EPS) if worst < 1e-6 else 1.0
        stretch = stretch if stretch * fullest < 1 else 1.0
        alpha_sum = norm = gap = 0.0
        for i in range(ends[k], ends[k + 1]):
            v[i] *= stretch
            alpha = abs(v[i])
            alpha_sum += alpha
            norm += v[i] * stretch * (signs[i] - r[i])
            # The gap is a sum of these terms, none negative, so nothing cancels.
            inside = (1 - stretch) + stretch * signs[i] * (r[i] - b)
            gap += alpha * max(noise[i] - inside, 0.0)
            if inside + noise[i] > 0:
                gap += (upper[i] - alpha) * (inside + noise[i])
        out[0, k], out[1, k], out[2, k], out[3, k] = stretch, alpha_sum, norm, gap
