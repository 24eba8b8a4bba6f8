"""Fisher's axes: the directions of greatest between-class to within-class scatter."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_ndtr

from .._numerics.arrays import Array
from .._numerics.moments import ClassMeans
from .._numerics.sparse_moments import SparseMoments
from .._numerics.triangle import factor
from . import iterative
from .frames import Frame, frame_of, inverse_lengths, rarity_if_wide
from .regularisation import (
    diagonal_target,
    freedom_of,
    lacks_rows,
    least_error_shrinkage,
    oracle_shrinkage,
    sharp_directions,
    spreads_within,
)


@dataclass(frozen=True)
class Axes:
    """Directions along which the regularised within-class scatter is the identity."""

    directions: Array  # (d, k), by decreasing separation
    centres: Array  # (c, k): the class means along them, from the overall mean
    separations: Array  # (k,): the variance of the centres under the priors
    shrinkage: float
    target: Array  # the diagonal shrunk toward
    converged: bool


def fisher_axes(
    moments: ClassMeans, priors: Array, shrinkage: float | str | None
) -> Axes:
    """Find the axes, with S_w replaced by (1 - shrinkage) S_w + shrinkage diag(S_w).

    None means no shrinkage, unless S_w is singular for want of rows; then "auto".
    """
    target = diagonal_target(moments)
    if shrinkage in (None, "auto"):
        target = target * rarity_if_wide(moments)
    scale, converged = inverse_lengths(moments, target), True
    if isinstance(moments, SparseMoments) and (
        (amount := _amount_to_iterate_with(moments, scale, shrinkage)) is not None
    ):
        ridge = amount / (1 - amount) if amount < 1 else np.inf
        frame, converged = iterative.solution_frame(moments, scale, ridge)
        W = _whitener(frame, moments.counts, amount)[0]
    else:
        frame, W, amount = _whiten(moments, scale, shrinkage)

    centres = frame.gaps @ W
    between = (centres - priors @ centres) * np.sqrt(priors)[:, None]
    _, lengths, turn = np.linalg.svd(between, full_matrices=False)
    if not priors[moments.counts > 0].all():
        # A class without prior has no say in the axes, but must still be placed.
        turn = np.linalg.qr(np.concatenate([turn, centres]).T)[0].T
        lengths = np.linalg.norm(between @ turn.T, axis=0)
    centres = centres @ turn.T
    first, last = np.flatnonzero(moments.counts)[[0, -1]]
    signs = np.where(centres[last] < centres[first], -1.0, 1.0)
    directions = frame.lift(W @ (turn.T * signs))
    return Axes(directions, centres * signs, lengths**2, amount, target, converged)


def _whiten(
    moments: ClassMeans, scale: Array, shrinkage: Any
) -> tuple[Frame, Array, float]:
    """Return a frame, the whitener in it, and the shrinkage used."""
    frame = frame_of(moments, scale)
    # Rows that span more directions than their deviations can are certainly too few.
    too_few = frame.basis and frame.noise.size > _most_rank(moments)
    if shrinkage is None and too_few and lacks_rows(moments, _most_rank(moments)):
        shrinkage = "auto"
    if shrinkage != "auto":
        amount = float(shrinkage or 0)
        W, rank = _whitener(frame, moments.counts, amount)
        if shrinkage is not None or rank == W.shape[1] or not lacks_rows(moments, rank):
            return frame, W, amount
    amount = least_error_shrinkage(moments, frame)
    return frame, _whitener(frame, moments.counts, amount)[0], amount


def _most_rank(moments: ClassMeans) -> int:
    return int(moments.sizes.sum() - np.count_nonzero(moments.counts))


def _amount_to_iterate_with(
    moments: SparseMoments, scale: Array, shrinkage: Any
) -> float | None:
    """Return the shrinkage for sparse rows, or None if they are better factored."""
    if not iterative.is_large(moments, scale):
        return None
    if shrinkage is None and not lacks_rows(moments, _most_rank(moments)):
        return 0.0
    if shrinkage not in (None, "auto"):
        return float(shrinkage)
    if iterative.is_factorable(moments, scale):
        return None
    p = int(spreads_within(moments).sum())
    unevenness = iterative.summed_squares(moments, scale) - p
    return oracle_shrinkage(unevenness, p, freedom_of(moments))


def _whitener(frame: Frame, counts: Array, shrinkage: float) -> tuple[Array, int]:
    """Return W with W.T @ S_w @ W = I, and the rank of S_w.

    Directions in which nothing varies are left out. Those in which only the class
    means vary come last, as if the classes were very narrow there.
    """
    within = frame.within * np.sqrt(1 - shrinkage) if shrinkage else frame.within
    triangle = factor(within, frame.noise, shrinkage)
    null = triangle.null_space()
    W = triangle.inverse()
    if null.size:
        sharp, widths = sharp_directions(frame, null, counts)
        W = np.hstack([W - null @ (null.T @ W), sharp / widths])
    return W, triangle.rank


def least_error_cut(distance: float, variances: Array, priors: Array) -> float:
    """Return the best single cut between Gaussians at 0 and at `distance` > 0."""
    deviations = np.sqrt(variances)
    # The densities cross where a t^2 + b t + c = 0.
    a = 1 / variances[0] - 1 / variances[1]
    b = 2 * distance / variances[1]
    c = 2 * np.log(priors[1] * deviations[0] / (priors[0] * deviations[1]))
    c -= distance**2 / variances[1]
    # Beyond 40 deviations a tail is zero in float64, so these always choose one class.
    cuts = [-40 * deviations.max(), distance + 40 * deviations.max()]
    if b * b > 4 * a * c:
        cuts.insert(0, -2 * c / (b + np.sqrt(b * b - 4 * a * c)))
    errors = np.logaddexp(
        np.log(priors[0]) + log_ndtr(-np.array(cuts) / deviations[0]),
        np.log(priors[1]) + log_ndtr((np.array(cuts) - distance) / deviations[1]),
    )
    return float(cuts[errors.argmin()])
