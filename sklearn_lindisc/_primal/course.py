"""One problem's way to its minimum: the best model so far, and the best lower bound."""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from .._linear_svm.problem import Solution, relative
from .._linear_svm.training import Settings
from .._utils.arrays import Array
from .spans import Span
from .sums import STEPS, Answer, Question

# A solver yields a question for each pass that it needs, and is sent the answer.
Solver = Generator[Question, Answer, None]

# Passes that may go by with no progress.
_PATIENCE = 15


@dataclass
class Course:
    """`point` is where the next solver should start. `sums` defines the terms."""

    span: Span
    settings: Settings
    sides: Array
    point: Array
    n_rows: float
    n_curved: float
    rate: float = 2.0
    n_passes: int = 0

    def __post_init__(self) -> None:
        self.squared = self.settings.loss == "squared_hinge"
        self.best, self.objective, self.bound, self.n_idle = self.point, np.inf, 0.0, 0
        self.rough = self.point, np.inf

    @property
    def gap(self) -> float:
        return relative(self.objective - self.bound, self.objective)

    @property
    def ended(self) -> bool:
        return self.gap <= self.settings.tol or self.n_idle >= _PATIENCE

    def record(self, point: Array, objective: float, bound: float) -> None:
        """Count a pass in float64, which has found these at a point."""
        last_objective, last_gap = self.objective, self.gap
        if objective <= self.objective:
            self.best, self.objective = point, objective
        self.bound = max(self.bound, bound)
        gained = objective < last_objective * (1 - 1e-9) or self.gap < 0.7 * last_gap
        self.n_idle = 0 if gained else self.n_idle + 1

    def solution(self) -> Solution:
        """Return the best model or, if no pass was in float64, the latest."""
        point, objective = self.best, self.objective
        if objective == np.inf:
            point, objective = self.rough
        return Solution(point[:-1], point[-1], objective, self.gap, self.n_passes)

    def best_share(self, base: Array, step: Array, slopes: Array) -> float:
        """Return the share of a step at which the objective's slope is zero."""
        w, dw = self.span.weights(base[:-1]), self.span.weights(step[:-1])
        slopes = self.settings.C * slopes + w @ dw + STEPS * (dw @ dw)
        return float(np.interp(0.0, slopes[::-1], STEPS[::-1]))
