"""Probabilities for models whose scores are log-probabilities up to a constant."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit

from .._utils.arrays import Array
from .discriminant import Discriminant
from .multiclass import per_class

_BOTH_SIDES = np.array([-1.0, 1.0])


def softmax(values: Array) -> Array:
    """Return probabilities from one score per class, or from a column of log-odds."""
    if values.shape[1] == 1:
        odds = np.exp(np.minimum(values[:, 0], 709.0))  # the largest that is finite
        probabilities, total = np.empty((odds.size, 2)), 1 + odds
        np.divide(1, total, out=probabilities[:, 0])
        np.divide(odds, total, out=probabilities[:, 1])
        return probabilities
    # NumPy reduces short rows slowly, so few classes are laid out class by class.
    odds = np.array(values.T, order="C" if values.shape[1] < 32 else "K")
    odds -= odds.max(axis=0)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=0)
    return np.ascontiguousarray(odds.T)


def log_softmax(values: Array) -> Array:
    """Return the logarithm of `softmax`, exact where that underflows."""
    if values.shape[1] == 1:
        return log_expit(values * _BOTH_SIDES)
    behind = values - values.max(axis=1, keepdims=True)
    return behind - np.log(np.exp(behind).sum(axis=1, keepdims=True))


class ProbabilityMixin(Discriminant):
    """Adds `predict_proba` and `predict_log_proba`: the softmax of the functions."""

    def _log_odds(self, values: Array) -> Array:
        scores = self._settled_scores(values)
        if self._fitted is not None:
            return self._widen(per_class(scores), -np.inf)
        return scores[:, None] if scores.ndim == 1 else scores

    def predict_proba(self, X: ArrayLike) -> Array:
        """Estimate the probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``, and each row sums to 1.
        """
        link = softmax if self._indicator_dtype is None else expit
        return self._decide(lambda values: link(self._log_odds(values)), X)

    def predict_log_proba(self, X: ArrayLike) -> Array:
        """Estimate the log-probability of each class, exactly even far from the data.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``.
        """
        link = log_softmax if self._indicator_dtype is None else log_expit
        return self._decide(lambda values: link(self._log_odds(values)), X)
