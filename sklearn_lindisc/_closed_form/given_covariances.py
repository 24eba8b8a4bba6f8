"""Moments whose means and scatters come from the user's `covariance_estimator`."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.covariance import MinCovDet

from .._base.training_set import TrainingSet, merge_rows
from .._utils.arrays import EPS, Array, dense
from .._utils.robust_scaling import typical_deviations
from .._utils.size_limit import check_size
from .._utils.threads import give_blas_the_cores
from .base import ClosedForm
from .moments import ClassMeans
from .pivoted_cholesky import factor_gram


class GaussianClasses(ClosedForm):
    """A closed form that describes each class by a mean and a covariance."""

    covariance_estimator: Any = None  # as in models that were pickled without it
    unbiased: bool

    def _check_params(self) -> None:
        given = self.covariance_estimator
        if not (given is None or hasattr(given, "fit")):
            raise TypeError(
                "covariance_estimator must be None or an estimator, such as "
                f"sklearn.covariance.MinCovDet(); got {given!r}."
            )

    def _check_streamable(self) -> None:
        if self.covariance_estimator is not None:
            raise ValueError(
                "covariance_estimator needs all the rows of a class at once, so it "
                "rules out partial_fit and Dask."
            )

    def _moments_of(self, data: TrainingSet) -> ClassMeans:
        if self.covariance_estimator is None:
            return super()._moments_of(data)
        if (data.weights % 1).any():
            raise ValueError(
                "covariance_estimator takes no weights, so rows are repeated for it: "
                "sample_weight must hold whole numbers."
            )
        size = data.X.shape[1] * max(data.weights.sum(), data.X.shape[1])
        check_size(size, "The rows for covariance_estimator", "Leave it at None.")
        moments = self._measure(data.X, data.codes, data.weights, data.classes.size)
        # In one order, so that a random estimator is blind to the caller's.
        merged, means, roots = merge_rows(data).data, [], []
        give_blas_the_cores()
        for k, divisor in enumerate(moments.divisors(self.unbiased)):
            own = np.flatnonzero(merged.codes == k)
            rows = dense(merged.X[own.repeat(merged.weights[own].astype(np.intp))])
            # Unlike the mean, the median keeps the digits of rows beside huge outliers.
            centre = np.median(rows, axis=0)
            if getattr(self.covariance_estimator, "assume_centered", False):
                centre = moments.means[k]
            # As in scikit-learn, any object with `fit` will do, whatever that returns.
            fitted = clone(self.covariance_estimator, safe=False)
            rows = rows - centre
            units = _units_for(fitted, rows)
            try:
                fitted.fit(rows / units)
            except (ValueError, ArithmeticError) as error:
                label = data.classes.tolist()[k]
                raise ValueError(
                    f"covariance_estimator failed on class {label!r}: {error}"
                ) from error
            usual = (moments.means[k] - centre) / units
            means.append(centre + units * getattr(fitted, "location_", usual))
            roots.append(_root(fitted, centre / units) * units * np.sqrt(divisor))
        roots = roots if moments.per_class else [np.concatenate(roots)]
        return replace(
            moments,
            origin=means[0],
            offsets=np.subtract(means, means[0]),
            roots=roots,
            members=None,
        )


def _units_for(estimator: Any, deviations: Array) -> Array | float:
    """Return the units in which an estimator gets its columns.

    The minimum covariance determinant does not depend on them, but scikit-learn's
    tolerances for it do. To estimators that shrink, the user's units have a meaning.
    """
    if not isinstance(estimator, MinCovDet):
        return 1.0
    typical = typical_deviations(deviations)
    return np.where(typical > 0, typical, 1.0)


def _root(fitted: Any, centre: Array) -> Array:
    """Return R with R.T @ R = covariance_, less what rounding has left in it."""
    if not hasattr(fitted, "covariance_"):
        raise ValueError(f"{type(fitted).__name__} does not have a covariance_.")
    C = np.atleast_2d(np.asarray(fitted.covariance_, np.float64))
    noise = np.maximum(1e-7 * np.sqrt(C.diagonal()), 4 * EPS * np.abs(centre))
    return factor_gram(C.copy(), lambda T: _definite(T.T @ C @ T), noise).R


def _definite(gram: Array) -> Array:
    np.fill_diagonal(gram, gram.diagonal().clip(0))
    return gram
