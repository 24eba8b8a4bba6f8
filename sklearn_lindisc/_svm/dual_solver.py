"""Solving the dual of a two-class support vector machine: screen, solve, verify.

Screening finds the multipliers that end on their bounds, cvxopt solves for the
others, and the optimality conditions are verified for every row in float64. Rows that
fail join the next round. `dual_point` states the problem and defines the symbols.
"""

import enum
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._kernels.functions import Kernel
from .._utils.arrays import EPS, Array, Rows
from .._utils.threads import raise_if_cancelled
from .active_set import Block, solve_block
from .coordinate_descent import screen_by_coordinates
from .dual_loops import kkt_extremes, primal_terms
from .dual_point import EXACT, DualPoint, max_qp_rows
from .newton import Hyperplane, screen_by_newton
from .smo import SMO, near_rows

# With more rounding error than this in the scores, there is no model to speak of.
_HOPELESS = 1e-2
# Below this many rows, calls cost more than arithmetic. Such problems are screened
# further, so that cvxopt is called once, and by SMO even for a linear kernel.
_SMALL = 2500
SMALL_TOL = 1e-5
# Beyond this value of C times K, float64 cannot check the gap of Newton's solution.
_NEWTON_CEILING = 1e26
# Rounds raise the objective, and a few suffice; this only guarantees an end.
_MAX_ROUNDS = 200


class Status(enum.Enum):
    OPTIMAL = enum.auto()
    STOPPED = enum.auto()  # by the caller
    STALLED = enum.auto()  # short of the tolerance, but not necessarily by much
    OVERLAP = enum.auto()  # a hard margin does not exist
    IMPRECISE = enum.auto()  # rounding error swamps the scores


class DualSolution(NamedTuple):
    v: Array
    intercept: float
    coef: Array | None  # for the linear kernel
    norm: float  # of the weight vector, squared
    objective: float
    gap: float  # relative
    noise: float  # rounding error of the scores
    status: Status
    n_iter: int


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
        point: DualPoint,
        weights: Array,
        *,
        memory: float,
        method: str = "auto",
        tol: float = 1e-3,
        max_iter: int = -1,
        screening_kernel: tuple[Kernel, Rows] | None = None,
    ) -> None:
        self.point, self.weights, self.memory = point, weights, memory
        self.method, self.tol, self.screening_kernel = method, tol, screening_kernel
        self.max_iter = max_iter if max_iter > 0 else 2**62
        self.heaviest = float(weights.max())
        self.lighter_class = min(np.bincount(point.signs > 0, weights).tolist())
        n, d = point.points.shape
        self.limit = max_qp_rows(point.kernel, d, memory)
        # A Newton step costs d**2 a row, unless sparse rows make it a few products.
        linear = point.coef is not None and method != "qp"
        self.may_use_newton = linear and d < max(n, 500)
        cheap = n > 10 * d or not isinstance(point.points, np.ndarray)
        self.newton = linear and n > _SMALL and cheap
        wide = d > min(n, 1500) and not isinstance(point.points, np.ndarray)
        self.coordinates = linear and wide
        self.smo: SMO | None = None

    def solve(self, C: float, stop: Callable[[], bool] = bool) -> DualSolution:
        """Maximise with alpha <= C * weights. Between rounds, `stop` may end it."""
        point, variance = self.point, self.point.scale.variance
        upper, largest = C * self.weights, C * self.heaviest
        self.n_iter, self.stop, self.hard = 0, stop, bool(np.isinf(C))
        self.plane: Hyperplane | None = None
        # A small C shrinks the scores, and what counts as a violation with them.
        self.score_size = min(1.0, variance * C * self.lighter_class)
        if min(self.score_size, largest) < 1e-250:
            return summarise(point.state, point.signs, Status.IMPRECISE, 0)
        self.least_alpha_sum = min(largest, 1 / variance)
        # Bounds far above the multipliers would spoil the scaling of the programme,
        # so they are raised in stages, as long as some multiplier reaches them.
        ceiling = 1e5 / variance
        self.newton |= self.may_use_newton and largest > ceiling
        while True:
            if self.newton:
                ceiling = np.inf if self.hard else _NEWTON_CEILING / variance
            self.largest_bound = min(largest, ceiling)
            point.bound(upper, ceiling)
            status = self._rounds()
            at_ceiling = largest > ceiling and np.abs(point.v).max() > ceiling / 2
            noise = self._noise()
            # Multipliers that outgrow float64 mean that the classes all but touch.
            lost = status is Status.STALLED and self._violation() > _HOPELESS
            if self.hard and (lost or (at_ceiling and noise > 1e-4)):
                status = Status.OVERLAP
            elif noise > _HOPELESS or (
                at_ceiling and ceiling * variance > _NEWTON_CEILING / 2
            ):
                status = Status.IMPRECISE
            if status not in (Status.OPTIMAL, Status.STALLED) or not at_ceiling:
                return summarise(
                    point.state,
                    point.signs,
                    status,
                    self.n_iter,
                    noise,
                    point.weights(),
                )
            ceiling *= 100

    def _rounds(self) -> Status:
        point = self.point
        approximate = self.method in ("smo", "path")
        exact = max(EXACT * self.score_size, 8 * EPS)
        rough = SMALL_TOL if point.v.size < _SMALL else 3e-4
        rough = (self.tol if approximate else rough) * self.score_size
        screening = self.method != "qp"
        best, least, n_idle = -np.inf, np.inf, 0
        for _ in range(_MAX_ROUNDS):
            raise_if_cancelled()
            status = self._screen(max(rough, exact / 4)) if screening else None
            if status is Status.OVERLAP:
                return status
            if self.n_iter >= self.max_iter or self.stop():
                point.refresh()
                return Status.STOPPED
            converged, solved = status is Status.OPTIMAL, True
            if converged and self.method == "path" and self._residuals_are_current():
                return Status.OPTIMAL
            top, bottom, n_free = kkt_extremes(point.state)
            if converged and approximate:
                point.refresh()
            elif self.method == "qp":
                point.refresh(*self._optimise(np.arange(point.v.size), exact, False))
            elif n_free < self.limit:
                most = min(self.limit, 2 * n_free + 512)
                rows = self._undecided(top, bottom, 30 * rough, most)
                point.refresh(*self._optimise(rows, exact, converged and n_free > 0))
                # Where screening is slow, cvxopt alone is the faster way on, provided
                # that it can take all the rows in doubt.
                screening = converged or rows.size == most
            else:
                # cvxopt can take the free multipliers only a block at a time, which
                # converges too slowly to begin before screening has done its most.
                solved, screening = rough < exact or not converged, True
                if solved:
                    self._sweep(exact / 4)
                point.refresh()
            if self.hard and not self.newton and point.proves_overlap():
                return Status.OVERLAP
            violation, noise = self._violation(), self._noise()
            goal = max(exact, noise, rough if approximate else 0.0)
            if noise > _HOPELESS or (solved and violation <= goal):
                return Status.OPTIMAL
            objective = point.v @ (point.signs + point.r) / 2
            idle = objective <= best * (1 + 1e-9) and violation > least / 2
            best, least = max(best, objective), min(least, violation)
            # Where thousands of rows all but lie on the margin, the last digits of
            # the violation are out of reach.
            if (n_idle := (n_idle + 1) * idle) == 3:
                break
            if (self.newton or violation < 10 * rough) and not approximate:
                rough *= 1e-4 if n_free >= self.limit or self.newton else 0.1
        return Status.STALLED

    def _screen(self, tol: float) -> Status:
        if self.coordinates and self._screen_by_coordinates(tol):
            return Status.OPTIMAL
        if self.n_iter >= self.max_iter:
            return Status.STALLED
        if not self.newton:
            if self._screen_by_smo(tol):
                return Status.OPTIMAL
            if not self.may_use_newton or self.n_iter >= self.max_iter or self.stop():
                return Status.STALLED
            self.newton = True
            self.point.v[:] = self.point.pending[:] = 0.0
        return self._screen_by_newton(tol)

    def _screen_by_coordinates(self, tol: float) -> bool:
        point = self.point
        top, bottom, _ = kkt_extremes(point.state)
        allowed = self.max_iter - self.n_iter
        n_passes, converged = screen_by_coordinates(
            point.points,
            point.signs,
            point.state,
            (top + bottom) / 2,
            tol,
            allowed,
            self.stop,
        )
        self.n_iter += n_passes
        # If it was too slow once, the other screens take over for good.
        self.coordinates = converged
        point.adopt(None)
        return converged

    def _screen_by_smo(self, tol: float) -> bool:
        point, scale = self.point, self.point.scale
        precise = not scale.suits_float32(self.largest_bound)
        reused = self.method == "path"
        smo = self.smo
        if smo is None or smo.precise != precise:
            true = point.kernel, point.points
            source = true if precise else self.screening_kernel or true
            smo = SMO(*source, scale.variance, self.memory, precise, reused)
        allowed = self.max_iter - self.n_iter
        n_steps, converged = smo.run(
            point.state, point.pending, tol, allowed, self.stop
        )
        self.n_iter += n_steps
        # Unless it will be reused, its cache makes way for cvxopt's block.
        self.smo = smo if reused and converged else None
        return converged

    def _screen_by_newton(self, tol: float) -> Status:
        point = self.point
        assert point.coef is not None
        if self.plane is None:
            # With this sigma, a row that crosses the margin crosses its whole box.
            sigma = min((point.high - point.low).mean() / 2, 1e3 / point.scale.variance)
            top, bottom, _ = kkt_extremes(point.state)
            self.plane = Hyperplane(point.coef, (top + bottom) / 2, sigma)
        lossy = self.largest_bound * point.scale.peak > 1e10
        if lossy:
            # cvxopt sees the features only through their products, which have lost
            # digits. It must be left next to nothing to correct.
            tol = min(tol, EXACT / 100)
        allowed = min(self.max_iter - self.n_iter, 300)
        result = screen_by_newton(
            point.points, point.signs, point.state, self.plane, tol, allowed, self.stop
        )
        self.plane = result.plane
        self.n_iter += result.n_steps
        if result.unbounded:
            return Status.OVERLAP
        point.adopt(result.plane.coef if lossy and result.converged else None)
        return Status.OPTIMAL if result.converged else Status.STALLED

    def _residuals_are_current(self) -> bool:
        """Whether screening left a model that needs no float64 pass to be used."""
        by_kernel = self.point.coef is None
        return by_kernel and self.smo is not None and not self.smo.dropped_rows

    def _undecided(self, top: float, bottom: float, window: float, most: int) -> Array:
        """Return the free rows, and those nearest to leaving their bounds."""
        state = self.point.state
        rows = near_rows(state, max(top, bottom), min(top, bottom), window)
        if rows.size <= most:
            return rows
        r, v, low, high = state[:, rows]
        order = np.where(v < high, bottom - r, r - top).argsort()
        rises, falls = (v < high)[order], (v > low)[order]
        # Alternate rows that can rise and fall, since the sum must stay zero.
        turn = np.where(rises, (~falls).cumsum(), (~rises).cumsum()) * (rises ^ falls)
        return np.sort(rows[order[turn.argsort()[:most]]])

    def _sweep(self, tol: float) -> None:
        """Give cvxopt the free multipliers in small, well-conditioned blocks."""
        _, v, low, high = self.point.state
        free = np.flatnonzero((low < v) & (v < high))
        count = -(-free.size // min(self.limit, 256))
        for first in range(count):
            self._optimise(free[first::count], tol, True)

    def _optimise(self, rows: Array, tol: float, screened: bool) -> tuple[Array, Array]:
        """Let cvxopt optimise some rows. Return them with their new residuals."""
        point = self.point
        K, r, anchor = point.restrict(rows)
        v, low, high = point.state[1:].take(rows, 1)
        block = Block(K, r, v, low, high, self.score_size, self.least_alpha_sum)
        solution = solve_block(block, max(tol, self._noise()), screened)
        point.v[rows] = solution.v
        point.pending[rows] += solution.change
        self.n_iter += solution.n_iter
        return rows, solution.r - anchor @ solution.change

    def _violation(self) -> float:
        top, bottom, _ = kkt_extremes(self.point.state)
        return top - bottom

    def _noise(self) -> float:
        """Estimate the rounding error of the scores."""
        if self.newton:
            return 0.0  # they come from the weights, not from sums over v
        return (
            EPS
            * self.point.scale.magnitude
            * float(self.point.v.dot(self.point.v)) ** 0.5
        )


def summarise(
    state: Array,
    signs: Array,
    status: Status,
    n_iter: int,
    noise: float = 0.0,
    weights: tuple[Array, Array] | None = None,
) -> DualSolution:
    """Measure a point whose residuals are exact.

    For the linear kernel, `weights` are those that gave the residuals, and X.T @ v.
    """
    top, bottom, _ = kkt_extremes(state)
    intercept = (top + bottom) / 2
    if status is not Status.OPTIMAL and np.isfinite(state).all():
        intercept = _intercept_of_least_loss(state)
    alpha_sum, norm, stretch, loss = primal_terms(state, signs, intercept)
    dual_norm, coef = norm, None
    if weights is not None:
        coef, summed = weights
        norm, dual_norm = float(coef @ coef), float(summed @ summed)
    objective, primal = alpha_sum - dual_norm / 2, stretch**2 * norm / 2 + loss
    gap = abs(1 - objective / primal) if primal else np.nan
    return DualSolution(
        state[1].copy(),
        intercept,
        coef,
        norm,
        objective,
        gap,
        noise,
        status,
        max(n_iter, 1),
    )


def _intercept_of_least_loss(state: Array) -> float:
    """Return the best intercept for any multipliers: a weighted median of r."""
    r, _, low, high = state
    order = r.argsort()
    passed = (high - low)[order].cumsum()
    return float(r[order[min(passed.searchsorted(high.sum()), r.size - 1)]])
