"""Turning any classifier's scores into decisions: declining to answer, and costs."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from ._base.callbacks import reporting
from ._base.classifier import Classifier
from ._base.label_validation import has_several_columns
from ._base.multiclass import winners
from ._base.param_validation import check_number
from ._base.ties import Ties
from ._utils.arrays import Array
from ._wrappers.base import (
    Wrapper,
    clone_scoring_classes,
    lazy_for_dask,
    settle_derived,
    ties_of,
    two_class_scores,
)


class _Decision(Wrapper):
    _passes_rows_on = True

    def _fit(self, X: Any, y: Any, params: dict[str, Any]) -> None:
        if has_several_columns(y):
            raise ValueError(
                f"{type(self).__name__} needs one class a row. "
                f"For several labels a row, use OneVsRest({type(self).__name__}(...))."
            )
        model = clone_scoring_classes(self.estimator)
        with reporting(self, 1, X, y) as progress:
            with progress.task("fit") as task:
                task.fit_inner(model, X, y, **params)
            self.estimator_, self.classes_ = model, model.classes_
            self._prepare_rule()

    def _prepare_rule(self) -> None:
        """Fix the decision rule, now that the classes are known."""

    def _ties(self) -> Ties:
        return ties_of(self.estimator_)

    def _settled_scores(self, values: Array) -> Array:
        return self._scores(values)  # `_functions` has settled the ties

    def _winners(self, values: Array) -> Array:
        return winners(self._scores(values))


def _lead(values: Array) -> Array:
    """Return how far each row's best score is ahead of the next."""
    if values.shape[1] == 1:
        return np.abs(values[:, 0])
    second, best = np.partition(values, -2, axis=1)[:, -2:].T
    return best - second


class RejectOption(_Decision):
    """Decline to classify the rows on which a classifier is unsure.

    A row is rejected when its best score leads the next by at most `margin`; for two
    classes, when ``abs(g) <= margin``. ``predict`` still answers for every row.

    Parameters
    ----------
    estimator : classifier
        Any scikit-learn classifier. Its scores come from ``decision_function``, or
        else ``predict_proba``; two probabilities become their difference.
    margin : float, default=0.0
        In the units of those scores; for one-vs-one that is votes. The default
        rejects only ties. It can be changed without fitting again.

    Attributes
    ----------
    estimator_ : classifier
        The fitted base.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    n_features_in_ : int
        The number of features.

    See Also
    --------
    MinimumRisk : Deciding by the cost of each kind of error.

    References
    ----------
    - C. Chow, "On optimum recognition error and reject tradeoff", 1970.

    Examples
    --------
    >>> from sklearn_lindisc import RejectOption, SupportVectorMachine
    >>> X, y = [[0], [1], [2], [4], [5], [6]], [0, 0, 0, 1, 1, 1]
    >>> model = RejectOption(SupportVectorMachine(kernel="linear"), margin=0.5)
    >>> model.fit(X, y).predict_or_reject([[0], [3.2], [6]]).tolist()
    [0, None, 1]
    """

    def __init__(self, estimator: Any, margin: float = 0.0) -> None:
        self.estimator = estimator
        self.margin = margin

    def _check_params(self) -> None:
        check_number("margin", self.margin, at_least=0)

    def _prepare_rule(self) -> None:
        if not any(
            hasattr(self.estimator_, m) for m in ("decision_function", "predict_proba")
        ):
            raise TypeError("estimator must have decision_function or predict_proba.")

    def _functions(self, X: Any) -> Array:
        base = self.estimator_
        if self.classes_.size == 2:
            return two_class_scores(base, X)[:, None]
        if hasattr(base, "decision_function"):
            return base.decision_function(X)
        return base.predict_proba(X)

    @lazy_for_dask("labels")
    def predict(self, X: ArrayLike) -> Array:
        """Return the base's prediction for every row, rejected or not.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            Entries of ``classes_``.
        """
        return self.estimator_.predict(X)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    @lazy_for_dask("per class")
    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the base's probabilities.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``.
        """
        return self.estimator_.predict_proba(X)

    def rejected(self, X: ArrayLike) -> Array:
        """Mark the rows whose best score leads the next by at most `margin`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to test.

        Returns
        -------
        mask : ndarray of bool of shape (n_samples,)
            True for the rejected rows.
        """
        self._check_params()
        self._require_fit()
        # A lead that is within rounding of the margin counts as equal to it.
        limit = self.margin + self._ties().width
        return self._decide(lambda values: _lead(values) <= limit, X)

    @lazy_for_dask("masked labels")
    def predict_or_reject(self, X: ArrayLike) -> Array:
        """Predict the class of each row, masking the rejected ones.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        labels : numpy.ma.MaskedArray of shape (n_samples,)
            ``labels.tolist()`` has None for the rejected rows.
        """
        return np.ma.masked_array(self.predict(X), self.rejected(X))


class MinimumRisk(_Decision):
    """Predict the class of least expected cost, from a classifier's probabilities.

    ``decision_function`` is each prediction's expected saving against the worst one;
    for two classes, that of ``classes_[1]`` over ``classes_[0]``.

    Parameters
    ----------
    estimator : classifier
        Any scikit-learn classifier that has ``predict_proba``.
    costs : array-like of shape (n_classes, n_classes), default=None
        ``costs[i][j]`` is the cost of predicting class j when i is true, in the
        order of ``classes_``. A pandas data frame is read by its labels instead.
        None makes every error cost 1.

    Attributes
    ----------
    estimator_ : classifier
        The fitted base.
    costs_ : ndarray of shape (n_classes, n_classes)
        The costs, in the order of ``classes_``.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    n_features_in_ : int
        The number of features.

    See Also
    --------
    RejectOption : Declining to answer near a boundary.

    References
    ----------
    - R. Duda, P. Hart and D. Stork, "Pattern Classification", 2nd edition, 2001,
      section 2.2.

    Examples
    --------
    >>> from sklearn_lindisc import FisherDiscriminant, MinimumRisk
    >>> X, y = [[0], [1], [2], [4], [5], [6]], ["well"] * 3 + ["ill"] * 3
    >>> costs = [[0, 100], [1, 0]]  # missing "ill" is the expensive error
    >>> model = MinimumRisk(FisherDiscriminant(), costs).fit(X, y)
    >>> model.estimator_.predict([[2.5]]).tolist(), model.predict([[2.5]]).tolist()
    (['well'], ['ill'])
    """

    def __init__(self, estimator: Any, costs: ArrayLike | None = None) -> None:
        self.estimator = estimator
        self.costs = costs

    def _check_params(self) -> None:
        if not hasattr(self.estimator, "predict_proba"):
            raise TypeError(
                "estimator must have predict_proba. Wrap it in "
                "CalibratedClassifierCV(estimator, ensemble=False)."
            )

    def _prepare_rule(self) -> None:
        costs: Any = self.costs
        labels = self.classes_.tolist()
        if costs is None:
            costs = 1 - np.eye(len(labels))
        elif hasattr(costs, "reindex"):
            costs = costs.reindex(index=labels, columns=labels)
        costs = np.array(costs)
        if (
            costs.shape != (len(labels),) * 2
            or costs.dtype.kind not in "fiub"
            or not np.isfinite(costs).all()
        ):
            raise ValueError(
                f"costs needs a finite number for each pair of the classes {labels}."
            )
        self.costs_ = costs.astype(np.float64)

    @lazy_for_dask("per class")
    def expected_costs(self, X: ArrayLike) -> Array:
        """Return the expected cost of predicting each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to judge.

        Returns
        -------
        risks : ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``.
        """
        return self.estimator_.predict_proba(X) @ self.costs_

    def _functions(self, X: Any) -> Array:
        probabilities = self.estimator_.predict_proba(X)
        # With 0/1 costs these are the probabilities themselves, to the last bit.
        savings = probabilities @ (self.costs_.max(axis=1, keepdims=True) - self.costs_)
        savings = settle_derived(savings, self._ties())
        base = self.estimator_
        if isinstance(base, Classifier) and base._fitted is not None:
            # A class that had no weight is never predicted, however cheap.
            savings = base._widen(savings[:, base._fitted], -1.0)
        return np.diff(savings) if self.classes_.size == 2 else savings
