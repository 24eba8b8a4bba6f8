"""From the leave-one-out scores of each problem to sigmoids, and to class scores."""

import functools
from collections.abc import Callable

import numpy as np

from .._base.calibrated import CalibratedMixin
from .._base.probability import log_softmax
from .._base.sigmoids import fit_sigmoids
from .._utils.arrays import Array, Rows
from .._utils.threads import map_threads, tiles
from .problem import SVMProblem
from .verification import Solutions


class LeftOutScores:
    """The scores of the merged rows when one of their copies is left out."""

    def __init__(self, problem: SVMProblem, sides: Array, solutions: Solutions) -> None:
        self.problem, self.sides, self.solutions = problem, sides, solutions
        self.members, self.signs, self.ends = problem.members(sides)
        self.lines = np.concatenate(solutions.left_out.tolist(), axis=1)

    def values(self, counts: Array) -> Array:
        """Return the values of each problem's rows in turn, given their copies."""
        scores, changes, fullness = self.lines
        values = scores + changes
        if counts.max() > 1:
            # The other copies take over as much of the multiplier as they can hold.
            moved = changes.nonzero()[0]
            staying = 1 - 1 / counts[self.members[moved]]
            kept = staying / np.maximum(fullness[moved], staying + 1e-300)
            values[moved] -= kept * changes[moved]
        return values

    def sigmoids(self, observations: Array) -> Array:
        """Return the slope and the intercept of each problem, as two lines."""
        problem = self.problem
        rows = self.values(observations), self.lines[0], self.signs, self.members
        sizes = problem.merged.data.weights, observations.astype(float)
        n_classes = 2 if self.sides[0, 0] < 0 else len(problem.ends) - 1
        floors = problem.resolution(self.solutions) + self.solutions.violation
        return fit_sigmoids(rows, sizes, self.ends, floors, n_classes)

    def class_scores(
        self, model: CalibratedMixin, counts: Array, rows_of: Callable[[Array], Rows]
    ) -> Array:
        """Return the model's `_settled_scores` for the merged rows, `rows_of` them.

        In one-vs-one, a row belongs only to the pairs of its own class. If it wins them
        all, they alone give its scores, since the others would cost more than the fit.
        """
        values = self.problem.tabulate(self.sides, self.values(counts)).T
        if self.sides[0, 0] < 0 or len(self.sides) == 1:
            return model._settled_scores(model._calibrate(values))
        codes, n_classes = self.problem.merged.data.codes, values.shape[1] + 1
        rivals, pairs = _rivals(n_classes)
        values = model._calibrate(values, pairs[codes])
        earlier = rivals < np.arange(n_classes)[:, None]
        behind = np.where(earlier[codes], -values, values)
        scores, each = np.zeros((codes.size, n_classes)), np.arange(codes.size)[:, None]
        scores[each, rivals[codes]] = behind
        scores = log_softmax(scores)
        doubtful = (behind.max(axis=1) >= -np.max(model._tie_width())).nonzero()[0]

        def with_all_pairs(tile: slice) -> None:
            rows = doubtful[tile]
            full = model._functions(rows_of(rows))
            full[each[: rows.size], pairs[codes[rows]]] = values[rows]
            scores[rows] = model._settled_scores(full)

        map_threads(with_all_pairs, tiles(doubtful.size, model._tile_rows(values)))
        return scores


@functools.lru_cache(maxsize=2)
def _rivals(n_classes: int) -> tuple[Array, Array]:
    """Return for each class the other classes in order, and its pair with each."""
    own, lines = np.arange(n_classes)[:, None], np.arange(n_classes - 1)
    rivals = lines + (lines >= own)
    first, second = np.minimum(own, rivals), np.maximum(own, rivals)
    return rivals, first * (2 * n_classes - first - 3) // 2 + second - 1
