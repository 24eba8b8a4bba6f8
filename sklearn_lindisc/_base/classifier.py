"""What every classifier shares: its classes, and the way from scores to labels."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score

from .._utils.arrays import Array
from .callbacks import CallbackSupportMixin
from .dask_collections import Partitions, is_dask
from .label_validation import Targets, check_sample_weight, positions
from .multiclass import Split, class_scores, make_splits, per_class, unclaimed
from .ties import RESOLUTION, Ties, zero_if_tied


@contextmanager
def all_or_nothing(estimator: Any) -> Iterator[None]:
    """Put the estimator's attributes back if the block fails or is interrupted.

    The copy is shallow, so the block must replace arrays and not write into them.
    """
    before = vars(estimator).copy()
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise


class Classifier(CallbackSupportMixin, ClassifierMixin, BaseEstimator):
    """What the methods and the wrappers have in common.

    A class that has no weight is in `classes_`, since ensembles expect a score for
    every label of y. The model itself knows only `fitted_classes_`, and its results
    are widened to `classes_` on their way out.
    """

    classes_: Array
    n_features_in_: int
    # The positions in `classes_` of the classes that have weight; None if all have.
    _fitted: Array | None = None
    # The type of y if it had several labels a row, and else None.
    _indicator_dtype: str | None = None
    # The least difference that is more than rounding, for all functions or for each.
    # A method whose scores need not be of order 1 sets its own.
    _resolution: Array | float = RESOLUTION

    _is_compact = False  # see `export.compact`

    def _require_whole(self, what: str, kind: type[Exception] = ValueError) -> None:
        if self._is_compact:
            raise kind(
                f"This {type(self).__name__} is compact: it only predicts, and has no "
                f"{what}. Use the model that it was made from, or fit it again."
            )

    if not TYPE_CHECKING:  # which would take any name for an attribute

        def __getattr__(self, name):
            if name.endswith("_") and not name.endswith("__"):
                self._require_whole(name, AttributeError)
            return object.__getattribute__(self, name)

    @property
    def fitted_classes_(self) -> Array:
        """The classes that had weight, which all the other attributes describe."""
        return self.classes_ if self._fitted is None else self.classes_[self._fitted]

    def _set_classes(self, targets: Targets) -> None:
        self.classes_, self._fitted = targets.labels, None
        if targets.classes.size < targets.labels.size:
            self._fitted = positions(targets.labels, targets.classes)

    @property
    def _is_constant(self) -> bool:
        """Whether only one class had weight, so that there are no functions."""
        return self._fitted is not None and self._fitted.size == 1

    def _widen(self, columns: Array, absent: Array | float) -> Array:
        """Give the classes that had no weight a column too."""
        if self._fitted is None:
            return columns
        wide = np.full((len(columns), self.classes_.size), absent)
        wide[:, self._fitted] = columns
        return wide

    def _widen_scores(self, scores: Array) -> Array:
        """Turn the fitted classes' scores into a `decision_function` for all."""
        if self._fitted is None:
            return scores
        # An ensemble averages scores, and one of minus infinity would be a veto.
        scores = per_class(scores)
        lowest = scores.min(axis=1, keepdims=True)
        wide = self._widen(
            scores, np.minimum(lowest - 1, np.nextafter(lowest, -np.inf))
        )
        return wide[:, 1] - wide[:, 0] if self.classes_.size == 2 else wide

    def __sklearn_is_fitted__(self) -> bool:
        return "classes_" in vars(self)

    def _require_fit(self) -> None:
        # check_is_fitted builds the tags, which takes longer than predicting a row.
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' "
                "with appropriate arguments before using this estimator."
            )

    def _require_functions(self) -> None:
        self._require_fit()
        if self._is_constant:
            raise ValueError(
                "Only one class had weight in the fit, so the model has no axes or "
                f"boundaries: it always predicts {self.fitted_classes_.tolist()[0]!r}."
            )

    def _check_params(self) -> None:
        """Raise if a constructor parameter is invalid."""

    def _splits(self) -> list[Split]:
        return make_splits(self._scheme, self.fitted_classes_.size)

    def _decide(self, function: Callable[[Array], Array], X: Any) -> Array:
        """Apply a row-wise function to the (n, n_functions) values of the model on X.

        Two classes have one function; more have one per class, or one per pair.
        """
        raise NotImplementedError

    @property
    def _scheme(self) -> str:
        # Models with one function per class decide as one-vs-rest does.
        return getattr(self, "multi_class_", "ovr")

    def _scores(self, values: Array) -> Array:
        return class_scores(values, self._scheme, self.fitted_classes_.size)

    def _tie_width(self) -> Array | float:
        """Return the rounding error of all the functions' values, or of each's."""
        return self._resolution

    def _reference_values(self) -> Array | None:
        """Return the (1, n_functions) values that break ties, if there are any."""
        return None

    def _ties(self) -> Ties:
        """Return the rule for ties among the scores of the fitted classes."""
        width = self._tie_width()

        def reference() -> Array | None:
            values = self._reference_values()
            return None if values is None else self._scores(zero_if_tied(values, width))

        paired = self._scheme == "ovo" and self.fitted_classes_.size > 2
        return Ties(float(np.max(width)) if paired else width, reference)

    def _settled_scores(self, values: Array) -> Array:
        """Return the scores of the fitted classes, with no tie left to rounding."""
        if self._is_constant:
            return self._scores(values)
        return self._ties().settle(self._scores_to_settle(values))

    def _winners(self, values: Array) -> Array:
        """Return the argmax of `_settled_scores`."""
        if self._is_constant:
            return np.zeros(len(values), np.intp)
        return self._ties().winners(self._scores_to_settle(values))

    def _scores_to_settle(self, values: Array) -> Array:
        # Votes go by the sign of each function.
        if values.shape[1] > 1 and self._scheme == "ovo":
            values = zero_if_tied(values, self._tie_width())
        return self._scores(values)

    def decision_function(self, X: ArrayLike) -> Array:
        """Score each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to score.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes, positive means ``classes_[1]``. For more, the largest
            score wins.
        """
        return self._decide(
            lambda values: self._widen_scores(self._settled_scores(values)), X
        )

    def predict(self, X: ArrayLike) -> Array:
        """Predict the class of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            Entries of ``classes_``.
        """
        return self._decide(self._predictions, X)

    def _predictions(self, values: Array) -> Array:
        return self.fitted_classes_.take(self._winners(values))

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the accuracy of ``predict``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Test rows. A Dask collection is scored partition by partition.
        y : array-like of shape (n_samples,)
            Their true labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        accuracy : float
            The weighted share of the rows that are classified correctly.
        """
        if not is_dask(X):
            return super().score(X, y, sample_weight)
        self._require_fit()
        add = partial(np.sum, axis=0)
        right, total = Partitions(X, y, sample_weight).reduce(self._tally, add)
        if not total:
            raise ValueError("Every weight is zero, so there is nothing to score.")
        return float(right / total)

    def _tally(self, X: Any, y: Any, sample_weight: Any) -> Array:
        """Return the weight of the rows that are classified correctly, and of all."""
        weights = check_sample_weight(sample_weight, X.shape[0])
        if not weights.any():
            return np.zeros(2)
        accuracy = accuracy_score(y, self.predict(X), sample_weight=weights)
        return np.array([accuracy, 1.0]) * weights.sum()


class AmbiguityMixin(Classifier):
    """For a model that combines two-class problems, one-vs-rest or one-vs-one."""

    def ambiguous(self, X: ArrayLike) -> Array:
        """Mark the rows that no class, or more than one, claims outright.

        For one-vs-rest, not exactly one function is positive. For one-vs-one, no
        class wins all its pairs. ``predict`` still answers there.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to test.

        Returns
        -------
        mask : ndarray of bool of shape (n_samples,)
            True in the ambiguous regions.
        """
        return self._decide(self._unclaimed, X)

    def _unclaimed(self, values: Array) -> Array:
        if not self._is_constant:
            values = zero_if_tied(values, self._tie_width())
        return unclaimed(values, self._scheme, self.fitted_classes_.size)
