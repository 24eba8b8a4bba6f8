"""The base class of the methods: validate once, then call one hook."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import Tags

from .._utils.arrays import Array, Rows
from .._utils.threads import TILE, expect_work, map_rows, thread_budget
from .callbacks import (
    Progress,
    callback_metadata,
    reporting,
    with_callbacks,
)
from .classifier import Classifier, all_or_nothing
from .dask_collections import is_dask, map_lazily, refuse_dask
from .feature_validation import check_finite, check_rows
from .multiclass import SCHEMES
from .param_validation import check_n_jobs, check_option
from .ties import reference_row
from .training_set import TrainingSet


class Discriminant(Classifier):
    """A classifier that decides by the values of some functions of a row.

    A subclass gives `_check_params`, `_fit` and `_functions`. The parameters
    `class_weight`, `multi_class` and `n_jobs` take effect here if it has them.
    """

    # A subclass can save the pass that checks X for NaN. It sets the first if its fit
    # notices NaN by itself, and the second if its functions only multiply the rows,
    # so that NaN in one always makes a score NaN.
    _fit_finds_nan = False
    _functions_carry_nan = False
    _SCHEMES: tuple[str, ...] = SCHEMES  # the values of `multi_class`

    def _fit(self, data: TrainingSet, progress: Progress) -> None:
        """Set the fitted attributes. `fitted_classes_` is set, and has two or more."""
        raise NotImplementedError

    def _fit_partitions(self, X: Any, y: Any, sample_weight: Any) -> None:
        """Fit to a Dask collection, if the method can."""
        refuse_dask(X, type(self).__name__, streams=hasattr(self, "partial_fit"))

    def _functions(self, X: Rows) -> Array:
        """Return the (n, n_functions) values on a tile of validated rows."""
        raise NotImplementedError

    def _reference_values(self) -> Array | None:
        return self._functions(reference_row(self.n_features_in_))

    def _n_tasks(self, data: TrainingSet) -> int | None:
        """Return how many subtasks `_fit` reports at most."""
        if hasattr(self, "multi_class"):
            return len(self._splits())
        return 0

    def _tile_rows(self, X: Rows) -> int:
        """Return how many rows `_functions` should get at a time."""
        c = self.fitted_classes_.size
        stored = X.size // X.shape[0]
        return max(4 * TILE // (stored + (c * c if self._scheme == "ovo" else c)), 16)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit the model. If that fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            An integer weight equals repeating the row, and zero removing it.
        **params : dict
            Metadata that a callback requests, such as ``X_val``, with routing on.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        with (
            all_or_nothing(self),
            callback_metadata(self, "fit", sample_weight, params),
        ):
            self._train(self._fit, X, y, sample_weight)
        return self

    @with_callbacks
    def _train(
        self,
        hook: Callable[[TrainingSet, Progress], None],
        X: Any,
        y: Any,
        sample_weight: Any,
        classes: Any = None,
        reset: bool = True,
    ) -> None:
        n_jobs = getattr(self, "n_jobs", None)
        check_n_jobs(n_jobs)
        self._check_params()
        self.__dict__.pop("_is_compact", None)
        if reset and hasattr(self, "multi_class"):
            check_option("multi_class", self.multi_class, self._SCHEMES)
            self.multi_class_ = self.multi_class
        with thread_budget(n_jobs):
            if classes is None and is_dask(X):
                return self._fit_partitions(X, y, sample_weight)
            if is_dask(sample_weight):
                sample_weight = sample_weight.compute()
            rows = check_rows(self, X, reset=reset, finite=not self._fit_finds_nan)
            expect_work(rows.size * min(rows.shape))
            class_weight = getattr(self, "class_weight", None)
            if classes is None:
                data = self._training_set(rows, y, sample_weight, class_weight)
            else:
                data = TrainingSet.of(rows, y, sample_weight, class_weight, classes)
            if reset:
                self._set_classes(data)
            with reporting(self, self._n_tasks(data), X, y) as progress:
                if self._is_constant:
                    check_finite(rows)
                    self._forget_model()
                else:
                    hook(data, progress)

    def _training_set(self, X: Rows, y: Any, *weights: Any) -> TrainingSet:
        """Check the labels, and the sample and class `weights`, of a whole fit."""
        return TrainingSet.of(X, y, *weights)

    def _forget_model(self) -> None:
        """Drop what an earlier fit has left, when this one has nothing to learn."""
        kept = {"classes_", "_fitted", "multi_class_", *vars(clone(self))}
        for name in vars(self).keys() - kept:
            # scikit-learn keeps the columns and the running callbacks here too.
            if not name.endswith("_in_") and "callback" not in name:
                delattr(self, name)

    def _apply(self, function: Callable[[Rows], Array], X: Any) -> Array:
        """Validate X, and map a row-wise function over it in tiles, on threads.

        Every public method that takes rows goes through here.
        """
        self._require_fit()
        if is_dask(X):
            return map_lazily(partial(self._apply, function), X)
        X = check_rows(self, X, reset=False, finite=False)

        def checked(tile: Rows) -> Array:
            check_finite(tile)
            return function(tile)

        return self._map(checked, X)

    def _decide(self, function: Callable[[Array], Array], X: Any) -> Array:
        if self._is_constant:
            return self._apply(lambda tile: function(np.empty((tile.shape[0], 0))), X)
        if not self._functions_carry_nan:
            return self._apply(lambda tile: function(self._functions(tile)), X)
        self._require_fit()
        if is_dask(X):
            return map_lazily(partial(self._decide, function), X)

        def checked(tile: Rows) -> Array:
            with np.errstate(invalid="ignore", over="ignore"):
                values = self._functions(tile)
            if not np.isfinite(values).all():
                check_finite(tile)
            return function(values)

        # Sorting the indices of text would take longer than its product.
        X = check_rows(self, X, reset=False, finite=False, canonical=False)
        return self._map(checked, X)

    def _map(self, function: Callable[[Rows], Array], X: Rows) -> Array:
        if self._is_constant:
            return function(X)
        return map_rows(function, X, self._tile_rows(X), getattr(self, "n_jobs", None))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
