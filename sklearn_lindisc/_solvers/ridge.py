"""Least squares with an intercept, for targets that depend only on the class."""

from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import Array, Rows, shift
from .._numerics.moments import ClassMeans
from .._numerics.sparse_moments import SparseMoments
from .._numerics.threads import TILE, spread, tiles
from . import iterative
from .frames import frame_of, inverse_lengths, least_norm_inverse, varying


@dataclass(frozen=True)
class Regression:
    coef: Array  # (n_functions, d)
    intercept: Array
    converged: bool


def solve_ridge(moments: ClassMeans, targets: Array, alpha: float) -> Regression:
    """Minimise the weighted sum of |targets[class] - coef x - b|^2, + alpha |coef|^2.

    Of equally good solutions at alpha = 0, take the shortest on standardised features.
    """
    if alpha:
        scale = varying(moments).astype(np.float64)
    else:
        scale = inverse_lengths(moments, moments.total_squares)
    converged = True
    if iterative.is_large(moments, scale):
        assert isinstance(moments, SparseMoments)
        frame, converged = iterative.solution_frame(moments, scale, alpha)
    else:
        frame = frame_of(moments, scale)
    level = moments.counts @ targets / moments.total
    weights = frame.gaps.T @ (moments.counts[:, None] * (targets - level))
    triangle = frame.total(moments.counts, alpha)
    W = least_norm_inverse(triangle, triangle.null_space())
    coef = frame.lift(W @ (W.T @ weights)).T
    return Regression(coef, level - coef @ moments.mean, converged)


def leave_one_out(
    moments: ClassMeans,
    targets: Array,
    X: Rows,
    codes: Array,
    weights: Array,
    left_out: Array,
) -> tuple[Array, Array]:
    """Return a grid of alphas, and the mean squared leave-one-out error of each.

    Each row's error is that of the fit in which its weight is less by `left_out`.
    """
    frame = frame_of(moments, varying(moments).astype(np.float64))
    level = moments.counts @ targets / moments.total
    targets = targets - level
    if frame.noise.size:
        _, lengths, turn = np.linalg.svd(frame.total(moments.counts).R, False)
        alphas = _grid(lengths[-1] ** 2, lengths[0] ** 2)
    else:
        lengths, turn, alphas = np.empty(0), np.empty((0, 0)), np.zeros(1)
    axes = frame.lift(turn.T)
    inverses = 1 / (lengths[:, None] ** 2 + alphas)
    pull = (frame.gaps @ turn.T).T @ (moments.counts[:, None] * targets)
    shape = (targets.shape[1], alphas.size)
    solutions = (pull[:, :, None] * inverses[:, None]).reshape(-1, shape[0] * shape[1])
    centre = (moments.counts @ moments.offsets / moments.total) @ axes
    origin = moments.origin
    if not isinstance(X, np.ndarray):
        # Sparse rows move only in the columns whose mean outweighs their spread.
        origin = origin * (moments.mean**2 * moments.total > moments.total_squares)
        centre += (moments.origin - origin) @ axes

    def errors(rows: Array) -> Array:
        U = shift(X[rows], origin) @ axes
        U -= centre
        residuals = (U @ solutions).reshape(-1, *shape)
        residuals -= targets[codes[rows], :, None]
        U *= U
        leverage = left_out[rows, None] * (U @ inverses + 1 / moments.total)
        squares = np.einsum("ika,ika->ia", residuals, residuals)
        return weights[rows] @ (squares / (1 - leverage) ** 2)

    rows = np.flatnonzero(weights)
    size = max(TILE // (solutions.shape[1] + lengths.size), 256)
    parts = spread(errors, [rows[tile] for tile in tiles(rows.size, size)])
    return alphas, np.sum(parts, axis=0) / (moments.total * shape[0])


def _grid(least: float, greatest: float) -> Array:
    """Span the scatter's eigenvalues, from where a penalty does nothing to too much."""
    decades = np.log10(greatest / least) + 4
    # The small addition keeps rounding from deciding the count when both are equal.
    count = min(int(3 * decades + 1e-6) + 1, 61)
    return np.geomspace(least / 1000, greatest * 10, count)
