"""Whether the convex hulls of two classes meet, which is what overlap means."""

from typing import Any

import numpy as np

from .._utils.arrays import Array, Rows, dense, without_empty_columns
from .._utils.scaling import rescale
from .nonnegative import shortest_mixture

# Two mixtures coincide if, in every column, they differ by at most this share of its
# scale. The solvers' own rounding errors reach a hundredth of it.
TOUCHING = 1e-10
# Non-negative least squares takes seconds on more rows than this.
_MOST_MIXED = 1000


def hulls_touch(X: Rows, signed_weights: Array, unit: Any = 1.0) -> bool:
    """Say whether weights of opposite signs mix the two classes into one point.

    The two mixtures may differ by `TOUCHING` times a `unit`, common or of each column.
    """
    allowed = TOUCHING * unit * np.abs(signed_weights).sum() / 2
    return bool((np.abs(signed_weights @ X) <= allowed).all())


def hulls_touch_in_feature_space(squared_distance: float, variance: float) -> bool:
    """Say the same where a kernel gives only the mixtures' squared distance."""
    # The rounding error of that square is up to 1e-14, so `TOUCHING` is out of reach.
    return bool(squared_distance < 1e-12 * variance)


def common_point(
    X: Rows, signs: Array, weights: Array, scale: float = 1.0
) -> Array | None:
    """Scale the weights to a mixture of each class; return it if the two coincide.

    Distances are measured in `scale` standard deviations of the mixed rows.
    """
    support = np.flatnonzero(weights)
    signs, weights = signs[support], weights[support]
    side = (signs > 0).astype(np.intp)
    totals = np.bincount(side, weights, 2)
    if not totals.all():
        return None
    mixture = weights / totals[side]
    if not hulls_touch(rescale(X[support], mixture)[0], signs * mixture, scale):
        return None
    return np.bincount(support, mixture, X.shape[0])


def common_point_among(X: Rows, signs: Array, rows: Array) -> Array | None:
    """Search some rows directly for what `common_point` returns."""
    if not 0 < rows.size <= _MOST_MIXED:
        return None
    mapped = rescale(dense(without_empty_columns(X[rows])[0]), np.ones(rows.size))[0]
    weights = _mix_classes(mapped, signs[rows])[0]
    return common_point(X, signs, np.bincount(rows, weights, signs.size))


def _mix_classes(X: Array, signs: Array) -> tuple[Array, Array]:
    """Return the weights that mix the rows s (x, 1) nearest to zero, and the result."""
    Z = np.column_stack([X * signs[:, None], signs])
    weights = shortest_mixture(Z, np.ones(signs.size))
    # What is left of a zero after rounding must not count as support.
    return weights * (weights > 1e-13), weights @ Z


def nearest_points(X: Array, signs: Array) -> tuple[str, Array]:
    """Return a verdict as Ho-Kashyap's, and the plane of widest margin if there is one.

    The shortest mixture of the rows z = s (x, 1) is zero, or else is that plane. For a
    few hundred rows, non-negative least squares (Lawson and Hanson, 1974) finds it.
    """
    mean = X.mean(axis=0)
    weights, plane = _mix_classes(X - mean, signs)
    plane[-1] -= plane[:-1] @ mean
    if common_point(X, signs, weights) is not None:
        return "overlapping", plane
    separates = (signs * (X @ plane[:-1] + plane[-1])).min() > 0
    return "separable" if separates else "undecided", plane
