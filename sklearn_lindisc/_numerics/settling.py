"""Rows in a form that is the same, bit for bit, in any units and storage.

A non-convex search amplifies a difference in the last digit into a different model. So
it works on rows that are measured from the median of each column, in units of a typical
deviation, and rounded to float32. Both statistics are values from the data, so that no
sum rounds them and no outlier moves them.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .arrays import Array, Rows, dense, shift
from .scaling import Scaling
from .threads import TILE, map_rows

# The statistics come from this many leading rows.
_SAMPLE = 2048
# Squares of larger values would overflow float32 when summed.
_FARTHEST = 1e15


@dataclass(frozen=True)
class Settled:
    """The columns that vary, in float32: an ndarray, or CSR if mostly zero."""

    X: Rows
    scaling: Scaling  # of all the columns; its factor is zero for those left out

    def to_user(self, planes: Array) -> tuple[Array, Array]:
        """Express rows of weights on (x, 1) as coefficients and intercepts."""
        coef = np.zeros((len(planes), self.scaling.factor.size))
        coef[:, self.scaling.factor > 0] = planes[:, :-1]
        return self.scaling.to_user(coef, planes[:, -1])


def settle(X: Rows) -> Settled:
    """Bring shuffled rows to their settled form."""
    n, d = X.shape
    origin = _medians(X[:_SAMPLE])
    X = shift(X, origin)
    unit = _typical_deviations(X[:_SAMPLE])
    if (unseen := unit == 0).any():
        unit[unseen] = dense(abs(X[:, unseen]).max(axis=0)).ravel()
    # The reciprocal of a smaller unit overflows.
    used = unit > 1e-300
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
    return Settled(X, Scaling(origin, factor, np.zeros(d)))


def settle_weights(weights: Array) -> Array:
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


def _medians(X: Rows) -> Array:
    n, d = X.shape
    medians = np.zeros(d)
    if isinstance(X, np.ndarray):
        full = np.arange(d)
    else:
        full = np.flatnonzero(2 * np.bincount(X.indices, minlength=d) >= n)
    medians[full] = np.sort(dense(X[:, full]), axis=0)[(n - 1) // 2]
    return medians


def _typical_deviations(X: Rows) -> Array:
    """Return the median size of each column's nonzero entries, or zero."""
    n, d = X.shape
    if isinstance(X, np.ndarray):
        counts = np.count_nonzero(X, axis=0)
        return np.sort(np.abs(X), axis=0)[n - 1 - counts // 2, np.arange(d)]
    sizes, columns = np.abs(X.data[X.data != 0]), X.indices[X.data != 0]
    counts = np.bincount(columns, minlength=d)
    sizes = np.append(0.0, sizes[np.lexsort((sizes, columns))])
    return sizes[np.where(counts, counts.cumsum() - counts // 2, 0)]
