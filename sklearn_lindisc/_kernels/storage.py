"""Whether a built-in kernel is faster on dense or on sparse rows, however they came."""

import numpy as np
from scipy import sparse

from .._utils.arrays import Array, Rows, dense
from .._utils.column_statistics import sample_medians, sample_rows

# A kernel value of sparse rows takes about as long as this many dense columns, and this
# many more for each stored entry.
_OVERHEAD, _EACH_ENTRY = 125, 10
# Sparse rows are not filled beyond this many values, which take 256 MB.
_MOST_FILLED = 2**25


def _suits_dense(width: int, entries: float) -> bool:
    return width < _OVERHEAD + _EACH_ENTRY * entries


def dense_if_faster(X: Rows) -> Rows:
    """Return X or, if it is sparse but narrow or well filled, a dense copy."""
    n, d = X.shape
    if not sparse.issparse(X) or n * d > _MOST_FILLED:
        return X
    return dense(X) if _suits_dense(d, X.nnz / max(n, 1)) else X


def sparse_if_faster(X: Rows) -> tuple[Rows, Array] | None:
    """If dense X is mostly one value in each column, return X less those, and them.

    Standardised one-hot columns are such.
    """
    if not isinstance(X, np.ndarray) or _suits_dense(X.shape[1], 0):
        return None
    usual = sample_medians(sample := sample_rows(X))
    if _suits_dense(X.shape[1], np.count_nonzero(sample != usual) / len(sample)):
        return None
    rows, columns = np.divmod(np.flatnonzero(usual != X), X.shape[1])
    starts = rows.searchsorted(np.arange(len(X) + 1))
    entries = X[rows, columns] - usual[columns], columns, starts
    return sparse.csr_array(entries, X.shape), usual
