"""Scoring the cells of a search over C and gamma, by folds or by leave-one-out."""

import copy
import time
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import check_scoring

from .._base.callbacks import Progress
from .._base.label_validation import check_targets
from .._base.multiclass import split_sides, winners
from .._base.observations import count_copies, count_observations
from .._base.probability import softmax
from .._base.training_set import TrainingSet
from .._utils.arrays import Array, Rows
from .folds import Fold
from .grid_search import DistanceTable
from .left_out_scores import LeftOutScores
from .problem import SVMProblem, raise_on_failure
from .solving import Request, solve_problems

# Cells are solved this far, so only rows this close to a boundary can change sides.
_TOLERANCE = 1e-4


class Path(NamedTuple):
    """What was measured for one gamma: by C, and then by fold."""

    scores: list[list[dict[str, float]]]  # by metric; empty where the cell failed
    times: Array  # of fitting and of scoring, along the last axis
    failures: list[str]


def gather_paths(
    paths: list[Path], n_cells: int
) -> tuple[dict[str, Array], Array, list[str]]:
    """Return the (n_cells, n_folds) scores by metric, both times, and the failures."""
    by_C = zip(*(path.scores for path in paths), strict=True)
    found = [scores for row in by_C for folds in row for scores in folds]
    scores = {
        metric: np.reshape([each.get(metric, np.nan) for each in found], (n_cells, -1))
        for metric in max(found, key=len)
    }
    times = np.concatenate([path.times for path in paths], axis=1)
    failures = [failure for path in paths for failure in path.failures]
    return scores, np.moveaxis(times.reshape(n_cells, -1, 2), 2, 0), failures


def make_scorers(search: Any, scoring: Any) -> tuple[dict[str, Any], bool]:
    """Return the scorers by metric, with None for accuracy, and if all were named."""
    if not isinstance(scoring, list | tuple | set | dict):
        scoring = {"score": scoring}
    else:
        check_scoring(search, scoring)
        scoring = scoring if isinstance(scoring, dict) else {x: x for x in scoring}
    scorers = {
        metric: None if given in (None, "accuracy") else check_scoring(search, given)
        for metric, given in scoring.items()
    }
    return scorers, not any(map(callable, scoring.values()))


class _Replay(ClassifierMixin, BaseEstimator):
    """Lets a scorer read a model's answers, which it is given in place of the rows."""

    def __init__(self, classes: Array, probability: bool) -> None:
        self.classes_, self.probability = classes, probability

    def decision_function(self, scores: Array) -> Array:
        return scores

    def predict(self, scores: Array) -> Array:
        return self.classes_.take(winners(scores))

    def predict_proba(self, scores: Array) -> Array:
        if not self.probability:
            raise ValueError("This scoring needs probabilities; set probability=True.")
        return softmax(scores.reshape(len(scores), -1))


@dataclass(frozen=True)
class Search:
    """What every cell of a search shares.

    `template` is the machine to copy for each cell. If the scorers are `named` ones,
    they need only its answers, and None among them is accuracy. `observations` counts
    those of each row, if the rows are distinct.
    """

    template: Any
    X: Rows
    y: Array
    observations: Array | None
    Cs: list[float]
    scorers: dict[str, Any]
    named: bool
    distances: DistanceTable | None
    memory: float

    def __sizeof__(self) -> int:
        # Dask sends an argument once, not with every task, only if it looks large.
        return 8 * self.X.size

    def score_path(
        self, gamma: Any, folds: list[Fold], weights: Array | None, progress: Progress
    ) -> Path:
        """Score one fold for each C or, given all rows' weights, several at once.

        Then all rows train, and each gets the scores that it would if it were left out.
        """
        times = np.zeros((len(self.Cs), len(folds), 2))
        path = Path([[{}] * len(folds) for _ in self.Cs], times, [])
        if progress.stopped:
            return path
        leave_out, start = weights is not None, time.perf_counter()
        train = folds[0].train if weights is None else np.arange(weights.size)
        try:
            cells = _Cells(
                self,
                gamma,
                train,
                folds[0].train_weights if weights is None else weights,
                leave_out,
            )
        except ValueError as failure:
            return path._replace(failures=[str(failure)])
        times[..., 0] = (time.perf_counter() - start) / times[..., 0].size
        X_test: Any = None if leave_out else self.rows(folds[0].test, train)
        for k, C in enumerate(self.Cs):
            start = time.perf_counter()
            try:
                model, left_out = cells.model(C)
            except ValueError as failure:
                path.failures.append(str(failure))
                continue
            if left_out is not None:
                inputs = [left_out[fold.test] for fold in folds]
            else:
                inputs = [model.decision_function(X_test) if self.named else X_test]
            model = _Replay(model.classes_, model.probability) if self.named else model
            path.scores[k] = list(map(partial(self._score, model), inputs, folds))
            times[k, :, 1] = (time.perf_counter() - start) / len(folds)
        return path

    def rows(self, rows: Array, train: Array) -> Rows:
        """Return some rows, as a model of the `train` rows takes them."""
        precomputed = self.template.kernel == "precomputed"
        return self.X[np.ix_(rows, train)] if precomputed else self.X[rows]

    def _score(self, model: Any, X: Rows, fold: Fold) -> dict[str, float]:
        y, weights = self.y[fold.test], fold.test_weights
        scores: dict[str, float] = {}
        extras = {} if weights is None else {"sample_weight": weights}
        for name, scorer in self.scorers.items():
            if scorer is None:
                score = np.average(model.predict(X) == y, weights=weights)
            else:
                score = scorer(model, X, y, **extras)
            scores |= score if isinstance(score, dict) else {name: score}
        return scores


class _Cells:
    """The solutions on one set of rows at one gamma, for rising C."""

    def __init__(
        self, search: Search, gamma: Any, train: Array, weights: Array, leave_out: bool
    ) -> None:
        self.svm = svm = copy.copy(search.template)
        svm.gamma, self.leave_out = gamma, leave_out
        targets = check_targets(search.y[train], train.size, weights, svm.class_weight)
        self.data = data = TrainingSet(X=search.rows(train, train), **vars(targets))
        self.problem = problem = SVMProblem.of(
            data, svm.kernel, gamma, svm.degree, svm.coef0
        )
        self.examples, shortcut = problem.merged.examples, None
        if search.distances is not None:
            shortcut = search.distances.kernel(problem.gamma, train[self.examples])
        Cs, wanted = sorted(set(search.Cs)), leave_out or svm.probability
        request = Request(
            Cs, search.memory, "path", _TOLERANCE, leave_out=wanted, shortcut=shortcut
        )
        found = solve_problems(problem, svm.multi_class, request, Progress())
        self.solutions = dict(zip(Cs, found, strict=True))
        if leave_out:
            assert search.observations is not None
            self.observations = search.observations[self.examples]
        elif wanted:
            copies = count_copies(problem.merged, data.sample_weights)
            self.observations = count_observations(
                copies, lambda: data.X[self.examples]
            )

    def model(self, C: float) -> tuple[Any, Array | None]:
        """Return the machine for some C, and any leave-one-out scores of its rows."""
        model, solutions, problem = copy.copy(self.svm), self.solutions[C], self.problem
        sides = split_sides(model.multi_class, self.data.classes.size)
        raise_on_failure(solutions.status, sides, self.data.classes)
        model.C = C
        model._adopt(self.data, problem, solutions)
        if not (self.leave_out or model.probability):
            return model, None
        left_out = LeftOutScores(problem, sides, solutions)
        if model.probability:
            sigmoids = left_out.sigmoids(self.observations)
            model.sigmoid_coef_, model.sigmoid_intercept_ = sigmoids
        if not self.leave_out:
            return model, None
        scores = left_out.class_scores(
            model, self.observations, lambda rows: self.data.X[self.examples[rows]]
        )
        return model, scores[problem.merged.target]
