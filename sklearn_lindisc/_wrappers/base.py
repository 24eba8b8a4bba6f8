"""The base class of the estimators that wrap any scikit-learn classifier."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MetaEstimatorMixin, clone, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import (
    UNUSED,
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.validation import validate_data

from .._base.callbacks import (
    callback_metadata,
    has_callbacks,
    own_router,
    routing_is_on,
    with_callbacks,
)
from .._base.classifier import Classifier, all_or_nothing
from .._base.dask_collections import is_dask, map_lazily, placeholder_row, refuse_dask
from .._base.multiclass import per_class
from .._base.ties import RESOLUTION, Ties
from .._utils.arrays import Array


def final_step(estimator: Any) -> str:
    """Return the parameter prefix of the classifier at the end of any pipelines."""
    if not isinstance(estimator, Pipeline):
        return ""
    name, last = estimator.steps[-1]
    return f"{name}__{final_step(last)}"


def clone_scoring_classes(estimator: Any) -> Any:
    """Return a clone whose `decision_function` scores each class, not each pair."""
    model = clone(estimator)
    shapes = [name for name in model.get_params() if name.endswith("_function_shape")]
    return model.set_params(**dict.fromkeys(shapes, "ovr")) if shapes else model


def two_class_scores(model: Any, X: Any) -> Array:
    """Return scores of a two-class model that are positive for its second class."""
    if hasattr(model, "decision_function"):
        return np.ravel(model.decision_function(X))
    if hasattr(model, "predict_proba"):
        return np.diff(model.predict_proba(X)).ravel()
    return np.where(model.predict(X) == model.classes_[1], 1.0, -1.0)


def ties_of(model: Any) -> Ties:
    """Return the rule for ties in the `decision_function` of any fitted classifier."""
    if isinstance(model, Pipeline):
        return ties_of(model.steps[-1][1])
    if not isinstance(model, Classifier) or model._is_constant:
        # Probabilities that stand in for scores may be tiny and still be exact.
        return Ties(RESOLUTION * hasattr(model, "decision_function"), lambda: None)
    ties = model._ties()

    def reference() -> Array | None:
        scores = ties.reference()
        return None if scores is None else model._widen_scores(scores)

    return Ties(float(np.max(ties.width)), reference)


def settle_derived(columns: Array, ties: Ties) -> Array:
    """Settle ties among probabilities, or sums of them, as those of their log-odds."""

    def reference() -> Array | None:
        scores = ties.reference()
        return None if scores is None else per_class(scores)

    # An error in the log-odds is a relative error in the probabilities.
    return Ties(0.0, reference, float(np.max(ties.width))).settle(columns)


# Dask needs the type and shape of a result in advance. A base may take any data, so it
# cannot be tried on a made-up row; these give each kind of result for no rows.
_EMPTY: dict[str, Callable[[Array], Array]] = {
    "labels": lambda classes: classes[:0],
    "masked labels": lambda classes: np.ma.masked_array(classes[:0]),
    "scores": lambda classes: np.empty((0, classes.size) if classes.size > 2 else 0),
    "per class": lambda classes: np.empty((0, classes.size)),
}


def lazy_for_dask(kind: str) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """Make a wrapper's method, which returns this kind of result, lazy for Dask."""
    empty = _EMPTY[kind]

    def decorate(method: Callable[..., Array]) -> Callable[..., Array]:
        @wraps(method)
        def dispatch(self: "Wrapper", X: Any) -> Array:
            self._require_fit()
            if not is_dask(X):
                return method(self, X)
            return self._map_lazily(getattr(self, method.__name__), X, empty)

        return dispatch

    return decorate


class Wrapper(MetaEstimatorMixin, Classifier):
    """A subclass gives `_fit` and `_functions`. X reaches the base unconverted."""

    estimator: Any
    # Whether `_fit` hands X to the base without selecting rows.
    _passes_rows_on = False
    # `fit` only hands the weights on, so it is for the base to request them.
    __metadata_request__fit: ClassVar = {"sample_weight": UNUSED}

    def _fit(self, X: Any, y: Any, params: dict[str, Any]) -> None:
        """Set the fitted attributes. `params` is for the base's `fit`."""
        raise NotImplementedError

    def _functions(self, X: Any) -> Array:
        """Return the (n, n_functions) values on rows in memory."""
        raise NotImplementedError

    def _decide(self, function: Callable[[Array], Array], X: Any) -> Array:
        self._require_fit()
        if not is_dask(X):
            return self._decide_in_memory(function, X)
        empty = function(np.empty((0, len(self._splits()))))
        return self._map_lazily(partial(self._decide, function), X, lambda _: empty)

    def _decide_in_memory(self, function: Callable[[Array], Array], X: Any) -> Array:
        return function(self._functions(X))

    def _map_lazily(self, method: Any, X: Any, empty: Callable[[Array], Array]) -> Any:
        validate_data(self, placeholder_row(X), reset=False, skip_check_array=True)
        return map_lazily(method, X, empty(self.classes_))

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
        X : array-like of shape (n_samples, n_features)
            Training rows, in any form that `estimator` takes.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Passed to `estimator`, or to the last step of a pipeline. With metadata
            routing on, it goes where it is requested.
        **params : dict
            Passed, or routed, to the ``fit`` of `estimator`.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        estimator = self.estimator
        if not hasattr(estimator, "fit") or is_regressor(estimator):
            raise TypeError(f"estimator must be a classifier; got {estimator!r}.")
        routable = dict(params) if routing_is_on() and has_callbacks(self) else {}
        metadata = callback_metadata(self, "fit", sample_weight, routable)
        if sample_weight is not None:
            prefix = "" if routing_is_on() else final_step(estimator)
            params[f"{prefix}sample_weight"] = sample_weight
        if routing_is_on():
            params = dict(process_routing(self, "fit", **params)["estimator"]["fit"])
        with all_or_nothing(self), metadata:
            self._train(X, y, params)
        return self

    @with_callbacks
    def _train(self, X: Any, y: Any, params: dict[str, Any]) -> None:
        self._check_params()
        for name in "n_features_in_", "_is_compact":
            self.__dict__.pop(name, None)
        # Another package's classifier would load a Dask collection without a word.
        if not (self._passes_rows_on and isinstance(self.estimator, Classifier)):
            refuse_dask(X, f"{type(self).__name__}({type(self.estimator).__name__})")
        validate_data(
            self, placeholder_row(X) if is_dask(X) else X, skip_check_array=True
        )
        self._fit(X, y, params)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the router that sends metadata on to the base's ``fit``."""
        mapping = MethodMapping().add(caller="fit", callee="fit")
        router = own_router(self, super().get_metadata_routing())
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags
