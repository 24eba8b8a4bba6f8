"""Names for array types, and operations that serve dense and sparse rows alike."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
# A two-dimensional ndarray, or a float64 CSR array with sorted, unique indices.
Rows: TypeAlias = Any

EPS = float(np.finfo(np.float64).eps)


def dense(X: Rows) -> Array:
    """Return X as a float64 ndarray, without a copy if it is one."""
    return np.asarray(X if isinstance(X, np.ndarray) else X.toarray(), np.float64)


def in_float64(X: Rows) -> Rows:
    """Return X in float64, as sparse rows are already."""
    return dense(X) if isinstance(X, np.ndarray) else X


def squared_norms(X: Rows) -> Array:
    """Return the squared length of each row."""
    if isinstance(X, np.ndarray):
        return np.einsum("ij,ij->i", X, X)
    return with_values(X, X.data**2) @ np.ones(X.shape[1])


def with_values(X: Rows, values: Array) -> Rows:
    """Return sparse rows that store other values in the same places."""
    # Several times faster than SciPy's elementwise operators, which merge indices.
    return type(X)((values, X.indices, X.indptr), X.shape)


def shift(X: Rows, origin: Array) -> Rows:
    """Return X - origin in float64; sparse rows fill only where origin is nonzero."""
    if isinstance(X, np.ndarray):
        return np.subtract(X, origin, dtype=np.float64, order="C")
    if not origin.any():
        return X.copy()
    ones = sparse.csr_array(np.ones((X.shape[0], 1)))
    shifted = X - ones @ sparse.csr_array(origin[None])
    shifted.sort_indices()
    return shifted


@dataclass(frozen=True)
class Centred:
    """A copy of some rows, moved so that no offset drowns their differences."""

    X: Rows
    origin: Array  # what was subtracted
    mean: Array  # of the moved rows: rounding error if dense, else not negligible
    variance: Array  # exactly zero for a constant column


def centre(X: Rows, weights: Array, *, overwrite: bool = False) -> Centred:
    """Move rows to their weighted mean, as far as their storage allows.

    Of sparse rows, only the columns that are more than half full move. That at most
    doubles the storage, and in the others the mean is no larger than the spread.
    With `overwrite`, the result may take the memory of X.
    """
    share = weights / weights.sum()
    if isinstance(X, np.ndarray):
        moved = np.array(X, np.float64, order="C", copy=None if overwrite else True)
        origin = _subtract_mean(moved, share)
        squares = np.einsum("i,ij,ij->j", share, moved, moved)
    else:
        full = np.flatnonzero(share @ with_values(X, X.data != 0) > 0.5)
        origin = np.zeros(X.shape[1])
        origin[full] = _subtract_mean(dense(X[:, full]), share)
        moved = shift(X, origin)
        squares = share @ with_values(moved, moved.data**2)
    mean = share @ moved
    return Centred(moved, origin, mean, np.maximum(squares - mean**2, 0.0))


def _subtract_mean(X: Array, share: Array) -> Array:
    # Measured from the first row, the mean of a constant column is exact.
    first = X[0].copy()
    X -= first
    origin = first + share @ X
    X -= origin - first
    return origin
