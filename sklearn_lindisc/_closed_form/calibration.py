"""Correcting Fisher's scores for how much closer training rows lie to their class.

New rows vary more along the axes than the training rows, and their class means lie less
far apart. Both effects follow from the effective number of parameters, as in Zollanvari
and Dougherty (2015).
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from .._base.priors import log_of
from .._base.temperature import best_temperature
from .._utils.arrays import Array
from .._utils.size_limit import MOST_VALUES
from .against_the_rest import AgainstTheRest
from .automatic_ridge import Regularisation
from .moments import MAX_DENSE_FEATURES, ClassMeans
from .shrinkage import shrinkage_of
from .subspace import inverse_lengths

# Scores that run from 0 to 1 are made this much steeper, to bring their temperature
# within the range that is searched.
_STEEP = 64.0
# With fewer rows for each class, estimated left-out scores flatter any rule.
_ROWS_A_CLASS = 12


@dataclass(frozen=True)
class Calibration:
    """A class's score is its distance term / `temperature`, plus its `constants`."""

    temperature: float = 1.0
    offsets: Array | float = 0.0
    prior_weight: float = 1.0
    # A rule that did better on left-out rows. Only the temperature then applies.
    instead: AgainstTheRest | None = None

    def constants(self, priors: Array) -> Array:
        """Return what takes the place of the log-priors."""
        return self.prior_weight * (log_of(priors) + self.offsets)


def calibrate(
    moments: ClassMeans, directions: Array, amounts: Regularisation, any_rule: bool
) -> Calibration:
    """Return the correction for directions that whiten the shrunk scatter.

    `any_rule` allows another rule than the Gaussian one.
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
    offsets[seen] = slope * _noise_at_most(optimism, centres, sizes) / (4 * (sizes + 3))
    scale = inverse_lengths(moments, amounts.target)
    p = np.count_nonzero(scale)
    is_long = p > MAX_DENSE_FEATURES or amounts.is_text
    if not (is_long and (rows := moments.long_rows(scale))):
        return Calibration(float(moments.total / slope), offsets)
    # Text is far from Gaussian, so the rows themselves set how sure the scores are.
    codes, shares = (seen.cumsum() - 1)[rows[0]], rows[1] / moments.total
    memberships = (np.arange(sizes.size)[:, None] == codes) * shares
    tune = partial(
        best_temperature, memberships=memberships, priors=memberships.sum(axis=1), n=n
    )
    within = within / np.sqrt(rows[1])[:, None]
    odds = _leverage_odds(rows[2], shares, 1 - 1 / growth)
    scores = centres @ (centres[codes] + within * (1 + odds)[:, None]).T
    scores[codes, np.arange(codes.size)] -= odds * dof * unit / unshrunk / sizes[codes]
    constants = offsets[seen] + np.log(moments.counts[seen])
    constants -= slope * np.vecdot(centres, centres) / 2
    scores = slope * scores + constants[:, None]
    heat, loss = tune(scores)
    # Dense rows that outnumber their features are not kept, and storage must not change
    # a label. Past the size limit, only sparse rows can be so many.
    is_kept = moments.n_observations.sum() <= p or int(p) ** 2 > MOST_VALUES
    # Only errors show that a class is masked, so the rows must be able to show some.
    is_telling = (
        n >= _ROWS_A_CLASS * sizes.size and (scores.argmax(axis=0) != codes).any()
    )
    if any_rule and is_kept and is_telling and sizes.size > 2:
        Z = centres[codes] + within
        rule, scores = _against_the_rest(moments, directions, amounts, Z, rows)
        own_heat, own_loss = tune(_STEEP * scores.T[seen])
        if own_loss < loss:
            return Calibration(own_heat / _STEEP, instead=rule)
    return Calibration(float(moments.total / slope * heat), offsets, 1 / heat)


def _noise_at_most(optimism: float, centres: Array, sizes: Array) -> Array:
    """Return each class's optimism, if its distances from the others leave room for it.

    A class of a few rows that are nearly alike, such as a repeated title, has a mean
    far less noisy than the pooled scatter suggests.
    """
    room = cdist(centres, centres, "sqeuclidean") / (1 / sizes + 1 / sizes[:, None])
    np.fill_diagonal(room, optimism)
    return room.min(axis=1)


def _against_the_rest(
    moments: ClassMeans,
    directions: Array,
    amounts: Regularisation,
    Z: Array,
    rows: list[Array],
) -> tuple[AgainstTheRest, Array]:
    """Return that rule, and its left-out scores of the training rows Z."""
    codes, weights, squares = rows
    rule = AgainstTheRest.of(moments, moments.centred_means @ directions, amounts.ridge)
    leverage = min((amounts.n_parameters + 1) / moments.sample_sizes.sum(), 0.999)
    odds = _leverage_odds(squares, weights / moments.total, leverage)
    return rule, Z @ rule.weights + rule.shares + rule.changes(Z, codes, odds)


def _leverage_odds(squares: Array, shares: Array, mean: float) -> Array:
    """Return h / (1 - h) for each row's leverage h, given the mean of those.

    For nearly orthogonal rows, as in text, it is in proportion to the squared length.
    """
    odds = squares / (shares @ squares) * mean / (1 - mean)
    for _ in range(20 if mean else 0):
        odds *= mean / (shares @ (odds / (1 + odds)))
    return odds
