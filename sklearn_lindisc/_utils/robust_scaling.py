"""Scaling by medians, to rows that are the same bit for bit in any units or storage.

A non-convex search amplifies a difference in the last digit into a different model. So
it works on rows that are measured from the median of each column, in units of a typical
deviation, and rounded to float32. Both statistics are values from the data, so that no
sum rounds them and no outlier moves them.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .arrays import Array, Rows, dense, shift
from .column_statistics import column_medians
from .scaling import Scaling
from .threads import TILE, map_rows

# The statistics come from this many leading rows.
_SAMPLE = 2048
# Squares of larger values would overflow float32 when summed.
_FARTHEST = 1e15
# Far values in a larger share of the rows are the column's nature, and not outliers.
_FEW = 0.02


@dataclass(frozen=True)
class RobustRows:
    """The columns that vary, in float32: an ndarray, or CSR if mostly zero."""

    X: Rows
    scaling: Scaling  # of all the columns; its factor is zero for those left out

    def to_user(self, planes: Array) -> tuple[Array, Array]:
        """Express rows of weights on (x, 1) as coefficients and intercepts."""
        coef = np.zeros((len(planes), self.scaling.factor.size))
        coef[:, self.scaling.factor > 0] = planes[:, :-1]
        return self.scaling.to_user(coef, planes[:, -1])


def robust_scale(X: Rows, reach: float = _FARTHEST) -> RobustRows:
    """Scale rows that are in random order; raise if a column varies too little.

    A column with more than a few values beyond `reach` typical deviations is measured
    in its largest deviation instead. That happens with codes for "missing".
    """
    n, d = X.shape
    origin = column_medians(X[:_SAMPLE])
    X = shift(X, origin)
    unit = typical_deviations(X[:_SAMPLE])
    cut = _count_beyond(X[:_SAMPLE], unit * reach) > _FEW * min(n, _SAMPLE)
    if (unfit := (unit == 0) | cut).any():
        unit[unfit] = dense(abs(X[:, unfit]).max(axis=0)).ravel()
    used = unit > 0
    if (faint := np.flatnonzero(used & (unit < 1e-290))).size:
        raise ValueError(
            f"Feature {faint[0]} varies so little that its weight would overflow; "
            "scale the features."
        )
    factor = np.divide(1.0, unit, out=np.zeros(d), where=used)
    if not used.all():
        X, unit = X[:, used], unit[used]
    filled = np.count_nonzero(X) if isinstance(X, np.ndarray) else X.count_nonzero()
    if unit.size <= 64 or n * unit.size <= max(2**20, 10 * filled):
        height = TILE // (unit.size + 1) + 1
        X = map_rows(lambda rows: _rounded(dense(rows) / unit), X, height)
    else:
        X = sparse.csr_array(X)
        X.data = _rounded(X.data / unit[X.indices])
    return RobustRows(X, Scaling(origin, factor, np.zeros(d)))


def normalise_weights(weights: Array) -> Array:
    """Return positive weights with a mean of about 1, whatever their common scale."""
    rounded = np.maximum(_rounded(weights / weights.max()), 1e-30).astype(np.float64)
    return rounded / rounded.mean()


def with_constant(X: Rows, value: float = 1.0) -> Rows:
    """Return the rows with one more column, in their own dtype and storage."""
    column = np.full((X.shape[0], 1), value, X.dtype)
    if isinstance(X, np.ndarray):
        return np.hstack([X, column])
    return sparse.hstack([X, sparse.csr_array(column)], format="csr")


def _rounded(values: Array) -> Array:
    return np.clip(values, -_FARTHEST, _FARTHEST).astype(np.float32, order="C")


def _count_beyond(X: Rows, limits: Array) -> Array:
    if isinstance(X, np.ndarray):
        return np.count_nonzero(np.abs(X) > limits, axis=0)
    return np.bincount(X.indices, np.abs(X.data) > limits[X.indices], limits.size)


def typical_deviations(X: Rows) -> Array:
    """Return the median size of each column's nonzero entries, or zero."""
    n, d = X.shape
    if isinstance(X, np.ndarray):
        counts = np.count_nonzero(X, axis=0)
        return np.sort(np.abs(X), axis=0)[n - 1 - counts // 2, np.arange(d)]
    sizes, columns = np.abs(X.data[X.data != 0]), X.indices[X.data != 0]
    counts = np.bincount(columns, minlength=d)
    sizes = np.append(0.0, sizes[np.lexsort((sizes, columns))])
    return sizes[np.where(counts, counts.cumsum() - counts // 2, 0)]
