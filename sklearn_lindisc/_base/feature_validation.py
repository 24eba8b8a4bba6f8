"""Turning the caller's X into rows that the numerics can read."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import validate_data

from .._utils.arrays import Rows
from .dask_collections import refuse_dask

# Sums of squares of larger values overflow float64.
_LARGEST = 1e150


def check_rows(
    estimator: Any, X: Any, *, reset: bool, finite: bool = True, canonical: bool = True
) -> Rows:
    """Return X as an ndarray of real numbers, or as canonical float64 CSR.

    The result may be the caller's own memory, in any layout and real dtype: never
    write to it or keep it. `reset` records the width and the feature names instead
    of comparing them. With `finite=False` the caller must see to `check_finite`.
    With `canonical=False`, sparse rows may be unsorted, and suit only products.
    """
    # Plain arrays skip scikit-learn's validation, which outlasts predicting a row.
    if (
        type(X) in (np.ndarray, np.memmap)
        and X.ndim == 2
        and X.size
        and X.dtype.kind in "fiub"
        and X.dtype.itemsize <= 8
        and not hasattr(estimator, "feature_names_in_")
        and (reset or X.shape[1] == estimator.n_features_in_)
    ):
        X = np.asarray(X)
        if reset:
            estimator.n_features_in_ = X.shape[1]
    else:
        refuse_dask(X, "This method", streams=hasattr(estimator, "partial_fit"))
        if np.ma.is_masked(X):
            raise ValueError("X has masked values; impute them or drop their rows.")
        try:
            X = validate_data(
                estimator,
                X,
                reset=reset,
                accept_sparse="csr",
                dtype=[np.float64, np.float32],
                # An ndarray here is faulty, and scikit-learn's checks want NaN first.
                ensure_all_finite=isinstance(X, np.ndarray),
            )
        except ValueError as error:
            if "could not convert" not in str(error) or not hasattr(X, "columns"):
                raise
            names = [name for name in X.columns if not _is_numeric(X[name])]
            raise ValueError(
                f"The columns {names} of X are not numbers: {error}. Drop them, or "
                "encode them with OneHotEncoder or pandas.get_dummies."
            ) from None
        if sparse.issparse(X):
            X = _as_csr(X, canonical)
    if finite:
        check_finite(X)
    return X


def check_finite(X: Rows) -> None:
    """Raise if X holds NaN, infinity or values too large to square."""
    values = X if isinstance(X, np.ndarray) else X.data
    if values.dtype.kind != "f" or not values.size:
        return
    if not (float(values.min()) > -_LARGEST and float(values.max()) < _LARGEST):
        with np.errstate(invalid="ignore"):
            assert_all_finite(values, input_name="X")
        raise ValueError(
            f"X has NaN or values beyond {_LARGEST:g} in size; scale the features."
        )


def _is_numeric(column: Any) -> bool:
    try:
        np.asarray(column).astype(np.float64)
    except (TypeError, ValueError):
        return False
    return True


def _as_csr(X: Any, canonical: bool) -> Rows:
    # A new object around the same buffers keeps SciPy's flags off the caller's.
    X = sparse.csr_array((X.data, X.indices, X.indptr), X.shape, dtype=np.float64)
    if canonical and not X.has_canonical_format:
        # Vectorisers leave indices unsorted. Transposing twice is the fastest sort.
        X = X.tocsc().tocsr() if X.nnz > X.shape[1] else X.copy()
        X.sum_duplicates()
    return X
