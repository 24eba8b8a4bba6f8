"""Statistics of the columns of dense or sparse rows, and which columns to centre."""

from dataclasses import dataclass
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from .arrays import Array, FlatRows, Rows, dense, flatten_rows, in_float64, with_values
from .jit import compiled
from .threads import TILE, map_threads, tiles

# This keeps the rounding of weights from choosing between two values for a quantile.
_SLACK = 1e-10


@dataclass(frozen=True)
class ColumnMoments:
    """Weighted moments that can follow a stream. Pickles hold these field names."""

    total: float  # the weight of the rows
    mean: Array
    squares: Array  # the sum of squared deviations; exactly zero if constant
    deviations: Array  # the sum of absolute deviations; an estimate for several batches

    @classmethod
    def of(
        cls, X: Rows, weights: Array, seen: "ColumnMoments | None" = None
    ) -> "ColumnMoments":
        """Measure some rows, together with those already `seen`, if any."""
        if seen is None:
            # Measured from one of its own values, a constant column's mean is exact.
            row = int((weights > 0).argmax())
            seen = cls(0.0, dense(X[row : row + 1])[0], *np.zeros((2, X.shape[1])))
        flat, total = flatten_rows(in_float64(X)), seen.total + float(weights.sum())
        move = _deviation_sums(flat, weights, seen.mean, False)[0] / total
        mean = seen.mean + move
        deviations, squares, _ = _deviation_sums(flat, weights, mean, True)
        squares += seen.squares + seen.total * move**2
        deviations += np.maximum(seen.deviations, seen.total * np.abs(move))
        return cls(total, mean, squares, deviations)

    @property
    def variance(self) -> Array:
        return self.squares / self.total

    @property
    def spread(self) -> Array:
        """The standard deviation or, where squares underflow, the mean deviation."""
        return np.maximum(np.sqrt(self.variance), self.deviations / self.total)

    def origin_for(self, X: Rows) -> Array:
        """Return what to subtract from X: the mean, as far as its storage allows."""
        if isinstance(X, np.ndarray):
            return self.mean
        return self.mean * needs_centring(self.mean, self.spread)


def needs_centring(mean: Array, spread: Array) -> Array:
    """Mark the columns of sparse rows from which the mean should be subtracted.

    A column whose mean is over three standard deviations from zero has entries for
    90% of the weight, so centring adds few. Leaving any other costs one digit.
    """
    return np.abs(mean) > 3 * spread


def column_squares(X: Rows, weights: Array) -> Array:
    """Return the weighted sum of the squares in each column of sparse rows."""
    return weights @ with_values(X, X.data**2)


def weighted_quantile(values: Array, weights: Array | None, share: float) -> Any:
    """Return, along the first axis, the least value that reaches a share of weight."""
    n = len(values)
    if weights is None or not np.ptp(weights):
        place = int((share - _SLACK) * n)
        return np.partition(np.asfortranarray(values), place, axis=0)[place]
    columns = np.array(values.reshape(n, -1).T, np.float64, order="C")
    found, total = np.empty(len(columns)), weights.sum()
    _quantiles(np.sort(columns), columns, weights.copy(), total, share, found)
    return found.reshape(values.shape[1:])[()]


@compiled()
def _quantiles(
    ordered: Array,
    columns: Array,
    weights: Array,
    total: float,
    share: float,
    out: Array,
) -> None:
    for j in range(out.size):
        out[j] = bisect_quantile(ordered[j], columns[j], weights, total, share)


@compiled(reorder=True)
def bisect_quantile(
    ordered: Array, values: Array, weights: Array, total: float, share: float
) -> float:
    """Return a quantile of some values, which are also given in order.

    That is many times faster than sorting the weights along with them.
    """
    low, high = 0, ordered.size - 1
    while ordered[low] < ordered[high]:
        middle = (low + high) // 2
        bound, below = ordered[middle], 0.0
        for i in range(values.size):
            weight = weights[i]
            below += weight if values[i] <= bound else 0.0
        if below >= (share - _SLACK) * total:
            high = middle
        else:
            low = middle + 1
    return ordered[low]


def _mostly_zero(X: Rows, weights: Array | None) -> Array:
    """Mark the columns of sparse rows that store entries for under half the weight."""
    weights = np.ones(X.shape[0]) if weights is None else weights
    return weights @ with_values(X, np.ones(X.nnz)) < (0.5 - 1e-9) * weights.sum()


def column_medians(X: Rows, weights: Array | None = None) -> Array:
    """Return each column's lower median."""
    medians, columns = np.zeros(X.shape[1]), np.ones(X.shape[1], bool)
    if not isinstance(X, np.ndarray):
        columns = ~_mostly_zero(X, weights)
    else:
        # A column of few values, as a one-hot one is, shows its median in a sample.
        medians, shares = sample_medians(X), np.zeros((2, X.shape[1]))
        each = np.ones(len(X)) if weights is None else weights
        _weigh_up_to(in_float64(X), each / each.sum(), medians, shares)
        columns = (shares[0] >= 0.5 - _SLACK) | (shares[1] < 0.5 - _SLACK)
    if columns.any():
        medians[columns] = weighted_quantile(dense(X[:, columns]), weights, 0.5)
    return medians


def sample_rows(X: Rows) -> Rows:
    """Return some sixty evenly spaced rows."""
    return X[:: -(-X.shape[0] // 63)]


def sample_medians(X: Array) -> Array:
    """Return each column's median among `sample_rows`."""
    sample = np.sort(sample_rows(X), axis=0)
    return sample[len(sample) // 2].astype(np.float64)


@compiled()
def _weigh_up_to(X: Array, weights: Array, limits: Array, sums: Array) -> None:
    """Add up the weight below each column's limit, and that at or below it."""
    below, reached = sums[0], sums[1]
    for i in range(len(X)):
        weight = weights[i]
        for j in range(limits.size):
            value, limit = X[i, j], limits[j]
            below[j] += weight if value < limit else 0.0
            reached[j] += weight if value <= limit else 0.0


def column_extremes(X: Rows, weights: Array) -> Array:
    """Return the least and greatest of each column, in the rows that have weight."""
    d, every = X.shape[1], weights.all()
    if isinstance(X, np.ndarray):

        def of_tile(tile: slice) -> Array:
            return dense_extremes(X[tile] if every else X[tile][weights[tile] > 0])

        parts = [t for t in tiles(len(X), max(TILE // d, 64)) if weights[t].any()]
        found = map_threads(of_tile, parts, threaded=X.size > 8 * TILE)
        return dense_extremes(np.concatenate(found)).astype(np.float64)
    X = X if every else X[np.flatnonzero(weights)]
    has_zero = np.bincount(X.indices, minlength=d) < X.shape[0]
    extremes = np.where(has_zero, 0.0, [[np.inf], [-np.inf]])
    np.minimum.at(extremes[0], X.indices, X.data)
    np.maximum.at(extremes[1], X.indices, X.data)
    return extremes


def dense_extremes(X: Array) -> Array:
    """Return the least and greatest of each column of an ndarray."""
    n, d = X.shape
    fold = min(1024 // d, n // 16)
    if fold > 2 and X.flags.c_contiguous:
        # NumPy is slow to compare short rows, so several are laid end to end.
        long = X[: n - n % fold].reshape(-1, fold * d)
        bounds = np.array([long.min(axis=0), long.max(axis=0)]).reshape(-1, d)
        X = np.concatenate([bounds, X[n - n % fold :]])
    return np.array([X.min(axis=0), X.max(axis=0)])


def row_parts(flat: FlatRows, width: int) -> list[slice]:
    """Cut rows into parts large enough to repay a thread, and sums of their own."""
    n = flat[1].size - 1
    return tiles(n, n * max(4 * TILE, 16 * width) // max(flat[0].size, 1))


def _deviation_sums(flat: FlatRows, weights: Array, mean: Array, sizes: bool) -> Any:
    """Sum the weighted deviations or, with `sizes`, their sizes and their squares."""

    def work(part: slice) -> Array:
        sums = np.zeros((3, mean.size))
        _add_deviations(*flat, part.start, weights[part], mean, sizes, sums)
        return sums

    return reduce(iadd, map_threads(work, row_parts(flat, mean.size)))


@compiled()
def _add_deviations(
    values: Array,
    starts: Array,
    columns: Array,
    first_row: int,
    weights: Array,
    mean: Array,
    sizes: bool,
    sums: Array,
) -> None:
    """Add each column's weighted deviations, their squares and its stored weight."""
    total, is_dense = 0.0, values.size and not columns.size
    for i in range(weights.size):
        weight, first = weights[i], starts[first_row + i]
        total += weight
        if is_dense:
            for j in range(np.uint64(mean.size)):
                deviation = values[first + j] - mean[j]
                sums[0, j] += weight * (abs(deviation) if sizes else deviation)
                sums[1, j] += weight * deviation * deviation
            continue
        for p in range(first, starts[first_row + i + 1]):
            column = columns[p]
            deviation = values[p] - mean[column]
            sums[2, column] += weight
            sums[0, column] += weight * (abs(deviation) if sizes else deviation)
            if sizes:
                sums[1, column] += weight * deviation * deviation
    for k in range(0 if is_dense else mean.size):
        # Both weights were summed in one order, so a full column has exactly no zeros.
        zeros = total - sums[2, k]
        sums[0, k] += zeros * (abs(mean[k]) if sizes else -mean[k])
        sums[1, k] += zeros * mean[k] * mean[k]
