"""The variance of all the rows, which a sample may miss if a few have much weight."""

from functools import partial

import numpy as np

from .._base.training_set import TrainingSet
from .._utils.arrays import Array, Rows, shift, squared_norms
from .._utils.column_statistics import ColumnMoments
from .._utils.far_rows import (
    damping,
    excess_in_one_unit,
    squared_distances,
    without_tiny_classes,
)
from .._utils.scaling import bulk_moments
from .._utils.threads import TILE, sum_over_tiles
from .sources import Source

# Rows that lie this many times as far out as any in the sample are far rows too.
_GAP = 3.0


def column_variances(source: Source, sample: TrainingSet) -> Array:
    """Return each column's variance under the sample weights, less the far rows."""
    X, weights = sample.X, sample.sample_weights
    codes, moments = without_tiny_classes(sample.codes), ColumnMoments.of(X, weights)
    excess = excess_in_one_unit(X, weights, codes, moments)
    origin = bulk_moments(X, weights, sample.codes).origin_for(X)
    usual = slice(None) if excess is None else damping(excess) > 0.5
    limit = _GAP**2 * squared_distances(X, origin)[usual].max()
    measure = partial(_sums, origin, limit, sample.class_weights)
    total, sums, squares = source.reduce(measure, partial(np.sum, axis=0))
    return (squares / total - (sums / total) ** 2).clip(0)


def _sums(
    origin: Array, limit: float, factors: Array, X: Rows, codes: Array, weights: Array
) -> Array:
    def of_tile(tile: slice) -> tuple[Array]:
        rows = shift(X[tile], origin)
        own = weights[tile] / factors[codes[tile]] * (squared_norms(rows) <= limit)
        return (np.array([np.full(origin.size, own.sum()), own @ rows, own @ rows**2]),)

    height = max(TILE, origin.size) * X.shape[0] // max(X.size, 1) + 1
    return sum_over_tiles(of_tile, codes.size, height, threaded=True)[0]
