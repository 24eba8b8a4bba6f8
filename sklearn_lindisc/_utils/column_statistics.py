"""Running statistics of the columns, and rows standardised by them for compiled loops.

This is the scaling of the row-by-row rules. Unlike `scaling.rescale` it follows a
stream of batches and works in place, since a rule may make only a few passes.
"""

from dataclasses import dataclass

import numpy as np

from .arrays import Array, Rows, dense, shift
from .jit import compiled
from .scaling import Scaling, factors
from .threads import TILE, map_threads, tiles

FlatRows = tuple[Array, Array, Array]


def flatten_rows(X: Rows) -> FlatRows:
    """Return the values, row starts and columns (none if dense) of float64 C rows.

    Unsigned indices spare compiled loops the test for a negative one.
    """
    if isinstance(X, np.ndarray):
        starts = np.arange(X.shape[0] + 1, dtype=np.uint64) * np.uint64(X.shape[1])
        return X.reshape(-1), starts, np.empty(0, np.uint32)
    columns = X.indices.astype(np.int32, copy=False).view(np.uint32)
    return X.data, X.indptr.astype(np.uint64), columns


@dataclass(frozen=True)
class ColumnMoments:
    """What the rows seen so far say about each column."""

    total: float  # their weight
    mean: Array
    squares: Array  # the weighted sum of squared deviations; exactly zero if constant
    deviations: Array  # that of absolute deviations, each from the mean of its time

    @classmethod
    def of(
        cls, X: Rows, weights: Array, seen: "ColumnMoments | None"
    ) -> "ColumnMoments":
        """Add float64 C rows of positive weight to those already seen, if any."""
        if seen is None:
            # Measured from the first row, the mean of a constant column is exact.
            first = dense(X[:1])[0]
            seen = cls(0.0, first, np.zeros(first.size), np.zeros(first.size))
        flat, total = flatten_rows(X), seen.total + float(weights.sum())
        move = _deviation_sums(flat, weights, seen.mean, False)[0] / total
        mean = seen.mean + move
        deviations, squares = _deviation_sums(flat, weights, mean, True)
        squares += seen.squares + seen.total * move**2
        deviations += np.maximum(seen.deviations, seen.total * np.abs(move))
        return cls(total, mean, squares, deviations)

    def scaling(self) -> Scaling:
        """Return the map to centred columns of about unit variance."""
        share = 1 / self.total
        factor = factors(self.squares * share, self.deviations * share, damp_rare=True)
        return Scaling(self.mean, factor, np.zeros(factor.size))


@dataclass(frozen=True)
class CentredRows:
    """Rows `X - centre`, where the subtraction is implicit so that X stays sparse."""

    X: Rows
    flat: FlatRows
    centre: Array
    centre_products: Array  # X @ centre
    norms_squared: Array  # the squared length of each row of X - centre


def centre_rows(X: Rows, scaling: Scaling) -> CentredRows:
    """Apply a scaling to float64 C rows, which may be overwritten."""
    origin, centre = scaling.origin, np.zeros(X.shape[1])
    if not isinstance(X, np.ndarray):
        # Only an offset far beyond the spread costs precision, and its column is so
        # full that subtracting it adds few entries.
        centre = origin * scaling.factor
        far = np.abs(centre) > 30
        if far.any():
            X, centre = shift(X, origin * far), centre * ~far
        origin = np.zeros(X.shape[1])
    values, starts, columns = flat = flatten_rows(X)
    centre_products, norms_squared = np.empty((2, X.shape[0]))

    def work(part: slice) -> None:
        rows = values, starts[part.start : part.stop + 1], columns
        _map(
            *rows,
            origin,
            scaling.factor,
            centre,
            centre_products[part],
            norms_squared[part],
        )

    map_threads(work, _parts(flat, X.shape[1]))
    norms_squared += centre @ centre - 2 * centre_products
    return CentredRows(X, flat, centre, centre_products, norms_squared)


def _parts(flat: FlatRows, width: int) -> list[slice]:
    """Cut the rows into parts that repay a thread, and their own sums per column."""
    n = flat[1].size - 1
    return tiles(n, n * max(4 * TILE, 16 * width) // max(flat[0].size, 1))


def _deviation_sums(flat: FlatRows, weights: Array, about: Array, even: bool) -> Array:
    """Sum the weighted deviations or, if `even`, their sizes and their squares."""
    values, starts, columns = flat

    def work(part: slice) -> Array:
        sums = np.zeros((3, about.size))
        rows = values, starts[part.start : part.stop + 1], columns
        _sum(*rows, weights[part], about, even, sums)
        return sums[:2]

    first, *others = map_threads(work, _parts(flat, about.size))
    return sum(others, first)


@compiled()
def _sum(
    values: Array,
    starts: Array,
    columns: Array,
    weights: Array,
    about: Array,
    even: bool,
    sums: Array,
) -> None:
    first, second, stored = sums[0], sums[1], sums[2]
    if values.size and not columns.size:
        for i in range(weights.size):
            row, weight = values[starts[i] : starts[i + 1]], weights[i]
            for j in range(row.size):
                gap = row[j] - about[j]
                first[j] += weight * (abs(gap) if even else gap)
                second[j] += weight * gap * gap
        return
    total = 0.0
    for i in range(weights.size):
        weight = weights[i]
        total += weight
        for p in range(starts[i], starts[i + 1]):
            column = columns[p]
            gap = values[p] - about[column]
            stored[column] += weight
            first[column] += weight * (abs(gap) if even else gap)
            if even:
                second[column] += weight * gap * gap
    for j in range(about.size):
        # Both weights were summed in one order, so a full column has exactly no zeros.
        zeros = total - stored[j]
        first[j] += zeros * (abs(about[j]) if even else -about[j])
        second[j] += zeros * about[j] * about[j]


@compiled(reorder=True)
def _map(
    values: Array,
    starts: Array,
    columns: Array,
    origin: Array,
    factor: Array,
    centre: Array,
    centre_products: Array,
    norms_squared: Array,
) -> None:
    for i in range(centre_products.size):
        centre_product, norm_squared = 0.0, 0.0
        if columns.size:
            for p in range(starts[i], starts[i + 1]):
                value = values[p] * factor[columns[p]]
                values[p] = value
                centre_product += value * centre[columns[p]]
                norm_squared += value * value
        else:
            row = values[starts[i] : starts[i + 1]]
            for j in range(row.size):
                value = (row[j] - origin[j]) * factor[j]
                row[j] = value
                norm_squared += value * value
        centre_products[i], norms_squared[i] = centre_product, norm_squared
