"""Fisher's axes: the directions of greatest between-class to within-class scatter."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from .._numerics.arrays import Array
from .._numerics.moments import ClassMeans
from .._numerics.sparse_moments import SparseMoments
from .._numerics.triangle import factor
from . import iterative
from .frames import Frame, frame_of, inverse_lengths, least_norm_inverse

# A direction that has no within-class spread is given this share of its between-class
# spread: enough to overrule the others, and leave them ten digits.
_SHARP = 1e-3


@dataclass(frozen=True)
class Axes:
    """Directions along which the regularised within-class scatter is the identity."""

    directions: Array  # (d, k), by decreasing separation
    centres: Array  # (c, k): the class means along them, from the overall mean
    separations: Array  # (k,): the variance of the centres under the priors
    shrinkage: float
    converged: bool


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


def fisher_axes(
    moments: ClassMeans, priors: Array, shrinkage: float | str | None
) -> Axes:
    """Find the axes, with S_w replaced by (1 - shrinkage) S_w + shrinkage diag(S_w).

    None means no shrinkage, unless S_w is singular for want of rows; then "auto".
    """
    scale = inverse_lengths(moments, diagonal_target(moments))
    p = int(spreads_within(moments).sum())
    freedom = moments.evidence.sum() - np.count_nonzero(moments.counts)
    converged = True
    if iterative.is_large(moments, scale):
        assert isinstance(moments, SparseMoments)
        if shrinkage == "auto" or (shrinkage is None and freedom < p):
            off_diagonal = iterative.off_diagonal_squares(moments, scale)
            shrinkage = oracle_shrinkage(off_diagonal, p, freedom)
        amount = float(shrinkage or 0)
        ridge = amount / (1 - amount) if amount < 1 else np.inf
        frame, converged = iterative.solution_frame(moments, scale, ridge)
        W = _whitener(frame, moments.counts, amount)[0]
    else:
        frame = frame_of(moments, scale)
        if shrinkage != "auto":
            amount = float(shrinkage or 0)
            W, rank = _whitener(frame, moments.counts, amount)
            # A low rank also gives away rows that are few but repeated.
            if (
                shrinkage is None
                and rank < W.shape[1]
                and (freedom < p or 2 * rank < p)
            ):
                shrinkage = "auto"
        if shrinkage == "auto":
            correlations = frame.within.T @ frame.within
            off_diagonal = float(np.vdot(correlations, correlations)) - p
            amount = oracle_shrinkage(off_diagonal, p, freedom)
            W = _whitener(frame, moments.counts, amount)[0]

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
    return Axes(directions, centres * signs, lengths**2, amount, converged)


def _whitener(frame: Frame, counts: Array, shrinkage: float) -> tuple[Array, int]:
    """Return W with W.T @ S_w @ W = I, and the rank of S_w.

    Directions in which nothing varies are left out. Those in which only the class
    means vary come last, as if the classes were very narrow there.
    """
    if not frame.noise.size:
        return np.empty((0, 0)), 0
    triangle = factor(frame.within * np.sqrt(1 - shrinkage), frame.noise, shrinkage)
    null = triangle.null_space()
    W = least_norm_inverse(triangle, null)
    if null.size:
        between = (frame.gaps * np.sqrt(counts)[:, None]) @ null
        _, lengths, turn = np.linalg.svd(between, full_matrices=False)
        sharp = null @ turn.T
        real = lengths > np.linalg.norm(null * frame.noise[:, None])
        W = np.hstack([W, sharp[:, real] / (_SHARP * lengths[real])])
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
