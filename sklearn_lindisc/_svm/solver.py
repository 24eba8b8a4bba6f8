"""Solving the dual of a two-class support vector machine: screen, solve, verify.

Screening finds the multipliers that clearly end on a bound. cvxopt solves the dual,
with its bounds, for all the others. Then the optimality conditions of every row are
verified in float64, and rows that fail join the next round.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

from .._kernels.functions import Kernel
from .._utils.arrays import EPS, Array, Rows
from .._utils.threads import raise_if_cancelled, taking_turns
from .dual import Dual, SingleDual
from .dual_loops import DOUBT, kkt_extremes, list_in_doubt, violation_of
from .linear_dual import LinearDual
from .qp import solve_qp
from .route import SMALL, STIFF, max_qp_rows
from .screening import Screening
from .verification import (
    ACCEPTED,
    EXACT,
    Solutions,
    Status,
    Stop,
    Verdict,
    summarise,
    verify,
)

# With more rounding error than this in the scores, or a gap, there is no model.
_HOPELESS = 1e-2
# Beyond this value of C times K, float64 cannot check the gap of Newton's solution.
_NEWTON_CEILING = 1e26
# Newton's method on a factor needs no stages up to this one, where the factor's
# rounding begins to show in the scores.
_FACTOR_CEILING = 1e9
# Rounds raise the objective, and a few suffice; this only guarantees an end.
_MAX_ROUNDS = 200
# On a small problem, an iteration of cvxopt's costs as much as a thousand SMO steps,
# so screening goes further.
SMALL_TOLERANCE = 1e-5
_FINISHED = Status.OPTIMAL, Status.STALLED


def screening_tolerance(n_rows: int) -> float:
    """Return the violation at which cvxopt becomes the cheaper way on."""
    return SMALL_TOLERANCE if n_rows < SMALL else 5e-5


def solve_rows_in_doubt(
    dual: Dual,
    margins: Array,
    choose: Callable[[Array, Array, Array], tuple[Array, Array]],
    exact: Array | float,
    **options: Any,
) -> tuple[Array, Array, int]:
    """Let cvxopt optimise the free rows, and those within `margins` of the margin.

    It aims at the violation `exact`. A problem whose margin is zero is left out, and
    `choose(state, rows, sizes)` may keep fewer rows. Return how many of each problem
    were in doubt, how many were kept, and the iterations.
    """
    shifts, state = dual.far_row_shifts(), dual.state
    if isinstance(shifts, np.ndarray):
        state = np.vstack([dual.r + shifts, state[1:]])
    rows, counts = np.empty(dual.v.size + 1, np.intp), np.empty(margins.size, np.intp)
    rows = rows[: list_in_doubt(state, dual.ends, margins, rows, counts)]
    rows, sizes = choose(state, rows, counts)
    if not rows.size:
        return counts, sizes, 0
    # Rows near a bound go last, where a Cholesky factor is cheapest to change.
    v, low, high = state[1:].take(rows, 1)
    slack = np.minimum(v - low, high - v)
    order = np.arange(sizes.size).repeat(sizes) * 2 - slack / (slack.max() or 1.0)
    rows, used = rows[order.argsort()], sizes > 0
    K = dual.restrict(rows, sizes)
    part = dual.state.take(rows, 1)
    part[0] += shifts[rows] if isinstance(shifts, np.ndarray) else 0.0
    # Residuals are near 1, so no unit for them can be below their rounding.
    units = np.maximum(dual.score_sizes, 1e3 * EPS)
    tol = float((exact / units).max())
    with taking_turns() if sizes.size > 1 else nullcontext():
        solution = solve_qp(
            K, part, sizes[used], units[used], dual.scale.variance, tol, **options
        )
    dual.move(rows, solution.v, solution.change)
    return counts, sizes, solution.n_iter


def exact_violation(dual: Dual) -> Array:
    """Return the violation up to which each problem counts as solved."""
    return np.maximum(EXACT * dual.score_sizes, 8 * EPS)


class DualSolver:
    """The solver of one problem. Each `solve` starts where the last one ended.

    `method` is one of:

    - "auto": screen, then solve exactly;
    - "qp": give cvxopt all the rows;
    - "smo": only screen, until the violation is at most `tol`;
    - "path": the same for many C, keeping kernel values and trusting them in float32.

    `screening_kernel` is a kernel, with its points, that is faster than the true one.
    """

    def __init__(
        self,
        dual: SingleDual,
        weights: Array,
        *,
        method: str = "auto",
        tol: float = 1e-3,
        max_iter: int = -1,
        screening_kernel: tuple[Kernel, Rows] | None = None,
    ) -> None:
        self.dual, self.weights, self.method, self.tol = dual, weights, method, tol
        self.exactly = method in ("auto", "qp")
        self.max_iter = max_iter if max_iter > 0 else 2**62
        self.screening = Screening(dual, screening_kernel, method)

    def solve(self, C: float, stop: Stop = lambda _: False) -> Solutions:
        """Maximise with alpha <= C * weights. Between rounds, `stop` may end it."""
        dual, variance = self.dual, self.dual.scale.variance
        upper = C * self.weights
        largest = float(upper.max())
        self.n_iter, self.stop, self.C, self.hard = 0, stop, C, bool(np.isinf(C))
        self.screening.plan(largest)
        # The bounds are raised in stages, as long as some multiplier reaches them.
        factored = (
            self.method != "qp" and not self.hard and self.screening.find_factor()
        )
        ceiling = (_FACTOR_CEILING if factored else STIFF) / variance
        while True:
            if self._by_weights:
                ceiling = np.inf if self.hard else _NEWTON_CEILING / variance
            dual.bound(upper, ceiling)
            if min(dual.score_sizes[0], largest) < 1e-250:
                return self._summary(verify(dual), Status.IMPRECISE)
            self.screening.begin_stage()
            status, verdict = self._rounds()
            at_ceiling = largest > ceiling and np.abs(dual.v).max() > ceiling / 2
            # Multipliers that outgrow float64 mean that the classes all but touch.
            lost = status is Status.STALLED and verdict.violation[0] > _HOPELESS
            if self.hard and (lost or (at_ceiling and verdict.noise[0] > 1e-4)):
                return self._summary(verdict, Status.OVERLAP)
            if at_ceiling and ceiling * variance > _NEWTON_CEILING / 2:
                return self._summary(verdict, Status.IMPRECISE)
            if status not in _FINISHED or not at_ceiling:
                solution = self._summary(verdict, status)
                if self.exactly and status in _FINISHED and solution.gap[0] > _HOPELESS:
                    solution.status[0] = Status.IMPRECISE.value
                return solution
            ceiling *= 100

    @property
    def _by_weights(self) -> bool:
        return self.method != "qp" and self.screening.by_weights

    def _summary(self, verdict: Verdict, status: Status) -> Solutions:
        single = status.value, self.n_iter, float(self.C)
        return summarise(self.dual, verdict, *(np.array([x]) for x in single))

    def _rounds(self) -> tuple[Status, Verdict]:
        """Screen, solve and verify, until every row passes or nothing improves."""
        dual = self.dual
        # The violations that cvxopt and screening aim at.
        self.exact = float(exact_violation(dual)[0])
        rough = screening_tolerance(dual.v.size) if self.exactly else self.tol
        self.rough = max(rough * dual.score_sizes[0], self.exact / 4)
        screen, watch, self.reach = self.method != "qp", _StallWatch(), np.inf
        for _ in range(_MAX_ROUNDS):
            raise_if_cancelled()
            screened = self._screen() if screen else None
            crowded = self._solve(screened)
            verdict = self._verify(screened)
            # After a round that left little, few rows are still in doubt.
            self.reach = DOUBT * float(verdict.violation[0])
            if (status := self._outcome(screened, verdict)) is not None:
                return status, verdict
            if watch.has_stalled(dual, verdict):
                break
            screen = self._plan_next_round(screened, crowded, verdict.violation[0])
        return Status.STALLED, verdict

    def _screen(self) -> Status:
        allowed = self.max_iter - self.n_iter
        status, n_steps = self.screening.run(self.rough, allowed, self.stop)
        self.n_iter += n_steps
        self.reach = min(self.reach, self.screening.tolerance)
        if status is not Status.OVERLAP and self._must_stop():
            return Status.STOPPED
        return status

    def _solve(self, screened: Status | None) -> bool:
        """Give cvxopt the rows in doubt. Say if there were too many to give it all."""
        if screened in (Status.OVERLAP, Status.STOPPED):
            return False
        if screened is Status.OPTIMAL and not self.exactly:
            return False
        dual, whole, limit = self.dual, self.method == "qp", self.dual.v.size
        # What stalls screening is too hard for conjugate gradients too, so cvxopt then
        # gets no more rows at a time than can be factored.
        if dual.needs_factor or screened is Status.STALLED:
            linear = isinstance(dual, LinearDual)
            limit = max_qp_rows(dual.points.shape[1], linear, dual.memory)
        in_doubt, kept, n_iter = solve_rows_in_doubt(
            self.dual,
            np.array([np.inf if whole else DOUBT * min(self.rough, self.reach)]),
            (lambda _, *rows: rows) if whole else partial(_most_doubtful, limit),
            self.exact,
            max_iter=self.max_iter - self.n_iter,
            low_rank=dual.low_rank_hessian,
        )
        self.n_iter += n_iter
        return bool(kept[0] < in_doubt[0]) or dual.needs_factor

    def _verify(self, screened: Status | None) -> Verdict:
        if not self._trusts(screened):
            self.dual.refresh()
        return verify(self.dual)

    def _trusts(self, screened: Status | None) -> bool:
        """Whether screening's own residuals will do, as for the cells of a search."""
        on_path = self.method == "path" and screened is Status.OPTIMAL
        return on_path and self.screening.residuals_are_current

    def _outcome(self, screened: Status | None, verdict: Verdict) -> Status | None:
        """Return how the solver ends, or None if another round is due."""
        violation = verdict.violation[0]
        if screened in (Status.OVERLAP, Status.STOPPED) or self._trusts(screened):
            return screened
        if self.hard and not self._by_weights and self.dual.proves_overlap():
            return Status.OVERLAP
        if not verdict.noise[0] <= _HOPELESS:
            return Status.IMPRECISE
        if not violation or (not self.exactly and violation <= self.rough):
            return Status.OPTIMAL
        if self._summary(verdict, Status.OPTIMAL).are_exact(self.exact)[0]:
            return Status.OPTIMAL
        return Status.STOPPED if self._must_stop() else None

    def _plan_next_round(
        self, screened: Status | None, crowded: bool, violation: float
    ) -> bool:
        """Tighten the tolerances as needed, and return whether to screen again."""
        if violation <= ACCEPTED * self.exact:  # so it was the gap that failed
            self.exact = violation / ACCEPTED / 10
        if (
            self.exactly
            and screened is Status.OPTIMAL
            and (crowded or self._by_weights)
        ):
            self.rough = max(self.rough / 1000, self.exact / 4)
        # Where screening is slow, cvxopt alone is the faster way on, provided that it
        # can take all the rows in doubt.
        slow = screened is Status.STALLED and not crowded
        return self.method != "qp" and violation > self.rough and not slow

    def _must_stop(self) -> bool:
        return self.n_iter >= self.max_iter or self.stop(violation_of(self.dual.state))


class _StallWatch:
    """Notices three rounds in a row that improve neither objective nor violation."""

    def __init__(self) -> None:
        self.objective, self.violation, self.n_idle = 0.0, np.inf, 0

    def has_stalled(self, dual: Dual, verdict: Verdict) -> bool:
        objective = float(dual.v @ (dual.signs + dual.r) / 2)
        violation = float(verdict.violation[0])
        higher = objective > self.objective * (1 + 1e-9)
        self.n_idle = 0 if higher or violation < self.violation / 2 else self.n_idle + 1
        self.objective = max(self.objective, objective)
        self.violation = min(self.violation, violation)
        return self.n_idle == 3


def _most_doubtful(
    limit: int, state: Array, rows: Array, sizes: Array
) -> tuple[Array, Array]:
    """Keep the free rows, and as many others as cvxopt can take at a similar cost."""
    top, bottom, n_free = kkt_extremes(state, 0, state.shape[1])
    if rows.size <= (most := min(2 * n_free + 512, limit)):
        return rows, sizes
    r, v, low, high = state[:, rows]
    order = np.where(v < high, bottom - r, r - top).argsort()
    rises, falls = (v < high)[order], (v > low)[order]
    # Alternate rows that can rise and fall, since the sum must stay zero.
    turn = np.where(rises, (~falls).cumsum(), (~rises).cumsum()) * (rises ^ falls)
    return rows[order[turn.argsort()[:most]]], np.array([most])
