"""Solving the dual of a two-class support vector machine: screen, solve, verify.

Screening finds the multipliers that clearly end on a bound. cvxopt solves the dual,
with its bounds, for all the others. Then the optimality conditions of every row are
verified in float64, and rows that fail join the next round.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._kernels.functions import Kernel
from .._utils.arrays import EPS, Array, Rows
from .._utils.threads import raise_if_cancelled
from .dual import Dual, SingleDual
from .dual_loops import kkt_extremes, list_in_doubt
from .qp import solve_qp
from .route import SMALL, STIFF
from .screening import Screening
from .verification import (
    EXACT,
    EXACT_GAP,
    Solutions,
    Status,
    Verdict,
    far_row_shifts,
    summarise,
    verify,
)

# With more rounding error than this in the scores, there is no model to speak of.
_HOPELESS = 1e-2
# Beyond this value of C times K, float64 cannot check the gap of Newton's solution.
_NEWTON_CEILING = 1e26
# Rounds raise the objective, and a few suffice; this only guarantees an end.
_MAX_ROUNDS = 200
# A row is in doubt if it is within this many of screening's tolerance from the margin.
DOUBT = 30
# cvxopt aims at `EXACT`. Where thousands of rows all but lie on the margin, it may end
# this many times higher, and another round would cost much and gain little.
ACCEPTED = 100


def screening_tolerance(n_rows: int) -> float:
    """Return the violation at which cvxopt becomes the cheaper way on."""
    # On a small problem, an iteration of cvxopt's costs as much as a thousand steps.
    return 1e-5 if n_rows < SMALL else float(__import__("os").environ.get("ST", 3e-4))


def solve_rows_in_doubt(
    dual: Dual,
    margins: Array,
    choose: Callable[[Array, Array, Array], tuple[Array, Array]],
    tol: float,
    **options: Any,
) -> tuple[Array, Array, int]:
    """Let cvxopt optimise the free rows, and those within `margins` of the margin.

    A problem whose margin is zero is left out. `choose(state, rows, sizes)` may keep
    fewer. Return by problem how many were in doubt, and kept; then the iterations.
    """
    shifts, state = far_row_shifts(dual, *dual.noise()), dual.state.copy()
    state[0] += shifts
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
    part[0] += shifts[rows]
    solution = solve_qp(
        K,
        part,
        sizes[used],
        dual.score_sizes[used],
        dual.scale.variance,
        tol,
        **options,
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
        self.max_iter = max_iter if max_iter > 0 else 2**62
        self.screening = Screening(dual, screening_kernel, reused=method == "path")

    def solve(self, C: float, stop: Callable[[], bool] = bool) -> Solutions:
        """Maximise with alpha <= C * weights. Between rounds, `stop` may end it."""
        dual, variance = self.dual, self.dual.scale.variance
        upper = C * self.weights
        largest, hard = float(upper.max()), bool(np.isinf(C))
        self.n_iter, self.stop, self.hard = 0, stop, hard
        self.screening.plan(largest)
        # The bounds are raised in stages, as long as some multiplier reaches them.
        ceiling = STIFF / variance
        while True:
            if self._by_weights:
                ceiling = np.inf if hard else _NEWTON_CEILING / variance
            dual.bound(upper, ceiling)
            self.screening.plane = None
            if min(dual.score_sizes[0], largest) < 1e-250:
                return self._summary(verify(dual), Status.IMPRECISE)
            status, verdict = self._rounds()
            at_ceiling = largest > ceiling and np.abs(dual.v).max() > ceiling / 2
            noise = verdict.noise[0]
            # Multipliers that outgrow float64 mean that the classes all but touch.
            lost = status is Status.STALLED and verdict.violation[0] > _HOPELESS
            if hard and (lost or (at_ceiling and noise > 1e-4)):
                status = Status.OVERLAP
            elif at_ceiling and ceiling * variance > _NEWTON_CEILING / 2:
                status = Status.IMPRECISE
            if status not in (Status.OPTIMAL, Status.STALLED) or not at_ceiling:
                return self._summary(verdict, status)
            ceiling *= 100

    @property
    def _by_weights(self) -> bool:
        return self.method != "qp" and self.screening.by_weights

    def _summary(self, verdict: Verdict, status: Status) -> Solutions:
        return summarise(
            self.dual, verdict, np.array([status]), np.array([self.n_iter])
        )

    def _rounds(self) -> tuple[Status, Verdict]:
        dual, exact = self.dual, float(exact_violation(self.dual)[0])
        approximate = self.method in ("smo", "path")
        rough = self.tol if approximate else screening_tolerance(dual.v.size)
        rough = max(rough * dual.score_sizes[0], exact / 4)
        goal, screen = max(exact, rough * approximate), self.method != "qp"
        best, least, n_idle = 0.0, np.inf, 0
        for _ in range(_MAX_ROUNDS):
            raise_if_cancelled()
            status = self._screen(rough) if screen else None
            if status in (Status.OVERLAP, Status.STOPPED):
                dual.refresh()
                return status, verify(dual)
            screened = status is Status.OPTIMAL
            if (
                screened
                and self.method == "path"
                and self.screening.residuals_are_current
            ):
                return status, verify(dual)

            crowded = not (screened and approximate) and self._solve(rough, exact)

            dual.refresh()
            verdict = verify(dual)
            violation = verdict.violation[0]
            if self.hard and not self._by_weights and dual.proves_overlap():
                return Status.OVERLAP, verdict
            if not verdict.noise[0] <= _HOPELESS:
                return Status.IMPRECISE, verdict
            if violation <= max(goal, ACCEPTED * exact):
                gap = (
                    0 if approximate else self._summary(verdict, Status.OPTIMAL).gap[0]
                )
                if gap <= EXACT_GAP or not violation:
                    return Status.OPTIMAL, verdict
                goal = exact = violation / ACCEPTED / 10
            if self.n_iter >= self.max_iter or self.stop():
                return Status.STOPPED, verdict
            objective = dual.v @ (dual.signs + dual.r) / 2
            idle = not (objective > best + 1e-9 * abs(best) or violation < least / 2)
            best, least = max(best, objective), min(least, violation)
            if (n_idle := (n_idle + 1) * idle) == 3:
                break
            if (crowded or self._by_weights) and screened and not approximate:
                rough = max(rough * 1e-3, exact / 4)
            # Where screening is slow, cvxopt alone is the faster way on, provided that
            # it can take all the rows in doubt.
            screen = (
                self.method != "qp"
                and violation > rough
                and (status is not Status.STALLED or crowded)
            )
        return Status.STALLED, verdict

    def _screen(self, tol: float) -> Status:
        status, n_steps = self.screening.run(
            tol, self.max_iter - self.n_iter, self.stop
        )
        self.n_iter += n_steps
        stopped = self.n_iter >= self.max_iter or self.stop()
        return Status.STOPPED if stopped and status is not Status.OVERLAP else status

    def _solve(self, rough: float, exact: float) -> bool:
        """Give cvxopt the rows in doubt. Say if there were too many to give it all."""
        whole = self.method == "qp"
        in_doubt, kept, n_iter = solve_rows_in_doubt(
            self.dual,
            np.array([np.inf if whole else DOUBT * rough]),
            (lambda _, *rows: rows) if whole else _most_doubtful,
            min(exact / self.dual.score_sizes[0], 1e-3),
            max_iter=self.max_iter - self.n_iter,
        )
        self.n_iter += n_iter
        return bool(kept[0] < in_doubt[0])


def _most_doubtful(state: Array, rows: Array, sizes: Array) -> tuple[Array, Array]:
    """Keep the free rows, and as many others as cvxopt can take at a similar cost."""
    top, bottom, n_free = kkt_extremes(state, 0, state.shape[1])
    if rows.size <= (most := 2 * n_free + 512):
        return rows, sizes
    r, v, low, high = state[:, rows]
    order = np.where(v < high, bottom - r, r - top).argsort()
    rises, falls = (v < high)[order], (v > low)[order]
    # Alternate rows that can rise and fall, since the sum must stay zero.
    turn = np.where(rises, (~falls).cumsum(), (~rises).cumsum()) * (rises ^ falls)
    return rows[order[turn.argsort()[:most]]], np.array([most])
