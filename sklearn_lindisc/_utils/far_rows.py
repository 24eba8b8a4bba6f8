"""Finding the few rows that lie so far out that they would hold most of a variance.

A code for "missing", such as -9999, makes such a row. Means and variances then describe
the codes and not the data, and so does every step size or kernel width drawn from them.

There is one rule. Each row has a *distance* from the medians, as a multiple of a
typical row's. Its *excess* is the variance that it holds, together with the rows about
as far: their share of the weight, times that distance squared. A row counts in full up
to an excess of 1, then less and less, and not at all from `_GROSS` on. What differs
between methods is only how they measure distance. Either way, far rows lie beyond a
gap: the unbroken tail of a skewed column is data, however long it is.
"""

import numpy as np

from .arrays import Array, Rows, dense, in_float64, shift, squared_norms, with_values
from .column_statistics import (
    ColumnMoments,
    column_medians,
    weighted_quantile,
)
from .gaps import FEW, TYPICAL, before_gap, columns_with_gaps, unit_of
from .jit import compiled
from .parts import run_in_parts
from .row_ranking import rank_rows
from .threads import TILE, helpers, map_rows

# Rows with this excess hold nine tenths of the variance, and are set aside.
_GROSS = 10.0
# With codes in a tenth of all rows, they are in most of this many 1% of the time.
_TINY_CLASS = 5


def damping(excess: Array) -> Array:
    """Return the factor on each row's weight.

    It falls faster than the excess grows, so the farther a row, the less it matters.
    """
    least = _GROSS**-2
    return (np.clip(excess, 1, _GROSS) ** -2.0 - least).clip(0) / (1 - least)


def excess_of(distances: Array, weights: Array, codes: Array) -> Array | None:
    """Return the excess of each row, or None if no row is far.

    A typical distance is at least 1. Rows with a negative code are of no class.
    """
    weights = weights / weights.sum()
    quartile = max(weighted_quantile(distances, weights, TYPICAL), 1.0)
    weighty = weights > 0
    tail = np.append(quartile, np.sort(distances[weighty & (distances > quartile)]))
    if (last := before_gap(tail, 0)) < 0:
        return None
    far = np.flatnonzero(weighty & (distances > tail[last]))
    typical = np.full(weights.size, unit_of(quartile, tail[last]))
    # If most of a class lies far out, that is how the class is recognised.
    for code in np.unique(codes[far][codes[far] >= 0]):
        own = codes == code
        median = weighted_quantile(distances[own], weights[own], 0.5)
        typical[own] = np.maximum(typical[own], median)
    # "About as far" is at least half as far, so that near ties are treated alike.
    outer = np.flatnonzero(distances >= distances[far].min() / 2)
    outer = outer[distances[outer].argsort()]
    beyond = weights[outer][::-1].cumsum()[::-1]
    shares = beyond[distances[outer].searchsorted(distances[far] * (0.5 + 1e-9))]
    excess = np.zeros(distances.size)
    excess[far] = np.minimum(shares, FEW) * (distances[far] / typical[far]) ** 2
    return excess if excess.max() > 1 else None


def without_tiny_classes(codes: Array) -> Array:
    """Leave without a class the rows of one so small that most could be far by chance.

    All of such a class may then be set aside, which only some callers can bear.
    """
    places = (codes + 1).astype(np.intp)
    return np.where(np.bincount(places)[places] >= _TINY_CLASS, codes, -1)


def squared_distances(X: Rows, point: Array) -> Array:
    """Return each row's squared distance from a point, without a copy of them all."""
    if isinstance(X, np.ndarray):
        out = np.empty(len(X))
        run_in_parts(helpers(X.size / 2e3), len(X), _measure_rows, X, point, out)
        return out
    height = TILE * X.shape[0] // max(X.size, 1) + 1
    return map_rows(lambda rows: squared_norms(shift(rows, point)), X, height)


@compiled(reorder=True)
def _measure_rows(first: int, last: int, X: Array, point: Array, out: Array) -> None:
    for i in range(first, last):
        total = 0.0
        for j in range(point.size):
            total += (X[i, j] - point[j]) ** 2
        out[i] = total


def excess_in_one_unit(
    X: Rows, weights: Array, codes: Array, moments: ColumnMoments
) -> Array | None:
    """Judge rows by Euclidean distance, for a method that takes the units as given."""
    origin = moments.origin_for(X)
    squares = squared_distances(X, origin)
    if not isinstance(X, np.ndarray):
        rest = moments.mean - origin  # which is zero wherever the origin is not
        squares += rest @ rest - 2 * (X @ rest)
    # Far rows make the mean square at least twice the median one, though they drag
    # the mean along. Most data stop here, well short of that, and need no medians.
    if weights @ (1.5 * squares < moments.variance.sum()) < moments.total / 2:
        return None
    distances = np.sqrt(squared_distances(X, column_medians(X, weights)))
    # Where most rows sit on the medians, the others say what is typical.
    counted = (weights > 0) & (distances > 0)
    if not counted.any():
        return None
    typical = weighted_quantile(distances[counted], weights[counted], TYPICAL)
    return excess_of(_divide(distances, typical), weights, codes)


def excess_in_any_units(
    X: Rows,
    weights: Array,
    codes: Array,
    moments: ColumnMoments,
    streaming: bool = False,
) -> Array | None:
    """Judge each row by its farthest column, for a method that rescales the columns.

    The weights must be positive. With `streaming`, more rows are to come.
    """
    found = []
    for deviations, unit in columns_with_gaps(X, weights, moments):
        sizes = _divide(deviations, unit)
        found.append((np.flatnonzero(sizes > 1), sizes[sizes > 1]))
    if not found:
        return None
    # A far value spoils only its own column. Where columns outnumber rows, a row is
    # worth several of them, so that many of its farthest are passed over.
    n_spare = 0
    if not streaming:
        n_spare = np.count_nonzero(moments.squares) // (rank_rows(X).max() + 1)
    rows, sizes = map(np.concatenate, zip(*found, strict=True))
    order = np.lexsort((-sizes, rows))
    rows, sizes = rows[order], sizes[order]
    chosen = np.arange(rows.size) - rows.searchsorted(rows) == n_spare
    distances = np.zeros(weights.size)
    distances[rows[chosen]] = sizes[chosen]
    return excess_of(distances, weights, codes)


def damped_weights(X: Rows, weights: Array, codes: Array) -> Array:
    """Return the weights, which may be zero, damped by `excess_in_any_units`."""
    rows = slice(None) if weights.all() else np.flatnonzero(weights)
    X, damped = in_float64(X[rows]), weights.copy()
    moments = ColumnMoments.of(X, weights[rows])
    excess = excess_in_any_units(X, weights[rows], codes[rows], moments)
    damped[rows] *= 1.0 if excess is None else damping(excess)
    return damped


def distances_from(moments: ColumnMoments, X: Rows) -> Array:
    """Measure new rows by their farthest column, in the units of rows seen before."""
    # This unit is 1.25 standard deviations of a Gaussian, and half of a rare entry.
    # The rows before can say nothing about a column in which they did not vary.
    factor = np.zeros(moments.mean.size)
    np.divide(moments.deviations, moments.squares, factor, where=moments.squares > 0)
    if isinstance(X, np.ndarray):
        return _divide((np.abs(X - moments.mean) * factor).max(axis=1), 1.0)
    # A zero is a few units from the mean at most, unless the column is nearly full.
    full = np.abs(moments.mean) * factor > 1
    stored = np.abs(X.data - moments.mean[X.indices]) * factor[X.indices]
    distances = dense(with_values(X, stored).max(axis=1)).ravel()
    others = np.abs(dense(X[:, full]) - moments.mean[full]) * factor[full]
    return _divide(np.maximum(distances, others.max(axis=1, initial=0.0)), 1.0)


def _divide(distances: Array, unit: float) -> Array:
    """Divide, with a bound that keeps the squares finite."""
    return np.minimum(distances, 1e100 * unit) / unit
