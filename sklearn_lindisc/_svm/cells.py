"""The cells of a search that have the same rows and gamma: one path of rising C."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr

from .._base.callbacks import Progress
from .._base.linear import linear_values
from .._base.multiclass import split_sides
from .._base.observations import count_copies, count_observations
from .._base.ties import zero_if_tied
from .._base.training_set import TrainingSet
from .._utils.arrays import Array, Rows
from .._utils.threads import TILE, map_rows
from .grid_search import DistanceTable
from .left_out_scores import LeftOutScores
from .problem import SVMProblem, raise_on_failure
from .solving import Request, solve_problems
from .verification import Solutions

# An estimate of the change in a score is uncertain by about this share of itself.
_ERROR = 0.15


class Cells:
    """The solutions of a machine on some rows, for each C that has one.

    If the rows' `observations` are given, their leave-one-out scores are found too.
    """

    def __init__(
        self,
        svm: Any,
        data: TrainingSet,
        Cs: Sequence[float],
        tol: float,
        memory: float,
        distances: DistanceTable | None,
        observations: Array | None,
    ) -> None:
        self.svm, self.data = svm, data
        self.problem = problem = SVMProblem.of(
            data, svm.kernel, svm.gamma, svm.degree, svm.coef0
        )
        self.sides = split_sides(svm.multi_class, data.classes.size)
        examples, Cs = problem.merged.examples, sorted(set(Cs))
        request = Request(
            Cs,
            memory,
            "path",
            tol,
            leave_out=observations is not None,
            probability=svm.probability,
            shortcut=distances.kernel(problem.gamma, examples) if distances else None,
        )
        found = solve_problems(problem, svm.multi_class, request, Progress())
        self.solved: dict[float, Solutions] = {}
        self.failures: list[str] = []
        for C, solutions in zip(Cs, found, strict=True):
            try:
                raise_on_failure(solutions.status, self.sides, data.classes)
                self.solved[C] = solutions
            except ValueError as failure:
                self.failures.append(str(failure))
        if not self.solved:
            raise ValueError(self.failures[0])
        if observations is not None:
            self.observations = observations[examples]
        elif svm.probability:
            copies = count_copies(problem.merged, data.sample_weights)
            self.observations = count_observations(
                copies, data.codes[examples], lambda: data.X[examples]
            )

    def model(self, C: float) -> Any:
        """Return the fitted machine for some C."""
        model = copy.copy(self.svm)
        model.C = C
        model._adopt(self.data, self.problem, self.solved[C])
        if model.probability:
            model.sigmoid_coef_, model.sigmoid_intercept_ = self._sigmoids(C)
        return model

    def _left_out(self, C: float) -> LeftOutScores:
        return LeftOutScores(self.problem, self.sides, self.solved[C])

    def _sigmoids(self, C: float) -> Array:
        return self._left_out(C).sigmoids(self.observations)

    def left_out_accuracy(self) -> Array:
        """Return for two classes the chance that each row is right if it is left out.

        Counting the estimates' signs would choose a little worse than five folds do.
        """
        chances = []
        for C in self.solved:
            left_out = self._left_out(C)
            values = left_out.values(self.observations)
            errors = _ERROR * np.abs(values - left_out.lines[0]) + 1e-300
            if self.svm.probability:
                slope, intercept = self._sigmoids(C)
                values = values + intercept / slope
            values = zero_if_tied(values, self.problem.resolution(left_out.solutions))
            chances.append(ndtr((left_out.signs * values).clip(-1e6, 1e6) / errors))
        return np.array(chances)[:, self.problem.merged.target]

    def scores(self, X: Rows) -> Array:
        """Return each model's `decision_function`, along the second axis.

        The models share their kernel values, and none of them has to be built.
        """
        functions, scorer = self._functions(), self._scorer()
        size = max(4 * TILE // (len(self.solved) * len(self.sides)), 16)
        return map_rows(lambda rows: scorer(functions(rows)), X, min(size, 1024))

    def _functions(self) -> Callable[[Rows], Array]:
        """Return the functions of the first problem for each C, then of the next."""
        problem, svm, solved = self.problem, self.svm, self.solved.values()
        intercept = np.transpose([each.intercept for each in solved]).ravel()
        if svm.kernel == "linear":
            coef = problem.weights(list(solved), svm.multi_class)
            intercept -= coef @ problem.origin
            return partial(linear_values, coef=coef, intercept=intercept)
        v = np.array([np.concatenate(each.v.tolist()) for each in solved])
        table = problem.tabulate(self.sides, v)
        used = np.flatnonzero(table.any(axis=0))
        rows, counts = problem.merged.examples[used], None
        if self.sides[0, 0] >= 0 and len(self.sides) > 1:
            counts = np.diff(used.searchsorted(problem.ends))
        svm = copy.copy(svm)
        svm._set_kernel(problem)
        vectors = svm._expansion_rows(self.data.X, rows)
        return svm._expansion_over(rows, vectors, table[:, used], intercept, counts)

    def _scorer(self) -> Callable[[Array], Array]:
        """Return what turns the values of `_functions` into `scores`."""
        model, shape = copy.copy(self.svm), (len(self.sides), len(self.solved))
        model._set_classes(self.data)
        model.multi_class_ = model.multi_class
        widths = np.array([self.problem.resolution(x) for x in self.solved.values()])
        if model.probability:
            sigmoids = np.stack([self._sigmoids(C) for C in self.solved], axis=1)
            model.sigmoid_coef_, model.sigmoid_intercept_ = sigmoids

        def scorer(values: Array) -> Array:
            values = zero_if_tied(values.reshape(-1, *shape).swapaxes(1, 2), widths)
            scores = model._scores(model._calibrate(values).reshape(-1, shape[0]))
            return scores.reshape(*values.shape[:2], *scores.shape[1:])

        return scorer
