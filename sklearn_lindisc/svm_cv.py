"""A support vector machine that chooses C and gamma in one fit."""

import copy
import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import Tags

from ._base.callbacks import Progress, callback_metadata
from ._base.classifier import AmbiguityMixin, Discriminant, all_or_nothing
from ._base.label_validation import check_targets, encode
from ._base.multiclass import make_splits
from ._base.param_validation import check_number
from ._base.tasks import run_tasks
from ._base.training_set import TrainingSet
from ._kernels.parameters import check_square, resolve_gamma
from ._svm.folds import Fold, folds_by_content
from ._svm.grid_search import DistanceTable, results_table
from ._svm.problem import SVMProblem, raise_on_failure
from ._svm.verification import Solutions
from ._utils.arrays import Array, Rows
from ._utils.scaling import centre_on_bulk
from ._utils.threads import thread_budget
from ._utils.user_warnings import warn
from .svm import SupportVectorMachine

# Cells are solved this far, so only rows this close to a boundary can change sides.
_TOLERANCE = 1e-4


@dataclass(frozen=True)
class _Search:
    """What every cell of a search shares."""

    template: SupportVectorMachine
    X: Rows
    y: Array
    Cs: list[float]
    scorer: Callable[..., float] | None
    distances: DistanceTable | None
    memory: float

    def __sizeof__(self) -> int:
        # Dask sends an argument once, not with every task, only if it looks large.
        return 8 * self.X.size

    def score_path(
        self, gamma: Any, fold: Fold, progress: Progress
    ) -> tuple[Array, list[str]]:
        """Return the score, fit time and score time for each C, and any failures."""
        results = np.full((len(self.Cs), 3), [np.nan, 0.0, 0.0])
        failures: list[str] = []
        if progress.stopped:
            return results, failures
        start = time.perf_counter()
        try:
            data, problem, solutions = self._solve(gamma, fold)
        except ValueError as failure:
            return results, [str(failure)]
        results[:, 1] = (time.perf_counter() - start) / len(self.Cs)
        splits = make_splits(self.template.multi_class, data.classes.size)
        X_test = self._rows(fold.test, fold.train)
        for k, C in enumerate(self.Cs):
            start = time.perf_counter()
            model = copy.copy(self.template)
            model.C, model.gamma = C, gamma
            try:
                for split, solution in zip(splits, solutions[C], strict=True):
                    raise_on_failure(solution, split, data.classes)
                model._adopt(data, problem, Solutions.join(solutions[C]))
            except ValueError as failure:
                failures.append(str(failure))
                continue
            results[k, 0] = self._score(model, X_test, fold)
            results[k, 2] = time.perf_counter() - start
        return results, failures

    def _rows(self, rows: Array, train: Array) -> Rows:
        return (
            self.X[np.ix_(rows, train)]
            if self.template.kernel == "precomputed"
            else self.X[rows]
        )

    def _solve(
        self, gamma: Any, fold: Fold
    ) -> tuple[TrainingSet, SVMProblem, dict[float, list[Solutions]]]:
        """Solve each two-class problem for rising C, each start being the last end."""
        svm, train, weights = self.template, fold.train, fold.train_weights
        targets = check_targets(self.y[train], train.size, weights, svm.class_weight)
        data = TrainingSet(X=self._rows(train, train), **vars(targets))
        problem = SVMProblem.of(data, svm.kernel, gamma, svm.degree, svm.coef0)
        sources = np.empty(problem.ends[-1], np.intp)
        sources[problem.merged.target] = train[problem.merged.source]
        solutions: dict[float, list[Solutions]] = {C: [] for C in sorted(self.Cs)}
        for split in make_splits(svm.multi_class, data.classes.size):
            screening_kernel = None
            if self.distances is not None:
                screening_kernel = self.distances.kernel(
                    problem.gamma, sources[problem.rows(split)]
                )
            solver = problem.solver(
                split,
                memory=self.memory,
                method="path",
                tol=_TOLERANCE,
                screening_kernel=screening_kernel,
            )
            for C, found in solutions.items():
                found.append(solver.solve(C))
        return data, problem, solutions

    def _score(self, model: SupportVectorMachine, X: Rows, fold: Fold) -> float:
        y, weights = self.y[fold.test], fold.test_weights
        if self.scorer is None:
            return float(np.average(model.predict(X) == y, weights=weights))
        if weights is None:
            return self.scorer(model, X, y)
        return self.scorer(model, X, y, sample_weight=weights)


class SupportVectorMachineCV(Discriminant, AmbiguityMixin):
    """Support vector classifier with C and gamma chosen by cross-validation.

    It gives the scores of ``GridSearchCV(SupportVectorMachine(), ...)``, but shares
    distances and kernel values among the cells and starts each C from the last. The
    best cell is then refitted exactly on all rows.

    Parameters
    ----------
    Cs : int or sequence of float, default=6
        The values of C, or how many to space from 0.01 to 1000 on a log scale.
    gammas : int or sequence, default=5
        The values of gamma, or how many to space from 1/16 to 16 times
        ``gamma="scale"``. Ignored by kernels that have no gamma.
    cv : int, splitter or iterable of (train, test), default=None
        As in ``GridSearchCV``, except that None makes five stratified folds that do
        not depend on row order. Equal rows count as separate observations, unless
        the features are so varied that rows cannot be equal by chance.
    scoring : str or callable, default=None
        One scorer, as in ``GridSearchCV``; None means accuracy. It receives the
        sample weights, if there are any.
    kernel : str or callable, default="rbf"
        As in :class:`SupportVectorMachine`.
    degree : int, default=3
        The degree of "poly".
    coef0 : float, default=0.0
        The constant term of "poly" and "sigmoid".
    class_weight : dict, series or "balanced", default=None
        A factor on C for each label.
    multi_class : {"ovo", "ovr"}, default="ovo"
        How more than two classes are split into two-class problems.
    cache_size : float, default=512
        Megabytes for distances and kernel values, shared by all threads.
    n_jobs : int, default=None
        The most threads to use. None means all the cores that this process may use.

    Attributes
    ----------
    C_ : float
        The best C. Ties go to the first cell or, in a grid given by its size, to the
        one nearest to C=1 and ``gamma="scale"``.
    gamma_ : float
        The best gamma.
    best_score_ : float
        The mean score of that cell.
    best_params_ : dict
        Its parameters.
    best_index_ : int
        Its place in ``cv_results_``.
    best_estimator_ : SupportVectorMachine
        The refitted machine, which makes the predictions.
    cv_results_ : dict of ndarray
        As in ``GridSearchCV``. A cell that failed, or that a callback's stop left
        unfinished, scores NaN.
    n_splits_ : int
        The number of folds.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    n_features_in_ : int
        The number of features.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_lindisc import SupportVectorMachineCV
    >>> X, y = load_iris(return_X_y=True)
    >>> search = SupportVectorMachineCV(Cs=[0.01, 1], gammas=[0.1, 100], cv=5).fit(X, y)
    >>> search.C_, search.gamma_, round(search.best_score_, 2)
    (1.0, 0.1, 0.98)
    """

    def __init__(
        self,
        Cs: int | Sequence[float] = 6,
        gammas: int | Sequence[float | str] = 5,
        cv: Any = None,
        scoring: str | Callable[..., float] | None = None,
        *,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: dict[Any, float] | str | None = None,
        multi_class: str = "ovo",
        cache_size: float = 512,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.multi_class = multi_class
        self.cache_size = cache_size
        self.n_jobs = n_jobs

    def _template(self) -> SupportVectorMachine:
        params = self.get_params(deep=False)
        own = ("Cs", "gammas", "cv", "scoring")
        return SupportVectorMachine(**{k: v for k, v in params.items() if k not in own})

    def _check_params(self) -> None:
        self._template()._check_params()
        for name, also in (("Cs", (np.inf,)), ("gammas", ("scale", "auto"))):
            grid = getattr(self, name)
            if np.ndim(grid) == 1 and len(grid):
                for value in grid:
                    check_number(f"Each of {name}", value, above=0, also=also)
            else:
                check_number(f"{name}, if not a list,", grid, above=0, integer=True)
        if isinstance(self.scoring, list | tuple | set | dict):
            raise ValueError(
                "scoring must be one scorer; use GridSearchCV for several."
            )

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Search the grid, and refit its best cell on all rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for fitting and for scoring.
        groups : array-like of shape (n_samples,), default=None
            Passed to the splitter, such as ``GroupKFold``.
        **params : dict
            Metadata that a callback requests, such as ``X_val``, with routing on.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        if groups is not None and self.cv is None:
            raise ValueError(
                "groups need a splitter that uses them, such as cv=GroupKFold()."
            )
        hook = functools.partial(self._search, y=y, groups=groups)
        with (
            all_or_nothing(self),
            callback_metadata(self, "fit", sample_weight, params),
        ):
            self._train(hook, X, y, sample_weight)
        return self

    def _n_tasks(self, data: TrainingSet) -> int:
        return 2  # the search and the refit

    def _search(
        self, data: TrainingSet, progress: Progress, y: Any, groups: Any
    ) -> None:
        if self.kernel == "precomputed":
            check_square(data.X)
        rows, folds = self._folds(data, groups)
        Cs = _grid(self.Cs, 0.01, 1000.0)
        gammas, scale, distances = self._gammas_and_distances(rows)
        with thread_budget() as n_threads:
            memory = self.cache_size * 2**20 - (
                0 if distances is None else distances.table.nbytes
            )
        template = self._template()
        if not isinstance(self.class_weight, str | None):
            # With a key for every class, a fold that lacks one has no stray key.
            factors = zip(data.classes.tolist(), data.class_weights, strict=True)
            template.class_weight = dict(factors)
        search = _Search(
            template,
            rows.X,
            rows.classes[rows.codes],
            Cs,
            None if self.scoring is None else check_scoring(self, self.scoring),
            distances,
            memory / n_threads,
        )
        tasks = [(search, gamma, fold) for gamma in gammas for fold in folds]
        with progress.task("search", len(tasks)) as task:
            paths = run_tasks(
                _Search.score_path,
                tasks,
                task,
                threaded=rows.codes.size > 200 * data.classes.size,
                name="fold",
                n_steps=0,
                portable=True,
            )
        self._choose(Cs, gammas, scale, paths, progress.stopped)
        best = clone(self._template()).set_params(**self.best_params_)
        best._outer_feature_names = getattr(self, "feature_names_in_", None)
        with progress.task("fit") as task:
            self.best_estimator_ = task.fit_inner(
                best, data.X, np.take(*encode(y)), sample_weight=data.sample_weights
            )
        if hasattr(self, "feature_names_in_"):
            best.feature_names_in_ = self.feature_names_in_
        self.C_, self.gamma_ = best.C, best.gamma_

    def _folds(self, data: TrainingSet, groups: Any) -> tuple[TrainingSet, list[Fold]]:
        """Return the rows to search on, and folds that index them."""
        if self.cv is None:
            return folds_by_content(
                data,
                precomputed=self.kernel == "precomputed",
                # Most other scores are undefined on a fold that lacks a class.
                every_class=self.scoring not in (None, "accuracy"),
            )
        weights = data.sample_weights
        weighted = (weights[weights > 0] != 1).any()
        rows, weighty = np.arange(data.codes.size), data.weights > 0
        splitter = check_cv(self.cv, data.codes, classifier=True)
        folds = []
        for parts in splitter.split(data.X, data.codes, groups):
            train, test = (rows[part][weighty[part]] for part in parts)
            if test.size:
                test_weights = weights[test] if weighted else None
                folds.append(Fold(train, weights[train], test, test_weights))
        if not folds:
            raise ValueError("cv gave no fold with a test row of nonzero weight.")
        return data, folds

    def _gammas_and_distances(
        self, data: TrainingSet
    ) -> tuple[list[Any], float, DistanceTable | None]:
        if self.kernel not in ("rbf", "poly", "sigmoid"):
            return ["scale"], 1.0, None
        centred, _, moments = centre_on_bulk(data.X, data.sample_weights, data.codes)
        scale = resolve_gamma("scale", moments.variance)
        gammas = _grid(self.gammas, scale / 16, scale * 16)
        if self.kernel != "rbf":
            return gammas, scale, None
        memory = self.cache_size * 2**20 / 2
        return gammas, scale, DistanceTable.of(centred, data.codes, scale, memory)

    def _choose(
        self,
        Cs: list[float],
        gammas: list[Any],
        scale: float,
        paths: list[Any],
        stopped: bool,
    ) -> None:
        cells: list[dict[str, Any]] = [
            {"C": C, "gamma": gamma} for C in Cs for gamma in gammas
        ]
        if self.kernel not in ("rbf", "poly", "sigmoid"):
            cells = [{"C": C} for C in Cs]
        self.n_splits_ = len(paths) // len(gammas)
        measured = np.array([results for results, _ in paths]).T
        self.cv_results_ = results_table(cells, *measured.reshape(3, len(cells), -1))
        # On easy data most cells tie, and the first of an automatic grid is its
        # most fragile corner.
        distance = np.add.outer(
            _distance_from_default(self.Cs, Cs, 1.0),
            _distance_from_default(self.gammas, gammas, scale),
        )
        order = np.lexsort(
            (distance.ravel().round(9), self.cv_results_["rank_test_score"])
        )
        self.best_index_ = int(order[0])
        self.best_params_ = cells[self.best_index_]
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
        failures = [failure for _, found in paths for failure in found]
        if np.isnan(self.best_score_):
            stop = "a callback stopped the search" if stopped else "the scorer gave NaN"
            raise ValueError(
                f"No cell has a score on every fold: {[*failures, stop][0]}"
            )
        if failures:
            message = f"Some cells failed, and score NaN. The first: {failures[0]}"
            warn(message, FitFailedWarning)

    @property
    def _functions_carry_nan(self) -> bool:  # type: ignore[override]
        return hasattr(getattr(self, "best_estimator_", None), "coef_")

    def _functions(self, X: Rows) -> Array:
        return self.best_estimator_._functions(X)

    def _tie_width(self) -> Array | float:
        return self.best_estimator_._tie_width()

    def _reference_values(self) -> Array | None:
        return self.best_estimator_._reference_values()

    def _tile_rows(self, X: Rows) -> int:
        return self.best_estimator_._tile_rows(X)

    def __sklearn_tags__(self) -> Tags:
        return self._template().__sklearn_tags__()


def _distance_from_default(given: Any, values: list[Any], usual: float) -> Array:
    if isinstance(given, Integral) and len(values) > 1:
        return np.abs(np.log(np.divide(values, usual)))
    return np.zeros(len(values))


def _grid(values: Any, low: float, high: float) -> list[Any]:
    if not isinstance(values, Integral):
        return [value if isinstance(value, str) else float(value) for value in values]
    if values == 1:
        return [(low * high) ** 0.5]
    return np.geomspace(low, high, int(values)).tolist()
