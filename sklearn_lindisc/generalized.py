"""Linear methods on a polynomial lift of the features."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import comb
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter

from ._base.callbacks import Progress
from ._base.param_validation import check_number
from ._base.probability import ProbabilityMixin
from ._base.ties import Ties
from ._base.training_set import TrainingSet
from ._utils.arrays import EPS, Array, Rows, dense
from ._utils.column_statistics import ColumnMoments, column_extremes, column_medians
from ._utils.dependent_columns import unrounded_columns
from ._utils.size_limit import check_size
from ._utils.threads import TILE, map_rows
from ._wrappers.base import clone_scoring_classes, ties_of
from .least_squares import LeastSquaresDiscriminant


def _inner_has(method: str) -> Any:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


class GeneralizedDiscriminant(ProbabilityMixin):
    """A linear classifier on all monomials of the features, up to a degree.

    The features are standardised before they are multiplied, so offsets and units
    cost no precision. ``terms_`` gives the polynomial in the original units.

    Parameters
    ----------
    estimator : classifier, default=None
        A linear classifier with ``decision_function``. It is cloned. None means
        ``LeastSquaresDiscriminant()``. ``predict_proba`` exists if it has one.
    degree : int, default=2
        The highest total power.
    n_jobs : int, default=None
        The most threads to use. None means every allowed core.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    estimator_ : classifier
        The clone, fitted on the lifted rows.
    terms_ : dict
        Maps each monomial, named like ``"1"``, ``"x0"`` or ``"age^2 height"``, to its
        coefficient in the units of X: a float, or an array with one entry for each row
        of ``estimator_.coef_``. Constant features are left out, and so is one that
        follows from others but for rounding.
    centre_, scale_ : ndarray of shape (n_features,)
        The medians and standard deviations. What is lifted is
        ``(x - centre_) / scale_``, where ``scale_`` is not zero.
    lift_ : PolynomialFeatures
        Builds the monomials of those standardised features.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    See Also
    --------
    SupportVectorMachine : Its polynomial kernel never builds the terms.

    References
    ----------
    - R. Duda, P. Hart and D. Stork, "Pattern Classification", 2nd edition, 2001,
      section 5.3.

    Examples
    --------
    >>> from sklearn_lindisc import GeneralizedDiscriminant
    >>> X, y = [[0], [1], [3], [4]] * 3, [1, 0, 0, 1] * 3
    >>> model = GeneralizedDiscriminant().fit(X, y)
    >>> {name: round(3 * value, 6) for name, value in model.terms_.items()}
    {'1': 3.0, 'x0': -8.0, 'x0^2': 2.0}
    """

    def __init__(
        self, estimator: Any = None, degree: int = 2, *, n_jobs: int | None = None
    ) -> None:
        self.estimator = estimator
        self.degree = degree
        self.n_jobs = n_jobs

    def set_params(self, **params: Any) -> "GeneralizedDiscriminant":
        """Set parameters; ``estimator__alpha`` and the like reach the default too.

        Parameters
        ----------
        **params : dict
            The parameters, by name.

        Returns
        -------
        self : object
            The estimator.
        """
        nested = any(name.startswith("estimator__") for name in params)
        if nested and params.get("estimator", self.estimator) is None:
            params["estimator"] = LeastSquaresDiscriminant()
        return super().set_params(**params)

    def _check_params(self) -> None:
        check_number("degree", self.degree, at_least=1, at_most=100, integer=True)
        if not (self.estimator is None or hasattr(self.estimator, "decision_function")):
            raise TypeError(
                "estimator must be None or a classifier with decision_function; got "
                f"{self.estimator!r}."
            )

    def _n_tasks(self, data: TrainingSet) -> int | None:
        return 1

    def _fit(self, data: TrainingSet, progress: Progress) -> None:
        if not data.weights.all():
            data = data.take(np.flatnonzero(data.weights))
        degree, (n, d) = int(self.degree), data.X.shape
        low, high = column_extremes(data.X, data.weights)
        # A range within the rounding of the values themselves is none.
        varies = high - low > 4 * EPS * np.abs(high)
        _check_size(n, max(int(varies.sum()), 1), degree)
        # Lifted, a rounded column would give many thin directions of uneven noise.
        varies &= unrounded_columns(data.X, data.codes)
        width = max(int(varies.sum()), 1)
        self.centre_, self.scale_ = low, np.zeros(d)
        X, ranges = dense(data.X[:, varies]), (high - low)[varies]
        # Outliers would drag a mean so far that the other rows' powers all look alike.
        self.centre_[varies] = medians = column_medians(X, data.weights)
        # In units of its range, no column's squares underflow.
        moments = ColumnMoments.of((X - medians) / ranges, data.weights)
        self.scale_[varies] = ranges * np.sqrt(moments.variance)
        del X
        self.lift_ = PolynomialFeatures(degree, include_bias=False, order="F")
        self.lift_.set_output(transform="default").fit(np.zeros((1, width)))
        lifted = map_rows(self._lift, data.X, self._tile_rows(data.X))
        inner = (
            LeastSquaresDiscriminant()
            if self.estimator is None
            else clone_scoring_classes(self.estimator)
        )
        weighted = {}
        if (data.weights != 1).any():
            if not has_fit_parameter(inner, "sample_weight"):
                raise TypeError(f"{type(inner).__name__} takes no sample_weight.")
            weighted = {"sample_weight": data.weights}
        with progress.task("fit") as task:
            y = data.classes[data.codes]
            self.estimator_ = task.fit_inner(inner, lifted, y, **weighted)

    def _columns(self) -> Array:
        """Return the features to lift: those that vary or, if none does, the first."""
        return (
            np.flatnonzero(self.scale_) if self.scale_.any() else np.zeros(1, np.intp)
        )

    def _standardisation(self) -> tuple[Array, Array, Array]:
        columns = self._columns()
        scale = self.scale_[columns]
        return columns, self.centre_[columns], np.where(scale, scale, np.inf)

    def _lift(self, X: Rows) -> Array:
        columns, origin, scale = self._standardisation()
        rows = np.subtract(dense(X[:, columns]), origin, order="F")
        rows /= scale
        return self.lift_.transform(rows)

    def _functions(self, X: Rows) -> Array:
        return self.estimator_.decision_function(self._lift(X)).reshape(X.shape[0], -1)

    def _ties(self) -> Ties:
        return ties_of(self.estimator_)

    def _tile_rows(self, X: Rows) -> int:
        # Each tile goes through two estimators' validation, which must not dominate.
        return max(8 * TILE // self.lift_.n_output_features_, 16)

    @available_if(_inner_has("predict_proba"))
    def predict_proba(self, X: ArrayLike) -> Array:
        """Estimate the probability of each class, if the estimator can.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``.
        """
        return self._ask("predict_proba", X, certain=1.0, impossible=0.0)

    @available_if(_inner_has("predict_log_proba"))
    def predict_log_proba(self, X: ArrayLike) -> Array:
        """Estimate the log-probability of each class, if the estimator can.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``.
        """
        return self._ask("predict_log_proba", X, certain=0.0, impossible=-np.inf)

    def _ask(self, method: str, X: Any, certain: float, impossible: float) -> Array:
        def ask(rows: Rows) -> Array:
            if self._is_constant:
                return np.full((rows.shape[0], 1), certain)
            return getattr(self.estimator_, method)(self._lift(rows))

        return self._apply(lambda rows: self._widen(ask(rows), impossible), X)

    @property
    def terms_(self) -> dict[str, Any]:
        """The coefficient of each monomial, in the units of X."""
        self._require_fit()
        columns, origin, scale = self._standardisation()
        coef = np.array(dense(self.estimator_.coef_), ndmin=2)
        intercept = np.broadcast_to(self.estimator_.intercept_, len(coef))
        powers = np.vstack([np.zeros(columns.size, np.int8), self.lift_.powers_])
        table = _expand(np.vstack([intercept, coef.T]), powers, origin, 1 / scale)
        default = [f"x{j}" for j in range(self.n_features_in_)]
        features = np.asarray(getattr(self, "feature_names_in_", default))[columns]
        names = ["1", *self.lift_.get_feature_names_out(features)]
        if len(set(names)) < len(names):
            raise ValueError("Two monomials have the same name; rename the features.")
        values = table[:, 0].tolist() if len(coef) == 1 else table
        return dict(zip(names, values, strict=True))


def _check_size(n_rows: int, width: int, degree: int) -> None:
    terms = math.comb(width + degree, degree)
    # The estimator may copy the rows, and each term has a name and powers of its own.
    check_size(
        min(terms, 10**30) * 2 * max(n_rows, 256),
        f"Fitting the {terms} terms of degree={degree} on {width} features",
        "Lower the degree, or use the polynomial kernel, which never builds them: "
        f"SupportVectorMachine(kernel='poly', degree={degree}, coef0=1).",
    )


def _expand(table: Array, powers: Array, origin: Array, factor: Array) -> Array:
    """Turn coefficients on monomials of (x - origin) * factor into those of x."""
    powers = powers.astype(np.int8)
    place = {row.tobytes(): k for k, row in enumerate(powers)}
    for j, exponents in enumerate(powers.T):
        rows = np.flatnonzero(exponents)
        table[rows] *= factor[j] ** exponents[rows, None]
        before = table.copy()
        # By the binomial theorem, a term in x_j gives to each of lower power in it.
        for drop in range(1, exponents.max() + 1):
            rows = np.flatnonzero(exponents >= drop)
            lower = powers[rows]
            lower[:, j] -= drop
            gain = comb(exponents[rows, None], drop) * (-origin[j]) ** drop
            table[[place[row.tobytes()] for row in lower]] += gain * before[rows]
    return table
