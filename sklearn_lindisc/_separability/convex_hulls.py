"""Whether the convex hulls of two classes meet."""

import numpy as np
from scipy.optimize import nnls

from .._utils.arrays import Array, Rows
from .._utils.scaling import rescale

# Two mixtures coincide if they differ by this share of the spread of the mixed rows,
# in every column. The solvers' own rounding errors reach a hundredth of it.
TOUCHING = 1e-10


def common_point(
    X: Rows, signs: Array, weights: Array, tol: float = TOUCHING
) -> Array | None:
    """Scale the weights to a mixture of each class; return it if the two coincide."""
    support = np.flatnonzero(weights)
    signs, weights = signs[support], weights[support]
    side = (signs > 0).astype(np.intp)
    totals = np.bincount(side, weights, 2)
    if not totals.all():
        return None
    mixture = weights / totals[side]
    if np.abs((signs * mixture) @ rescale(X[support], mixture)[0]).max() > tol:
        return None
    return np.bincount(support, mixture, X.shape[0])


def nearest_points(X: Array, signs: Array) -> tuple[str, Array]:
    """Return a verdict as Ho-Kashyap's, and the plane of widest margin if there is one.

    The shortest mixture of the rows z = s (x, 1) is zero, or else is that plane. For a
    few hundred rows, non-negative least squares finds it in one quick call.
    """
    mean = X.mean(axis=0)
    A = np.vstack([(X - mean).T * signs, signs, np.ones(signs.size)])
    try:
        weights = nnls(A, np.append(np.zeros(len(A) - 1), 1.0))[0]
    except RuntimeError:  # rounding has made it cycle
        weights = np.zeros(signs.size)
    plane = A[:-1] @ weights
    plane[-1] -= plane[:-1] @ mean
    # What is left of a zero after rounding must not count as support.
    if common_point(X, signs, weights * (weights > 1e-13)) is not None:
        return "overlapping", plane
    separates = (signs * (X @ plane[:-1] + plane[-1])).min() > 0
    return "separable" if separates else "undecided", plane
