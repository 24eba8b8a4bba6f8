"""Finding the columns in which a few values lie beyond a gap, for `far_rows`.

That takes a sort, so most columns are first cleared by their moments. Of the others,
only the entries that differ from a *usual* value are sorted: zero if the rows are
sparse, and else a value near the median.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from .arrays import Array, FlatRows, Rows, flatten_rows, in_float64
from .column_statistics import ColumnMoments, bisect_quantile, sample_medians
from .jit import compiled

# A typical distance is the upper quartile, which is about a standard deviation. So at
# most a quarter of the rows can be far; more than that are the nature of the data.
TYPICAL = 0.75
# A larger share counts as this one, so that no row is far within 7 typical distances.
# A second cluster, or the tail of a skewed column, often lies that near.
FEW = 0.02
_NEAR = FEW**-0.5
# The squared mean deviation is 0.64 of a Gaussian's variance, and 0.54 of an
# exponential's. Only where it is less than this can a few values hold most of it.
_LONG_TAILED = 0.5
# The ratio between successive values that parts codes from a skewed column's tail. In a
# Gaussian column that is about where rows begin to be far anyway.
_GAP = 3.0
# Listing reads through all of X, so it takes this many entries at a time, or else this
# many full columns.
_LISTED_ENTRIES, _LISTED_COLUMNS = 2**22, 16


@compiled()
def before_gap(rising: Array, first: int) -> int:
    """Return the place, from `first` on, just below the first wide gap; else -1."""
    for k in range(first, rising.size - 1):
        if rising[k + 1] > _GAP * rising[k]:
            return k
    return -1


@compiled()
def unit_of(typical: float, end_of_tail: float) -> float:
    """Return a unit of distance in which the tail below the gap is never far."""
    return max(typical, end_of_tail / _NEAR)


def columns_with_gaps(
    X: Rows, weights: Array, moments: ColumnMoments
) -> Iterator[tuple[Array, float]]:
    """For each column with values apart, yield its deviations and their unit."""
    variance, (n, d), total = moments.variance, X.shape, weights.sum()
    suspect = (moments.deviations / moments.total) ** 2 < _LONG_TAILED * variance
    if not suspect.any():
        return
    # The farthest of many columns is typically this many times as far as one of them.
    reach = float(np.log(max(int(np.count_nonzero(variance)), 3))) ** 0.5
    usual = sample_medians(X) if isinstance(X, np.ndarray) else np.zeros(d)
    flat, counts, shares = flatten_rows(in_float64(X)), *np.zeros((2, d))
    _survey(flat, weights, usual, counts, shares, least := np.full(d, np.inf))
    # Where the usual value is the median, no unit is below the least deviation from
    # it. That clears one-hot columns, and nearly every word of a text.
    suspect &= (shares >= (0.5 - 1e-9) * total) | (least < np.sqrt(variance) / reach)
    if not (columns := suspect.nonzero()[0]).size:
        return
    # The usual value stands as one entry, if some row has it.
    sizes = np.minimum(counts[columns] + 1, n).astype(np.intp)
    most = max(_LISTED_ENTRIES, _LISTED_COLUMNS * n)
    cuts = np.diff(sizes.cumsum() // most).nonzero()[0] + 1
    for first, last in pairwise([0, *cuts, columns.size]):
        part, ends = columns[first:last], np.append(0, sizes[first:last].cumsum())
        values, rows = usual[part].repeat(sizes[first:last]), np.full(ends[-1], n)
        _list_unusual(flat, usual, part, ends[:-1].copy(), values, rows)
        ordered, (medians, units) = values.copy(), np.empty((2, part.size))
        for start, stop in pairwise(ends.tolist()):
            ordered[start:stop].sort()
        _measure(ordered, values, rows, ends, weights, total, medians, units)
        for k in (reach * units < np.sqrt(variance[part])).nonzero()[0]:
            column, own = np.full(n + 1, usual[part[k]]), slice(*ends[k : k + 2])
            column[rows[own]] = values[own]
            yield np.abs(column[:n] - medians[k]), reach * units[k]


@compiled()
def _survey(
    flat: FlatRows,
    weights: Array,
    usual: Array,
    counts: Array,
    shares: Array,
    least: Array,
) -> None:
    """Find the number, the weight and the least deviation of the unusual entries."""
    values, starts, columns = flat

    def note(j: Any, value: float, weight: float) -> None:
        deviation, lowest = abs(value - usual[j]), least[j]
        counts[j] += 1.0 if deviation > 0 else 0.0
        shares[j] += weight if deviation > 0 else 0.0
        least[j] = deviation if (deviation > 0) & (deviation < lowest) else lowest

    for i in range(weights.size):
        first, weight = starts[i], weights[i]
        if columns.size:
            for p in range(first, starts[i + 1]):
                note(columns[p], values[p], weight)
        else:
            for j in range(starts[i + 1] - first):
                note(j, values[first + j], weight)


@compiled()
def _list_unusual(
    flat: FlatRows, usual: Array, chosen: Array, places: Array, out: Array, rows: Array
) -> None:
    """Write the unusual entries of the chosen columns, from their `places` on."""
    values, starts, columns = flat

    def note(k: Any, i: int, value: float) -> None:
        place = np.uintp(places[k])
        out[place], rows[place], places[k] = value, i, place + np.uintp(1)

    numbers = np.zeros(usual.size, np.int32)  # from 1 on
    for k, j in enumerate(chosen):
        numbers[j] = k + 1
    for i in range(starts.size - 1):
        if columns.size:
            for p in range(starts[i], starts[i + 1]):
                if numbers[columns[p]] and values[p]:
                    note(np.uintp(numbers[columns[p]] - 1), i, values[p])
        else:
            for k in range(chosen.size):
                j = np.uintp(chosen[k])
                if values[starts[i] + j] != usual[j]:
                    note(k, i, values[starts[i] + j])


@compiled()
def _measure(
    ordered: Array,
    values: Array,
    rows: Array,
    ends: Array,
    weights: Array,
    total: float,
    medians: Array,
    units: Array,
) -> None:
    """Find each listed column's median, and its unit."""
    for k in range(units.size):
        first, last = ends[k], ends[k + 1]
        own, rest = np.empty(last - first), total
        for p in range(own.size):
            row = rows[first + p]
            own[p] = weights[row] if row < weights.size else rest
            rest -= own[p]
        medians[k] = bisect_quantile(
            ordered[first:last], values[first:last], own, total, 0.5
        )
        units[k] = _unit_below_gap(ordered[first:last], medians[k])


@compiled()
def _unit_below_gap(ordered: Array, median: float) -> float:
    """Return the unit of a sorted column, or infinity if no values lie apart.

    Going by distinct values measures a word or a category that is nearly always zero by
    its entries.
    """
    deviations, n = np.empty(ordered.size), 0
    left, right = 0, ordered.size - 1
    # Merging the two ends lists the deviations from the largest down.
    while ordered[left] < ordered[right]:
        below, above = median - ordered[left], ordered[right] - median
        if below > above:
            deviations[n], left = below, left + 1
            n += ordered[left] > ordered[left - 1]
        else:
            deviations[n], right = above, right - 1
            n += ordered[right] < ordered[right + 1]
    rising = deviations[:n][::-1]
    # Codes and slips are a few distinct values: the top three, or the top 3%. More
    # are a second cluster, which new rows will have too and the model must learn.
    last = before_gap(rising, max(min(int(0.97 * n) - 1, n - 4), 0))
    if last < 0:
        return np.inf
    return unit_of(rising[int(TYPICAL * last + 0.5)], rising[last])
