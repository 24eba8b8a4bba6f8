"""Class moments of sparse rows too long for a d x d matrix: the rows, never centred."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .arrays import Array, Rows, dense, shift
from .moments import ClassMeans, Moments, check_means, extremes_of
from .scatter import class_sums, with_values

# Past this many features, factoring a scatter takes longer than iterating on the rows.
LONG = 2048


@dataclass(frozen=True)
class SparseMoments(ClassMeans):
    """Class means, and the rows in place of their scatter."""

    X: Rows  # less the origin, which is zero outside the columns with a large offset
    codes: Array
    weights: Array

    @classmethod
    def of(
        cls, X: Rows, codes: Array, weights: Array, n_classes: int
    ) -> "SparseMoments":
        """Measure finite rows, of which some have weight."""
        if not weights.all():
            kept = np.flatnonzero(weights)
            X, codes, weights = X[kept], codes[kept], weights[kept]
        check_means(n_classes, X.shape[1])
        # Subtracting an offset fills in its column, so only large ones repay it.
        share = weights / weights.sum()
        mean = share @ X
        origin = dense(X[:1])[0] * (mean**2 > 0.99 * (share @ _squared(X)))
        if origin.any():
            X = shift(X, origin)
        counts = np.bincount(codes, weights, n_classes)
        offsets = class_sums(X, codes, weights / counts[codes], n_classes)
        sizes = np.bincount(codes, minlength=n_classes)
        return cls(counts, sizes, origin, offsets, X, codes, weights)

    @cached_property
    def within_squares(self) -> Array:
        raw = self.weights @ _squared(self.X)
        squares = raw - self.counts @ self.offsets**2
        # Where the difference has lost most of its digits, the column is at least
        # constant in each class for every practical purpose.
        return np.where(squares > 1e-12 * raw, squares, 0.0)

    def ranges(self) -> Array:
        return np.ptp(extremes_of(self.X, self.weights), axis=0)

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


def _squared(X: Rows) -> Rows:
    return with_values(X, X.data**2)
