"""The minimum-squared-error discriminant."""

from typing import Any

import numpy as np
from sklearn.base import clone

from ._base.callbacks import Progress
from ._base.feature_validation import check_finite
from ._base.linear import LinearMixin, offset_rounding
from ._base.multilabel import MultiLabelMixin, MultiLabelSet
from ._base.param_validation import check_number, check_option
from ._base.training_set import TrainingSet
from ._closed_form.automatic_ridge import Regularisation, choose_ridge
from ._closed_form.base import ClosedForm, LazyAttribute, report_convergence
from ._closed_form.leave_one_out import ridge_by_leave_one_out
from ._closed_form.moments import ClassMeans
from ._closed_form.ridge import RidgeSolution, solve_ridge
from ._closed_form.rounding import without_rounding
from ._closed_form.shrinkage import rarity_if_wide, shrinkage_of
from ._utils.arrays import Array
from ._utils.size_limit import check_size
from ._utils.threads import TILE, map_threads

_PER_LABEL = "coef_", "intercept_", "alpha_", "shrinkage_", "_score_size"


class LeastSquaresDiscriminant(MultiLabelMixin, ClosedForm, LinearMixin):
    """Linear functions fitted to class targets by least squares.

    Each function has a positive target on its own class and a negative one on the
    others. With a number for `alpha`, this is scikit-learn's ``RidgeClassifier``.
    In `fit`, y may also be a matrix of 0 and 1, dense or sparse. Each of its columns
    then gets the two-class model, and its own entry in `alpha_` and `shrinkage_`.

    Parameters
    ----------
    alpha : float, "auto" or None, default=None
        The ridge penalty on ``coef_``; the intercept is never penalised. None is no
        penalty from twelve distinct rows a feature on, and with fewer an estimated one
        that is blind to units; on tf-idf rows, the weight of one row. 0 is the textbook
        rule: of equally good solutions, the shortest on rescaled features. ``"auto"``
        minimises the leave-one-out squared error, which takes a second pass and so
        rules out ``partial_fit`` and Dask.
    targets : {"ones", "fisher"}, default="ones"
        ``"ones"`` aims at +1 and -1. ``"fisher"`` aims at N / N_i with the same
        signs, which gives Fisher's direction with the ``"mean"`` threshold.
    class_weight : dict or "balanced", default=None
        Multiplies the weight of each class's rows. ``partial_fit`` needs a dict.
    n_jobs : int, default=None
        The most threads to use. None means every allowed core.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The weights of each function; two classes have one.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The constant of each function.
    alpha_ : float
        The penalty used, in the units of X; 0 if `alpha` is None.
    shrinkage_ : float
        If `alpha` is None, the penalty used: a diagonal of the within-class scatter,
        times ``shrinkage_ / (1 - shrinkage_)``. Otherwise 0.
    alphas_ : ndarray of shape (n_alphas,)
        The penalties tried, if ``alpha="auto"``.
    loo_errors_ : ndarray of shape (n_alphas,)
        The mean squared leave-one-out error of each of those.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    See Also
    --------
    FisherDiscriminant : The same axes, with probabilities.
    WidrowHoff : The same criterion, row by row.

    References
    ----------
    - R. Duda, P. Hart and D. Stork, "Pattern Classification", 2nd edition, 2001,
      section 5.8.

    Examples
    --------
    >>> from sklearn_lindisc import LeastSquaresDiscriminant
    >>> X, y = [[0], [1], [2], [4], [5], [6]], [0, 0, 0, 1, 1, 1]
    >>> model = LeastSquaresDiscriminant().fit(X, y)
    >>> (7 * model.coef_).round(6), (7 * model.intercept_).round(6)
    (array([[3.]]), array([-9.]))
    """

    coef_: Any = LazyAttribute()
    intercept_: Any = LazyAttribute()
    alpha_: Any = LazyAttribute()
    shrinkage_: Any = LazyAttribute()
    alphas_: Any = LazyAttribute()
    loo_errors_: Any = LazyAttribute()
    _score_size: Any = LazyAttribute()

    def __init__(
        self,
        alpha: float | str | None = None,
        *,
        targets: str = "ones",
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.targets = targets
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def _check_params(self) -> None:
        check_number("alpha", self.alpha, at_least=0, also=(None, "auto"))
        check_option("targets", self.targets, ("ones", "fisher"))

    def _check_streamable(self) -> None:
        if self.alpha == "auto":
            raise ValueError(
                "alpha='auto' needs all rows at once, to leave each one out. For "
                "batches or a Dask collection, pass a number, such as the alpha_ of a "
                "fit on a sample."
            )

    def _settings(self) -> dict[str, Any]:
        return {"alpha": self.alpha, "targets": self.targets}

    def _fit(self, data: TrainingSet, progress: Progress) -> None:
        if isinstance(data, MultiLabelSet):
            return self._fit_labels(data)
        if self.alpha != "auto":
            return super()._fit(data, progress)
        moments = self._moments_of(data)
        targets = _targets(self.targets, moments.counts)
        fit, alphas, errors = ridge_by_leave_one_out(
            without_rounding(moments), targets, data.X, data.codes, data.weights
        )
        alpha = float(alphas[errors.argmin()])
        self._keep(moments, self._settings(), _attributes(fit, moments, alpha))
        self.alphas_, self.loo_errors_ = alphas, errors

    def _fit_labels(self, data: MultiLabelSet) -> None:
        check_finite(data.X)

        def fit(label: int) -> dict[str, Any]:
            part, model = data.two_classes(label), clone(self)
            if np.ptp(kept := part.codes[part.weights > 0]) == 0:
                coef, target = np.zeros((1, data.X.shape[1])), 2.0 * kept[:1] - 1
                return dict(zip(_PER_LABEL, (coef, target, 0, 0, 1), strict=True))
            model.n_features_in_ = self.n_features_in_
            model._set_classes(part)
            model._fit(part, Progress())
            return {name: getattr(model, name) for name in _PER_LABEL}

        found = map_threads(fit, range(data.classes.size), threaded=data.X.size > TILE)
        self._defer(None, [], self._settings())
        for name in _PER_LABEL:
            values = np.concatenate([np.atleast_1d(each[name]) for each in found])
            setattr(self, name, np.asfortranarray(values, np.float64))
        self._deferred = None

    def _solve(self, moments: ClassMeans, **settings: Any) -> dict[str, Any]:
        alpha = settings["alpha"]
        moments, amounts = _regularise(moments, alpha)
        targets = _targets(settings["targets"], moments.counts)
        fit = solve_ridge(moments, targets, amounts)
        report_convergence(fit.converged, "Scale the features, or raise alpha.")
        shrinkage = shrinkage_of(amounts.ridge) if alpha is None else 0.0
        return _attributes(fit, moments, float(alpha or 0), shrinkage)

    def _regularised(
        self, moments: ClassMeans
    ) -> tuple[ClassMeans, Regularisation, Array]:
        """Return the moments that the fit solved, their penalty, and the targets."""
        if self.alpha == "auto":
            moments = without_rounding(moments)
        alpha = None if self.alpha is None else self.alpha_
        return *_regularise(moments, alpha), _targets(self.targets, moments.counts)

    def _tie_width(self) -> Array | float:
        size = getattr(self, "_score_size", 1.0)  # format 1 has none
        return size * self._resolution + offset_rounding(self.intercept_)


def _regularise(
    moments: ClassMeans, alpha: float | None
) -> tuple[ClassMeans, Regularisation]:
    """Return the moments to solve, and their penalty."""
    if alpha is None:
        moments = without_rounding(moments)
        return moments, choose_ridge(moments, moments.total_squares, light=True)
    if alpha:
        return moments, Regularisation(np.ones(moments.origin.size), float(alpha))
    return moments, Regularisation(moments.total_squares * rarity_if_wide(moments), 0.0)


def _attributes(
    fit: RidgeSolution, moments: ClassMeans, alpha: float, shrinkage: float = 0.0
) -> dict[str, Any]:
    # A penalty far above the scatter keeps all the scores far below their targets.
    scatter = float(moments.total_squares.sum())
    return {
        "coef_": fit.coef,
        "intercept_": fit.intercept,
        "alpha_": alpha,
        "shrinkage_": shrinkage,
        "_score_size": scatter / (scatter + alpha) if alpha else 1.0,
    }


def _targets(kind: str, counts: Array) -> Array:
    """Return the (n_classes, n_functions) value at which each function aims."""
    check_size(
        counts.size**2,
        f"The targets of {counts.size} classes",
        "Use FisherDiscriminant.",
    )
    own, rest = np.ones((2, counts.size))
    if kind == "fisher":
        total = counts.sum()
        np.divide(total, counts, out=own, where=counts > 0)
        np.divide(total, total - counts, out=rest, where=counts < total)
    targets = np.where(np.eye(counts.size, dtype=bool), own, -rest)
    return targets[:, 1:] if counts.size == 2 else targets
