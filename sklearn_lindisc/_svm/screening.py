"""The first step in solving an SVM dual: finding roughly which bounds hold."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._kernels.functions import Kernel
from .._utils.arrays import EPS, Array, Rows
from .coordinate_descent import CoordinateDescent, screen_by_coordinates
from .dual import SingleDual
from .dual_loops import kkt_extremes, violation_of
from .linear_dual import LinearDual
from .low_rank import low_rank_factor
from .newton import (
    Hyperplane,
    NewtonResult,
    first_sigma,
    lone_row_shares,
    screen_by_newton,
)
from .newton_step import MOST_FACTORED
from .route import LOSSY, STIFF, Screen, choose_screens
from .smo import SMO
from .smo_loops import SHRINKING_MARGIN
from .verification import Status, Stop

# After this many steps for each free row, exact residuals cost little in comparison.
_LONG_RUN = 50
# Up to this many times the tolerance, cvxopt mends a violation sooner than SMO does.
_SPOILT = 30
_ON_DUAL = Screen.SMO, Screen.COORDINATE_DESCENT


class Screening:
    """The screens of one problem, with what they keep from one run to the next.

    `shortcut` is a kernel, with its points, that is faster than the true one. `method`
    is `DualSolver`'s. `tolerance` is the one to which the last run went.
    """

    def __init__(
        self, dual: SingleDual, shortcut: tuple[Kernel, Rows] | None, method: str
    ) -> None:
        self.dual, self.shortcut = dual, shortcut
        self.reused, self.for_qp = method == "path", method == "auto"
        self.stalled: list[Screen] = []
        self.smo: SMO | None = None

    def plan(self, largest: float) -> None:
        """Choose the screens for the largest bound on a multiplier."""
        dual, scale = self.dual, self.dual.scale
        linear = isinstance(dual, LinearDual)
        self.screens = list(
            choose_screens(
                dual.points.shape,
                linear=linear,
                sparse=not isinstance(dual.points, np.ndarray),
                stiff=largest * scale.variance > STIFF
                or (linear and largest * scale.peak > LOSSY),
            )
        )
        # A screen that was too slow for a smaller C will be too slow again.
        for screen in self.stalled:
            if screen in self.screens[:-1]:
                self.screens.remove(screen)
        self.largest = largest
        self.factor: Array | None = None
        self.sought = False

    def find_factor(self) -> bool:
        """Say whether the screen that is due works on a factor, and has found one."""
        if self.screens[0] is not Screen.LOW_RANK_NEWTON:
            return False
        dual, n = self.dual, self.dual.v.size
        if not self.sought:
            # The factor's error in a score is about its own times a multiplier.
            allowed = min(1e-3 / self.largest, 1e-6 * dual.scale.variance)
            accuracy = np.maximum(allowed, 1e3 * EPS * dual.lengths**2)
            max_rank = min(n // 2, MOST_FACTORED, int(dual.memory / (16 * n)))
            self.factor = low_rank_factor(dual.kernel, dual.points, accuracy, max_rank)
            self.sought = True
        return self.factor is not None

    def begin_stage(self) -> None:
        """Forget Newton's penalty, which suited the bounds as they were."""
        self.plane: Hyperplane | None = None

    @property
    def by_weights(self) -> bool:
        """Whether only screens are left that work on the weights, at any C."""
        return isinstance(self.dual, LinearDual) and Screen.SMO not in self.screens

    @property
    def residuals_are_current(self) -> bool:
        """Whether the last run left a model that needs no float64 pass to be used."""
        by_smo = self.smo is not None and not self.smo.dropped_rows
        return by_smo or isinstance(self.dual, LinearDual)

    def run(self, tol: float, max_steps: int, stop: Stop) -> tuple[Status, int]:
        """Bring the violation down to `tol`. Return the outcome and the steps."""
        n_steps, self.tolerance = 0, tol
        while True:
            method = {
                Screen.SMO: self._by_smo,
                Screen.COORDINATE_DESCENT: self._by_coordinates,
                Screen.NEWTON: self._by_newton,
                Screen.LOW_RANK_NEWTON: self._by_low_rank_newton,
            }[self.screens[0]]
            status, taken = method(tol, max_steps - n_steps, stop)
            n_steps += taken
            last = len(self.screens) == 1 or n_steps >= max_steps
            if status is not Status.STALLED or last:
                return status, n_steps
            violation = violation_of(self.dual.state)
            if self._is_close(violation) or stop(violation):
                return status, n_steps
            self.stalled.append(self.screens.pop(0))

    def _by_smo(self, tol: float, max_steps: int, stop: Stop) -> tuple[Status, int]:
        dual = self.dual
        smo = self._smo_for_run(self.smo)
        n_steps, converged = smo.run(dual.state, tol, max_steps, stop)
        # If dropped rows have come back into the margin, cvxopt would start far off.
        if smo.dropped_rows and n_steps < max_steps:
            top, bottom, n_free = kkt_extremes(dual.state, 0, dual.v.size)
            moved = converged and top - bottom > SHRINKING_MARGIN
            if moved or n_steps > _LONG_RUN * n_free:
                dual.refresh()
                # A run that ended far off makes way for the next screen instead.
                ended = converged or self._is_close(top - bottom)
                if ended and violation_of(dual.state) > _SPOILT * tol:
                    smo = self._smo_for_run(smo)
                    more, converged = smo.run(
                        dual.state, tol, max_steps - n_steps, stop
                    )
                    n_steps += more
        self.tolerance = smo.tolerance
        # Unless it will be reused, its cache makes way for cvxopt's block.
        self.smo = smo if self.reused and converged else None
        if isinstance(dual, LinearDual):
            dual.start_from(dual.v)
        return _outcome(converged), n_steps

    def _smo_for_run(self, last: SMO | None) -> SMO:
        dual = self.dual
        # float32's errors would undo a point that is already close.
        close = self._is_close(violation_of(dual.state))
        precise = close or not dual.scale.suits_float32(self._bound())
        if last is not None and last.precise == precise:
            return last
        true = dual.kernel, dual.points
        source = true if precise else self.shortcut or true
        purpose = self.reused, self.for_qp
        return SMO(*source, dual.scale.variance, dual.memory, precise, *purpose)

    def _by_coordinates(self, tol: float, *limits: Any) -> tuple[Status, int]:
        dual = self.dual
        assert isinstance(dual, LinearDual)
        rows = dual.points, dual.lengths**2, dual.signs, dual.state
        start = np.zeros(dual.v.size), dual.points.T @ dual.v, self._intercept()
        costs = np.minimum(dual.high - dual.low, 1e200)  # a hard margin's are infinite
        descent = CoordinateDescent(*rows, *start, costs)
        n_passes, converged = screen_by_coordinates(descent, tol, *limits)
        dual.balance()
        dual.start_from(dual.v)
        return _outcome(converged), n_passes

    def _by_newton(self, tol: float, *limits: Any) -> tuple[Status, int]:
        dual = self.dual
        assert isinstance(dual, LinearDual)
        lossy = self._bound() * dual.scale.peak > LOSSY
        if lossy:
            # cvxopt sees the features only through their products, which have lost
            # digits. It must be left next to nothing to correct.
            tol = min(tol, 1e-12)
        result = self._newton(dual.points, dual.signs, tol, *limits)
        if result.unbounded:
            return Status.OVERLAP, result.n_steps
        if lossy and result.converged:
            dual.start_from_weights(result.plane.coef)
        else:
            dual.start_from(dual.v)
        return _outcome(result.converged), result.n_steps

    def _by_low_rank_newton(self, tol: float, *limits: Any) -> tuple[Status, int]:
        dual = self.dual
        if not self.find_factor():
            return Status.STALLED, 0
        assert self.factor is not None
        # With these targets in place of the signs, the factor gives exact residuals
        # here. Its error then comes only from the way that is left to go.
        dual.refresh()
        coef = self.factor.T @ dual.v
        if self.plane is not None:
            self.plane = replace(self.plane, coef=coef)
        result = self._newton(self.factor, dual.r + self.factor @ coef, tol, *limits)
        return _outcome(result.converged), result.n_steps

    def _newton(
        self,
        X: Rows,
        targets: Array,
        tol: float,
        max_steps: int,
        stop: Stop,
    ) -> NewtonResult:
        dual = self.dual
        if self.plane is None:
            sigma = first_sigma(dual.high - dual.low, dual.scale)
            self.plane = Hyperplane(X.T @ dual.v, self._intercept(), sigma)
        shares = lone_row_shares(X, dual.scale)
        result = screen_by_newton(
            X, targets, dual.state, self.plane, shares, tol, min(max_steps, 300), stop
        )
        self.plane = result.plane
        dual.balance()
        return result

    def _is_close(self, violation: float) -> bool:
        """Whether steps on the dual got so far that cvxopt ends sooner than Newton."""
        close = violation < 0.01 * self.dual.score_sizes[0]
        return close and self.screens[0] in _ON_DUAL and not self.reused

    def _bound(self) -> float:
        return float((self.dual.high - self.dual.low).max())

    def _intercept(self) -> float:
        top, bottom, _ = kkt_extremes(self.dual.state, 0, self.dual.v.size)
        return (top + bottom) / 2


def _outcome(converged: bool) -> Status:
    return Status.OPTIMAL if converged else Status.STALLED
