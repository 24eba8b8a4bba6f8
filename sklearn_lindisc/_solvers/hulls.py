"""Checking a claim that the convex hulls of two classes meet."""

import numpy as np

from .._numerics.arrays import Array, Rows, centre

# Two mixtures coincide if they differ by this share of the spread of the mixed rows,
# in every column. The solvers' own rounding errors reach a hundredth of it.
TOUCHING = 1e-10


def common_point(X: Rows, signs: Array, weights: Array) -> Array | None:
    """Scale the weights to a mixture of each class; return it if the two coincide."""
    support = np.flatnonzero(weights)
    signs, weights = signs[support], weights[support]
    side = (signs > 0).astype(np.intp)
    totals = np.bincount(side, weights, 2)
    if not totals.all():
        return None
    mixture = weights / totals[side]
    local = centre(X[support], mixture)
    gap = np.abs((signs * mixture) @ local.X)
    if (gap > TOUCHING * np.sqrt(local.variance)).any():
        return None
    return np.bincount(support, mixture, X.shape[0])
