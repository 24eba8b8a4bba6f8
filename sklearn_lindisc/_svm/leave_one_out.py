"""Leave-one-out scores from the solution itself (Chapelle and Vapnik, 1999).

Leaving out a support vector with the signed multiplier v changes its own score by -v
times its squared span. That is exact if no other multiplier meets or leaves a bound.
"""

import numpy as np

from .._kernels.functions import Kernel
from .._utils.arrays import Array, Rows
from .._utils.parts import run_in_parts
from .._utils.threads import helpers, map_threads
from .batch import BatchDual
from .dual import Dual
from .problem import SVMProblem
from .solver import DualSolver
from .spans import find_small_spans, find_spans, hull_ridge
from .verification import Solutions, Status, by_problem

_N_FOLDS = 5
# A search keeps the spans until this share of the free rows has changed. Among
# thousands of those, a few make no difference.
_STALE = 0.05
# A score that would move by more than the whole margin meets other rows on its way,
# which then hold it back. It grows by this power, at which the log loss on real
# tables is on average as low as with five folds, for C from 1 to 10,000.
_MARGIN, _GROWTH = 2.0, 0.75


class LeaveOneOut:
    """Estimates for the problems of a dual, whose rows are the `members`.

    From one solution to the next, it keeps the spans of problems in which much the same
    rows are free and bounded. `shortcut` is a faster kernel, with points for all rows.
    """

    def __init__(
        self,
        problem: SVMProblem,
        dual: Dual,
        members: Array,
        memory: float,
        shortcut: tuple[Kernel, Rows] | None,
    ) -> None:
        self.problem, self.dual, self.members = problem, dual, members
        self.memory, self.shortcut = memory, shortcut
        self.diagonal = problem.diagonal[members]
        self.kinds, self.spans = np.full(members.size, -1), np.zeros(members.size)

    def estimate(self, solutions: Solutions, calibrating: bool) -> Array:
        """Return `Solutions.left_out`. If `calibrating`, folds replace poor ones."""
        dual, scale, starts = self.dual, self.dual.scale, self.dual.ends[:-1]
        r, v, low, high = dual.state
        kinds = (v != 0) * (2 - ((low < v) & (v < high)))
        n_free = np.add.reduceat(kinds == 1, starts, dtype=np.intp)
        solved = solutions.status < Status.OVERLAP.value
        folded = solved & (8 * n_free**2 > self.memory) & (n_free > 1)
        n_changed = np.add.reduceat(kinds != self.kinds, starts, dtype=np.intp)
        stale = n_changed > (0 if calibrating else _STALE * n_free)
        wanted = stale & solved & (n_free > 1) & ~folded
        self.kinds = np.where(stale.repeat(dual.sizes), kinds, self.kinds)
        self.kinds[~solved.repeat(dual.sizes)] = -1
        if (n_free < 2).any():
            # There is no hull to measure from, so the centre of the points stands in.
            lone = (n_free < 2).repeat(dual.sizes)
            self.spans[lone] = self.diagonal[lone] - scale.magnitude + scale.variance
        if isinstance(dual, BatchDual):
            batch = dual.source, dual.members, dual.ends, kinds, self.diagonal
            board = helpers((n_free[wanted] ** 3).sum() / 3e3 * (wanted.size > 1))
            arguments = *batch, hull_ridge(scale), wanted, self.spans
            run_in_parts(board, wanted.size, find_small_spans, *arguments)
        map_threads(self._find_spans, wanted.nonzero()[0].tolist())
        found = np.empty((3, v.size))
        found[0] = dual.signs - r + solutions.intercept.repeat(dual.sizes)
        found[1] = _held_back(-v * np.maximum(self.spans, 0.0))
        found[2] = np.abs(v) / (high - low)
        if calibrating and np.abs(found[1]).max() > 1:
            folded |= solved & self._misleads(found, n_free)
        for k in folded.nonzero()[0]:
            rows = slice(*dual.ends[k : k + 2])
            found[1, rows] = self._by_folds(rows, solutions.C[k]) - found[0, rows]
        return by_problem(found, dual.ends)

    def _misleads(self, found: Array, n_free: Array) -> Array:
        """Mark the problems whose estimates may hide most of what has been learnt.

        A long move is doubtful if many rows could become free and stop it.
        """
        signs, starts = self.dual.signs, self.dual.ends[:-1]
        weights = self.problem.merged.data.weights[self.members]
        right = signs * found[0] > 0
        flipped = right & (signs * (found[0] + found[1]) < 0) & (np.abs(found[1]) > 1)
        near = (np.abs(signs * found[0] - 1) < 0.1) & (self.kinds != 1)
        marks = np.array([flipped, right, signs > 0, signs < 0])
        lost, learnt, *sides = np.add.reduceat(marks * weights, starts, axis=1)
        crowded = 4 * np.add.reduceat(near, starts, dtype=np.intp) > n_free
        gain = np.maximum(learnt - np.maximum(*sides), sum(sides) / 5)
        # The soft targets of a sigmoid allow for a few wrong rows.
        several = np.add.reduceat(flipped, starts, dtype=np.intp) > 4
        return crowded & several & (4 * lost > gain)

    def _find_spans(self, k: int) -> None:
        problem, start, shortcut = self.problem, self.dual.ends[k], self.shortcut
        kinds = self.kinds[start : self.dual.ends[k + 1]]
        free, bounded = (start + (kinds == kind).nonzero()[0] for kind in (1, 2))
        # The last free row becomes the origin, and a far one would cost digits.
        free = free[(-self.diagonal[free]).argsort(kind="stable")]
        rows = np.concatenate([free, bounded])
        support = self.members[rows]
        self.spans[rows] = find_spans(
            problem.kernel,
            problem.points[support],
            free.size,
            problem.scale,
            float(np.abs(self.dual.v[rows]).max()),
            shortcut and (shortcut[0], shortcut[1][support]),
        )

    def _by_folds(self, rows: slice, C: float) -> Array:
        """Return each row's score when a fifth of the problem is left out with it."""
        problem, members = self.problem, self.members[rows]
        signs, v = self.dual.signs[rows], self.dual.v[rows]
        weights = problem.merged.data.weights
        folds = problem.places[members] % _N_FOLDS
        scores = -signs  # as if there were no other row on the same side
        for fold in range(_N_FOLDS):
            held = folds == fold
            if held.any() and np.unique(signs[~held]).size == 2:
                train = members[~held]
                part = problem.dual(train, signs[~held], self.memory)
                part.bound(C * weights[train], np.inf)
                part.v[:] = v[~held]
                part.balance()
                part.start_from(part.v)
                solution = DualSolver(part, weights[train], method="smo").solve(C)
                points = problem.points[members[held]]
                scores[held] = part.scores_at(points) + solution.intercept
        return scores


def _held_back(changes: Array) -> Array:
    """Shorten each change that is longer than the margin.

    At a large C, new rows do get scores far on the wrong side. Cutting the changes off
    would hide that from the sigmoid, and make it much too sure.
    """
    far = np.abs(changes) > _MARGIN
    changes[far] *= (np.abs(changes[far]) / _MARGIN) ** (_GROWTH - 1)
    return changes
