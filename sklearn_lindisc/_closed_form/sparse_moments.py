"""Class moments of sparse rows too long for a d x d matrix: the rows, never centred."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._utils.arrays import Array, Rows, dense, shift, with_values
from .._utils.column_statistics import column_extremes, column_squares, needs_centring
from .._utils.threads import TILE, map_threads
from .distinct_rows import count_independent, distinct_hashes
from .moments import ClassMeans, Moments, check_means
from .scatter import class_sums


@dataclass(frozen=True)
class SparseMoments(ClassMeans):
    """Class means, and the rows in place of their scatter."""

    X: Rows  # less the origin, which is zero outside the columns with a large offset
    codes: Array
    weights: Array
    squares: Array  # the weighted sum of each column's squares

    @classmethod
    def of(
        cls, X: Rows, codes: Array, weights: Array, n_classes: int
    ) -> "SparseMoments":
        """Measure finite rows, of which some have weight."""
        if not weights.all():
            kept = np.flatnonzero(weights)
            X, codes, weights = X[kept], codes[kept], weights[kept]
        check_means(n_classes, X.shape[1])
        counts = np.bincount(codes, weights, n_classes)
        offsets, squares = _means_and_squares(X, codes, weights, counts)
        mean = counts @ offsets / counts.sum()
        variance = squares / counts.sum() - mean**2
        origin = dense(X[:1])[0] * needs_centring(mean, np.sqrt(variance.clip(0)))
        if origin.any():
            X = shift(X, origin)
            offsets, squares = _means_and_squares(X, codes, weights, counts)
        sizes = np.bincount(codes, minlength=n_classes)
        return cls(counts, sizes, origin, offsets, X, codes, weights, squares)

    @cached_property
    def within_squares(self) -> Array:
        squares = self.squares - self.counts @ self.offsets**2
        # Where the difference has lost most of its digits, the column is at least
        # constant in each class for every practical purpose.
        return np.where(squares > 1e-12 * self.squares, squares, 0.0)

    @cached_property
    def _hashes(self) -> list[Array]:
        return distinct_hashes(self.X, self.codes, self.weights, self.sizes, False)

    @cached_property
    def sample_sizes(self) -> Array:
        d = self.origin.size
        return count_independent(self._hashes, self.n_observations, d, False)

    @property
    def n_distinct(self) -> int:
        return sum(map(len, self._hashes))

    def within_times(self, V: Array) -> Array:
        return self._scatter_times(V, self.offsets, self.codes)

    def total_times(self, V: Array) -> Array:
        return self._scatter_times(V, self._mean_offset[None], 0)

    @cached_property
    def _mean_offset(self) -> Array:
        return self.counts @ self.offsets / self.total

    def _scatter_times(self, V: Array, means: Array, codes: Array | int) -> Array:
        columns, X = self.X.T, self.X

        # Deviations from a mean sum to zero, so the second product needs no centring.
        def times(v: Array) -> Array:
            return columns @ ((X @ v - (means @ v)[codes]) * self.weights)

        # SciPy multiplies a few vectors fastest one at a time.
        return np.array(map_threads(times, list(V.T), threaded=X.nnz > TILE)).T

    def long_rows(self, scale: Array) -> list[Array]:
        X, means = self.X, self.offsets * scale
        own = means[self.codes.repeat(np.diff(X.indptr)), X.indices]
        values = X.data * scale[X.indices]
        squares = with_values(X, values * (values - 2 * own)).sum(axis=1)
        squares += np.vecdot(means, means)[self.codes]
        return [self.codes, self.weights, squares.clip(min=0)]

    def column_extremes(self) -> Array:
        return column_extremes(self.X, self.weights) + self.origin

    def deviations(self, directions: Array) -> Array:
        projected = self.X @ directions - (self.offsets @ directions)[self.codes]
        return projected * np.sqrt(self.weights)[:, None]

    def class_squares(self, direction: Array) -> Array:
        squares = self.deviations(direction[:, None])[:, 0] ** 2
        return np.bincount(self.codes, squares, self.counts.size)

    def explicit(self, columns: Array, per_class: bool) -> Moments:
        """Return the ordinary moments of some columns, less the origin."""
        X = self.X[:, columns]
        return Moments.of(X, self.codes, self.weights, self.counts.size, per_class)


def _means_and_squares(
    X: Rows, codes: Array, weights: Array, counts: Array
) -> list[Array]:
    means = class_sums(X, codes, weights / counts[codes], counts.size)
    return [means, column_squares(X, weights)]
