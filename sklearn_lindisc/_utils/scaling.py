"""Centring and rescaling columns, and carrying weights back to the given units."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import Array, Rows, centre, shift
from .threads import TILE, tiles

# The weight of a column that varies by less would overflow, so it counts as constant.
_TINY = 1e-290


@dataclass(frozen=True)
class Scaling:
    """The map from a row x to `(x - origin) * factor`.

    Sparse rows stay sparse, so they are not fully centred: `mean` is what remains. A
    method that needs centred rows subtracts it implicitly, whatever the storage.
    """

    origin: Array
    factor: Array  # zero for a constant column
    mean: Array  # of the mapped rows

    @classmethod
    def identity(cls, n_features: int) -> "Scaling":
        """Return the map that changes nothing."""
        return cls(np.zeros(n_features), np.ones(n_features), np.zeros(n_features))

    def apply(self, X: Rows) -> Rows:
        """Return a mapped copy of some rows, in float64."""
        return _stretch(shift(X, self.origin), self.factor)

    def to_user(self, coef: Array, intercept: Any) -> tuple[Array, Array]:
        """Express functions of mapped rows, shaped (..., d) and (...), in x itself."""
        coef = coef * self.factor
        return coef, intercept - coef @ self.origin

    def from_user(self, coef: Array, intercept: Array) -> tuple[Array, Array]:
        """Invert `to_user`. A constant column's weight moves to the intercept."""
        mapped = np.zeros(coef.shape)
        np.divide(coef, self.factor, out=mapped, where=self.factor > 0)
        return mapped, intercept + coef @ self.origin


def rescale(
    X: Rows, weights: Array, *, damp_rare: bool = False
) -> tuple[Rows, Scaling]:
    """Return a copy of the rows with columns of unit weighted variance, and the map.

    For `damp_rare`, see `factors`. Neither way depends on units, offsets or storage.
    """
    centred = centre(X, weights)
    deviation = np.zeros(X.shape[1])
    if damp_rare or centred.variance.min(initial=1.0) < _TINY:
        deviation = _mean_deviation(centred.X, centred.mean, weights / weights.sum())
    factor = factors(centred.variance, deviation, damp_rare)
    scaling = Scaling(centred.origin, factor, centred.mean * factor)
    return _stretch(centred.X, factor), scaling


def factors(variance: Array, deviation: Array, damp_rare: bool) -> Array:
    """Return what to multiply columns by, given their variance and mean deviation.

    Unit variance makes the few entries of a rare word huge, p^(-1/2) for a word in a
    share p of the rows. `damp_rare` makes that p^(-1/4), about its inverse document
    frequency, and leaves ordinary columns much as they are.
    """
    # The mean deviation is never the larger, unless the squares have underflowed.
    scale = np.maximum(np.sqrt(variance), deviation)
    scale[scale < _TINY] = np.inf
    return (np.sqrt(deviation / scale) if damp_rare else 1.0) / scale


def _mean_deviation(X: Rows, mean: Array, share: Array) -> Array:
    if isinstance(X, np.ndarray):
        parts = tiles(len(X), TILE // 8 // X.shape[1])
        return sum(
            (share[part] @ np.abs(X[part]) for part in parts), np.zeros(mean.size)
        )
    # Every row deviates by |mean|, except for what its stored entries add.
    at = mean[X.indices]
    extra = (np.abs(X.data - at) - np.abs(at)) * share.repeat(np.diff(X.indptr))
    return np.abs(mean) + np.bincount(X.indices, extra, mean.size)


def _stretch(X: Rows, factor: Array) -> Rows:
    """Multiply the columns in place."""
    if isinstance(X, np.ndarray):
        X *= factor
    else:
        X.data *= factor[X.indices]
    return X
