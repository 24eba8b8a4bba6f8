"""Correcting Fisher's scores for how much closer training rows lie to their class.

New rows vary more along the axes than the training rows, and their class means lie less
far apart. Both effects follow from the effective number of parameters, as in Zollanvari
and Dougherty (2015).
"""

import functools
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from .._base.priors import log_of
from .._base.probability import softmax
from .._utils.arrays import Array
from .automatic_ridge import Regularisation
from .moments import MAX_DENSE_FEATURES, ClassMeans
from .shrinkage import shrinkage_of
from .subspace import inverse_lengths


@dataclass(frozen=True)
class Calibration:
    """A class's score is its distance term / `temperature`, plus its `constants`."""

    temperature: float = 1.0
    offsets: Array | float = 0.0
    prior_weight: float = 1.0

    def constants(self, priors: Array) -> Array:
        """Return what takes the place of the log-priors."""
        return self.prior_weight * (log_of(priors) + self.offsets)


def calibrate(
    moments: ClassMeans, directions: Array, amounts: Regularisation
) -> Calibration:
    """Return the correction for directions that whiten the shrunk scatter."""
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
    offsets, factor = np.zeros(seen.size), 1.0
    offsets[seen] = slope * optimism / (4 * (sizes + 3))
    scale = inverse_lengths(moments, amounts.target)
    if np.count_nonzero(scale) > MAX_DENSE_FEATURES and (
        rows := moments.long_rows(scale)
    ):
        # Text is far from Gaussian, so the rows themselves set how sure the scores are.
        codes, weights = (seen.cumsum() - 1)[rows[0]], rows[1]
        odds = _leverage_odds(rows[2], weights / moments.total, 1 - 1 / growth)
        left_out = centres[codes] + within * ((1 + odds) / np.sqrt(weights))[:, None]
        scores = left_out @ centres.T - np.vecdot(centres, centres) / 2
        scores[np.arange(codes.size), codes] -= (
            odds * dof * unit / unshrunk / sizes[codes]
        )
        scores = slope * scores + offsets[seen] + np.log(moments.counts[seen])
        factor = _match_confidence(scores, codes, weights / moments.total, n)
    return Calibration(float(moments.total / (slope * factor)), offsets, factor)


def _leverage_odds(squares: Array, shares: Array, mean: float) -> Array:
    """Return h / (1 - h) for each row's leverage h, given the mean of those.

    For nearly orthogonal rows, as in text, it is in proportion to the squared length.
    """
    odds = squares / (shares @ squares) * mean / (1 - mean)
    for _ in range(20 if mean else 0):
        odds *= mean / (shares @ (odds / (1 + odds)))
    return odds


def _match_confidence(scores: Array, codes: Array, shares: Array, n: float) -> float:
    """Return the factor on the scores at which mean confidence equals accuracy."""
    # One more row, taken as a toss-up, keeps a perfect record from meaning certainty.
    accuracy = (n * shares @ (scores.argmax(axis=1) == codes) + 0.5) / (n + 1)

    @functools.cache
    def excess(exponent: float) -> float:
        confidence = softmax(scores * np.exp(exponent)).max(axis=1)
        return float(shares @ confidence - accuracy)

    if excess(-12) * excess(2) >= 0:
        return 1.0
    return float(np.exp(brentq(excess, -12, 2, xtol=1e-9)))
