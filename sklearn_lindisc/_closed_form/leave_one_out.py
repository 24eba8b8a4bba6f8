"""Choosing the ridge of least squares by closed-form leave-one-out (Allen, 1974)."""

from collections.abc import Callable

import numpy as np

from .._utils.arrays import Array, Rows, shift
from .._utils.column_statistics import needs_centring
from .._utils.row_hashes import chance_share, hash_rows
from .._utils.threads import TILE, map_threads, tiles
from .automatic_ridge import Regularisation
from .moments import ClassMeans
from .ridge import RidgeSolution, solve_ridge
from .subspace import check_underflow, subspace_of, varying

# A leverage this close to 1 is 1, but for rounding in the smallest singular values.
_ALONE = 1e-7


def ridge_by_leave_one_out(
    moments: ClassMeans,
    targets: Array,
    X: Rows,
    codes: Array,
    weights: Array,
) -> tuple[RidgeSolution, Array, Array]:
    """Return the best fit, a grid of alphas, and the mean squared error of each."""
    check_underflow(moments)
    left_out = _left_out_weights(X, codes, weights)
    subspace = subspace_of(moments, varying(moments).astype(np.float64))
    centred = targets - moments.counts @ targets / moments.total
    if subspace.noise.size:
        lengths, rotation = subspace.total(moments.counts).principal_axes()
        alphas = _alpha_grid(lengths[-1] ** 2, lengths[0] ** 2)
    else:
        lengths, rotation, alphas = np.empty(0), np.empty((0, 0)), np.zeros(1)
    # Column 0 is the unpenalised fit, and the others are each penalty's change to it.
    # In that form, a row of leverage 1 gives an exact zero and not rounding error.
    values = lengths[:, None] ** 2
    inverses = np.hstack([1 / values, alphas / (values + alphas) / values])
    cross_products = (subspace.centred_means @ rotation.T).T @ (
        moments.counts[:, None] * centred
    )
    shape = (centred.shape[1], 1 + alphas.size)
    solutions = (cross_products[:, :, None] * inverses[:, None]).reshape(
        -1, shape[0] * shape[1]
    )
    kept = np.flatnonzero(weights)
    if subspace.basis and subspace.heights == [kept.size] and len(codes) <= X.shape[1]:
        # With so few rows the root is the centred rows, whose coordinates are known.
        known = (
            subspace.within / np.sqrt(weights[kept, None])
            + subspace.centred_means[codes[kept]]
        )

        def coordinates(tile: slice) -> Array:
            return known[tile] @ rotation.T
    else:
        project = _projection(
            moments, subspace.to_features(rotation.T), isinstance(X, np.ndarray)
        )

        def coordinates(tile: slice) -> Array:
            return project(X[kept[tile]])

    def errors(tile: slice) -> Array:
        U, rows = coordinates(tile), kept[tile]
        fitted = (U @ solutions).reshape(-1, *shape)
        leverages = left_out[rows, None] * (np.square(U, out=U) @ inverses)
        missed = centred[codes[rows]] - fitted[:, :, 0]
        free = 1 - left_out[rows] / moments.total - leverages[:, 0]
        alone = free < _ALONE
        missed[alone], free[alone] = 0, 0
        fitted += missed[:, :, None]
        squares = np.einsum("ika,ika->ia", fitted, fitted)[:, 1:]
        return weights[rows] @ (squares / (free[:, None] + leverages[:, 1:]) ** 2)

    size = max(TILE // (solutions.shape[1] + lengths.size), 256)
    total = np.sum(map_threads(errors, tiles(kept.size, size)), axis=0)
    amounts = Regularisation(np.ones(X.shape[1]), alphas[total.argmin()], 0, subspace)
    best = solve_ridge(moments, targets, amounts)
    return best, alphas, total / (moments.total * shape[0])


def _left_out_weights(X: Rows, codes: Array, weights: Array) -> Array:
    """Return the weight that leaves with each row: that of all its copies.

    Where equal rows are separate observations, only one of them leaves.
    """
    hashes = hash_rows(X)
    # An odd multiple of the class keeps equal rows of different classes apart.
    keys = hashes + codes.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    copies: Array = np.bincount(group, weights)
    # A weight counts as repeats, but a row is one observation however light it is.
    repeats = np.bincount(group, np.maximum(weights, weights > 0))
    if repeats.max() > 1:
        share = chance_share(hashes[first[copies > 0]])
        copies = copies / np.maximum(repeats, 1) ** share
    return copies[group]


def _projection(
    moments: ClassMeans, axes: Array, is_dense: bool
) -> Callable[[Rows], Array]:
    """Return the map from rows to (rows - mean) @ axes."""
    origin = moments.origin
    if not is_dense:
        variance = moments.total_squares / moments.total
        origin = origin * needs_centring(moments.mean, np.sqrt(variance))
    rest = moments.origin - origin + moments.counts @ moments.offsets / moments.total
    centre = rest @ axes
    return lambda rows: shift(rows, origin) @ axes - centre


def _alpha_grid(least: float, greatest: float) -> Array:
    """Span the scatter's eigenvalues, from where a penalty does nothing to too much."""
    decades = np.log10(greatest / least) + 4
    # The small addition keeps rounding from deciding the count when both are equal.
    count = min(int(3 * decades + 1e-6) + 1, 61)
    return np.geomspace(least / 1000, greatest * 10, count)
