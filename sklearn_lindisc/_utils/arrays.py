"""Names for array types, and operations that serve dense and sparse rows alike."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
# A two-dimensional ndarray, or a float64 CSR array with sorted, unique indices.
Rows: TypeAlias = Any
# The form that compiled loops read: values, row starts, and columns (none if dense).
FlatRows: TypeAlias = tuple[Array, Array, Array]

EPS = float(np.finfo(np.float64).eps)


def dense(X: Rows) -> Array:
    """Return X as a float64 ndarray, without a copy if it is one."""
    return np.asarray(X if isinstance(X, np.ndarray) else X.toarray(), np.float64)


def in_float64(X: Rows) -> Rows:
    """Return X in float64 and row by row in memory, as sparse rows are already."""
    return np.ascontiguousarray(X, np.float64) if isinstance(X, np.ndarray) else X


def stack_rows(parts: list[Rows]) -> Rows:
    """Return all the rows, which are sparse if any part is."""
    if all(isinstance(X, np.ndarray) for X in parts):
        return np.concatenate(parts)
    return sparse.vstack([sparse.csr_array(X) for X in parts], format="csr")


def squared_norms(X: Rows) -> Array:
    """Return the squared length of each row."""
    if isinstance(X, np.ndarray):
        return np.einsum("ij,ij->i", X, X)
    return with_values(X, X.data**2) @ np.ones(X.shape[1])


def with_values(X: Rows, values: Array) -> Rows:
    """Return sparse rows that store other values in the same places."""
    # Several times faster than SciPy's elementwise operators, which merge indices.
    return type(X)((values, X.indices, X.indptr), X.shape)


def shift(X: Rows, origin: Array, *, overwrite: bool = False) -> Rows:
    """Return X - origin in float64; sparse rows fill only where origin is nonzero."""
    if isinstance(X, np.ndarray):
        out = X if overwrite else None
        return np.subtract(X, origin, out=out, dtype=np.float64, order="C")
    if not origin.any():
        return X if overwrite else X.copy()
    ones = sparse.csr_array(np.ones((X.shape[0], 1)))
    shifted = X - ones @ sparse.csr_array(origin[None])
    shifted.sort_indices()
    return shifted


def flatten_rows(X: Rows) -> FlatRows:
    """Return C-ordered or sparse rows in the form that compiled loops read."""
    # numba tests every signed index for being negative, so these are unsigned.
    if isinstance(X, np.ndarray):
        starts = np.arange(X.shape[0] + 1, dtype=np.uint64) * np.uint64(X.shape[1])
        return X.reshape(-1), starts, np.empty(0, np.uint32)
    columns = X.indices.astype(np.int32, copy=False).view(np.uint32)
    return X.data, X.indptr.astype(np.uint64), columns


def without_empty_columns(X: Rows) -> tuple[Rows, Array | slice]:
    """Return the rows less their empty columns, if those are most, and what is kept."""
    # Hashed text leaves most columns empty, and each would cost every step.
    if isinstance(X, np.ndarray) or not X.nnz:
        return X, slice(None)
    used = np.zeros(X.shape[1], bool)
    used[X.indices] = True
    if 2 * np.count_nonzero(used) >= used.size:
        return X, slice(None)
    columns = used.nonzero()[0]
    return in_columns(X, columns), columns


def in_columns(X: Rows, columns: Array) -> Rows:
    """Return X[:, columns], for sorted columns that hold all its entries."""
    places = np.empty(X.shape[1], X.indices.dtype)
    places[columns] = np.arange(columns.size)
    shape = X.shape[0], columns.size
    return type(X)((X.data, places.take(X.indices), X.indptr), shape)
