"""Minimising a primal objective in passes, where many rows are curved.

The method is L-BFGS (Liu and Nocedal, 1989), preconditioned by a sketch of the Hessian.
While the set of curved rows still changes, every pass renews that, which makes it
Newton's method. The hinge is rounded off, less and less. `sums` defines the terms.
"""

from collections import deque
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.blas import dtrsv

from .._utils.arrays import EPS, Array
from .._utils.cholesky import factor_with_ridge
from .course import Course, Solver
from .sketch import Scatter
from .sums import CROSSED, CURVED, Answer, Question

# The Hessian is renewed if this share of the curved rows is new, or if a step promises
# this share of the gain that the last one did.
_DRIFT, _SLOW = 0.15, 0.4
# The hinge's rounding narrows by the first factor, once it costs the second times more
# than a step could gain.
_SHARPER, _SETTLED = 3, 10
# The error of a kernel value in float32.
_SINGLE = 3e-7


class _State(NamedTuple):
    point: Array
    value: float  # of the objective with the rounded loss
    gradient: Array
    rounding: float  # the part of the gap that is due to rounding off the hinge
    slopes: Array
    n_crossed: float


class Descent:
    """A solver whose sketches have about `sketch_rows` rows."""

    def __init__(self, course: Course, sketch_rows: float) -> None:
        self.course, self.sketch_rows = course, sketch_rows
        self.pairs: deque[tuple[Array, Array]] = deque(maxlen=20)
        self.rough = course.span.values.rough() is not course.span.values
        self.precondition: Any = None
        self.n_failed = 0

    def run(self, few: float) -> Solver:
        """Go on until the course has ended, or only `few` rows are curved."""
        course, renew, promised, last = self.course, True, np.inf, None
        state = yield from self._ask(course.point, course.point, True)
        while not course.ended and not (course.squared and course.n_curved <= few):
            step = -self._inverse_hessian(state.gradient)
            gain, goal = -float(state.gradient @ step), state.point + step
            renew, promised = renew or gain > _SLOW * promised, gain
            if self.rough and self._is_fine(state, gain):
                self.rough = False
                state, renew = (yield from self._ask(goal, goal, renew)), False
            elif (
                _SETTLED * gain < state.rounding > course.settings.tol * state.value / 2
            ):
                if course.n_curved <= _SHARPER * few:
                    course.point, course.n_curved = goal, course.n_curved / _SHARPER
                    return
                # The minimum moves about linearly with the width of the rounding.
                guess = goal if last is None else goal + (goal - last) / _SHARPER
                course.rate *= _SHARPER
                course.n_curved /= _SHARPER
                state = yield from self._ask(guess, guess, True)
                renew, promised, last = True, np.inf, goal
            else:
                state = yield from self._search(state, step, renew)
                renew = state.n_crossed > _DRIFT * course.n_curved

    def _search(
        self, state: _State, step: Array, renew: bool
    ) -> Generator[Question, Answer, _State]:
        """Take a step or, if that does harm, the best share of it."""
        trial = yield from self._ask(state.point + step, state.point, renew)
        # Near the minimum, slopes can be trusted where values cannot.
        level = trial.value <= state.value * (1 + (1e-5 if self.rough else 1e-10))
        if trial.value >= state.value and not (
            level and (trial.gradient + state.gradient) @ step < 0
        ):
            self.n_failed += 1
            share = self.course.best_share(state.point, step, trial.slopes)
            trial = yield from self._ask(state.point + share * step, state.point, True)
        moved, bent = trial.point - state.point, trial.gradient - state.gradient
        if moved @ bent > 0 and trial.n_crossed <= _DRIFT * self.course.n_curved:
            self.pairs.append((moved, bent))
        self.course.point = trial.point
        if trial.value < state.value * (1 - 1e-7):  # the true objective may lag behind
            self.course.n_idle = 0
        return trial

    def _is_fine(self, state: _State, gain: float) -> bool:
        """Whether the next step would be lost in the noise of float32."""
        course, noise = self.course, _SINGLE * np.linalg.norm(state.point)
        least = (
            max(noise / (course.n_curved + 1) ** 0.5, course.settings.tol) * state.value
        )
        spoilt = noise * course.rate > 0.03 or self.n_failed > 1 or course.n_passes > 30
        return bool(spoilt or max(gain, state.rounding) <= least)

    def _ask(
        self, point: Array, base: Array, renew: bool
    ) -> Generator[Question, Answer, _State]:
        course = self.course
        n_sketched = course.n_curved if course.squared else course.n_rows
        group = renew * max(round(n_sketched / self.sketch_rows), 1)
        if renew:
            self.precondition = None  # which frees its memory for the next
            self.pairs.clear()
        answer = yield Question(
            course.sides, point, base, course.rate, self.rough, group
        )
        if renew:
            self.precondition = self._preconditioner(answer.extra)
        course.n_curved = answer.totals[:, CURVED].sum()
        return self._state(point, answer)

    def _state(self, point: Array, answer: Answer) -> _State:
        course, span, settings = self.course, self.course.span, self.course.settings
        totals, pulls = settings.C * answer.totals, settings.C * answer.pulls
        w, signs = span.weights(point[:-1]), np.array([-1.0, 1.0])
        loss, smooth, total, shortfall, squares = totals.T[:5]
        imbalance = -(signs @ total) * settings.fit_intercept
        gradient = np.append(span.times_factor(w) - signs @ pulls, imbalance)
        if self.rough:
            course.rough = point, w @ w / 2 + loss.sum()
        else:
            # The dual needs equal multipliers on both sides, so the greater shrink.
            kept = np.ones(2)
            if imbalance:
                kept[total.argmax()] = total.min() / total.max()
            mismatch = w - span.features((signs * kept) @ pulls)
            bound = kept @ shortfall - course.squared * kept**2 @ squares
            bound += (w @ w - mismatch @ mismatch) / 2
            course.record(point, w @ w / 2 + loss.sum(), bound)
        rounding = 0.0 if course.squared else (loss - shortfall).sum()
        value, n_crossed = w @ w / 2 + smooth.sum(), answer.totals[:, CROSSED].sum()
        return _State(point, value, gradient, rounding, answer.slopes, n_crossed)

    def _preconditioner(self, hessian: Scatter | Array) -> Callable[[Array], Array]:
        """Return the solver of the Hessian. With no curved row, it assumes one."""
        settings, span = self.course.settings, self.course.span
        whitener = span.values.whitener
        gram = span.gram if whitener is None else None
        if not isinstance(hessian, Scatter):
            diagonal = settings.C * hessian + 1
            return lambda gradient: gradient / diagonal
        lower = hessian.matrix()

        def build(growth: float) -> Array:
            H = settings.C * lower
            if gram is not None:
                H[:-1, :-1] += gram
            H[-1] *= settings.fit_intercept
            diagonal = H.reshape(-1)[:: len(H) + 1]
            diagonal[:-1] += gram is None
            diagonal[-1] = diagonal[-1] or settings.C * self.course.rate
            diagonal *= 1 + 8 * EPS * growth
            return H

        upper = factor_with_ridge(build).T

        def solve(gradient: Array) -> Array:
            if whitener is not None:
                gradient = np.append(gradient[:-1] @ whitener, gradient[-1])
            x = dtrsv(upper, dtrsv(upper, gradient, trans=1))
            return x if whitener is None else np.append(whitener @ x[:-1], x[-1])

        return solve

    def _inverse_hessian(self, gradient: Array) -> Array:
        """The two-loop recursion."""
        q, shares = gradient.copy(), []
        for moved, bent in reversed(self.pairs):
            shares.append(moved @ q / (moved @ bent))
            q -= shares[-1] * bent
        q = self.precondition(q)
        if self.pairs:
            moved, bent = self.pairs[-1]
            q *= moved @ bent / (bent @ self.precondition(bent))
        for (moved, bent), share in zip(self.pairs, reversed(shares), strict=True):
            q += (share - bent @ q / (moved @ bent)) * moved
        return q
