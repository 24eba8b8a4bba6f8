"""Finding columns that follow from the others but for rounding.

A total stored as float32, or to four places, differs from the sum of its parts by
noise. A method with no penalty magnifies that noise until it fits some training rows,
and then fails on rows that were rounded otherwise. Size alone cannot tell it from a
small true difference, as between start and end times. So a direction in which the rows
all but do not vary is kept only if it tells the classes apart beyond chance.
"""

import numpy as np
from scipy.linalg import qr
from scipy.special import stdtr

from .arrays import Array, Rows, dense, with_values
from .far_rows import damped_weights
from .row_ranking import rank_rows
from .scaling import rescale

# In standard deviations of the columns. Rounding a column of spread 0.03 to four
# places leaves this much, and measured columns are seldom so nearly dependent.
_THIN = 1e-3
# Rounding lies far below the other directions. Those of a smooth family of columns,
# such as powers, grow thin by smaller ratios than this.
_DROP = 100.0
# Thinner directions are exact dependence, which the solvers do not magnify.
_NULL = 1e-13
# The chance that rounding is taken for a true difference. It is small because
# that mistake ruins the model, while a difference that matters passes by far.
_LEVEL = 1e-4
# The most entries whose singular value decomposition takes about a second.
MAX_DECOMPOSED = 2**22
# Standardised weights that are this many times the scores may rest on a thin direction.
SUSPICIOUS_WEIGHT = 0.1 / _THIN


def without_rounded_columns(X: Rows, codes: Array) -> Rows:
    """Return a copy with such columns zeroed or, if there are none, X itself."""
    if X.shape[1] ** 2 > MAX_DECOMPOSED:
        return X
    kept = _independent_columns(*_sample(X, codes))
    if kept.all():
        return X
    if isinstance(X, np.ndarray):
        return X * kept
    return with_values(X, X.data * kept[X.indices])


def _sample(X: Rows, codes: Array) -> tuple[Array, Array]:
    """Return distinct rows, chosen by content, and none so far as to hide the rest."""
    rows = np.unique(rank_rows(X) * (codes.max() + 1) + codes, return_index=True)[1]
    rows = rows[:: -(-rows.size * X.shape[1] // MAX_DECOMPOSED)]
    X, codes = dense(X[rows]), codes[rows]
    near = damped_weights(X, np.ones(rows.size), codes) > 0
    return X[near], codes[near]


def _independent_columns(X: Array, codes: Array) -> Array:
    """Mark the columns to keep."""
    n, kept = len(X), np.ones(X.shape[1], bool)
    X, scaling = rescale(X, np.ones(n))
    U, sizes, Vt = np.linalg.svd(X / n**0.5, full_matrices=False)
    drops = (sizes[1:] < _THIN) & (_DROP * sizes[1:] < sizes[:-1])
    broad = np.append(True, drops.cumsum() == 0)
    thin = ~broad & (sizes > _NULL)
    # With under two rows a direction, classes are separable without any thin one.
    if not thin.any() or n < 2 * broad.sum() + 2:
        return kept
    # Student's test of each thin direction, as one more regressor for each class.
    classes, codes = np.unique(codes, return_inverse=True)
    sums = np.zeros((classes.size, sizes.size))
    np.add.at(sums, codes, U)
    counts = np.bincount(codes)
    unexplained = counts * (1 - counts / n) - (sums[:, broad] ** 2).sum(axis=1)
    # A class that the broad directions fit exactly is no evidence for a thin one.
    share = (sums[:, thin] ** 2 / np.maximum(unexplained, 1e-6)[:, None]).max(axis=0)
    freedom = n - broad.sum() - 2
    t = np.sqrt(freedom * share / np.maximum(1 - share, 1e-12))
    n_tests = thin.sum() * max(classes.size - 1, 1)
    real = broad.copy()
    real[thin] = 2 * stdtr(freedom, -t) * n_tests < _LEVEL
    if not real[thin].all():
        # Keep the columns that span the real directions best.
        kept = scaling.factor == 0
        kept[qr(Vt[real], mode="r", pivoting=True)[1][: real.sum()]] = True
    return kept
