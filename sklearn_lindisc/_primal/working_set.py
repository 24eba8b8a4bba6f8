"""Minimising a primal objective in passes, where few rows are curved.

A pass brings back the rows near the margin, and their problem is solved in memory. Rows
well outside the margin are left out. Under the hinge, those well inside it are replaced
by the mean of each side. Either can only lower the objective, so the minimum is a lower
bound, and it is the true one once no other row crosses the margin.
"""

import numpy as np

from .._linear_svm.l2 import WIDE, solve_l2
from .._linear_svm.problem import Design, Limits, Problem, Solution
from .._utils.arrays import Array, Rows, stack_rows
from .course import Course, Solver
from .sums import LOSS, Answer, Question, n_needed

# At this rate, the multipliers are those of the hinge itself.
_SHARP = 1e100
# A working set has this many rows for each that is curved, to spare later passes.
ROOM = 4
_LEAST = 2000


def by_working_sets(course: Course, most: int) -> Solver:
    """Go on until the course has ended, or over `most` rows would be needed."""
    span, point, base = course.span, course.point, course.point
    rate, bound = 2.0 if course.squared else _SHARP, 0.0
    size = min(max(int(ROOM * course.n_curved), _LEAST), most)
    while True:
        answer = yield Question(course.sides, point, base, rate, n_near=size)
        w, loss = span.weights(point[:-1]), answer.totals[:, LOSS].sum()
        course.record(point, w @ w / 2 + course.settings.C * loss, bound)
        if course.ended:
            return
        needed = n_needed(answer.extra)
        if needed >= most:
            course.point, course.n_curved = course.best, most
            return
        size = min(max(2 * needed, 3 * size // 2), most)
        found = _solve(course, answer, Solution(w, point[-1]))
        bound, base = found.objective * (1 - found.gap), point
        point = np.append(span.coefficients(found.coef), found.intercept)
        course.point = point


def _solve(course: Course, answer: Answer, start: Solution) -> Solution:
    """Solve the problem of the near rows, on orthonormal features."""
    settings = course.settings
    values, signs, weights = _working_rows(course, answer)
    F, mean = course.span.features(values), np.zeros(start.coef.size)
    if settings.fit_intercept and isinstance(F, np.ndarray):
        F -= (mean := F.mean(axis=0))
    terms = signs, settings.C * weights, course.squared, settings.fit_intercept
    start = start._replace(intercept=start.intercept + mean @ start.coef)
    limits = Limits(settings.tol / 2, 2**62, lambda gap: False)
    problem = Problem(Design(F), *terms)
    problem.take_model(*start[:2])
    # A mean that outweighs the other rows would stall coordinate descent.
    light = weights[len(answer.extra.codes) :].sum() < answer.extra.weights.sum()
    found = solve_l2(problem, start, limits, light and mean.size > WIDE)
    return found._replace(intercept=found.intercept - mean @ found.coef)


def _working_rows(course: Course, answer: Answer) -> tuple[Rows, Array, Array]:
    """Return the values, signs and weights of the near rows, and of any means."""
    near = answer.extra
    V, signs = course.span.contracted(near.X), 2.0 * (near.codes % 2) - 1
    if course.squared:
        return V, signs, near.weights
    inside = np.array([near.codes == 2, near.codes == 3]) * near.weights
    rest = near.totals[2:] - inside.sum(axis=1)
    sides = np.flatnonzero(rest > 1e-9 * near.totals[2:])
    means = (answer.pulls - inside @ V)[sides] / rest[sides, None]
    weights = np.append(near.weights, rest[sides])
    return stack_rows([V, means]), np.append(signs, 2.0 * sides - 1), weights
