"""Fisher's (1936) axes: the greatest ratio of between- to within-class scatter."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import log_ndtr

from .._utils.arrays import Array, squared_norms
from .._utils.size_limit import check_size
from . import conjugate_gradients
from .automatic_ridge import Regularisation
from .calibration import Calibration, calibrate
from .moments import ClassMeans
from .pivoted_cholesky import factor_rows
from .shrinkage import separating_directions, shrinkage_of
from .subspace import Subspace, inverse_lengths, subspace_of


@dataclass(frozen=True)
class FisherAxes:
    """Directions along which the regularised within-class scatter is the identity."""

    directions: Array  # (d, k), by decreasing separation
    centres: Array  # (c, k): the class means along them, from the overall mean
    separations: Array  # (k,): the variance of the centres under the priors
    calibration: Calibration
    converged: bool


def fisher_axes(
    moments: ClassMeans, priors: Array, amounts: Regularisation, any_rule: bool
) -> FisherAxes:
    """Find the axes, with S_w replaced by (1 - shrinkage) S_w + shrinkage target."""
    scale, converged = inverse_lengths(moments, amounts.target), True
    subspace, shrinkage = amounts.subspace, shrinkage_of(amounts.ridge)
    if subspace is None and conjugate_gradients.is_worth_iterating(moments, scale):
        subspace, converged = conjugate_gradients.solution_subspace(
            moments, scale, amounts.ridge
        )
    subspace = subspace or subspace_of(moments, scale)
    W = _whitener(subspace, moments.counts, shrinkage)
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
    calibration = calibrate(moments, directions, amounts, any_rule)
    return FisherAxes(directions, centres * signs, lengths**2, calibration, converged)


def subspace_to_invert(moments: ClassMeans, amounts: Regularisation) -> Subspace:
    """Return the span of the rows, if a whole inverse in it is of a size to hold."""
    scale = inverse_lengths(moments, amounts.target)
    subspace = amounts.subspace or subspace_of(moments, scale)
    check_size(scale.size * subspace.noise.size, "The inverse of the covariance")
    return subspace


def whitening(moments: ClassMeans, amounts: Regularisation) -> Array:
    """Return the weights that whiten the shrunk S_w, within the span of the rows."""
    subspace = subspace_to_invert(moments, amounts)
    W = _whitener(subspace, moments.counts, shrinkage_of(amounts.ridge))
    return subspace.to_features(W)


def pooled_distances(
    moments: ClassMeans, amounts: Regularisation
) -> Callable[[Array], Array]:
    """Return the function that measures rows from each mean, under the shrunk S_w."""
    scale = inverse_lengths(moments, amounts.target)
    subspace, shrinkage = subspace_of(moments, scale), shrinkage_of(amounts.ridge)
    W = whitening(moments, replace(amounts, subspace=subspace))
    centres, outside = moments.centred_means @ W, bool(subspace.basis and shrinkage)
    axes = subspace.to_features(np.eye(subspace.noise.size)) if outside else None

    def distances(X: Array) -> Array:
        X = X - moments.mean
        squares = cdist(X @ W, centres, "sqeuclidean")
        if axes is not None:
            # Beyond the span of few rows, only the diagonal is left.
            missed = squared_norms(X * scale) - squared_norms(X @ axes)
            squares += missed.clip(0)[:, None] / shrinkage
        return np.where(moments.counts > 0, squares, np.inf)

    return distances


def _whitener(subspace: Subspace, counts: Array, shrinkage: float) -> Array:
    """Return W with W.T @ S_w @ W = I, for the shrunk S_w.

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
    return W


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
