"""A support vector machine that chooses C and gamma in one fit."""

import functools
from collections.abc import Callable, Collection, Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)

from ._base.calibrated import OptionalProbabilityMixin
from ._base.callbacks import (
    Progress,
    callback_metadata,
    has_callbacks,
    own_router,
    routing_is_on,
)
from ._base.classifier import AmbiguityMixin, all_or_nothing
from ._base.label_validation import encode
from ._base.param_validation import check_flag, check_number
from ._base.tasks import run_tasks
from ._base.training_set import TrainingSet
from ._kernels.parameters import WITH_GAMMA, check_square, resolve_gamma
from ._svm.folds import Fold, folds_by_content, folds_by_splitter
from ._svm.grid_search import DistanceTable, results_table
from ._svm.search import Path, Search, gather_paths, make_scorers, suits_leave_one_out
from ._utils.arrays import Array, Rows, shift
from ._utils.scaling import bulk_moments
from ._utils.threads import thread_budget
from ._utils.user_warnings import warn
from .svm import SupportVectorMachine

_CHOSEN = (
    "best_index_",
    "best_score_",
    "best_params_",
    "best_estimator_",
    "C_",
    "gamma_",
)


class SupportVectorMachineCV(OptionalProbabilityMixin, AmbiguityMixin):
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
        not depend on row order. For the accuracy of two classes and up to 5,000
        rows, a fold's rows then get leave-one-out scores, from one fit for all five.
    scoring : str, callable, list or dict, default=None
        One scorer or several, as in ``GridSearchCV``; None means accuracy. Each
        receives the sample weights, if there are any.
    refit : bool, str or callable, default=True
        As in ``GridSearchCV``. With several scorers, name the one that chooses.
    probability : bool, default=False
        As in :class:`SupportVectorMachine`, for the cells and the refit. Scorers such
        as ``"neg_log_loss"`` need it.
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
        least gamma, and then the C nearest to 10.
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
    coef_, intercept_ : ndarray
        Those of ``best_estimator_``; `coef_` only for the linear kernel.
    n_splits_ : int
        The number of folds.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    multi_class_ : str
        The scheme with which it was fitted.
    n_features_in_ : int
        The number of features.

    See Also
    --------
    SupportVectorMachine : The model that is tuned.

    References
    ----------
    - D. DeCoste and K. Wagstaff, "Alpha seeding for support vector machines", 2000.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_lindisc import SupportVectorMachineCV
    >>> X, y = load_iris(return_X_y=True)
    >>> search = SupportVectorMachineCV(Cs=[0.01, 1], gammas=[0.1, 100], cv=5).fit(X, y)
    >>> search.C_, search.gamma_, round(search.best_score_, 2)
    (1.0, 0.1, 0.98)
    """

    refit: Any = True  # as in models that were pickled without the parameter
    # It is for the splitter to request the groups.
    __metadata_request__fit: ClassVar = {"groups": False}

    def __init__(
        self,
        Cs: int | Sequence[float] = 6,
        gammas: int | Sequence[float | str] = 5,
        cv: Any = None,
        scoring: Any = None,
        *,
        refit: Any = True,
        probability: bool = False,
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
        self.refit = refit
        self.probability = probability
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.multi_class = multi_class
        self.cache_size = cache_size
        self.n_jobs = n_jobs

    def _template(self) -> SupportVectorMachine:
        params = self.get_params(deep=False)
        own = ("Cs", "gammas", "cv", "scoring", "refit")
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
        if not (isinstance(self.refit, str) or callable(self.refit)):
            check_flag("refit", self.refit)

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
            Metadata that the splitter or a callback requests, with routing on.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        if groups is not None and self.cv is None:
            raise ValueError(
                "groups need a splitter that uses them, such as cv=GroupKFold()."
            )
        split_params = {"groups": groups}
        if routing_is_on() and self.cv is not None:
            given = params if groups is None else params | split_params
            split_params = process_routing(self, "fit", **given)["splitter"]["split"]
            params = params if has_callbacks(self) else {}
        hook = functools.partial(self._search, y=y, split_params=split_params)
        with (
            all_or_nothing(self),
            callback_metadata(self, "fit", sample_weight, params),
        ):
            self._train(hook, X, y, sample_weight)
        return self

    def _n_tasks(self, data: TrainingSet) -> int:
        return 2  # the search and the refit

    def _search(
        self, data: TrainingSet, progress: Progress, y: Any, split_params: Any
    ) -> None:
        if self.kernel == "precomputed":
            check_square(data.X)
        scorers, named = make_scorers(self, self.scoring)
        if not callable(self.scoring):  # which may return several scores
            self._metric(scorers)  # a mistake should show before the search, not after
        rows, observations, folds = self._folds(data, split_params)
        Cs = _grid(self.Cs, 0.01, 1000.0)
        gammas, distances = self._gammas_and_distances(rows)
        with thread_budget() as n_threads:
            held = 0 if distances is None else distances.table.nbytes
            memory = (self.cache_size * 2**20 - held) / n_threads
        template = self._template()
        if not isinstance(self.class_weight, str | None):
            # With a key for every class, a fold that lacks one has no stray key.
            factors = zip(data.classes.tolist(), data.class_weights, strict=True)
            template.class_weight = dict(factors)
        leave_out = self.cv is None and suits_leave_one_out(rows, scorers, memory)
        observations = observations if leave_out else None
        # Only rows this close to a boundary can change sides. The caller's own folds
        # should give the scores of exact fits; for ours, LIBSVM's tolerance will do.
        tol = 1e-3 if self.cv is None else 1e-4
        shared = Cs, scorers, named, tol, distances, memory
        search = Search(template, rows, observations, *shared)
        parts = [folds] if leave_out else [[fold] for fold in folds]
        # A large gamma takes longest, so threads end closer together if it goes first.
        tasks = [(search, gamma, part) for gamma in gammas for part in parts][::-1]
        with progress.task("search", len(tasks)) as task:
            paths = run_tasks(
                Search.score_path,
                tasks,
                task,
                threaded=rows.codes.size > 200,
                name="fold",
                n_steps=0,
                portable=True,
            )
        self.n_splits_ = len(folds)
        self._choose(Cs, gammas, paths[::-1], progress.stopped)
        if self.refit:
            self._refit(data, y, progress)

    def _refit(self, data: TrainingSet, y: Any, progress: Progress) -> None:
        best = clone(self._template()).set_params(**self.best_params_)
        best._outer_feature_names = getattr(self, "feature_names_in_", None)
        with progress.task("fit") as task:
            self.best_estimator_ = task.fit_inner(
                best, data.X, np.take(*encode(y)), sample_weight=data.sample_weights
            )
        if hasattr(self, "feature_names_in_"):
            best.feature_names_in_ = self.feature_names_in_
        self.C_, self.gamma_ = best.C, best.gamma_

    def _folds(
        self, data: TrainingSet, split_params: Any
    ) -> tuple[TrainingSet, Array | None, list[Fold]]:
        """Return the rows to search on, their observations if distinct, and folds."""
        if self.cv is not None:
            return data, None, folds_by_splitter(data, self.cv, split_params)
        return folds_by_content(
            data,
            precomputed=self.kernel == "precomputed",
            # Most other scores are undefined on a fold that lacks a class.
            every_class=self.scoring not in (None, "accuracy"),
        )

    def _metric(self, metrics: Collection[str]) -> str | None:
        """Return the metric that chooses the best cell, if one does."""
        if callable(self.refit):
            return None
        if list(metrics) == ["score"] and self.refit in (False, True, self.scoring):
            return "score"
        if self.refit and self.refit not in metrics:
            raise ValueError(
                f"refit must be one of the scores {list(metrics)}, a callable or "
                f"False; got {self.refit!r}."
            )
        return self.refit or None

    def _choose(
        self,
        Cs: list[float],
        gammas: list[Any],
        paths: list[Path],
        stopped: bool,
    ) -> None:
        for name in _CHOSEN:
            self.__dict__.pop(name, None)
        cells: list[dict[str, Any]] = [
            {"C": C, "gamma": gamma} for C in Cs for gamma in gammas
        ]
        if self.kernel not in WITH_GAMMA:
            cells = [{"C": C} for C in Cs]
        scores, times, failures = gather_paths(paths, len(cells))
        self.cv_results_ = results = results_table(cells, scores, times)
        metric = self._metric(scores) if scores else None
        deciding = [scores[metric]] if metric else list(scores.values())
        if not any(np.isfinite(each).all(axis=1).any() for each in deciding):
            stop = "a callback stopped the search" if stopped else "the scorer gave NaN"
            raise ValueError(
                f"No cell has a score on every fold: {[*failures, stop][0]}"
            )
        if failures:
            message = f"Some cells failed, and score NaN. The first: {failures[0]}"
            warn(message, FitFailedWarning)
        if metric is not None:
            # On easy data many cells tie. The smoothest kernel among them does best on
            # new rows, unless C is at an end of the grid.
            by_C = _distance(self.Cs, Cs, 10.0).repeat(len(gammas))
            by_gamma = np.tile(_distance(self.gammas, gammas, gammas[0]), len(Cs))
            keys = by_C, by_gamma, results[f"rank_test_{metric}"]
            self.best_index_ = int(np.lexsort(keys)[0])
            self.best_score_ = float(results[f"mean_test_{metric}"][self.best_index_])
        elif callable(self.refit):
            index, last = self.refit(results), len(cells) - 1
            check_number(
                "refit's result", index, at_least=0, at_most=last, integer=True
            )
            self.best_index_ = int(index)
        else:
            return
        self.best_params_ = cells[self.best_index_]

    def _gammas_and_distances(
        self, data: TrainingSet
    ) -> tuple[list[Any], DistanceTable | None]:
        if self.kernel not in WITH_GAMMA:
            return ["scale"], None
        moments = bulk_moments(data.X, data.sample_weights, data.codes)
        scale = resolve_gamma("scale", moments.variance)
        gammas = _grid(self.gammas, scale / 16, scale * 16)
        if self.kernel != "rbf":
            return gammas, None
        memory = self.cache_size * 2**20 / 2
        centred = shift(data.X, moments.origin_for(data.X))
        return gammas, DistanceTable.of(centred, data.codes, scale, memory)

    @property
    def coef_(self) -> Array:
        """The weights of ``best_estimator_``. Only for the linear kernel."""
        self._require_fit()
        return self.best_estimator_.coef_

    @property
    def intercept_(self) -> Array:
        """The intercepts of ``best_estimator_``."""
        self._require_fit()
        return self.best_estimator_.intercept_

    def _require_fit(self) -> None:
        super()._require_fit()
        if not (self._is_constant or hasattr(self, "best_estimator_")):
            raise NotFittedError("The search has no model, since it had refit=False.")

    @property
    def _is_calibrated(self) -> bool:
        return self.best_estimator_._is_calibrated

    def _scores(self, values: Array) -> Array:
        if self._is_constant:
            return super()._scores(values)
        return self.best_estimator_._scores(values)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the router that sends metadata, such as groups, to the splitter."""
        mapping = MethodMapping().add(caller="fit", callee="split")
        router = own_router(self, super().get_metadata_routing())
        return router.add(splitter=self.cv, method_mapping=mapping)

    @property
    def _functions_carry_nan(self) -> bool:  # type: ignore[override]
        return (
            hasattr(self, "best_estimator_")
            and self.best_estimator_._functions_carry_nan
        )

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


def _distance(given: Any, values: list[Any], usual: Any) -> Array:
    """Return how far each value is from the usual one, or zeros for a given list."""
    if isinstance(given, Integral) and len(values) > 1:
        return np.abs(np.log(np.divide(values, usual))).round(9)
    return np.zeros(len(values))


def _grid(values: Any, low: float, high: float) -> list[Any]:
    if not isinstance(values, Integral):
        return [value if isinstance(value, str) else float(value) for value in values]
    if values == 1:
        return [(low * high) ** 0.5]
    return np.geomspace(low, high, int(values)).tolist()
