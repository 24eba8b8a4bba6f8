"""Least squares with an intercept, for targets that depend only on the class."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import Array, Rows, shift
from .._numerics.moments import ClassMeans
from .._numerics.sparse_moments import SparseMoments
from .._numerics.threads import TILE, spread, tiles
from . import iterative
from .frames import (
    Frame,
    check_underflow,
    frame_of,
    inverse_lengths,
    rarity_if_wide,
    varying,
)

# A leverage this close to 1 is 1, but for rounding in the smallest singular values.
_ALONE = 1e-7


@dataclass(frozen=True)
class Regression:
    coef: Array  # (n_functions, d)
    intercept: Array
    alpha: float
    converged: bool


def solve_ridge(moments: ClassMeans, targets: Array, alpha: float) -> Regression:
    """Minimise the weighted sum of |targets[class] - coef x - b|^2, + alpha |coef|^2.

    Of equally good solutions at alpha = 0, take the shortest on rescaled features.
    """
    if alpha:
        scale = np.ones(moments.origin.size)
    else:
        squares = moments.total_squares * rarity_if_wide(moments)
        scale = inverse_lengths(moments, squares)
    if isinstance(moments, SparseMoments) and (
        alpha or iterative.is_large(moments, scale)
    ):
        span = iterative.solution_span(moments, scale, alpha)
        if span.converged or not iterative.is_factorable(moments, scale):
            steps = targets[span.classes] - targets[span.omitted]
            weights = span.columns @ (moments.counts[span.classes, None] * steps)
            coef = weights if alpha else weights * scale[:, None]
            return _regression(coef.T, moments, targets, alpha, span.converged)
    frame = frame_of(moments, scale * varying(moments))
    return _solve_in(frame, moments, targets, alpha)


def _regression(
    coef: Array, moments: ClassMeans, targets: Array, alpha: float, converged: bool
) -> Regression:
    level = moments.counts @ targets / moments.total
    return Regression(coef, level - coef @ moments.mean, alpha, converged)


def _solve_in(
    frame: Frame, moments: ClassMeans, targets: Array, alpha: float
) -> Regression:
    level = moments.counts @ targets / moments.total
    weights = frame.gaps.T @ (moments.counts[:, None] * (targets - level))
    coef = frame.lift(frame.total(moments.counts, alpha).solve(weights)).T
    return _regression(coef, moments, targets, alpha, True)


def leave_one_out(
    moments: ClassMeans,
    targets: Array,
    X: Rows,
    codes: Array,
    weights: Array,
    left_out: Array,
) -> tuple[Regression, Array, Array]:
    """Return the best fit, a grid of alphas, and the mean squared error of each.

    Each row's error is that of the fit in which its weight is less by `left_out`.
    """
    check_underflow(moments)
    frame = frame_of(moments, varying(moments).astype(np.float64))
    centred = targets - moments.counts @ targets / moments.total
    if frame.noise.size:
        lengths, turn = frame.total(moments.counts).principal_axes()
        alphas = _grid(lengths[-1] ** 2, lengths[0] ** 2)
    else:
        lengths, turn, alphas = np.empty(0), np.empty((0, 0)), np.zeros(1)
    # Residuals and leverages are those without a penalty, in the first column, less
    # what each penalty takes away. A row that only fits itself then cancels exactly.
    values = lengths[:, None] ** 2
    inverses = np.hstack([1 / values, alphas / (values + alphas) / values])
    pull = (frame.gaps @ turn.T).T @ (moments.counts[:, None] * centred)
    shape = (centred.shape[1], 1 + alphas.size)
    solutions = (pull[:, :, None] * inverses[:, None]).reshape(-1, shape[0] * shape[1])
    kept = np.flatnonzero(weights)
    if frame.basis and frame.heights == [kept.size] and len(codes) <= X.shape[1]:
        # So few rows are their own root, and their coordinates are known already.
        known = frame.within / np.sqrt(weights[kept, None]) + frame.gaps[codes[kept]]

        def coordinates(tile: slice) -> Array:
            return known[tile] @ turn.T
    else:
        project = _projection(moments, frame.lift(turn.T), isinstance(X, np.ndarray))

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
    total = np.sum(spread(errors, tiles(kept.size, size)), axis=0)
    best = _solve_in(frame, moments, targets, float(alphas[total.argmin()]))
    return best, alphas, total / (moments.total * shape[0])


def _projection(
    moments: ClassMeans, axes: Array, is_dense: bool
) -> Callable[[Rows], Array]:
    """Return the map from rows to (rows - mean) @ axes."""
    origin = moments.origin
    if not is_dense:
        # Sparse rows move only in the columns whose mean outweighs their spread.
        origin = origin * (moments.mean**2 * moments.total > moments.total_squares)
    rest = moments.origin - origin + moments.counts @ moments.offsets / moments.total
    centre = rest @ axes
    return lambda rows: shift(rows, origin) @ axes - centre


def _grid(least: float, greatest: float) -> Array:
    """Span the scatter's eigenvalues, from where a penalty does nothing to too much."""
    decades = np.log10(greatest / least) + 4
    # The small addition keeps rounding from deciding the count when both are equal.
    count = min(int(3 * decades + 1e-6) + 1, 61)
    return np.geomspace(least / 1000, greatest * 10, count)
