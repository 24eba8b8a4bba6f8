"""Solving several problems together, so that each pass serves them all."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._base.callbacks import Progress
from .._base.display import Display
from .._base.linear import linear_values
from .._base.multiclass import Split
from .._linear_svm.problem import Solution
from .._linear_svm.training import Settings
from .._svm.newton_step import MOST_FACTORED
from .._utils.arrays import Array, Rows
from .._utils.threads import TILE, map_rows, map_threads, tiles
from .course import Course, Solver
from .descent import Descent
from .sample import Sample
from .sources import Source
from .spans import Span
from .sums import Answer, Pass, Question, Sums
from .working_set import ROOM, by_working_sets

# The Hessians of the problems that share passes hold this many numbers: 512 MiB.
_MOST_HELD = 2**26
# The rows that a pass brings back, or one working set's features, hold half as many.
_MOST_NEAR = 2**25
# With fewer rows for each unknown, a sketch would cost more passes than it saves.
_SKETCH = 8
# A pass costs about as much as this many products for each value.
_PASS = 30
# A working set may always have this many rows.
_NEAR = 10_000
# Below this many columns, five times those rows take under 80 MB.
_NARROW = 200

# Gives new weights to some rows, from them, their codes and their weights.
Weigh = Callable[[Rows, Array, Array], Array]


@dataclass(frozen=True)
class Passes:
    """The rows of a fit, and its problems."""

    source: Source
    span: Span
    sample: Sample
    sides: Array
    settings: Settings
    progress: Progress
    display: Display

    def solve(
        self, starts: list[Solution], weigh: Weigh | None = None
    ) -> list[Solution]:
        """Return the minima, perhaps under other weights."""
        sample, m = self.sample, starts[0].coef.size
        scores, courses = scores_of(self.span.values, starts, sample.X), []
        # How many rows each of the sample stands for, if all weigh alike.
        counts = sample.n_rows * sample.totals / sample.totals.sum()
        counts = (counts / np.bincount(sample.codes))[sample.codes]
        for own, sides, start in zip(scores.T, self.sides, starts, strict=True):
            signs = Split.of(sides).signs(sample.codes)
            n_curved = counts @ ((signs != 0) & (signs * own < 1))
            point = np.append(start.coef, start.intercept)
            courses.append(
                Course(
                    self.span,
                    self.settings,
                    sides,
                    point,
                    counts @ np.abs(signs),
                    n_curved,
                )
            )
        diagonal = self.span.factor is None and m > MOST_FACTORED
        sketch_rows = max(_SKETCH * m, _PASS * sample.n_rows / m / len(starts))
        # A hinge may have a whole class on its margin, and few columns make rows cheap.
        is_narrow_hinge = self.settings.loss == "hinge" and m < _NARROW
        least = _NEAR * (5 if is_narrow_hinge else 1)
        most_near = min(
            max(_SKETCH * m, least), _MOST_NEAR // self.span.values.width(sample.X)
        )
        for group in tiles(len(starts), _MOST_HELD // (m * (64 if diagonal else m))):
            solvers = {
                _solver(own, sketch_rows, most_near): own for own in courses[group]
            }
            self._share_passes(solvers, diagonal, weigh)
        return [course.solution() for course in courses]

    def _share_passes(
        self, courses: dict[Solver, Course], diagonal: bool, weigh: Weigh | None
    ) -> None:
        waiting, n_passes = {solver: next(solver) for solver in courses}, 0
        squared = self.settings.loss == "squared_hinge"
        while (
            waiting and n_passes < self.settings.max_iter and not self.progress.stopped
        ):
            served, values = self._next_served(waiting), self.span.values
            values = values.rough() if all(q.rough for q in served.values()) else values
            measure: Callable[..., Sums]
            measure = Pass(values, list(served.values()), squared, diagonal)
            if weigh is not None:
                measure = partial(_reweighed, measure, weigh)
            answers = zip(*self.source.reduce(measure, Sums.join), strict=True)
            asked = map_threads(_answer, list(zip(served, answers, strict=True)))
            n_passes += 1
            for solver, question in zip(served, asked, strict=True):
                waiting[solver], courses[solver].n_passes = question, n_passes
                if question is None:
                    del waiting[solver]
            gap = max(course.gap for course in courses.values())
            self.display.note(f"pass {n_passes}, duality gap {gap:.1g}")
            self.progress.step("pass")

    def _next_served(self, waiting: dict[Solver, Question]) -> dict[Solver, Question]:
        """Choose the questions for a pass. Those in float64 wait for the others."""
        if rough := {solver: asks for solver, asks in waiting.items() if asks.rough}:
            return rough
        served, n_rows = {}, 0
        for solver, asks in waiting.items():
            # Only so many rows may come back at once.
            if (
                not asks.n_near
                or n_rows * self.sample.X.size < _MOST_NEAR * self.sample.codes.size
            ):
                served[solver], n_rows = asks, n_rows + asks.n_near
        return served


def _solver(course: Course, sketch_rows: float, most_near: int) -> Solver:
    """Descend until few rows are curved, and then finish on those."""
    few = most_near / (2 if course.squared else ROOM)
    while not course.ended:
        if course.n_curved <= few:
            yield from by_working_sets(course, most_near)
            few /= 3  # in case that has failed
        else:
            yield from Descent(course, sketch_rows).run(few)


def _answer(task: Any) -> Any:
    """Give a solver its answer, and return its next question, if it has one."""
    run, answer = task
    try:
        return run.send(Answer(*answer))
    except StopIteration:
        return None


def _reweighed(
    measure: Callable[..., Sums], weigh: Weigh, X: Rows, codes: Array, weights: Array
) -> Sums:
    return measure(X, codes, weigh(X, codes, weights))


def scores_of(values: Any, solutions: list[Solution], X: Rows) -> Array:
    """Return a column of scores for each solution."""
    coef = values.expand(np.array([each.coef for each in solutions]))
    intercepts = np.array([each.intercept for each in solutions])
    height = 4 * TILE // values.width(X)
    return map_rows(lambda x: linear_values(values(x), coef, intercepts), X, height)
