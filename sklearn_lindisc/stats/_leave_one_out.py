"""Leave-one-out for the closed forms."""

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from .._base.callbacks import Progress
from .._base.feature_validation import check_rows
from .._base.label_validation import has_several_columns
from .._base.observations import are_whole
from .._base.probability import softmax
from .._base.training_set import TrainingSet
from .._closed_form.moments import ClassMeans, unbiased_divisors
from .._utils.arrays import Array, dense
from .._utils.threads import TILE, map_threads, tiles
from ..fisher import FisherDiscriminant
from ..least_squares import LeastSquaresDiscriminant
from ..quadratic import QuadraticDiscriminant
from . import _downdates
from ._downdates import Downdate, Leaving
from ._textbook import textbook

# A model's downdate, if it has one, and how many numbers that needs for a row.
Formula = tuple[Downdate | None, int]

# On pure noise, this raises the accuracy by about a point.
_HARMLESS_LEAK = 0.03


def leave_one_out(
    estimator: Any, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> Array:
    """Score each row by the model of all the other rows, without fitting those models.

    The priors, the class weights and the amounts of regularisation stay those of the
    fit to all rows, as in R's ``lda(CV=TRUE)``. The result equals that of real refits
    with those numbers. Where an automatic amount is not zero, the whole penalty is
    held fixed, or else, on few rows of many features, the model is really refitted.

    Parameters
    ----------
    estimator : FisherDiscriminant, QuadraticDiscriminant or LeastSquaresDiscriminant
        Its parameters are used. It need not be fitted, and is not changed.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,)
        Their classes.
    sample_weight : array-like of shape (n_samples,), default=None
        If all are whole numbers, they count copies, of which one is left out. Otherwise
        a row is left out with all its weight.

    Returns
    -------
    left_out : ndarray of shape (n_samples, n_classes)
        The posteriors, with the classes in sorted order. Least squares has none, so it
        gives its ``decision_function``, which for two classes is a vector.

    See Also
    --------
    report : All the tables of an analysis, with the left-out confusion matrix.

    References
    ----------
    - P. Lachenbruch and M. Mickey, "Estimation of error rates in discriminant
      analysis", 1968.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_lindisc import FisherDiscriminant, stats
    >>> X, y = load_iris(return_X_y=True)
    >>> posteriors = stats.leave_one_out(FisherDiscriminant(unbiased=True), X, y)
    >>> (posteriors.argmax(axis=1) != y).nonzero()[0]
    array([ 70,  83, 133])
    """
    _check_supported(estimator, y)
    model, found = copy.copy(estimator), []

    def fit_and_leave_out(data: TrainingSet, progress: Progress) -> None:
        found.append(_left_out(model, data, progress))

    rows = check_rows(BaseEstimator(), X, reset=True, finite=False)
    model._train(fit_and_leave_out, rows, y, sample_weight)
    model._require_functions()
    return found[0]


def _left_out(model: Any, data: TrainingSet, progress: Progress) -> Array:
    leaving, own = data.weights, data.sample_weights
    if own.max() > 1 and are_whole(own):
        leaving = np.minimum(leaving, data.class_weights[data.codes])
    if found := textbook(model, data):
        results = _by_downdates(model, data, found[0], (found[1], 1), leaving)
        if not np.isnan(results.sum()):
            return results
    model._fit(data, progress)
    kept = model._moments is not None
    moments = model._merged(model._each_scatter) if kept else model._moments_of(data)
    results = _by_downdates(model, data, moments, _formula(model, moments), leaving)
    column = 0 if model._fitted is None or results.ndim == 1 else model._fitted[0]
    for row in np.isnan(results.reshape(own.size, -1)[:, column]).nonzero()[0].tolist():
        results[row] = _by_refit(model, data, row, leaving[row])
    return results


def _check_supported(estimator: Any, y: Any) -> None:
    kinds = FisherDiscriminant | QuadraticDiscriminant | LeastSquaresDiscriminant
    if not isinstance(estimator, kinds):
        reason = f"{type(estimator).__name__} is none of those"
    elif getattr(estimator, "covariance_estimator", None) is not None:
        reason = "a covariance_estimator cannot be updated"
    elif y is not None and has_several_columns(y):
        reason = "y has several labels a row"
    else:
        return
    raise TypeError(
        "leave_one_out works on FisherDiscriminant, QuadraticDiscriminant "
        f"or LeastSquaresDiscriminant, and {reason}. Use cross_val_predict."
    )


def _formula(model: Any, moments: ClassMeans) -> Formula:
    d, c = model.n_features_in_, moments.counts.size
    # An automatic penalty is in proportion to each feature's variance, to which the row
    # has contributed. Beside the noise of its scores, that flatters it by this much.
    if (
        getattr(model, "shrinkage", None) in (None, "auto")
        and np.any(model.shrinkage_)
        and (d / moments.sample_sizes.sum() ** 3) ** 0.5 > _HARMLESS_LEAK
    ):
        return None, 0
    if isinstance(model, LeastSquaresDiscriminant):
        return _downdates.least_squares(model, moments), d + c
    is_fisher = isinstance(model, FisherDiscriminant)
    if is_fisher and model.threshold in ("mean", "bayes"):
        return None, 0
    pooling, shrinkage = getattr(model, "pooling", 1), model.shrinkage
    if not np.any(model.shrinkage_) and shrinkage is None:
        shrinkage = 0
    if pooling is None and not model.pooling_.any() and model._removal is None:
        pooling = 0
    given = {None, "auto"}.isdisjoint([pooling, shrinkage])
    if given and (shrinkage or 0 < pooling < 1):
        return _downdates.blended(model, moments, pooling, shrinkage), d * (d + c) // 4
    return (_downdates.fisher if is_fisher else _downdates.quadratic)(
        model, moments
    ), d + 2 * c


def _by_downdates(
    model: Any, data: TrainingSet, moments: ClassMeans, formula: Formula, leaving: Array
) -> Array:
    """Return the results, with NaN for the rows that need a refit."""
    downdate, width = formula
    counts, n = moments.counts.take(data.codes), leaving.size
    left = counts - leaving
    growth = counts / np.where(left > 1e-9 * counts, left, np.nan)
    has_posteriors, c = hasattr(model, "predict_proba"), model.classes_.size
    if downdate is None:
        return np.full((n, c) if has_posteriors or c > 2 else n, np.nan)

    # An unbiased divisor is a class's weight less 1, but not among lighter rows.
    rescaled = getattr(model, "unbiased", False) and (
        left.min() < 1 or moments.total - leaving.max() < moments.sizes.sum() - 1
    )

    def score(tile: slice) -> Array:
        codes, w = data.codes[tile], leaving[tile]
        besides = _further_losses(moments, codes, w) if rescaled else None
        scores = downdate(Leaving(dense(data.X[tile]), codes, w, growth[tile], besides))
        if has_posteriors and c == scores.shape[1] == 2:
            return softmax(scores[:, 1:] - scores[:, :1])  # which halves the work
        if has_posteriors:
            return softmax(model._widen(scores, -np.inf))
        return model._widen_scores(model._scores(scores))

    parts = tiles(n, max(TILE // width, min(256, 32 * TILE // width)))
    results = np.concatenate(map_threads(score, parts))
    # A row of no weight may lie outside the span in which the others were solved.
    if not leaving.all():
        unused = np.flatnonzero(leaving == 0)
        results[unused] = _ask(model, data.X[unused])
    return results


def _further_losses(moments: ClassMeans, codes: Array, leaving: Array) -> Array:
    """Return what each unbiased divisor loses with each row, besides its weight."""
    taken = leaving * (codes == np.arange(moments.counts.size)[:, None])
    after = unbiased_divisors(moments.counts[:, None] - taken, moments.sizes.sum() - 1)
    return moments.divisors(True)[:, None] - taken - after


def _by_refit(model: Any, data: TrainingSet, row: int, leaving: float) -> Array:
    weights, labels = data.weights.copy(), data.classes.tolist()
    weights[row] = (weights[row] - leaving) * (weights[row] > leaving * (1 + 1e-9))
    if isinstance(model, LeastSquaresDiscriminant):
        alpha = None if model.shrinkage_ else model.alpha_
        fixed = {"class_weight": None, "alpha": alpha}
    else:
        fixed = {"priors": dict(zip(labels, model.priors_, strict=True))}
        if isinstance(model, FisherDiscriminant):
            fixed |= {"n_components": None} | (
                {} if model.shrinkage_ else {"shrinkage": 0}
            )
        elif not (model.pooling_.any() or model._removal):
            fixed["pooling"] = 0
    refit, y = clone(model).set_params(**fixed), data.classes[data.codes]
    try:
        refit.fit(data.X, y, weights)
    except ValueError as error:
        if getattr(refit, "pooling", None) != 0:
            raise ValueError(f"Without row {row} there is no model. {error}") from error
        # The rest of its class lies in a plane, off which the row has no density.
        refit.fit(data.X, y, weights * (y != y[row]))
    found = _ask(refit, data.X[[row]])
    if hasattr(model, "predict_proba"):
        return model._widen(found, 0.0)[0]
    return model._widen_scores(found)[0]


def _ask(model: Any, X: Any) -> Array:
    return getattr(model, "predict_proba", model.decision_function)(X)
