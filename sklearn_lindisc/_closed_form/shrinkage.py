"""Shrinking the within-class scatter toward its diagonal, and by how much."""

import numpy as np
from scipy.special import log_ndtr

from .._utils.arrays import Array
from .._utils.interruptible import eigh
from .moments import ClassMeans
from .subspace import Subspace

# A direction that varies only between classes is treated as if it varied this much less
# within them. It then overrules the others, yet leaves them ten digits.
_RELATIVE_WIDTH = 1e-3


def varies_within_classes(moments: ClassMeans) -> Array:
    """Mark the features that vary within some class."""
    return np.sqrt(moments.within_squares) > moments.noise


def diagonal_target(moments: ClassMeans) -> Array:
    """Return the diagonal scatter to shrink toward, which has no zero but constants.

    A feature that varies only between classes gets one row's share of that scatter.
    """
    one_row = moments.total_squares / moments.n_observations.sum()
    return np.where(varies_within_classes(moments), moments.within_squares, one_row)


def oracle_shrinkage(distance_from_identity: float, p: int, dof: float) -> float:
    """Return the oracle-approximating shrinkage of Chen et al. (2010).

    The covariance has trace p, and `distance_from_identity` is squared: for
    correlations, the sum of their squares.
    """
    sampling = (distance_from_identity + p + p * p) / (dof + 1)
    return (
        sampling / distance_from_identity if distance_from_identity > sampling else 1.0
    )


def least_error_shrinkage(moments: ClassMeans, subspace: Subspace) -> float:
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


def degrees_of_freedom(moments: ClassMeans) -> float:
    """Return the degrees of freedom of the within-class scatter."""
    return float(moments.n_observations.sum() - np.count_nonzero(moments.counts))


def lacks_rows(moments: ClassMeans, rank: int) -> bool:
    """Tell whether a within-class scatter of this rank is singular for want of rows."""
    p = int(varies_within_classes(moments).sum())
    # A very low rank means that the rows are few, however often they are repeated.
    return degrees_of_freedom(moments) < p or 2 * rank < p


def separating_directions(
    subspace: Subspace, null: Array, counts: Array
) -> tuple[Array, Array]:
    """Return the directions in which only the class means vary, and a width for each.

    `null` is the orthonormal null space of the within-class scatter. A width stands
    in for the root of that scatter, which is zero.
    """
    if not null.size:
        return null, np.empty(0)
    between = (subspace.centred_means * np.sqrt(counts)[:, None]) @ null
    _, lengths, rotation = np.linalg.svd(between, full_matrices=False)
    real = lengths > np.linalg.norm(null * subspace.noise[:, None])
    return null @ rotation[real].T, _RELATIVE_WIDTH * lengths[real]
