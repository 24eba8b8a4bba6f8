"""Telling a dependent column's rounding error from a small difference that is real.

A column that is derived from others, and then stored in float32 or to a few decimals,
adds a direction in which the rows hardly vary. A closed form would give it a huge
weight, which ruins the scores of rows that are rounded in another way. Such a direction
is removed, unless it separates the classes by more than chance would.
"""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from .._utils.arrays import Array
from .distinct_rows import count_limit
from .moments import ClassMeans, Moments
from .pivoted_cholesky import CholeskyFactor, factor_rows
from .subspace import inverse_lengths, varying

# Directions shorter than this, on standardised features, may be rounding error. That
# covers four decimals on a column whose standard deviation is a few hundredths.
WEAK_LENGTH = 1e-3
# The odds that rounding error passes for a real direction.
_SIGNIFICANCE = 1e-5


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
        moments, cholesky = cleaned, _standardised_factor(cleaned)
    # Among too few rows every column depends on the others, which shows nothing.
    if n > min(p, 2 * cholesky.rank):
        kept = np.bincount(cholesky.pivots, minlength=kept.size) > 0
    return moments, kept


def _between_root(moments: Moments) -> Array:
    return moments.centred_means * np.sqrt(moments.counts)[:, None]


def _standardised_factor(moments: Moments) -> CholeskyFactor:
    """Factor the scatter about the overall mean, of columns scaled to unit length."""
    scale = inverse_lengths(moments, moments.total_squares)
    Z = np.concatenate([*moments.roots, _between_root(moments)])
    Z *= scale
    return factor_rows(Z, moments.noise * scale)


def _without_weak_axes(moments: Moments, cholesky: CholeskyFactor) -> Moments:
    inverse = cholesky.inverse()
    if np.vdot(inverse, inverse) < WEAK_LENGTH**-2:  # it is the sum of 1 / length**2
        return moments
    scale = inverse_lengths(moments, moments.total_squares)
    lengths, axes = cholesky.principal_axes()
    weak = lengths < WEAK_LENGTH
    explained = (_between_root(moments) * scale) @ axes.T / lengths
    n = min(moments.sample_sizes.sum(), count_limit(scale.size))
    noise = axes[weak][~_beyond_chance(explained, weak, n, moments.counts)]
    into, back = (noise * scale).T, noise * np.sqrt(moments.total_squares)
    return replace(
        moments,
        offsets=moments.offsets - moments.centred_means @ into @ back,
        roots=[root - root @ into @ back for root in moments.roots],
    )


def _beyond_chance(explained: Array, weak: Array, n: float, counts: Array) -> Array:
    """Mark the weak axes that add to what the others tell of the class.

    `explained` holds the products of the axes with the unit class indicators. The test
    is Bartlett's chi-square for the partial Wilks' lambda.
    """
    strong, tested = explained[:, ~weak], explained[:, weak]
    # The constant keeps this invertible where the strong axes separate a class exactly.
    unexplained = (1 + 1e-9) * np.eye(len(strong)) - strong @ strong.T
    shares = np.einsum("ij,ij->j", tested, np.linalg.solve(unexplained, tested))
    n_classes = int(np.count_nonzero(counts))
    dof, n_left = max(n_classes - 1, 1), max(n - n_classes - strong.shape[1], 0)
    statistics = -n_left * np.log1p(-np.minimum(shares, 1 - 1e-12))
    real = statistics > chdtri(dof, _SIGNIFICANCE / max(shares.size, 1))
    # Many axes may each add a little, as the fine detail of smooth spectra does.
    rest = statistics[~real]
    return real | (rest.sum() > chdtri(dof * max(rest.size, 1), _SIGNIFICANCE))
