"""Solving streams that release 0.1.0 pickled before their first use.

Such a pickle holds moments and settings, but no solution. It must predict as it would
have, so these are that release's automatic amounts. The next batch replaces them.
"""

import numpy as np
from scipy.special import log_ndtr

from .._utils.arrays import Array
from .._utils.interruptible import eigh
from . import conjugate_gradients
from .automatic_ridge import Regularisation
from .covariances import Covariances, RegularisedGaussians
from .moments import ClassMeans
from .pivoted_cholesky import factor_rows
from .shrinkage import (
    degrees_of_freedom,
    diagonal_target,
    lacks_rows,
    oracle_shrinkage,
    rarity,
    rarity_if_wide,
    ridge_of,
    varies_within_classes,
)
from .spectrum import within_norm
from .subspace import Subspace, inverse_lengths, subspace_of


def fisher_regularisation(moments: ClassMeans, automatic: bool) -> Regularisation:
    """Return the ridge for `shrinkage="auto"`, or else for None."""
    target = diagonal_target(moments) * rarity_if_wide(moments)
    scale = inverse_lengths(moments, target)
    most = int(moments.sizes.sum() - np.count_nonzero(moments.counts))
    if conjugate_gradients.is_worth_iterating(moments, scale):
        if not (automatic or lacks_rows(moments, most)):
            return Regularisation(target, 0.0)
        if not conjugate_gradients.is_factorable(moments, scale):
            p = int(varies_within_classes(moments).sum())
            norm = within_norm(moments, scale)
            return Regularisation(
                target,
                ridge_of(oracle_shrinkage(norm - p, p, degrees_of_freedom(moments))),
            )
    subspace = subspace_of(moments, scale)
    rank = factor_rows(subspace.within, subspace.noise).rank
    singular = rank < subspace.total(moments.counts).rank
    ridge = 0.0
    if automatic or (singular and lacks_rows(moments, rank)):
        ridge = ridge_of(_least_error_shrinkage(moments, subspace))
    return Regularisation(target, ridge, subspace=subspace)


def _least_error_shrinkage(moments: ClassMeans, subspace: Subspace) -> float:
    """Return the shrinkage under which the linear rule is expected to err least.

    The oracle amount gives the best covariance, but where a few strong factors dominate
    it is too small for the best rule. So larger ones are compared, by the error between
    each pair of Gaussian classes, corrected for overfitting as in Zollanvari and
    Dougherty (2015).
    """
    p, dof = int(varies_within_classes(moments).sum()), degrees_of_freedom(moments)
    values, vectors = eigh(subspace.within.T @ subspace.within)
    values = np.maximum(values, 0)
    least = oracle_shrinkage(values @ values - p, p, dof)
    seen = moments.counts > 0
    if least == 1 or seen.sum() < 2:
        return least
    n_observations = moments.n_observations[seen]
    # In these units, `values` are the eigenvalues of the covariance.
    means = (
        subspace.centred_means[seen]
        @ vectors
        * np.sqrt(moments.total * dof / n_observations.sum())
    )
    a, b = np.triu_indices(n_observations.size, 1)

    def pairwise(metric: Array) -> Array:
        products = (means * metric) @ means.T
        return products[a, a] + products[b, b] - 2 * products[a, b]

    def log_error(ridge: float) -> float:
        inverse = 1 / (values + ridge)
        spare = 1 - values @ inverse / dof
        if spare <= 0:
            return np.inf
        optimism = (values @ inverse / spare) * (
            1 / n_observations[a] + 1 / n_observations[b]
        )
        variances = np.maximum(pairwise(values * inverse**2), 1e-100) / spare**2
        margins = (pairwise(inverse) - optimism) / (2 * np.sqrt(variances))
        errors = log_ndtr(-margins) + np.log(n_observations[a] + n_observations[b])
        return float(np.logaddexp.reduce(errors))

    start = least / (1 - least)
    ridges = np.geomspace(start, max(start, 10 * values[-1]), 16)
    best = min(ridges.tolist(), key=log_error)
    return best / (1 + best)


def quadratic_gaussians(
    moments: ClassMeans, pooling: float | None, shrinkage: float | None, unbiased: bool
) -> RegularisedGaussians | None:
    """Fit the classes, with an amount of None chosen only if 0 will not do."""
    target = diagonal_target(moments) * (rarity(moments) if shrinkage is None else 1)
    subspace = subspace_of(moments, inverse_lengths(moments, target), True)
    classes, sizes = Covariances(moments, subspace, unbiased), moments.n_observations
    poolings, p = np.full(sizes.size, float(pooling or 0)), classes.p
    if not shrinkage and (fit := classes.unshrunk(poolings)):
        return fit
    scarce = lacks_rows(moments, classes.pooled_cholesky.rank)
    if pooling is None and not shrinkage:
        poolings = 1 - (sizes / (sizes + p)) ** (2 if scarce else 1)
    if shrinkage == 0:
        return classes.unshrunk(poolings) if pooling is None else None
    if shrinkage is None and scarce:
        shrinkage = _least_error_shrinkage(moments, subspace)
    amounts = np.full(sizes.size, float(shrinkage or 1))
    for k in classes.seen if shrinkage is None else []:
        gram = classes.blend(k, poolings[k])
        norm = float(np.vdot(gram, gram)) / ((gram.trace() / p) ** 2 or 1)
        amounts[k] = oracle_shrinkage(norm - p, p, sizes[k] + p)
    return classes.shrunk(poolings, amounts)
