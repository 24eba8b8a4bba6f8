"""Class moments of sparse rows too long for a d x d matrix: the rows, never centred."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._utils.arrays import Array, Rows, dense, shift
from .._utils.column_statistics import column_extremes, column_squares, needs_centring
from .moments import ClassMeans, Moments, check_means
from .scatter import class_sums

# Past this many features, factoring a scatter takes longer than iterating on the rows.
MAX_DENSE_FEATURES = 2048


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
        origin = dense(X[:1])[0] * needs_centring(mean, variance)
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

    def ranges(self) -> Array:
        return np.ptp(column_extremes(self.X, self.weights), axis=0)

    def deviations(self, directions: Array) -> Array:
        """Return the root of the within-class scatter, times some columns."""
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
