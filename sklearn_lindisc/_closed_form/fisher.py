"""Fisher's (1936) axes: the greatest ratio of between- to within-class scatter."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_ndtr

from .._utils.arrays import Array
from . import conjugate_gradients
from .moments import ClassMeans
from .pivoted_cholesky import factor_rows
from .shrinkage import (
    degrees_of_freedom,
    diagonal_target,
    lacks_rows,
    least_error_shrinkage,
    oracle_shrinkage,
    separating_directions,
    varies_within_classes,
)
from .sparse_moments import SparseMoments
from .subspace import Subspace, inverse_lengths, rarity_if_wide, subspace_of


@dataclass(frozen=True)
class FisherAxes:
    """Directions along which the regularised within-class scatter is the identity."""

    directions: Array  # (d, k), by decreasing separation
    centres: Array  # (c, k): the class means along them, from the overall mean
    separations: Array  # (k,): the variance of the centres under the priors
    shrinkage: float
    target: Array  # the diagonal shrunk toward
    converged: bool


def fisher_axes(
    moments: ClassMeans, priors: Array, shrinkage: float | str | None
) -> FisherAxes:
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
        subspace, converged = conjugate_gradients.solution_subspace(
            moments, scale, ridge
        )
        W = _whitener(subspace, moments.counts, amount)[0]
    else:
        subspace, W, amount = _whiten(moments, scale, shrinkage)

    centres = subspace.centred_means @ W
    between = (centres - priors @ centres) * np.sqrt(priors)[:, None]
    _, lengths, rotation = np.linalg.svd(between, full_matrices=False)
    if not priors[moments.counts > 0].all():
        # A class of prior zero does not shape the axes, but its mean must lie in them.
        rotation = np.linalg.qr(np.concatenate([rotation, centres]).T)[0].T
        lengths = np.linalg.norm(between @ rotation.T, axis=0)
    centres = centres @ rotation.T
    first, last = np.flatnonzero(moments.counts)[[0, -1]]
    signs = np.where(centres[last] < centres[first], -1.0, 1.0)
    directions = subspace.to_features(W @ (rotation.T * signs))
    return FisherAxes(
        directions, centres * signs, lengths**2, amount, target, converged
    )


def _whiten(
    moments: ClassMeans, scale: Array, shrinkage: Any
) -> tuple[Subspace, Array, float]:
    """Return a subspace, the whitener in it, and the shrinkage used."""
    subspace = subspace_of(moments, scale)
    # Rows that span more directions than their deviations can are certainly too few.
    too_few = subspace.basis and subspace.noise.size > _most_rank(moments)
    if shrinkage is None and too_few and lacks_rows(moments, _most_rank(moments)):
        shrinkage = "auto"
    if shrinkage != "auto":
        amount = float(shrinkage or 0)
        W, rank = _whitener(subspace, moments.counts, amount)
        if shrinkage is not None or rank == W.shape[1] or not lacks_rows(moments, rank):
            return subspace, W, amount
    amount = least_error_shrinkage(moments, subspace)
    return subspace, _whitener(subspace, moments.counts, amount)[0], amount


def _most_rank(moments: ClassMeans) -> int:
    return int(moments.sizes.sum() - np.count_nonzero(moments.counts))


def _amount_to_iterate_with(
    moments: SparseMoments, scale: Array, shrinkage: Any
) -> float | None:
    """Return the shrinkage for sparse rows, or None if they are better factored."""
    if not conjugate_gradients.is_worth_iterating(moments, scale):
        return None
    if shrinkage is None and not lacks_rows(moments, _most_rank(moments)):
        return 0.0
    if shrinkage not in (None, "auto"):
        return float(shrinkage)
    if conjugate_gradients.is_factorable(moments, scale):
        return None
    p = int(varies_within_classes(moments).sum())
    distance_from_identity = (
        conjugate_gradients.squared_frobenius_norm(moments, scale) - p
    )
    return oracle_shrinkage(distance_from_identity, p, degrees_of_freedom(moments))


def _whitener(subspace: Subspace, counts: Array, shrinkage: float) -> tuple[Array, int]:
    """Return W with W.T @ S_w @ W = I, and the rank of S_w.

    Directions in which nothing varies are left out. Those in which only the class
    means vary come last, as if the classes were very narrow there.
    """
    within = subspace.within * np.sqrt(1 - shrinkage) if shrinkage else subspace.within
    cholesky = factor_rows(within, subspace.noise, shrinkage)
    null = cholesky.null_space()
    W = cholesky.inverse()
    if null.size:
        separating, widths = separating_directions(subspace, null, counts)
        W = np.hstack([W - null @ (null.T @ W), separating / widths])
    return W, cholesky.rank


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
