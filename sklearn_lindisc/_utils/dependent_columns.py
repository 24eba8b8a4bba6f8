"""Finding columns that follow from the others but for rounding.

A total stored as float32, or to four places, differs from the sum of its parts by
noise. A method with no penalty magnifies that noise until it fits some training rows,
and then fails on rows that were rounded otherwise. Size alone cannot tell it from a
small true difference, as between start and end times. So a direction in which the rows
all but do not vary is kept only if it tells the classes apart beyond chance.
"""

import numpy as np
from scipy.linalg import qr
from scipy.special import chdtri

from .arrays import EPS, Array, Rows, dense, squared_norms, with_values
from .far_rows import damped_weights
from .row_ranking import rank_rows
from .scaling import rescale

# In standard deviations of the columns. Rounding a column of spread 0.03 to four
# places leaves this much, and measured columns are seldom so nearly dependent.
WEAK_LENGTH = 1e-3
# Rounding lies below a steep drop in the directions' lengths. Those of a smooth family
# of columns, such as powers, grow thin by smaller ratios than this.
_DROP = 100.0
# Thinner directions are exact dependence, which the solvers do not magnify.
_NULL = 1e-13
# The chance that rounding is taken for a true difference. It is small because
# that mistake ruins the model, while a difference that matters passes by far.
_SIGNIFICANCE = 1e-5
# The most entries whose singular value decomposition takes about a second.
MAX_DECOMPOSED = 2**22
# Standardised weights that are this many times the scores may rest on a thin direction.
SUSPICIOUS_WEIGHT = 0.1 / WEAK_LENGTH


def unrounded_columns(X: Rows, codes: Array) -> Array:
    """Mark the columns that are left once such columns are dropped."""
    if X.shape[1] ** 2 > MAX_DECOMPOSED:
        return np.ones(X.shape[1], bool)
    return _independent_columns(*_sample(X, codes))


def without_rounded_columns(X: Rows, codes: Array) -> Rows:
    """Return a copy with such columns zeroed or, if there are none, X itself."""
    kept = unrounded_columns(X, codes)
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
    given, n, kept = X, len(X), np.ones(X.shape[1], bool)
    X, scaling = rescale(X, np.ones(n))
    # Most tables have no thin direction, which their products show at far less cost.
    varying = X[:, scaling.factor > 0]
    if (
        n > X.shape[1]
        and (np.linalg.eigvalsh(varying.T @ varying / n) > WEAK_LENGTH**2).all()
    ):
        return kept
    U, sizes, Vt = np.linalg.svd(X / n**0.5, full_matrices=False)
    drops = np.append(0, np.cumsum(_DROP * sizes[1:] < sizes[:-1]))
    broad = (sizes >= WEAK_LENGTH) | (drops == 0)
    thin = ~broad & (sizes > _NULL)
    # With under two rows a direction, classes are separable without any thin one.
    if not thin.any() or n < 2 * broad.sum() + 2:
        return kept
    classes, codes = np.unique(codes, return_inverse=True)
    sums = np.zeros((classes.size, sizes.size))
    np.add.at(sums, codes, U)
    explained = (sums / np.sqrt(np.bincount(codes))[:, None])[:, broad | thin]
    explained[:, thin[broad | thin]] /= _inflation(
        U[:, broad | thin], U[:, thin], explained, codes
    )
    real = broad.copy()
    real[thin] = beyond_chance(explained, thin[broad | thin], n, classes.size)
    if seems_single(given):
        centres = given.mean(axis=0) * scaling.factor
        real[thin] &= above_last_bit(sizes[thin], Vt[thin], centres)
    if not real[thin].all():
        # Keep the columns that span the real directions best.
        kept = scaling.factor == 0
        kept[qr(Vt[real], mode="r", pivoting=True)[1][: real.sum()]] = True
    return kept


def _inflation(axes: Array, tested: Array, explained: Array, codes: Array) -> Array:
    """Return how much further than usual chance moves each tested axis's products.

    Large values have large rounding errors, and their rows are often the worst fitted
    too. This is White's (1980) allowance for such unequal errors.
    """
    roots = np.sqrt(np.bincount(codes))
    residuals = axes @ explained.T + roots / codes.size
    residuals[np.arange(codes.size), codes] -= 1 / roots[codes]
    squares = squared_norms(residuals) + EPS
    return np.sqrt(np.maximum(squares @ tested**2 / squares.mean(), 1.0))


def beyond_chance(explained: Array, weak: Array, n: float, n_classes: int) -> Array:
    """Mark the weak axes that add to what the others tell of the class.

    `explained` holds the products of the axes with the unit class indicators. The test
    is Bartlett's chi-square for the partial Wilks' lambda.
    """
    strong, tested = explained[:, ~weak], explained[:, weak]
    # The constant keeps this invertible where the strong axes separate a class exactly.
    unexplained = (1 + 1e-9) * np.eye(len(strong)) - strong @ strong.T
    shares = np.einsum("ij,ij->j", tested, np.linalg.solve(unexplained, tested))
    dof, n_left = max(n_classes - 1, 1), max(n - n_classes - strong.shape[1], 0)
    statistics = -n_left * np.log1p(-np.minimum(shares, 1 - 1e-12))
    real = statistics > chdtri(dof, _SIGNIFICANCE / max(shares.size, 1))
    # Many axes may each add a little, as the fine detail of smooth spectra does.
    rest = statistics[~real]
    return real | (rest.sum() > chdtri(dof * max(rest.size, 1), _SIGNIFICANCE))


def seems_single(X: Rows) -> bool:
    """Tell whether the first thousand values could all have been stored in float32."""
    first = X[: 1024 // X.shape[1] + 1] if isinstance(X, np.ndarray) else X.data[:1024]
    digits = np.frexp(first.astype(np.float64))[0] * 2**24
    return bool((digits == np.rint(digits)).all())


def above_last_bit(lengths: Array, axes: Array, centres: Array) -> Array:
    """Mark the axes of standardised float32 columns that are longer than rounding.

    Even rounding passes `beyond_chance` where a class has one value of some column, and
    so one rounding error. `centres` are the columns' means, in standard deviations.
    """
    return lengths > 2.0**-24 * np.linalg.norm(axes * np.hypot(1, centres), axis=1)
