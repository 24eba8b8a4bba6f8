"""Centring and rescaling columns, and carrying weights back to the given units."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import Array, Rows, in_float64, shift
from .column_statistics import ColumnMoments
from .far_rows import damping, excess_in_one_unit, without_tiny_classes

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


def centre(X: Rows, weights: Array) -> tuple[Rows, Array, ColumnMoments]:
    """Return float64 rows less an origin near their mean, that origin, and moments."""
    rows = in_float64(X)
    moments = ColumnMoments.of(rows, weights)
    origin = moments.origin_for(rows)
    is_ours = rows is not X and not np.may_share_memory(rows, X)
    return shift(rows, origin, overwrite=is_ours), origin, moments


def bulk_moments(X: Rows, weights: Array, codes: Array) -> ColumnMoments:
    """Return the moments of the columns, with far rows damped."""
    moments = ColumnMoments.of(X := in_float64(X), weights)
    excess = excess_in_one_unit(X, weights, without_tiny_classes(codes), moments)
    return moments if excess is None else ColumnMoments.of(X, weights * damping(excess))


def rescale(
    X: Rows, weights: Array, *, damp_rare: bool = False
) -> tuple[Rows, Scaling]:
    """Return a copy of the rows with columns of unit weighted variance, and the map."""
    X, origin, moments = centre(X, weights)
    factor = scale_factors(moments, damp_rare)
    scaling = Scaling(origin, factor, (weights / moments.total) @ X * factor)
    return _stretch(X, factor), scaling


def scale_factors(moments: ColumnMoments, damp_rare: bool) -> Array:
    """Return the factors that give the columns unit variance, or zero if constant.

    Unit variance makes the few entries of a rare word huge, p^(-1/2) for a word in a
    share p of the rows. `damp_rare` makes that p^(-1/4), about its inverse document
    frequency, and leaves ordinary columns much as they are.
    """
    deviation, scale = moments.deviations / moments.total, moments.spread
    scale[scale < _TINY] = np.inf
    return (np.sqrt(deviation / scale) if damp_rare else 1.0) / scale


def _stretch(X: Rows, factor: Array) -> Rows:
    """Multiply the columns in place."""
    if isinstance(X, np.ndarray):
        X *= factor
    else:
        X.data *= factor[X.indices]
    return X
