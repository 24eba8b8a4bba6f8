"""How many observations each distinct row stands for, when some are to be held out."""

from collections.abc import Callable

import numpy as np

from .._utils.arrays import Array, Rows
from .._utils.row_hashes import chance_share, hash_rows
from .training_set import MergedRows

# A row with more than this share of the observations, and a copy for each of five
# folds, is one that new data will hold too. Held out whole, it would also be a tenth of
# its fold.
_COMMON, _LEAST_COMMON = 1 / 50, 5


def count_copies(merged: MergedRows, sample_weights: Array) -> Array:
    """Return how often each distinct row occurs, given the caller's weights."""
    given = sample_weights[merged.source]
    # Whole weights are repeats. Others say how much a row matters, not how often it
    # was seen.
    return np.bincount(merged.target, np.rint(given) if are_whole(given) else None)


def are_whole(weights: Array) -> bool:
    """Whether all weights are whole numbers, but for rounding in their last bits."""
    slack = np.minimum(2.0**-32 * weights, 1e-3)
    return bool((np.abs(weights - np.rint(weights)) <= slack).all())


def count_observations(
    copies: Array, codes: Array, distinct_rows: Callable[[], Rows]
) -> Array:
    """Return how many of each row's copies were observed separately.

    A repeat that is not chance is the same observation again, from resampling or a
    weight, and testing it on its twin rewards memorising.
    """
    if copies.max() == 1:
        return copies
    # Chance does not give the counts of all the rows of a class a common factor.
    whole, factors = (
        np.minimum(copies, 2**53).astype(np.int64),
        np.zeros(codes.max() + 1, np.int64),
    )
    np.gcd.at(factors, codes, whole)
    share = chance_share(hash_rows(distinct_rows()))
    separate = np.rint((copies / factors[codes]) ** share)
    common = (copies >= _LEAST_COMMON) & (copies > _COMMON * copies.sum())
    return np.where(common, copies, separate)


def rounded(weights: Array) -> Array:
    """Keep 32 bits, since the last ones depend on the order in which sums are taken."""
    fractions, exponents = np.frexp(weights)
    return np.ldexp(np.rint(fractions * 2**32), exponents - 32)
