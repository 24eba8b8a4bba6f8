"""Fisher's linear discriminant."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._base.linear import LinearMixin, linear_values
from ._base.param_validation import check_flag, check_number, check_option
from ._base.priors import check_priors, log_of, resolve_priors
from ._base.probability import ProbabilityMixin
from ._base.transformer import LazyTransformerMixin
from ._closed_form import format_1
from ._closed_form.automatic_ridge import Regularisation, choose_ridge
from ._closed_form.base import LazyAttribute, report_convergence
from ._closed_form.fisher import (
    FisherAxes,
    fisher_axes,
    least_error_cut,
    pooled_distances,
)
from ._closed_form.given_covariances import GaussianClasses
from ._closed_form.moments import ClassMeans
from ._closed_form.rounding import without_rounding
from ._closed_form.shrinkage import diagonal_target, ridge_of, shrinkage_of
from ._utils.arrays import EPS, Array, dense
from ._utils.size_limit import check_size

_THRESHOLDS = ("prior", "midpoint", "mean", "bayes")


class FisherDiscriminant(
    LazyTransformerMixin, ProbabilityMixin, GaussianClasses, LinearMixin
):
    """Fisher's linear discriminant, as a classifier and as a projection.

    The axes maximise the ratio of between-class to within-class scatter. With
    plenty of rows, the default is scikit-learn's ``LinearDiscriminantAnalysis``.

    Parameters
    ----------
    n_components : int, default=None
        The number of axes that ``transform`` returns, at most and by default
        ``min(n_classes - 1, n_features)``. Prediction always uses all of them.
    threshold : {"prior", "midpoint", "mean", "bayes"}, default="prior"
        Where to cut between the projected class means. ``"midpoint"`` is halfway;
        ``"prior"`` moves from there, away from the more probable class; ``"mean"`` is
        the mean of all rows; ``"bayes"`` is the cut of least error between Gaussians
        with each class's own variance and prior. The last two need two classes.
    priors : array-like of shape (n_classes,) or dict, default=None
        The class probabilities, in the order of ``classes_`` or keyed by label; they
        are scaled to sum to 1. None means the weighted frequencies.
    shrinkage : float in [0, 1] or "auto", default=None
        How far to blend the within-class scatter toward its diagonal. ``"auto"``
        estimates the best amount, and corrects the probabilities for overfitting. None
        does so by degrees below twelve distinct rows a feature. Both ignore directions
        that hold only rounding error. 0 is the textbook rule. Units never matter, but
        that on tf-idf rows an automatic blend is toward a multiple of the identity.
    unbiased : bool, default=False
        Whether to divide the scatter by N - n_classes, and not by N.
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
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The weights of the log-odds, or of each class's log-probability.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The matching constants.
    direction_ : ndarray of shape (n_features,)
        For two classes, ``inv(S_w) @ (means_[1] - means_[0])``, after any shrinkage.
    threshold_ : float
        For two classes, ``classes_[1]`` is chosen where ``x @ direction_`` is larger.
    criterion_ : float
        For two classes, Fisher's ratio J along ``direction_``.
    scalings_ : ndarray of shape (n_features, n_components)
        The axes, scaled to unit within-class variance. An axis along which the class
        means do not differ is zero.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each axis's share of the between-class variance.
    means_ : ndarray of shape (n_classes, n_features)
        The class means.
    xbar_ : ndarray of shape (n_features,)
        Their mean under the priors, which ``transform`` sends to zero.
    priors_ : ndarray of shape (n_classes,)
        The priors used.
    shrinkage_ : float
        The shrinkage used.
    temperature_ : float
        What the scores were divided by to suit new rows; 1 for a given `shrinkage`.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    See Also
    --------
    QuadraticDiscriminant : A covariance for each class.
    KernelFisherDiscriminant : The same criterion with a kernel.
    sklearn_lindisc.stats.report : The tests and tables of an analysis.

    References
    ----------
    - R. Fisher, "The use of multiple measurements in taxonomic problems", 1936.
    - C. Rao, "The utilization of multiple measurements in problems of biological
      classification", 1948.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_lindisc import FisherDiscriminant
    >>> X, y = load_iris(return_X_y=True)
    >>> FisherDiscriminant().fit(X[:100], y[:100]).direction_.round(4)
    array([-0.0312, -0.1839,  0.2221,  0.3147])
    >>> FisherDiscriminant().fit_transform(X, y).shape
    (150, 2)
    """

    coef_: Any = LazyAttribute()
    intercept_: Any = LazyAttribute()
    direction_: Any = LazyAttribute()
    threshold_: Any = LazyAttribute()
    criterion_: Any = LazyAttribute()
    scalings_: Any = LazyAttribute()
    explained_variance_ratio_: Any = LazyAttribute()
    means_: Any = LazyAttribute()
    xbar_: Any = LazyAttribute()
    priors_: Any = LazyAttribute()
    shrinkage_: Any = LazyAttribute()
    temperature_: Any = LazyAttribute()
    _between_root: Any = LazyAttribute()
    _is_gaussian: Any = LazyAttribute()

    def __init__(
        self,
        n_components: int | None = None,
        *,
        threshold: str = "prior",
        priors: ArrayLike | dict[Any, float] | None = None,
        shrinkage: float | str | None = None,
        unbiased: bool = False,
        covariance_estimator: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.threshold = threshold
        self.priors = priors
        self.shrinkage = shrinkage
        self.unbiased = unbiased
        self.covariance_estimator = covariance_estimator
        self.n_jobs = n_jobs

    def _check_params(self) -> None:
        super()._check_params()
        check_number(
            "n_components", self.n_components, at_least=1, integer=True, also=(None,)
        )
        check_option("threshold", self.threshold, _THRESHOLDS)
        check_number(
            "shrinkage", self.shrinkage, at_least=0, at_most=1, also=(None, "auto")
        )
        check_flag("unbiased", self.unbiased)

    def _needs_each_scatter(self) -> bool:
        return self.threshold == "bayes"

    def _settings(self) -> dict[str, Any]:
        c = self.fitted_classes_.size
        if c > 2 and self.threshold in ("mean", "bayes"):
            raise ValueError(
                f"threshold={self.threshold!r} is a rule for two classes, and y has "
                f"{c}. Use OneVsOne(FisherDiscriminant(threshold={self.threshold!r}))."
            )
        most = min(c - 1, self.n_features_in_)
        if (self.n_components or most) > most:
            raise ValueError(
                f"n_components={self.n_components} is more than "
                f"min(n_classes - 1, n_features) = {most}."
            )
        given = self.shrinkage is None and self.covariance_estimator is not None
        return {
            "n_components": int(self.n_components or most),
            "threshold": self.threshold,
            "priors": check_priors(self.priors, self.fitted_classes_, self.classes_),
            "shrinkage": 0.0 if given else self.shrinkage,
            "unbiased": self.unbiased,
        }

    def _solve(self, moments: ClassMeans, **settings: Any) -> dict[str, Any]:
        counts, rule = moments.counts, settings["threshold"]
        priors = resolve_priors(settings["priors"], counts)
        given = settings["shrinkage"]
        automatic = given in (None, "auto")
        cleaned, amounts = _regularise(moments, settings)
        axes = fisher_axes(cleaned, priors, amounts, any_rule=rule == "prior")
        report_convergence(axes.converged, "Set shrinkage='auto', or raise it.")
        divisor = _divisor(moments, settings)
        xbar = moments.mean + priors @ moments.centred_means
        fitted = {
            "means_": moments.means,
            "xbar_": xbar,
            "priors_": priors,
            "shrinkage_": shrinkage_of(amounts.ridge) if automatic else float(given),
            "temperature_": axes.calibration.temperature,
            "_is_gaussian": axes.calibration.instead is None,
            **_scalings(axes, divisor, settings["n_components"]),
        }
        if counts.size == 2:
            return fitted | _two_classes(
                moments, axes, amounts, priors, divisor, settings
            )
        fitted["_between_root"] = moments.between_root
        if not fitted["_is_gaussian"]:
            return fitted | _against_the_rest(moments, axes, priors)
        divisor /= axes.calibration.temperature
        centres = axes.centres - priors @ axes.centres
        coef = (axes.directions @ (divisor * centres.T)).T
        odds = log_of(1.0 * (counts > 0))
        if rule == "prior":
            odds = axes.calibration.constants(priors)
        return fitted | {
            "coef_": coef,
            "intercept_": odds - divisor / 2 * (centres**2).sum(axis=1) - coef @ xbar,
        }

    @property
    def within_scatter_(self) -> Array:
        """The (n_features, n_features) scatter about the class means, unshrunk."""
        self._require_fit()
        return _squared(np.concatenate(self._merged(self._each_scatter).roots))

    def _regularised(
        self, moments: ClassMeans
    ) -> tuple[ClassMeans, Regularisation, float]:
        """Return the moments that the fit solved, its shrinkage, and its divisor."""
        settings = self._fitted_settings
        return *_regularise(moments, settings), _divisor(moments, settings)

    def _solved_moments(self) -> tuple[ClassMeans, Regularisation, float]:
        moments = self._merged(self._each_scatter)
        self._require_weight()
        return self._regularised(moments)

    @property
    def covariance_(self) -> Array:
        """The (n_features, n_features) covariance of every class, after shrinkage."""
        self._require_fit()
        moments, amounts, divisor = self._solved_moments()
        shrinkage, d = shrinkage_of(amounts.ridge), self.n_features_in_
        check_size(d * d, "covariance_", "Use mahalanobis(X) instead.")
        scatter = (1 - shrinkage) * _squared(moments.deviations(np.eye(d)))
        return (scatter + shrinkage * np.diag(amounts.target)) / divisor

    def mahalanobis(self, X: ArrayLike) -> Array:
        """Return the squared Mahalanobis distance of each row from each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to measure.

        Returns
        -------
        distances : ndarray of shape (n_samples, n_classes)
            Squared, as in ``sklearn.covariance``, and under `covariance_`. A
            direction in which only the means vary is taken to be very narrow.
        """
        self._require_functions()
        self._require_whole("scatter, which mahalanobis needs")
        if self._moments is None and not self._backlog:
            raise ValueError(
                f"mahalanobis needs the scatter, which fit did not keep for "
                f"{self.n_features_in_} features. Measure distances after transform."
            )
        moments, amounts, divisor = self._solved_moments()
        distances = pooled_distances(moments, amounts)
        return self._apply(
            lambda rows: self._widen(divisor * distances(dense(rows)), np.inf), X
        )

    @property
    def between_scatter_(self) -> Array:
        """The (n_features, n_features) scatter of the class means.

        For two classes it is the outer product of their difference. For more, it sums
        that of each mean less the overall mean, times the class's weight.
        """
        return _squared(self._between_root)

    @property
    def _n_features_out(self) -> int:
        self._require_fit()
        return self._fitted_settings["n_components"]

    def transform(self, X: ArrayLike) -> Array:
        """Project rows on Fisher's axes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to project.

        Returns
        -------
        projected : ndarray of shape (n_samples, n_components)
            ``(X - xbar_) @ scalings_``.
        """
        axes, offsets = self.scalings_.T, -self.xbar_ @ self.scalings_
        return self._apply(lambda rows: linear_values(rows, axes, offsets), X)


def _regularise(
    moments: ClassMeans, settings: Any
) -> tuple[ClassMeans, Regularisation]:
    """Return the moments to solve, and how far to shrink their scatter."""
    shrinkage = settings["shrinkage"]
    if shrinkage not in (None, "auto"):
        return moments, Regularisation(diagonal_target(moments), ridge_of(shrinkage))
    if settings.get("format") == 1:
        return moments, format_1.fisher_regularisation(moments, shrinkage == "auto")
    moments = without_rounding(moments)
    return moments, choose_ridge(
        moments, diagonal_target(moments), always=shrinkage == "auto"
    )


def _divisor(moments: ClassMeans, settings: Any) -> float:
    """Return what turns the pooled scatter into a covariance."""
    return float(moments.divisors(settings["unbiased"]).sum()) or moments.total


def _squared(root: Array) -> Array:
    check_size(root.shape[1] ** 2, "A scatter matrix", "Use fewer features.")
    return root.T @ root


def _scalings(axes: FisherAxes, divisor: float, n_components: int) -> dict[str, Array]:
    separations = axes.separations
    # Smaller separations are rounding error, and so are the directions they give.
    real = separations[:n_components] > (1e3 * EPS) ** 2 * separations.max(initial=0)
    k = int(real.sum())
    scalings = np.zeros((len(axes.directions), n_components))
    scalings[:, :k] = axes.directions[:, :k] * np.sqrt(divisor)
    shares = np.zeros(n_components)
    shares[:k] = separations[:k] / separations.sum()
    return {"scalings_": scalings, "explained_variance_ratio_": shares}


def _against_the_rest(
    moments: ClassMeans, axes: FisherAxes, priors: Array
) -> dict[str, Array]:
    rule, temperature = axes.calibration.instead, axes.calibration.temperature
    assert rule is not None
    coef = (axes.directions @ (rule.weights / temperature)).T
    # The scores suit the training shares, so Bayes' rule takes them to other priors.
    odds = log_of(priors / np.where(rule.shares > 0, rule.shares, np.inf))
    intercept = rule.shares / temperature + odds - coef @ moments.mean
    return {"coef_": coef, "intercept_": intercept}


def _two_classes(
    moments: ClassMeans,
    axes: FisherAxes,
    amounts: Regularisation,
    priors: Array,
    divisor: float,
    settings: dict[str, Any],
) -> dict[str, Any]:
    counts, rule = moments.counts, settings["threshold"]
    step = axes.centres[1] - axes.centres[0]
    direction = axes.directions @ step
    criterion = float(step @ step)  # also the distance between the projected means
    slope = divisor / axes.calibration.temperature
    # Cuts are measured from the projected mean of the first class.
    if not counts.all() or rule == "prior" or (rule == "bayes" and not priors.all()):
        odds = np.diff(axes.calibration.constants(priors))[0]
        cut = criterion / 2 - odds / slope
    elif rule == "midpoint":
        cut = criterion / 2
    elif rule == "mean":
        cut = criterion * counts[1] / moments.total
    elif criterion:
        variances = _variances(moments, direction, amounts, settings["unbiased"])
        # A class with no spread along the axis borrows the pooled one.
        pooled = criterion / divisor
        variances[variances <= EPS * pooled] = pooled
        cut = least_error_cut(criterion, variances, priors)
    else:
        cut = -np.diff(log_of(priors))[0] / divisor
    threshold = float(direction @ moments.means[0] + cut)
    return {
        "direction_": direction,
        "threshold_": threshold,
        "criterion_": criterion,
        "coef_": slope * direction[None],
        "intercept_": np.array([-slope * threshold]),
        "_between_root": np.diff(moments.centred_means, axis=0),
    }


def _variances(
    moments: ClassMeans, direction: Array, amounts: Regularisation, unbiased: bool
) -> Array:
    """Return each class's variance along a direction, shrunk as the scatter was."""
    divisors = moments.divisors(unbiased)
    own = moments.class_squares(direction) / np.where(divisors > 0, divisors, np.inf)
    target = amounts.target @ direction**2 / (divisors.sum() or moments.total)
    shrinkage = shrinkage_of(amounts.ridge)
    return (1 - shrinkage) * own + shrinkage * target
