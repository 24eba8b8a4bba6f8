"""The mixin of the classifiers that are also transformers."""

import functools
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from .._utils.arrays import Array
from .dask_collections import is_dask, map_lazily


class LazyTransformerMixin(  # type: ignore[call-arg]
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, auto_wrap_output_keys=None
):
    """Keeps `transform` lazy for Dask, where `set_output` would compute the result."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # By now scikit-learn has wrapped the method, so this goes around its wrapper.
        if (in_memory := vars(cls).get("transform")) is None:
            return

        @functools.wraps(in_memory)
        def transform(self: Any, X: Any) -> Any:
            self._require_functions()
            return map_lazily(self.transform, X) if is_dask(X) else in_memory(self, X)

        cls.transform = transform

    def fit_transform(self, X: ArrayLike, y: Any = None, **fit_params: Any) -> Array:
        """Fit the model, and project the same rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Class labels.
        **fit_params : dict
            Passed to ``fit``.

        Returns
        -------
        projected : ndarray of shape (n_samples, n_components)
            As from ``transform``.
        """
        return self.fit(X, y, **fit_params).transform(X)
