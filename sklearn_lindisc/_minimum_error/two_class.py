"""One two-class problem of minimum error, from the first search to the last proof."""

from collections.abc import Callable

import numpy as np

from .._base.multiclass import Split
from .._base.training_set import TrainingSet
from .._separability.linear_programme import separate
from .._utils.arrays import Array
from .._utils.robust_scaling import RobustRows, normalise_weights
from . import search
from .mixed_integer import solve_mixed_integer


class TwoClassSearch:
    """A *plane* acts on the robustly scaled rows, and a *function* on the user's."""

    def __init__(self, data: TrainingSet, robust: RobustRows, split: Split) -> None:
        rows, self.signs = split.select(data.codes)
        self.X, self.weights = data.X[rows], data.weights[rows]
        # With the first row always positive, renaming the classes changes nothing.
        self.robust, self.facing = robust, self.signs[0]
        # Any cut in the gap has the same errors. The dearer class gets more of the gap.
        costs, first = data.class_weights[data.codes[rows]], self.signs == self.facing
        own, other = costs[first].mean(), costs[~first].mean()
        self.share = float(np.clip(own / (own + other), 0.05, 0.95))
        self.problem = search.ErrorCountProblem(
            robust.X[rows], self.signs * self.facing, normalise_weights(self.weights)
        )

    def to_user(self, plane: Array) -> Array:
        return np.append(*self.robust.to_user(self.facing * plane[None]))

    def errors(self, function: Array) -> float:
        positive = self.X @ function[:-1] + function[-1] > 0
        return float(self.weights[positive != (self.signs > 0)].sum())

    def finish(self, plane: Array) -> Array:
        wide = search.widen_margin(self.problem, plane, self.share)
        return self.to_user(search.as_log_odds(self.problem, wide))

    def run(
        self,
        effort: float,
        n_problems: int,
        seed: int,
        report: Callable[[Array], bool],
        stopped: Callable[[], bool],
    ) -> tuple[Array, int]:
        """Return the best function found, and the stages and steps taken."""
        rng = np.random.default_rng(seed)
        starts, stages = search.smooth_search(
            self.problem, rng, lambda plane: report(self.to_user(plane))
        )
        plane, steps = search.walk_search(
            self.problem, starts, effort, n_problems, rng, stopped
        )
        function = self.finish(plane)
        return function if stopped() else self.separating(function), stages + steps

    def separating(self, function: Array) -> Array:
        """Return a function with no errors if there is one, and else the given one."""
        if not self.errors(function) or min(self.problem.Z.shape) > search.MAX_NARROW:
            return function
        verdict = separate(self.X, self.signs)
        if not verdict.separable:
            return function
        assert verdict.coef is not None
        scaling, intercept = self.robust.scaling, np.array(verdict.intercept)
        coef, moved = scaling.from_user(verdict.coef, intercept)
        wide = self.finish(self.facing * np.append(coef[scaling.factor > 0], moved))
        # The gap may be too narrow to survive rounding the rows to float32.
        return min(wide, np.append(verdict.coef, intercept), key=self.errors)

    def prove(self, function: Array, seconds: float) -> tuple[Array, float, str]:
        """Return the best function, the bound on the errors, and why it stopped."""
        bound = solve_mixed_integer(
            self.problem.Z, self.weights, self.errors(function), seconds
        )
        if bound.plane is not None:
            function = min(function, self.finish(bound.plane), key=self.errors)
        errors = self.errors(function)
        if bound.reason != "optimal":
            return function, min(bound.lower, errors), bound.reason
        # HiGHS's plane may keep its margin only to within its own tolerances.
        if errors > bound.lower * (1 + 1e-6):
            return function, bound.lower, "numerical"
        return function, errors, "optimal"
