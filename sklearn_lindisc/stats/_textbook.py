"""The unregularised Gaussians of a small table, straight from its rows.

A fit guards against dependent columns, rounding and overflow, and on a few thousand
short rows that takes longer than leaving each row out. These few products do
without it, and decline any table that may need it.
"""

from typing import Any

import numpy as np

from .._base.priors import log_of, resolve_priors
from .._base.training_set import TrainingSet
from .._closed_form.gaussians import Gaussians
from .._closed_form.moments import ClassMeans
from .._closed_form.pivoted_cholesky import WEAK_PIVOT
from .._utils.threads import TILE
from ._downdates import Downdate, pooled, separate


def textbook(model: Any, data: TrainingSet) -> tuple[ClassMeans, Downdate] | None:
    """Return the class means and the downdate, or None if the model must be fitted."""
    X, codes, weights, c = data.X, data.codes, data.weights, data.classes.size
    if not (
        (getattr(model, "shrinkage", None), getattr(model, "pooling", 0)) == (0, 0)
        and getattr(model, "threshold", "prior") == "prior"
        and isinstance(X, np.ndarray)
        and c * X.size <= TILE  # since each class multiplies all the rows
        and weights.all()
    ):
        return None
    settings, per_class = model._settings(), model._needs_each_scatter()
    origin = X[0].astype(np.float64)
    with np.errstate(all="ignore"):
        Z = np.subtract(X.T, origin[:, None], order="C")
        members = (codes == np.arange(c)[:, None]) * weights
        counts = members.sum(axis=1)
        offsets = members @ Z.T / counts[:, None]
        Z -= offsets.T.take(codes, axis=1)
        means = ClassMeans(counts, np.bincount(codes), origin, offsets)
        divisors = means.divisors(settings["unbiased"])
        if not per_class:
            members, divisors = weights[None], divisors.sum(keepdims=True)
        covariances = members[:, None] * Z @ Z.T / divisors[:, None, None]
        try:
            W = np.linalg.inv(np.linalg.cholesky(covariances))
        except np.linalg.LinAlgError:
            return None
        # What the other columns leave of each must be well above the rounding of its
        # spread, of the means and of its values, and its square must not underflow.
        sizes = np.sqrt(covariances.diagonal(0, 1, 2)) + 1e-3 * np.abs(offsets)
        sizes += 1e-9 * np.abs(origin) + 1e-137
        if not (np.abs(W) @ sizes[:, :, None]).max() < 1 / WEAK_PIVOT:
            return None
    constants = log_of(resolve_priors(settings["priors"], counts))
    if not per_class:
        divisor, whitening = divisors[0], W[0].T / divisors[0] ** 0.5
        parts = whitening, offsets @ whitening, constants
        return means, pooled(means.means, *parts, divisor, divisor, 1.0)
    constants += np.log(W.diagonal(0, 1, 2)).sum(axis=1)
    whiteners = np.concatenate([-W @ offsets[:, :, None], W], axis=2)
    columns, unused = np.arange(origin.size), np.empty(0)
    gaussians = Gaussians(origin, columns, unused, None, whiteners, unused, unused)
    return means, separate(gaussians, constants, 1 / divisors)
