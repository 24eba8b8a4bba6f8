"""Shrinking the within-class scatter toward its diagonal, and by how much."""

import numpy as np

from .._utils.arrays import Array
from .moments import ClassMeans
from .subspace import Subspace, varying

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


def ridge_of(shrinkage: float) -> float:
    """Return the ridge that is this blend toward the target, but for a factor."""
    return shrinkage / (1 - shrinkage) if shrinkage < 1 else np.inf


def shrinkage_of(ridge: float) -> float:
    """Invert `ridge_of`."""
    return ridge / (1 + ridge) if np.isfinite(ridge) else 1.0


def rarity(moments: ClassMeans, ordinary: float = 0.0) -> Array:
    """Return a factor for each variance, larger for features that seldom vary.

    At unit variance, the few values of a rare word are huge, and would drown the other
    features. The factor is the squared range over the variance, plus an `ordinary`
    amount below which features are treated alike. It is blind to units.
    """
    factors = np.ones(moments.origin.size)
    if (ratios := range_ratios(moments)) is not None:
        ratios += ordinary
        # Scaled so that variances divided by them keep their sum.
        factors[varying(moments)] = ratios * np.mean(1 / ratios)
    return factors


def range_ratios(moments: ClassMeans) -> Array | None:
    """Return the squared range over the variance of each feature that varies."""
    varies = varying(moments)
    if not varies.any() or (extremes := moments.column_extremes()) is None:
        return None
    deviations = np.sqrt(moments.total_squares[varies]) / np.sqrt(moments.total)
    return (np.ptp(extremes, axis=0)[varies] / deviations) ** 2


def category_steps(moments: ClassMeans) -> Array:
    """Return the range of each feature that takes just two values, and 0 for others."""
    if (extremes := moments.column_extremes()) is None:
        return np.zeros(moments.origin.size)
    below, above = np.abs(extremes - moments.mean)
    # This product is at least the variance, and equal to it only for two values.
    return (below + above) * (
        below * above < 1.001 * moments.total_squares / moments.total
    )


def rarity_if_wide(moments: ClassMeans) -> Array | float:
    """Return `rarity` if the rows are no more than the features that vary, else 1."""
    return (
        rarity(moments)
        if moments.n_observations.sum() <= varying(moments).sum()
        else 1.0
    )


def degrees_of_freedom(moments: ClassMeans) -> float:
    """Return the degrees of freedom of the within-class scatter."""
    return float(moments.n_observations.sum() - np.count_nonzero(moments.counts))


def lacks_rows(moments: ClassMeans, rank: int) -> bool:
    """Tell whether a within-class scatter of this rank is singular for want of rows."""
    p = int(varies_within_classes(moments).sum())
    # A very low rank means that the rows are few, however often they are repeated.
    return degrees_of_freedom(moments) < p or 2 * rank < p
