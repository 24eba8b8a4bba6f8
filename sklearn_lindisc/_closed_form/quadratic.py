"""How the quadratic discriminant regularises its covariances, unless it is told."""

from typing import Any

import numpy as np

from .._utils.arrays import Array
from .._utils.size_limit import check_size
from .covariance_likelihood import SHRINKAGES, most_likely_amounts
from .covariances import Covariances, RegularisedGaussians
from .distinct_rows import PLENTY
from .feature_pooling import Removal, measure_tails, pool_features
from .moments import ClassMeans
from .rounding import independent_columns
from .shrinkage import diagonal_target
from .subspace import inverse_lengths, subspace_of, varying


def fit_gaussians(
    moments: ClassMeans, pooling: Any, shrinkage: Any, unbiased: bool
) -> tuple[RegularisedGaussians | None, Array, Removal | None]:
    """Fit the classes; the fit is None if the given amounts leave one singular.

    Also return how far each feature was pooled on its own account, and how.
    """
    kept, is_default = varying(moments), pooling is shrinkage is None
    _check_covariances(moments, int(kept.sum()))
    if is_default or "auto" in (pooling, shrinkage):
        moments, kept = independent_columns(moments)
    tails = measure_tails(moments, kept)
    # The quadratic terms are about p**2 / 2 numbers a class, and need a few rows each.
    p, sizes = int(kept.sum()), moments.sample_sizes[moments.counts > 0]
    if is_default and (
        tails.pooling.max() > 0.5 or sizes.min() < max(PLENTY * p, 2 * p * p)
    ):
        pooling = shrinkage = "auto"
    target = diagonal_target(moments)
    if shrinkage in (None, "auto"):
        target = target * tails.widening
    subspace = subspace_of(moments, inverse_lengths(moments, target) * kept, True)
    classes = Covariances(moments, subspace, unbiased)
    # In the span of a few rows, features cannot be treated one by one. Copies of
    # such rows need no span, but must give the same model as weights do.
    is_wide = bool(subspace.basis) or moments.n_distinct < p
    by_feature = tails.pooling * (pooling == "auto" and not is_wide)
    removal = None
    if by_feature.any():
        subspace, common, removal = pool_features(classes, by_feature)
        classes = Covariances(moments, subspace, unbiased, common)
    fit = None
    if "auto" not in (pooling, shrinkage):  # None means 0, if that will do
        fit = _fit_with(classes, pooling or 0, shrinkage or 0)
    given = [None if amount == "auto" else amount for amount in (pooling, shrinkage)]
    if fit is None and None in given:
        poolings, amount = most_likely_amounts(
            classes, given[0], given[1], tails.lowest
        )
        fit = _fit_with(classes, poolings, amount)
        if fit is None and given[1] is None:
            fit = _fit_with(classes, poolings, SHRINKAGES[1])
    return fit, by_feature, removal


def _fit_with(classes: Covariances, pooling: Any, shrinkage: float) -> Any:
    ones = np.ones(classes.gains.size)
    if shrinkage:
        return classes.shrunk(pooling * ones, shrinkage * ones)
    return classes.unshrunk(pooling * ones)


def _check_covariances(moments: ClassMeans, d: int) -> None:
    c, r = moments.counts.size, min(d, int(moments.sizes.sum()))
    check_size(
        max(c * r, d) * r,
        f"The covariances of {c} classes in {d} features",
        "Use FisherDiscriminant, or reduce the features first.",
    )
