"""Correcting Fisher's scores for how much closer training rows lie to their class.

New rows vary more along the axes than the training rows, and their class means lie less
far apart. Both effects follow from the effective number of parameters, as in Zollanvari
and Dougherty (2015).
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._base.priors import log_of
from .._utils.arrays import Array
from .._utils.size_limit import MOST_VALUES
from .automatic_ridge import Regularisation
from .least_log_loss import least_log_loss
from .moments import MAX_DENSE_FEATURES, ClassMeans
from .shrinkage import shrinkage_of
from .subspace import inverse_lengths


@dataclass(frozen=True)
class Calibration:
    """A class's score is its distance term / `temperature`, plus its `constants`."""

    temperature: Any = 1.0  # one number, or one for each class
    offsets: Array | float = 0.0
    prior_weight: float = 1.0

    def constants(self, priors: Array) -> Array:
        """Return what takes the place of the log-priors."""
        return self.prior_weight * log_of(priors) + self.offsets


def calibrate(
    moments: ClassMeans, directions: Array, amounts: Regularisation, by_class: bool
) -> Calibration:
    """Return the correction for directions that whiten the shrunk scatter.

    `by_class` allows a temperature for each class, which changes the boundaries.
    """
    if not amounts.n_parameters:
        return Calibration()
    seen, unshrunk = moments.counts > 0, 1 - shrinkage_of(amounts.ridge)
    sizes, centres = (
        moments.sample_sizes[seen],
        moments.centred_means[seen] @ directions,
    )
    n, dof = sizes.sum(), max(sizes.sum() - sizes.size, 1.0)
    # The parameters that fit the class means are signal; the others fit noise.
    between = centres * np.sqrt(moments.counts[seen, None] * unshrunk)
    ratios = np.linalg.eigvalsh(between.T @ between)
    overfitted = max(amounts.n_parameters - (ratios / (1 + ratios)).sum(), 0.0)
    # Leaving out a row multiplies its deviation by about this much.
    growth = 1 / max(1 - overfitted / dof, 1e-3)
    unit = n / dof / moments.total  # from a scatter to an unbiased covariance
    # The noise in a mean of m rows adds this, over m, to its squared distances.
    optimism = overfitted * growth * unit / unshrunk
    within, errors = moments.deviations(directions), np.maximum(1 / sizes - 1 / n, 0)
    variances = np.vecdot(centres @ (within.T @ within), centres) * unit * growth**2
    if not (real := variances > 0).any():
        return Calibration()
    distances = np.vecdot(centres, centres) - optimism * errors
    # A distance that is estimated as zero or less is in truth small, but positive.
    # It is the positive root of x * (x - distance) = noise, taken without cancellation.
    distances, variances = distances[real], variances[real]
    noise = variances * errors[real]
    larger = (np.abs(distances) + np.sqrt(distances**2 + 4 * noise)) / 2
    distances = np.where(distances > 0, larger, noise / larger)
    # The log-odds of Gaussians have a slope of distance over variance. This pools it.
    deviations = np.sqrt(variances)
    slope = sizes[real] @ (distances / deviations) / (sizes[real] @ deviations)
    # An axis along which no class varies would make that slope as steep as it likes.
    slope = min(slope, moments.total / unshrunk)
    # The noisy mean of a small class seems too far out to claim its own new rows. Half
    # of that is made up; less for a handful of rows, whose scores are least certain.
    offsets = np.zeros(seen.size)
    offsets[seen] = slope * optimism / (4 * (sizes + 3))
    gaussian = Calibration(float(moments.total / slope), offsets)
    scale = inverse_lengths(moments, amounts.target)
    if np.count_nonzero(scale) <= MAX_DENSE_FEATURES or not (
        rows := moments.long_rows(scale)
    ):
        return gaussian
    # Text is far from Gaussian, so the rows themselves set how sure the scores are.
    codes, weights = (seen.cumsum() - 1)[rows[0]], rows[1]
    odds = _leverage_odds(rows[2], weights / moments.total, 1 - 1 / growth)
    left_out = centres[codes] + within * ((1 + odds) / np.sqrt(weights))[:, None]
    squares = np.vecdot(centres, centres)
    scores = centres @ left_out.T - squares[:, None] / 2
    scores[codes, np.arange(codes.size)] -= odds * dof * unit / unshrunk / sizes[codes]
    fit = partial(
        least_log_loss, slope * scores, codes=codes, weights=weights * n / moments.total
    )
    # Dense rows that outnumber their features are not kept, and storage must not change
    # a label. Past the size limit, only sparse rows can be so many.
    d = scale.size
    is_kept = moments.n_observations.sum() <= d or d * d > MOST_VALUES
    if by_class and is_kept and sizes.size > 2:
        return _for_each_class(gaussian, fit, moments.counts / moments.total, squares)
    constants = offsets[seen] + np.log(moments.counts[seen])
    factor = fit(np.ones((sizes.size, 1)), constants[:, None], expected=np.ones(1))[0]
    return Calibration(float(gaussian.temperature / factor), factor * offsets, factor)


def _for_each_class(
    gaussian: Calibration, fit: Any, shares: Array, squares: Array
) -> Calibration:
    """Mix the Gaussian scores with the same over each class's squared distance.

    A document has a topic's words or lacks them, so a class that lies far out also
    varies far more along its own axis than the pooled scatter says.
    """
    seen = shares > 0
    typical = shares[seen] @ squares
    slopes, constants = np.zeros((2, squares.size, 3))
    slopes[:, 0], slopes[:, 1] = 1, typical / (squares + 1e-6 * typical)
    constants[:, 0] = np.asarray(gaussian.offsets)[seen]
    constants[:, 2] = np.log(shares[seen])
    w = fit(slopes, constants, expected=np.array([1.0, 0.0, 1.0]))
    factors, offsets = np.ones(seen.size), np.zeros(seen.size)
    factors[seen], offsets[seen] = slopes @ w, constants @ w - constants[:, 2]
    return Calibration(gaussian.temperature / factors, offsets)


def _leverage_odds(squares: Array, shares: Array, mean: float) -> Array:
    """Return h / (1 - h) for each row's leverage h, given the mean of those.

    For nearly orthogonal rows, as in text, it is in proportion to the squared length.
    """
    odds = squares / (shares @ squares) * mean / (1 - mean)
    for _ in range(20 if mean else 0):
        odds *= mean / (shares @ (odds / (1 + odds)))
    return odds
