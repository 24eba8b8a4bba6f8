"""Removing a dependent column's rounding error from the moments.

`_utils.dependent_columns` has the reason and the test, and does the same for rows.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import qr

from .._utils.arrays import Array
from .._utils.dependent_columns import WEAK_LENGTH, above_last_bit, beyond_chance
from .distinct_rows import count_limit
from .moments import ClassMeans, Moments
from .pivoted_cholesky import CholeskyFactor, factor_rows
from .subspace import inverse_lengths, varying


def without_rounding(moments: ClassMeans) -> ClassMeans:
    """Return the moments of rows whose nearly dependent columns are exactly so."""
    # With fewer rows, dependence cannot be seen, and regularising bounds the weights.
    if (
        isinstance(moments, Moments)
        and 1 < varying(moments).sum() < moments.sample_sizes.sum()
    ):
        return _without_weak_axes(moments, _standardised_factor(moments))
    return moments


def independent_columns(moments: ClassMeans) -> tuple[ClassMeans, Array]:
    """Remove rounding, and mark features that vary and do not depend on one another."""
    kept, n = varying(moments), moments.sample_sizes.sum()
    if not (isinstance(moments, Moments) and 1 < (p := kept.sum()) < 4 * n):
        return moments, kept
    cholesky = _standardised_factor(moments)
    if p < n and (cleaned := _without_weak_axes(moments, cholesky)) is not moments:
        moments = cleaned
    elif cholesky.rank == p:
        return moments, kept
    # Ties go to the column that separates the classes best, wherever it stands in X.
    shares = moments.within_squares / np.where(kept, moments.total_squares, np.inf)
    order = shares.round(9).argsort(kind="stable")
    cholesky = _standardised_factor(moments, order)
    # Among too few rows every column depends on the others, which shows nothing.
    if n > min(p, 2 * cholesky.rank):
        kept = np.bincount(order[cholesky.pivots], minlength=kept.size) > 0
    return moments, kept


def _standardised_factor(moments: Moments, order: Any = slice(None)) -> CholeskyFactor:
    """Factor the scatter about the overall mean, of columns scaled to unit length."""
    scale = inverse_lengths(moments, moments.total_squares)
    Z = np.concatenate([*moments.roots, moments.between_root])
    Z *= scale
    return factor_rows(Z[:, order], (moments.noise * scale)[order])


def _without_weak_axes(moments: Moments, cholesky: CholeskyFactor) -> Moments:
    inverse = cholesky.inverse()
    if np.vdot(inverse, inverse) < WEAK_LENGTH**-2:  # it is the sum of 1 / length**2
        return moments
    scale = inverse_lengths(moments, moments.total_squares)
    lengths, axes = cholesky.principal_axes(rough=True)
    weak = lengths < WEAK_LENGTH
    explained = (moments.between_root * scale) @ axes.T / lengths
    # Equal rows have equal rounding errors, so only distinct ones are evidence.
    n = min(moments.n_distinct, count_limit(scale.size))
    c = int(np.count_nonzero(moments.counts))
    real = beyond_chance(explained, weak, n, c)
    if moments.is_single:
        centres = moments.mean * np.sqrt(moments.total) * scale
        real &= above_last_bit(lengths[weak], axes[weak], centres)
    if real.all():
        return moments
    # One column for each axis takes the whole correction. The others stay as they are,
    # since one that is constant within the classes must remain exactly so. Exact
    # dependences are listed too, so that they survive.
    noise = axes[weak][~real]
    flat = np.vstack([noise, cholesky.null_space().T])
    preference = np.sqrt(moments.within_squares) * scale + 1e-3
    columns = qr(flat * preference, mode="r", pivoting=True)[1][: len(flat)]
    into, back = (noise * scale).T, np.zeros(noise.shape)
    back[:, columns] = np.linalg.inv(flat[:, columns].T)[: len(noise)]
    back *= np.sqrt(moments.total_squares) * (scale > 0)
    return replace(
        moments,
        offsets=moments.offsets - moments.centred_means @ into @ back,
        roots=[root - root @ into @ back for root in moments.roots],
    )
