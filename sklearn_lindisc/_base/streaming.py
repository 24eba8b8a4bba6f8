"""Learning from batches."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .callbacks import Progress, callback_metadata
from .classifier import all_or_nothing
from .discriminant import Discriminant
from .label_validation import encode
from .training_set import TrainingSet


class StreamingMixin(Discriminant):
    """For a method that can learn from batches. A subclass gives `_partial_fit`."""

    def _partial_fit(self, data: TrainingSet, progress: Progress, first: bool) -> None:
        """Learn from a batch, in which classes may be absent and weights all zero."""
        raise NotImplementedError

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Learn from one more batch. A refused batch leaves the model as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows of this batch.
        y : array-like of shape (n_samples,)
            Their labels. A batch may lack some classes.
        classes : array-like of shape (n_classes,), default=None
            Every label that will occur. The first call needs it.
        sample_weight : array-like of shape (n_samples,), default=None
            An integer weight equals repeating the row, and zero removing it.
        **params : dict
            Metadata that a callback requests, such as ``X_val``, with routing on.

        Returns
        -------
        self : object
            The updated estimator.
        """
        self._require_whole("state from which partial_fit could go on")
        first = not self.__sklearn_is_fitted__()
        if first and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if not first and self._indicator_dtype is not None:
            raise ValueError("A fit with several labels a row cannot be continued.")
        if not first:
            if not (
                classes is None or np.array_equal(encode(classes)[0], self.classes_)
            ):
                raise ValueError(
                    f"classes={classes!r} is not the same as on the last call to "
                    f"partial_fit, which was {self.classes_!r}."
                )
            classes = self.fitted_classes_

        def hook(data: TrainingSet, progress: Progress) -> None:
            self._partial_fit(data, progress, first)

        metadata = callback_metadata(self, "partial_fit", sample_weight, params)
        with all_or_nothing(self), metadata:
            self._train(hook, X, y, sample_weight, classes, first)
        return self
