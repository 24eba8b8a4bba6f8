"""One-vs-rest and one-vs-one, over any scikit-learn classifier."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from ._base.callbacks import Progress, reporting
from ._base.classifier import AmbiguityMixin
from ._base.discriminant import Discriminant
from ._base.feature_validation import check_rows
from ._base.label_validation import has_several_columns
from ._base.linear import LinearMixin, linear_values, offset_rounding
from ._base.multiclass import Split, winners
from ._base.multilabel import MultiLabelMixin
from ._base.pairwise_coupling import couple
from ._base.param_validation import check_n_jobs, check_option
from ._base.probability import softmax
from ._base.tasks import on_cluster, run_tasks, run_through_joblib
from ._base.ties import RESOLUTION, reference_row
from ._utils.arrays import Array, dense
from ._utils.threads import TILE, map_rows, thread_budget
from ._utils.user_warnings import warn
from ._wrappers.base import (
    Wrapper,
    clone_scoring_classes,
    lazy_for_dask,
    settle_derived,
    ties_of,
    two_class_scores,
)
from ._wrappers.subproblems import (
    LabelSubproblems,
    Subproblems,
    by_rows,
    count_rows,
    take_columns,
)
from .svm import SupportVectorMachine


def _has_linear_scores(model: Any) -> bool:
    """Whether a model's scores are certainly X @ coef_.T + intercept_."""
    # scikit-learn's linear classifiers share one method. Merely having `coef_`, as a
    # feature selector or a subclass may, proves nothing.
    method = getattr(type(model), "decision_function", None)
    ours = isinstance(model, LinearMixin) and hasattr(model, "coef_")
    ours &= not hasattr(model, "sigmoid_coef_")
    return ours or method is LogisticRegression.decision_function


def _is_plain_svm(model: Any) -> bool:
    """Whether a model is the SVM, or a subclass that fits and predicts as it does."""
    return isinstance(model, SupportVectorMachine) and all(
        getattr(type(model), method) is getattr(SupportVectorMachine, method)
        for method in ("fit", "decision_function", "predict")
    )


class _MulticlassWrapper(Wrapper, AmbiguityMixin):
    n_jobs: int | None
    _combine: Callable[..., Array]

    def _fit(self, X: Any, y: Any, params: dict[str, Any]) -> None:
        check_n_jobs(self.n_jobs)
        self._joint = self._stacked = self._columns = None
        self._indicator_dtype = None
        several = isinstance(self, MultiLabelMixin) and has_several_columns(y)
        if _is_plain_svm(self.estimator) and not several:
            self._fit_jointly(X, y, params)
            return
        kind = LabelSubproblems if several else Subproblems
        problems = kind(self.estimator, X, y, params)
        self._set_classes(problems.targets)
        if isinstance(problems, LabelSubproblems):
            self._indicator_dtype = problems.indicators.dtype
        splits = self._splits()
        with reporting(self, len(splits), X, y) as progress:
            models = self._fit_each(problems, splits, progress)
            self.estimators_ = self._complete(models, problems, splits)
            if problems.pairwise:
                self._columns = [problems.rows(split) for split in splits]
            elif len(splits) > 1 and all(map(_has_linear_scores, self.estimators_)):
                coef = np.vstack([dense(model.coef_) for model in models])
                intercept = np.hstack([model.intercept_ for model in models])
                self._stacked = np.asfortranarray(coef), intercept
            self._resolution = np.array([ties_of(m).width for m in self.estimators_])
            if self._stacked is not None:
                self._resolution = self._resolution.clip(offset_rounding(intercept))

    def _fit_jointly(self, X: Any, y: Any, params: dict[str, Any]) -> None:
        """Let the SVM split the classes itself, so that its problems share a kernel."""
        joint = clone_scoring_classes(self.estimator)
        joint.multi_class = self._scheme  # which a subclass may not take as a parameter
        if self.n_jobs is not None:
            joint.n_jobs = self.n_jobs
        with reporting(self, 1, X, y) as progress:
            with progress.task("fit") as task:
                task.fit_inner(joint, X, y, **params)
            self._joint, self.classes_ = joint, joint.classes_
            self._fitted = joint._fitted
            self.estimators_ = [] if self._is_constant else joint._sub_models()

    def _fit_each(
        self, problems: Subproblems, splits: list[Split], progress: Progress
    ) -> list[Any]:
        tasks = [(problems, split) for split in splits]
        if isinstance(self.estimator, Discriminant) and not on_cluster():
            with thread_budget(self.n_jobs):
                threaded = problems.n_rows > 1000 * self.classes_.size
                return run_tasks(
                    type(problems).fit, tasks, progress, threaded=threaded, n_steps=0
                )
        # Other classifiers may hold the GIL or share state, so joblib gets them.
        wanted = (task for task in tasks if not progress.stopped)
        models = run_through_joblib(type(problems).fit, wanted, progress, self.n_jobs)
        return models + [None] * (len(splits) - len(models))

    def _complete(
        self, models: list[Any], problems: Subproblems, splits: list[Split]
    ) -> list[Any]:
        """Stand in for the models that a callback's stop left unfitted."""
        missing = [k for k, model in enumerate(models) if model is None]
        for k in missing:
            labels = problems.labels(splits[k])
            models[k] = DummyClassifier().fit(labels[:, None], labels)
        if missing:
            warn(
                f"A callback stopped the fit: {len(missing)} of {len(models)} "
                "two-class problems are decided by class frequencies alone."
            )
        return models

    def _each(self, ask: Callable[[Any, Any], Array], X: Any) -> Array:
        """Return a column of `ask(model, X)` for each sub-model."""
        if self._columns is None:
            return np.column_stack([ask(model, X) for model in self.estimators_])
        X = by_rows(validate_data(self, X, reset=False, skip_check_array=True))
        parts = (take_columns(X, columns) for columns in self._columns)
        return np.column_stack(list(map(ask, self.estimators_, parts)))

    def _functions(self, X: Any) -> Array:
        if self._is_constant:
            validate_data(self, X, reset=False, skip_check_array=True)
            return np.empty((count_rows(X), 0))
        return self._each(two_class_scores, X)

    def _tie_width(self) -> Array | float:
        return self._resolution if self._joint is None else self._joint._tie_width()

    def _reference_values(self) -> Array | None:
        if self._joint is not None:
            return self._joint._reference_values()
        if self._stacked is not None:
            return linear_values(reference_row(self.n_features_in_), *self._stacked)
        found: list[Any] = [ties_of(model).reference() for model in self.estimators_]
        if all(values is not None for values in found):
            return np.column_stack(found)
        # Another package's model may take any data, so it cannot be given a made-up
        # row. The first class then wins a tie, unless the base itself decides.
        combines = len(found) > 1 and np.any(self._resolution)
        return np.zeros((1, len(found))) if combines else None

    def _decide_in_memory(self, function: Callable[[Array], Array], X: Any) -> Array:
        if self._joint is not None:
            return self._joint._decide(function, X)
        if (stacked := self._stacked) is None:
            return function(self._functions(X))
        X = check_rows(self, X, reset=False)
        size = 4 * TILE // (X.size // X.shape[0] + stacked[1].size) + 16
        return map_rows(
            lambda tile: function(linear_values(tile, *stacked)), X, size, self.n_jobs
        )

    @available_if(lambda self: self._has_probabilities())
    @lazy_for_dask("per class")
    def predict_proba(self, X: ArrayLike) -> Array:
        """Combine the probabilities of the two-class problems.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``.
        """
        return self._widen(self._probabilities(X), 0.0)

    def _probabilities(self, X: Any) -> Array:
        if self._is_constant:
            return np.ones((len(self._functions(X)), 1))
        if self._indicator_dtype is not None:
            return self._each(lambda model, rows: model.predict_proba(rows)[:, 1], X)
        if self.fitted_classes_.size == 2:
            return self._each(lambda model, rows: model.predict_proba(rows), X)
        if getattr(self._joint, "_is_calibrated", False):
            return self._combine(self._decide(expit, X), X)
        positive = self._each(lambda model, rows: model.predict_proba(rows)[:, 1], X)
        return self._combine(positive.astype(np.float64), X)

    def predict(self, X: ArrayLike) -> Array:
        if self._indicator_dtype is not None:
            return super().predict(X)
        return self._predict_class(X)

    @lazy_for_dask("labels")
    def _predict_class(self, X: ArrayLike) -> Array:
        if self.fitted_classes_.size != 2:
            return self.classes_.take(winners(self.decision_function(X)))
        if self._joint is not None:
            return super().predict(X)
        # The base decides, since it may have a threshold of its own.
        codes = self._each(lambda model, rows: model.predict(rows), X)[:, 0]
        return self.fitted_classes_.take(codes)


class OneVsRest(MultiLabelMixin, _MulticlassWrapper):
    """One function per class, trained against all the others; the largest wins.

    The base's ``class_weight`` and ``priors`` are read in terms of your labels. With
    two classes the wrapper equals its base. If the base has ``predict_proba``, each
    class gets its probability against the rest, scaled so that they sum to 1.

    y may also be a matrix of 0 and 1, dense or sparse, with a column for each label.
    A label is then predicted wherever its function is positive, and its probabilities
    are not scaled. The base's settings are then in terms of 0 and 1.

    Parameters
    ----------
    estimator : classifier
        Any scikit-learn classifier. Its scores come from ``decision_function``, or
        else ``predict_proba``, or else ``predict``.
    n_jobs : int, default=None
        For this package's classifiers, the most threads to use; None means all
        cores. For others, the number of joblib workers; None means one.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    estimators_ : list of n_classes classifiers
        In the order of ``classes_``, with label 1 for the class and 0 for the rest.
        A class that has no weight has none.
        For two classes there is one, with label 1 for ``classes_[1]``.
    n_features_in_ : int
        The number of features.

    See Also
    --------
    OneVsOne : One problem for each pair of classes.

    References
    ----------
    - R. Rifkin and A. Klautau, "In defense of one-vs-all classification", 2004.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_lindisc import OneVsRest, SupportVectorMachine
    >>> X, y = load_iris(return_X_y=True)
    >>> model = OneVsRest(SupportVectorMachine()).fit(X, y)
    >>> len(model.estimators_), model.predict(X[::50])
    (3, array([0, 1, 2]))
    """

    _scheme = "ovr"

    def __init__(self, estimator: Any, *, n_jobs: int | None = None) -> None:
        self.estimator = estimator
        self.n_jobs = n_jobs

    def _has_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    def _combine(self, p: Array, X: Any) -> Array:
        top = p.max(axis=1)
        lost = top < 1e-30
        close = p >= top[:, None] * (1 - max(np.max(self._tie_width()), RESOLUTION))
        tied = close.sum(axis=1) > 1
        scores = self._decide(self._settled_scores, X) if (lost | tied).any() else p
        # Where a sigmoid underflows, it is the exponential of its argument.
        p[lost] = softmax(scores[lost])
        p /= p.sum(axis=1, keepdims=True)
        # Where several are equal but for rounding, the scores know which leads.
        leaders = np.where(close[tied], scores[tied], -np.inf).argmax(axis=1)
        p[tied.nonzero()[0], leaders] = p[tied].max(axis=1) * (1 + 1e-15)
        return p.clip(max=1.0)


class OneVsOne(_MulticlassWrapper):
    """One function per pair of classes, and a vote among them.

    Ties go to the summed confidence, never to a class's name. The base's
    ``class_weight`` and ``priors`` are read in terms of your labels. With two classes
    the wrapper equals its base.

    Parameters
    ----------
    estimator : classifier
        Any scikit-learn classifier. Its scores come from ``decision_function``, or
        else ``predict_proba``, or else ``predict``.
    rule : {"vote", "coupling"}, default="vote"
        With "vote", ``decision_function`` is the votes won plus a tie-breaker within
        1/4. "coupling" combines the pairs' probabilities, which the base must have,
        into ``predict_proba``, whose logarithms are then the scores.
    n_jobs : int, default=None
        For this package's classifiers, the most threads to use; None means all
        cores. For others, the number of joblib workers; None means one.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    estimators_ : list of n_classes * (n_classes - 1) / 2 classifiers
        For the pairs (0, 1), (0, 2), ..., (1, 2), ... of positions in ``classes_``,
        with label 0 for the first class of a pair and 1 for the second.
    n_features_in_ : int
        The number of features.

    See Also
    --------
    OneVsRest : One problem for each class.

    References
    ----------
    - T.-F. Wu, C.-J. Lin and R. Weng, "Probability estimates for multi-class
      classification by pairwise coupling", 2004.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_lindisc import OneVsOne, SupportVectorMachine
    >>> X, y = load_digits(return_X_y=True)
    >>> model = OneVsOne(SupportVectorMachine()).fit(X, y)
    >>> len(model.estimators_), model.predict(X[:3])
    (45, array([0, 1, 2]))
    """

    _scheme = "ovo"

    def __init__(
        self, estimator: Any, *, rule: str = "vote", n_jobs: int | None = None
    ) -> None:
        self.estimator = estimator
        self.rule = rule
        self.n_jobs = n_jobs

    def _fit(self, X: Any, y: Any, params: dict[str, Any]) -> None:
        check_option("rule", self.rule, ("vote", "coupling"))
        self._coupled = self.rule == "coupling"
        if self._coupled and not hasattr(self.estimator, "predict_proba"):
            raise ValueError(
                "rule='coupling' needs an estimator with predict_proba. Give an SVM "
                "probability=True, or wrap another in CalibratedClassifierCV("
                "estimator, ensemble=False)."
            )
        super()._fit(X, y, params)

    @lazy_for_dask("scores")
    def decision_function(self, X: ArrayLike) -> Array:
        """Score each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes, the base's scores. For more, the votes won plus a
            tie-breaker within 1/4, or with coupling the log-probabilities.
        """
        if self._coupled and self.fitted_classes_.size > 2:
            return self._widen_scores(np.log(self._probabilities(X)))
        return super().decision_function(X)

    def _has_probabilities(self) -> bool:
        return self.rule == "coupling"

    def _combine(self, p: Array, X: Any) -> Array:
        return settle_derived(couple(p, self.fitted_classes_.size), self._ties())
