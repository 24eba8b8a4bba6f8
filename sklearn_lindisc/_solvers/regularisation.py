"""What the Gaussian methods do about a singular within-class scatter."""

import numpy as np

from .._numerics.arrays import Array
from .._numerics.moments import ClassMeans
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


def oracle_shrinkage(off_diagonal: float, p: int, freedom: float) -> float:
    """Return the oracle-approximating shrinkage of Chen et al. for p x p correlations.

    `off_diagonal` is the sum of the squared correlations between different features.
    """
    sampling = (off_diagonal + p + p * p) / (freedom + 1)
    return sampling / off_diagonal if off_diagonal > sampling else 1.0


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
