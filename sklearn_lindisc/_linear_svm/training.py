"""From a training set to each problem's solution and sigmoid, in the user's units."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._base.callbacks import Progress
from .._base.multiclass import Split
from .._base.multilabel import MultiLabelSet
from .._base.observations import count_copies, count_observations
from .._base.sigmoids import fit_sigmoids
from .._base.training_set import MergedRows, TrainingSet, merge_rows
from .._svm.folds import deal_observations
from .._utils.arrays import Array, Rows, dense, in_float64, shift, without_empty_columns
from .._utils.column_statistics import sample_medians, sample_rows
from .._utils.row_ranking import rank_rows
from .crammer_singer import JointProblem, solve_jointly
from .l1 import solve_l1
from .l2 import solve_l2, suits_coordinates
from .problem import Design, Limits, Problem, Solution
from .side_by_side import HeadStart, descend_side_by_side
from .whole_dual import solve_dual, solve_joint_dual

# The folds only place a sigmoid, for which this gap is small enough.
FOLD_GAP = 1e-3


@dataclass(frozen=True)
class Settings:
    """The parameters of a primal SVM that decide the solutions."""

    C: float
    loss: str
    tol: float
    max_iter: int
    probability: bool
    penalty: str = "l2"
    fit_intercept: bool = True
    solver: str = "auto"
    joint: bool = False  # for Crammer and Singer


class Fitted(NamedTuple):
    """A solution on some of the caller's columns. `sigmoids` has two lines, if any."""

    solution: Solution
    columns: Array
    sigmoids: Array | None


class Trainer:
    """The prepared rows of a fit, which its problems share.

    `features`, if given, replace rows that are distinct and shuffled already. They are
    overwritten.
    """

    def __init__(
        self, data: TrainingSet, settings: Settings, features: Array | None = None
    ) -> None:
        self.settings, self.n_classes = settings, data.classes.size
        self.indicators = data.indicators if isinstance(data, MultiLabelSet) else None
        given = data.X if features is None else features
        X, columns = without_empty_columns(given)
        self.columns = np.arange(given.shape[1])[columns]
        self.by_coordinates = suits_coordinates(X) or features is not None
        self.rows: Array | slice = slice(None)  # the caller's, that stand for ours
        self.weights = data.weights
        # Newton's method on the squared hinge is blind to order and repeats by itself.
        plain = settings.loss == "squared_hinge" and settings.penalty == "l2"
        if features is not None:
            every = np.arange(len(X))
            self._deal(MergedRows(data, every, every, False), data)
        elif self.by_coordinates or settings.probability or settings.joint or not plain:
            X = self._merge(replace(data, X=X))
        elif not data.weights.all():
            self.rows = data.weights.nonzero()[0]
            X, self.weights = X[self.rows], data.weights[self.rows]
        self.codes = data.codes[self.rows]
        self.origin = column_offsets(X) * settings.fit_intercept
        if self.origin.any():
            X = shift(X, self.origin, overwrite=X is features)
        self.design = Design(in_float64(X))
        # The typical length of a row, about the origin.
        self.length = float(np.sqrt(self.design.lengths.mean()))
        if self.length < 1e-140 and abs(self.design.X).max():
            raise ValueError("X varies too little to be squared; scale the features.")

    def _merge(self, data: TrainingSet) -> Rows:
        """Make the rows distinct and shuffled, and deal them to folds if need be."""
        given = data
        if self.indicators is not None:
            # Rows are equal only if they have the same set of labels.
            sets = rank_rows(self.indicators.matrix.tocsr())
            data = replace(data, codes=sets, classes=np.arange(sets.max() + 1))
        merged = merge_rows(data, seed=0)
        self.rows, self.weights = merged.examples, merged.data.weights
        self._deal(merged, given)
        return merged.data.X

    def _deal(self, merged: MergedRows, given: TrainingSet) -> None:
        if self.settings.probability:
            copies = count_copies(merged, given.sample_weights)
            counts = count_observations(
                copies, merged.data.codes, lambda: merged.data.X
            )
            self.counts, self.held = deal_observations(counts, given.codes[self.rows])

    def suits_side_by_side(self, splits: list[Split]) -> bool:
        """Whether problems share their rows and costs, and suit `head_starts`."""
        settings, labels = self.settings, self.indicators
        return (
            len(splits) > 1
            and splits[0].negative is None
            and (labels is None or bool((labels.factors == 1).all()))
            and suits_coordinates(self.design.X)
            and (settings.loss, settings.penalty) == ("squared_hinge", "l2")
            and settings.solver != "qp"
        )

    def head_starts(self, splits: list[Split]) -> list[HeadStart] | None:
        """Solve up to `LINE` problems side by side, as far as that pays."""
        settings = self.settings
        return descend_side_by_side(
            self.design,
            np.array([self._pose(split)[1] for split in splits]),
            settings.C * self.weights,
            settings.fit_intercept,
            settings.tol,
            settings.max_iter,
        )

    def _pose(self, split: Split) -> tuple[Array | slice, Array, Array]:
        """Return a problem's rows, their signs, and the weights of all rows."""
        if self.indicators is None:
            return *split.select(self.codes), self.weights
        has = self.indicators.column(split.positive)[self.rows]
        factors = self.indicators.factors[split.positive, has]
        return slice(None), 2.0 * has - 1, self.weights * factors

    def fit_split(self, split: Split, start: Any, progress: Progress) -> Fitted:
        """Solve a two-class problem, from a head start or the user's last model."""
        design, (rows, signs, weights) = self.design, self._pose(split)
        kept: Array | slice = slice(None)
        if not isinstance(rows, slice):
            X, kept = without_empty_columns(design.X[rows])
            design = Design(X)

        def solve(part: Design, at: Any, costs: Array, *rest: Any) -> Solution:
            return self._solve(part, signs[at], costs, *rest)

        where = design, rows, kept, weights[rows]
        solution, columns, scores = self._fit(*where, solve, start, progress)
        n_classes = 2 if split.negative is None else self.n_classes
        return Fitted(
            solution, columns, scores and fit_sigmoid(scores, signs, n_classes)
        )

    def fit_jointly(self, start: Any, progress: Progress) -> Fitted:
        """Solve the problem of Crammer and Singer."""
        settings, every = self.settings, slice(None)

        def solve(
            part: Design, at: Any, costs: Array, start: Any, limits: Limits
        ) -> Any:
            terms = self.codes[at], costs, self.n_classes, settings.fit_intercept
            problem = JointProblem(part, *terms)
            if settings.solver == "qp":
                return solve_joint_dual(problem, limits)
            return solve_jointly(problem, start, limits, self.by_coordinates)

        where = self.design, every, every, self.weights
        solution, columns, scores = self._fit(*where, solve, start, progress)
        if scores is None:
            return Fitted(solution, columns, None)
        held_out, trained, *rest = scores
        sigmoids = [
            fit_sigmoid(
                (held_out[:, k], trained[:, k], *rest), 2.0 * (self.codes == k) - 1, 2
            )
            for k in range(self.n_classes)
        ]
        return Fitted(solution, columns, np.hstack(sigmoids))

    def _fit(
        self,
        design: Design,
        rows: Array | slice,
        kept: Array | slice,
        weights: Array,
        solve: Callable[..., Solution],
        start: Any,
        progress: Progress,
    ) -> tuple[Solution, Array, Any]:
        """Return a solution, its columns and, for probabilities, held-out scores."""
        settings, origin = self.settings, self.origin[kept]
        columns = self.columns if isinstance(kept, slice) else self.columns[kept]
        if start is not None and not isinstance(start, HeadStart):
            coef = np.ascontiguousarray(start[0][..., columns])
            start = Solution(coef, (start[1] + coef @ origin) * settings.fit_intercept)
        limits = Limits(
            settings.tol, settings.max_iter, lambda _: progress.step("round")
        )
        costs, scores = settings.C * weights, None
        solution = solve(design, slice(None), costs, start, limits)
        if settings.probability:
            limits = limits._replace(tol=max(settings.tol, FOLD_GAP))
            start = Solution(solution.coef, solution.intercept)
            counts, held = self.counts[rows], self.held[:, rows]
            scores = _held_out_scores(design, costs, counts, held, solve, start, limits)
        intercept = solution.intercept - solution.coef @ origin
        return solution._replace(intercept=intercept), columns, scores

    def _solve(
        self, design: Design, signs: Array, costs: Array, start: Any, limits: Limits
    ) -> Solution:
        settings = self.settings
        if settings.fit_intercept and abs(signs.sum()) == signs.size:
            # A label that all rows have, or none, needs no weights.
            return Solution(np.zeros(design.X.shape[1]), signs[0], 0.0, 0.0, 0)
        squared = settings.loss == "squared_hinge"
        problem = Problem(design, signs, costs, squared, settings.fit_intercept)
        if settings.solver == "qp":
            return solve_dual(problem, limits)
        if isinstance(start, Solution):
            start = problem.better_start(start)
        if settings.penalty == "l1":
            return solve_l1(problem, start, limits)
        return solve_l2(problem, start, limits, self.by_coordinates)


def column_offsets(X: Rows) -> Array:
    """Return a typical value of each column or, if sparse, of each far from zero."""
    if isinstance(X, np.ndarray):
        return sample_medians(X)
    n, d = (sample := sample_rows(X)).shape
    offsets, full = np.zeros(d), np.flatnonzero(np.bincount(sample.indices) == n)
    if full.size:
        ordered = np.sort(dense(sample[:, full]), axis=0)
        low, middle, high = ordered[[n // 4, n // 2, ~(n // 4)]]
        offsets[full] = middle * (np.abs(middle) > 3 * (high - low))
    return offsets


def _held_out_scores(
    design: Design,
    costs: Array,
    counts: Array,
    held: Array,
    solve: Callable[..., Solution],
    start: Solution,
    limits: Limits,
) -> tuple[Array, ...]:
    """Return held-out and training scores, with their rows, weights and observations.

    A row has one of each for every fold that tests some of its `counts` observations.
    """
    trained = design.X @ start.coef.T + start.intercept
    # The only observation of a class always trains, and so keeps its training score.
    never = np.flatnonzero(~held.any(axis=0))
    rows, scores, tested = [never], [trained[never]], [counts[never]]
    for n_held in held[held.any(axis=1)]:
        train, test = np.flatnonzero(n_held < counts), n_held.nonzero()[0]
        shares = (1 - n_held / counts)[train]
        model = solve(
            Design(design.X[train]), train, costs[train] * shares, start, limits
        )
        rows.append(test)
        scores.append(design.X[test] @ model.coef.T + model.intercept)
        tested.append(n_held[test])
    at, sizes = np.concatenate(rows), np.concatenate(tested).astype(np.float64)
    return np.concatenate(scores), trained[at], at, sizes * (costs / counts)[at], sizes


def fit_sigmoid(scores: tuple[Array, ...], signs: Array, n_classes: int) -> Array:
    """Return the slope and the intercept for some `_held_out_scores`, as a column."""
    held_out, trained, rows, weights, counts = scores
    if abs(signs.sum()) == signs.size:  # one more row would be the other way at worst
        return np.array([[np.log(counts.sum() + 1)], [0.0]])
    entries = held_out.copy(), trained.copy(), signs[rows], np.arange(rows.size)
    floors = np.array([1e-9 * np.abs(trained).max()])
    ends = np.array([0, rows.size])
    return fit_sigmoids(entries, (weights, counts), ends, floors, n_classes)
