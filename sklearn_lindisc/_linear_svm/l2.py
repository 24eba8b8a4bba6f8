"""The L2 penalty: coordinate descent on the dual, or Newton's method on the primal."""

import numpy as np

from .._kernels.functions import LinearKernel
from .._svm.coordinate_descent import CoordinateDescent
from .._svm.newton import Hyperplane, first_sigma, lone_row_shares, screen_by_newton
from .._svm.newton_step import newton_step
from .._svm.scale import KernelScale
from .._utils.arrays import Rows
from .._utils.threads import raise_if_cancelled
from .problem import Limits, Problem, Solution, Watch
from .side_by_side import HeadStart

# With more sparse columns than this, a pass costs much less than a Newton step.
WIDE = 100
# Certifying costs as much as a Newton step, so it waits until the scores move less.
_SETTLED = 1e-3

Start = Solution | HeadStart | None


def suits_coordinates(X: Rows) -> bool:
    """Whether coordinate descent goes first. Newton's method follows if it stalls."""
    return not isinstance(X, np.ndarray) and X.shape[1] > WIDE


def solve_l2(
    problem: Problem, start: Start, limits: Limits, by_coordinates: bool
) -> Solution:
    """Minimise until `limits` end it, or the progress ends."""
    if by_coordinates:
        start, ended = _by_coordinates(problem, start, limits)
        if ended:
            return start
    assert not isinstance(start, HeadStart)
    method = _by_newton if problem.squared else _by_augmented_lagrangian
    return method(problem, start or problem.origin(), limits)


def _by_coordinates(
    problem: Problem, start: Start, limits: Limits
) -> tuple[Solution, bool]:
    """Return the last model, and whether that is the end and not a stall."""
    state, signs = problem.state, problem.signs
    ridge, n_passes = problem.squared / (2 * problem.costs), 0
    if start is None:
        coef, intercept = problem.origin()[:2]
    elif isinstance(start, HeadStart):
        state[0], state[1] = signs - start.scores, start.v
        intercept, n_passes = start.intercept, start.n_passes
        solution = problem.certify(start.coef.copy(), intercept, n_passes)
        if limits.ends(solution):
            return solution, True
        coef = state[1] @ problem.X
    else:
        problem.take_model(*start[:2])
        coef, intercept = (v := state[1]) @ problem.X, start.intercept
        # Take the best multiple of v, which is small if the start is poor.
        factor = min(v @ signs / (coef @ coef + v @ (ridge * v) + 1e-300), 1.0)
        v *= factor
        coef *= factor
    rows = problem.X, problem.design.lengths, signs, state, ridge
    descent = CoordinateDescent(
        *rows, coef, intercept if problem.has_intercept else None, problem.costs
    )
    pace, wanted = descent.pace, 0.0
    pace.n_passes = n_passes
    while True:
        descent.advance(wanted, limits.max_iter)
        solution = problem.certify(coef, descent.intercept, pace.n_passes)
        if (ended := limits.ends(solution)) or pace.stalled:
            return solution, ended
        # The gap goes as the violation or, for the squared hinge, as its square.
        share = limits.tol / solution.gap / 2
        wanted = pace.violation * share ** (0.5 if problem.squared else 1)


def _by_newton(problem: Problem, start: Solution, limits: Limits) -> Solution:
    """The finite Newton method (Keerthi and DeCoste, 2005)."""
    X, state, rates = problem.X, problem.state, 2 * problem.costs
    w, b, n_iter = start.coef.copy(), start.intercept, start.n_iter
    problem.take_model(w, b)
    watch, bounds = Watch(limits), state[2:]
    while True:
        t = rates * (state[0] - b)
        for _ in range(10):
            raise_if_cancelled()
            step = newton_step(X, t, rates, bounds, w, problem.has_intercept)
            b, n_iter = b + step.intercept, n_iter + 1
            if step.exact or step.moved < _SETTLED or n_iter >= limits.max_iter:
                break
        problem.take_model(w, b)
        if watch.ends(problem.certify(w, b, n_iter)):
            return watch.best


def _by_augmented_lagrangian(
    problem: Problem, start: Solution, limits: Limits
) -> Solution:
    X, scale = problem.X, KernelScale.of(LinearKernel(), problem.X)
    intercept = start.intercept if problem.has_intercept else None
    plane = Hyperplane(start.coef, intercept, first_sigma(problem.costs, scale))
    shares, n_iter = lone_row_shares(X, scale), start.n_iter
    watch, tol = Watch(limits), 10 * limits.tol
    while True:
        n_steps = min(limits.max_iter - n_iter, 100)
        result = screen_by_newton(
            X, problem.signs, problem.state, plane, shares, tol, n_steps, limits.stop
        )
        plane, n_iter = result.plane, n_iter + result.n_steps
        if watch.ends(problem.certify(plane.coef, plane.intercept or 0.0, n_iter)):
            return watch.best
        if result.converged:
            tol = max(tol / 100, 1e-14)
