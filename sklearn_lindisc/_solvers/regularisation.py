"""What the Gaussian methods do about a singular within-class scatter."""

import numpy as np
from scipy.special import log_ndtr

from .._numerics.arrays import Array
from .._numerics.moments import ClassMeans
from .._numerics.waiting import eigh
from .frames import Frame

# A direction that has no within-class spread is given this share of its between-class
# spread: enough to overrule the others, and leave them ten digits.
_SHARP = 1e-3


def spreads_within(moments: ClassMeans) -> Array:
    """Mark the features that vary within some class."""
    return np.sqrt(moments.within_squares) > moments.noise


def diagonal_target(moments: ClassMeans) -> Array:
    """Return the diagonal scatter to shrink toward, which has no zero but constants.

    A feature that varies only between classes gets one row's share of that scatter.
    """
    one_row = moments.total_squares / moments.evidence.sum()
    return np.where(spreads_within(moments), moments.within_squares, one_row)


def oracle_shrinkage(unevenness: float, p: int, freedom: float) -> float:
    """Return the oracle-approximating shrinkage of Chen et al. (2010).

    The covariance has trace p, and `unevenness` is its squared distance from the
    identity: for correlations, the sum of their squares.
    """
    sampling = (unevenness + p + p * p) / (freedom + 1)
    return sampling / unevenness if unevenness > sampling else 1.0


def least_error_shrinkage(moments: ClassMeans, frame: Frame) -> float:
    """Return the shrinkage under which the linear rule is expected to err least.

    The oracle amount gives the best covariance, but where a few strong factors dominate
    it is too small for the best rule. So larger ones are compared, by the error between
    each pair of Gaussian classes, corrected for overfitting as random-matrix theory
    prescribes.
    """
    p, freedom = int(spreads_within(moments).sum()), freedom_of(moments)
    values, vectors = eigh(frame.within.T @ frame.within)
    values = np.maximum(values, 0)
    least = oracle_shrinkage(values @ values - p, p, freedom)
    seen = moments.counts > 0
    if least == 1 or seen.sum() < 2:
        return least
    evidence = moments.evidence[seen]
    # In these units, `values` are the eigenvalues of the covariance.
    means = (
        frame.gaps[seen] @ vectors * np.sqrt(moments.total * freedom / evidence.sum())
    )
    a, b = np.triu_indices(evidence.size, 1)

    def pairwise(metric: Array) -> Array:
        products = (means * metric) @ means.T
        return products[a, a] + products[b, b] - 2 * products[a, b]

    def log_error(ridge: float) -> float:
        inverse = 1 / (values + ridge)
        spare = 1 - values @ inverse / freedom
        if spare <= 0:
            return np.inf
        optimism = (values @ inverse / spare) * (1 / evidence[a] + 1 / evidence[b])
        variances = np.maximum(pairwise(values * inverse**2), 1e-100) / spare**2
        margins = (pairwise(inverse) - optimism) / (2 * np.sqrt(variances))
        errors = log_ndtr(-margins) + np.log(evidence[a] + evidence[b])
        return float(np.logaddexp.reduce(errors))

    start = least / (1 - least)
    ridges = np.geomspace(start, max(start, 10 * values[-1]), 16)
    best = min(ridges.tolist(), key=log_error)
    return best / (1 + best)


def freedom_of(moments: ClassMeans) -> float:
    """Return the degrees of freedom of the within-class scatter."""
    return float(moments.evidence.sum() - np.count_nonzero(moments.counts))


def lacks_rows(moments: ClassMeans, rank: int) -> bool:
    """Tell whether a within-class scatter of this rank is singular for want of rows."""
    p = int(spreads_within(moments).sum())
    # A low rank also gives away rows that are few but repeated.
    return freedom_of(moments) < p or 2 * rank < p


def sharp_directions(frame: Frame, null: Array, counts: Array) -> tuple[Array, Array]:
    """Return the directions in which only the class means vary, and a width for each.

    `null` is the orthonormal null space of the within-class scatter. A width stands
    in for the root of that scatter, which is zero.
    """
    if not null.size:
        return null, np.empty(0)
    between = (frame.gaps * np.sqrt(counts)[:, None]) @ null
    _, lengths, turn = np.linalg.svd(between, full_matrices=False)
    real = lengths > np.linalg.norm(null * frame.noise[:, None])
    return null @ turn[real].T, _SHARP * lengths[real]
