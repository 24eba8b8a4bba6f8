"""Choosing pooling and shrinkage by the likelihood of left-out rows.

This is the criterion of Hoffbeck and Landgrebe (1996). Every row of a class is given
that class's mean leverage, so that it needs only the moments.
"""

import functools

import numpy as np
from scipy.linalg import lapack

from .._utils.arrays import Array
from .._utils.threads import map_threads
from .covariances import Covariances

_POOLINGS = (0.0, 0.1, 0.25, 0.5, 0.75, 0.9, 1.0)
SHRINKAGES = (0.0, 1e-6, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 0.95)
_GRIDS = _POOLINGS, SHRINKAGES
# This share of new rows is taken to vary as the pooled classes do. Otherwise a feature
# that happens to be constant in a class would make no regularisation look best.
_STRAYS = 0.02
# The cost of such a row is bounded, so that a large class may still be very narrow.
_FARTHEST = 300
# The amounts are common to all classes, so a few of them are enough to judge by.
_MOST_JUDGED = 4


def most_likely_amounts(
    classes: Covariances,
    pooling: float | None,
    shrinkage: float | None,
    lowest: tuple[float, float],
) -> tuple[Array, float]:
    """Return each class's pooling, and the shrinkage. None means choose."""
    poolings, shrinkages = (
        sorted({max(x, low) for x in grid}) if given is None else [float(given)]
        for given, grid, low in zip((pooling, shrinkage), _GRIDS, lowest, strict=True)
    )
    sizes = np.maximum(classes.moments.sample_sizes, 1)
    # A class of one or two rows has no shape of its own, whatever suits the others.
    least = np.minimum(2 / sizes, 1) ** 2 * (pooling is None)
    judged = _representative_classes(classes)

    @functools.cache
    def cost(i: int, j: int) -> float:
        def of_class(k: int) -> float:
            return _log_loss(classes, k, max(poolings[i], least[k]), shrinkages[j])

        return sum(map_threads(of_class, judged, threaded=classes.threaded))

    # Walk downhill from the middle of the grid, along one amount at a time.
    at = len(poolings) // 2, len(shrinkages) // 2
    while classes.pooled.size:
        before = at
        for di, dj in (0, 1), (0, -1), (1, 0), (-1, 0):
            while (
                0 <= (i := at[0] + di) < len(poolings)
                and 0 <= (j := at[1] + dj) < len(shrinkages)
                # The margin keeps rounding from deciding between equal costs.
                and cost(i, j) < cost(*at) - 1e-9
            ):
                at = i, j
        if at == before:
            break
    return np.maximum(poolings[at[0]], least), shrinkages[at[1]]


def _representative_classes(classes: Covariances) -> list[int]:
    """Return a few classes, drawn evenly by weight whatever their names."""
    counts = classes.moments.counts
    order = np.lexsort(([gram.trace() for gram in classes.grams], counts))
    marks = (np.arange(_MOST_JUDGED) + 0.499) / _MOST_JUDGED * counts.sum()
    if len(classes.seen) <= _MOST_JUDGED:
        return classes.seen
    return np.unique(order[counts[order].cumsum().searchsorted(marks)]).tolist()


def _log_loss(classes: Covariances, k: int, pooling: float, shrinkage: float) -> float:
    """Return a class's part in the mean of -2 log density, less a constant."""
    sizes, p, r = classes.moments.sample_sizes, classes.p, len(classes.pooled)
    n, shrinkage = max(sizes[k], 1), max(shrinkage, 1e-12)
    covariance = classes.blend(k, pooling)
    ridge = shrinkage * max(covariance.trace() / p, 1e-6)
    covariance *= 1 - shrinkage
    covariance.flat[:: r + 1] += ridge
    lower, failed = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
    if failed:
        return np.inf
    log_determinant = 2 * np.log(lower.diagonal()).sum() + max(p - r, 0) * np.log(ridge)
    # Only one triangle of the inverse is formed, so all but its diagonal counts twice.
    inverse = lapack.dpotri(lower, lower=True, overwrite_c=True)[0].T
    inverse.flat[:: r + 1] /= 2
    own = 2 * np.vdot(inverse, classes.grams[k]) * classes.gains[k] * n / max(n - 1, 1)
    strays = min(2 * np.vdot(inverse, classes.pooled), _FARTHEST + 3 * p)
    strays *= _STRAYS + 1 / n
    # One row has next to no influence on what was pooled feature by feature.
    own_part = own - 2 * np.vdot(inverse, classes.common) * n / max(n - 1, 1)
    leverage = (1 - pooling) * own_part * (1 / n - 1 / sizes.sum()) + own / sizes.sum()
    spare = max(1 - (1 - shrinkage) * leverage, 1e-9)
    share = classes.moments.counts[k] / classes.moments.total
    return float(share * (log_determinant + np.log(spare) + own / spare + strays))
