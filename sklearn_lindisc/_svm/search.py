"""Scoring the cells of a search over C and gamma, by folds or by leave-one-out."""

import copy
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import check_scoring

from .._base.callbacks import Progress
from .._base.multiclass import winners
from .._base.probability import softmax
from .._base.training_set import TrainingSet
from .._utils.arrays import Array, Rows
from .cells import Cells
from .folds import Fold
from .grid_search import DistanceTable

# Leave-one-out scores cost the cube of the free rows, which at a large gamma are all
# the rows. Beyond this many, five folds are faster.
_MOST_LEFT_OUT = 5000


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


def suits_leave_one_out(
    rows: TrainingSet, scorers: dict[str, Any], memory: float
) -> bool:
    """Whether leave-one-out scores choose as well as five folds, and sooner."""
    # Their signs are more reliable than their sizes, so only accuracy may use them.
    # With more classes, an estimate that is too low in any one pair makes an error.
    # Those grow with C, so too small a C would be chosen.
    if rows.classes.size > 2 or any(scorers.values()):
        return False
    return rows.codes.size <= _MOST_LEFT_OUT and 8 * rows.codes.size**2 <= memory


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


def _mean(values: Array, fold: Fold) -> float:
    """Return the weighted mean of a value for each of a fold's test rows."""
    if fold.test_weights is None:
        return float(values.sum() / values.size)
    return float(values @ fold.test_weights / fold.test_weights.sum())


@dataclass(frozen=True)
class Search:
    """What every cell of a search shares.

    `template` is the machine to copy for each cell. If the scorers are `named` ones,
    they need only its answers, and None among them is accuracy. Given each row's
    `observations`, all rows train, and the folds get leave-one-out scores.
    """

    template: Any
    rows: TrainingSet
    observations: Array | None
    Cs: list[float]
    scorers: dict[str, Any]
    named: bool
    tol: float  # to which the cells are solved
    distances: DistanceTable | None
    memory: float

    def __sizeof__(self) -> int:
        # Dask sends an argument once, not with every task, only if it looks large.
        return 8 * self.rows.X.size

    def score_path(self, gamma: Any, folds: list[Fold], progress: Progress) -> Path:
        """Score one fold for each C or, by leave-one-out, all the folds."""
        times = np.zeros((len(self.Cs), len(folds), 2))
        path = Path([[{}] * len(folds) for _ in self.Cs], times, [])
        if progress.stopped:
            return path
        start = time.perf_counter()
        try:
            cells = self._fit(gamma, folds[0])
        except ValueError as failure:
            return path._replace(failures=[str(failure)])
        fitted = time.perf_counter()
        if self.observations is None:
            scores = {C: [each] for C, each in self._test(cells, folds[0])}
        else:
            scores = {
                C: [dict.fromkeys(self.scorers, _mean(right[f.test], f)) for f in folds]
                for C, right in zip(
                    cells.solved, cells.left_out_accuracy(), strict=True
                )
            }
        times[:] = fitted - start, time.perf_counter() - fitted
        found = [scores.get(C, path.scores[0]) for C in self.Cs]
        return Path(found, times / times[..., 0].size, cells.failures)

    def _fit(self, gamma: Any, fold: Fold) -> Cells:
        svm, train, weights = copy.copy(self.template), fold.train, fold.train_weights
        svm.gamma = gamma
        if self.observations is not None:
            train, weights = np.arange(self.rows.codes.size), self.rows.weights
        X, y = self._take(train, train), self._labels(train)
        data = TrainingSet.of(X, y, weights, svm.class_weight)
        distances = self.distances and self.distances.among(train)
        return Cells(
            svm, data, self.Cs, self.tol, self.memory, distances, self.observations
        )

    def _test(
        self, cells: Cells, fold: Fold
    ) -> Iterator[tuple[float, dict[str, float]]]:
        """Yield each C, and its scores on the rows that a fold holds out."""
        X = self._take(fold.test, fold.train)
        if self.named:
            replay = _Replay(cells.data.classes, self.template.probability)
            answers = cells.scores(X).swapaxes(0, 1)
        for k, C in enumerate(cells.solved):
            model, rows = (replay, answers[k]) if self.named else (cells.model(C), X)
            yield C, self._score(model, rows, fold)

    def _labels(self, rows: Array) -> Array:
        return self.rows.classes[self.rows.codes[rows]]

    def _take(self, rows: Array, train: Array) -> Rows:
        """Return some rows, as a model of the `train` rows takes them."""
        precomputed = self.template.kernel == "precomputed"
        return self.rows.X[np.ix_(rows, train) if precomputed else rows]

    def _score(self, model: Any, X: Rows, fold: Fold) -> dict[str, float]:
        y, weights = self._labels(fold.test), fold.test_weights
        scores: dict[str, float] = {}
        extras = {} if weights is None else {"sample_weight": weights}
        for name, scorer in self.scorers.items():
            if scorer is None:
                score = _mean(model.predict(X) == y, fold)
            else:
                score = scorer(model, X, y, **extras)
            scores |= score if isinstance(score, dict) else {name: score}
        return scores
