"""The quadratic discriminant: a Gaussian for each class."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._base.param_validation import check_flag, check_number
from ._base.priors import check_priors, log_of, resolve_priors
from ._base.probability import ProbabilityMixin
from ._closed_form import format_1
from ._closed_form.base import LazyAttribute
from ._closed_form.gaussians import Gaussians, band_height
from ._closed_form.given_covariances import GaussianClasses
from ._closed_form.moments import ClassMeans
from ._closed_form.quadratic import fit_gaussians
from ._utils.arrays import Array, Rows
from ._utils.size_limit import check_size
from ._utils.threads import TILE


class QuadraticDiscriminant(ProbabilityMixin, GaussianClasses):
    """The Bayes rule for Gaussian classes that each have their own covariance.

    The function of class i is the log of its prior times its density, less a common
    constant: ``x @ quadratic_coef_[i] @ x + linear_coef_[i] @ x + intercept_[i]``.

    By default this is the textbook rule, scikit-learn's
    ``QuadraticDiscriminantAnalysis``, if every class has plenty of distinct rows and no
    feature is a rare category. Otherwise both amounts are ``"auto"``.

    Parameters
    ----------
    pooling : float in [0, 1] or "auto", default=None
        How far to blend each covariance toward the pooled one; 1 gives a linear rule.
        ``"auto"`` chooses it by the likelihood of left-out rows, and also pools each
        feature that seldom varies.
    shrinkage : float in [0, 1] or "auto", default=None
        How far to blend the result toward the pooled covariance's diagonal, scaled to
        the class's size. ``"auto"`` chooses it in the same way. If only one amount is
        None, it is 0 unless that leaves a covariance singular. Units never matter.
    priors : array-like of shape (n_classes,) or dict, default=None
        The class probabilities, in the order of ``classes_`` or keyed by label; they
        are scaled to sum to 1. None means the weighted frequencies.
    unbiased : bool, default=False
        Whether to divide a class's scatter by N_i - 1, and not by N_i.
    covariance_estimator : estimator, default=None
        Fitted to each class, whose mean and covariance become its ``location_`` and
        ``covariance_``. With ``sklearn.covariance.MinCovDet`` outliers hardly count. An
        amount of None is then 0. It needs whole weights, and all rows at once.
    n_jobs : int, default=None
        The most threads to use. None means every allowed core.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    means_ : ndarray of shape (n_classes, n_features)
        The class means.
    priors_ : ndarray of shape (n_classes,)
        The priors used.
    pooling_, shrinkage_ : ndarray of shape (n_classes,)
        The amounts used for each class.
    feature_pooling_ : ndarray of shape (n_features,)
        How far each feature was pooled before that.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    See Also
    --------
    FisherDiscriminant : One covariance for all classes.

    References
    ----------
    - J. Friedman, "Regularized discriminant analysis", 1989.
    - J. Hoffbeck and D. Landgrebe, "Covariance matrix estimation and classification
      with limited training data", 1996.

    Examples
    --------
    >>> from sklearn_lindisc import QuadraticDiscriminant
    >>> X, y = [[-9], [-6], [-1], [0], [1], [6], [9]], [0, 0, 1, 1, 1, 0, 0]
    >>> QuadraticDiscriminant().fit(X, y).predict([[-5], [0.5], [5]])
    array([0, 1, 0])
    """

    means_: Any = LazyAttribute()
    priors_: Any = LazyAttribute()
    pooling_: Any = LazyAttribute()
    shrinkage_: Any = LazyAttribute()
    feature_pooling_: Any = LazyAttribute()
    _gaussians: Any = LazyAttribute()
    _removal: Any = LazyAttribute()
    _constants: Any = LazyAttribute()
    _unseen: Any = LazyAttribute()

    def __init__(
        self,
        *,
        pooling: float | str | None = None,
        shrinkage: float | str | None = None,
        priors: ArrayLike | dict[Any, float] | None = None,
        unbiased: bool = False,
        covariance_estimator: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.pooling = pooling
        self.shrinkage = shrinkage
        self.priors = priors
        self.unbiased = unbiased
        self.covariance_estimator = covariance_estimator
        self.n_jobs = n_jobs

    def _check_params(self) -> None:
        super()._check_params()
        for name in ("pooling", "shrinkage"):
            amount = getattr(self, name)
            check_number(name, amount, at_least=0, at_most=1, also=(None, "auto"))
        check_flag("unbiased", self.unbiased)

    def _needs_each_scatter(self) -> bool:
        return True

    def _settings(self) -> dict[str, Any]:
        given = self.pooling is None and self.covariance_estimator is not None
        return {
            "pooling": 0.0 if given else self.pooling,
            "shrinkage": self.shrinkage,
            "priors": check_priors(self.priors, self.fitted_classes_, self.classes_),
            "unbiased": self.unbiased,
        }

    def _solve(self, moments: ClassMeans, **settings: Any) -> dict[str, Any]:
        priors = resolve_priors(settings.pop("priors"), moments.counts)
        if settings.pop("format", None) == 1:
            fit = format_1.quadratic_gaussians(moments, **settings)
            by_feature, removal = np.zeros(moments.origin.size), None
        else:
            fit, by_feature, removal = fit_gaussians(moments, **settings)
        if fit is None:
            raise ValueError(
                f"With pooling={settings['pooling']} and shrinkage="
                f"{settings['shrinkage']}, the covariance of a class is singular. "
                "Raise shrinkage, or leave it at None to have it chosen."
            )
        return {
            "means_": moments.means,
            "priors_": priors,
            "pooling_": fit.pooling,
            "shrinkage_": fit.shrinkage,
            "feature_pooling_": by_feature,
            "_gaussians": vars(fit.gaussians),
            "_removal": removal and vars(removal),
            "_constants": log_of(priors) - fit.gaussians.log_determinants / 2,
            "_unseen": moments.counts == 0,
        }

    def _tile_rows(self, X: Rows) -> int:
        c, r, _ = self._gaussians["whiteners"].shape
        # Enough rows to repay reading the whiteners, if that many fit in memory.
        least = min(256, 32 * TILE // X.shape[1] + 1)
        return max(2 * TILE // (c * band_height(r) + X.shape[1]), least)

    def _functions(self, X: Rows) -> Array:
        values = Gaussians(**self._gaussians).distances(X)
        values *= -0.5
        values += self._constants[:, None]
        return (values[1:] - values[:1] if len(values) == 2 else values).T

    def mahalanobis(self, X: ArrayLike) -> Array:
        """Return the squared Mahalanobis distance of each row from each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to measure.

        Returns
        -------
        distances : ndarray of shape (n_samples, n_classes)
            Squared, as in ``sklearn.covariance``, and under the regularised
            covariances.
        """
        gaussians = Gaussians(**self._gaussians)
        return self._apply(
            lambda rows: self._widen(
                np.where(self._unseen, np.inf, gaussians.distances(rows).T), np.inf
            ),
            X,
        )

    @property
    def covariance_(self) -> Array:
        """The (n_classes, n_features, n_features) covariances, as regularised."""
        c, d = self.means_.shape
        check_size(c * d * d, "covariance_", "Use mahalanobis(X) instead.")
        gaussians = Gaussians(**self._gaussians)
        kept, spread = gaussians.columns, np.eye(d)[gaussians.columns]
        if kept.size < d and gaussians.basis is None:
            # A column that was set aside follows the others, as it did in the rows.
            moments = self._merged(True)
            rows = np.concatenate([*moments.roots, moments.between_root])
            scaled = rows[:, kept] * gaussians.scale
            spread = gaussians.scale[:, None] * np.linalg.lstsq(scaled, rows)[0]
        covariances = np.full((c, d, d), np.nan)
        for k in np.flatnonzero(~self._unseen).tolist():
            covariances[k] = spread.T @ gaussians.covariance(k) @ spread
        return covariances

    @property
    def quadratic_coef_(self) -> Array:
        """The (n_classes, n_features, n_features) matrices -inv(Sigma_i) / 2."""
        c, d = self.means_.shape
        check_size(c * d * d, "quadratic_coef_", "Use mahalanobis(X) instead.")
        gaussians, half = Gaussians(**self._gaussians), -np.eye(d) / 2
        return np.array([gaussians.precision_times(k, half) for k in range(c)])

    @property
    def linear_coef_(self) -> Array:
        """The (n_classes, n_features) vectors inv(Sigma_i) @ means_[i]."""
        gaussians = Gaussians(**self._gaussians)
        means = enumerate(self.means_[:, :, None])
        return np.array([gaussians.precision_times(*pair)[:, 0] for pair in means])

    @property
    def intercept_(self) -> Array:
        """The (n_classes,) constants of the functions."""
        return self._constants - np.vecdot(self.linear_coef_, self.means_) / 2
