"""The column moments that standardise a fit or a stream, with far rows damped.

What has been seen is a dict of arrays and numbers, whose keys pickles hold:

- "moments" and "n_rows", both damped;
- "held": the rows themselves, while a stream is too short to tell which are far;
- "recent": after that, the distance, weight and class of the latest rows.
"""

from typing import Any

import numpy as np
from scipy import sparse

from .._base.training_set import TrainingSet
from .._utils.arrays import Array, dense
from .._utils.column_statistics import ColumnMoments
from .._utils.far_rows import (
    damping,
    distances_from,
    excess_in_any_units,
    excess_of,
    without_tiny_classes,
)

# Among this many rows, a few codes are all but sure to be a small minority.
_ENOUGH = 64


def measure_batch(
    data: TrainingSet, seen: dict[str, Any] | None, streaming: bool
) -> tuple[Array, dict[str, Any]]:
    """Return the factor on the weight of each row, and what has now been seen."""
    if seen and "held" not in seen:
        return _measure_against(seen, data)
    X, weights, codes = data.X, data.weights, data.codes
    if seen:
        # Even the first row may have been a code, so the moments are taken afresh.
        rows, earlier_weights, earlier_codes = seen["held"]
        if isinstance(X, np.ndarray):
            X = np.vstack([dense(rows), X])
        else:
            X = sparse.vstack([sparse.csr_array(rows), X], format="csr")
        weights = np.append(earlier_weights, weights)
        codes = np.append(earlier_codes, codes)
    moments, factors = ColumnMoments.of(X, weights), np.ones(codes.size)
    known = without_tiny_classes(codes) if streaming else codes
    excess = excess_in_any_units(X, weights, known, moments, streaming)
    if excess is not None:
        factors = damping(excess)
        moments = ColumnMoments.of(X, weights * factors)
    seen = {"moments": vars(moments), "n_rows": float(factors.sum())}
    if streaming and codes.size < _ENOUGH:
        seen["held"] = [X.copy(), weights, codes]
    return factors[-data.codes.size :], seen


def _measure_against(
    seen: dict[str, Any], data: TrainingSet
) -> tuple[Array, dict[str, Any]]:
    """Judge a batch by the moments so far, and among the latest rows of each class.

    Those rows tell a code, which stays rare, from a lasting move of the data.
    """
    earlier, n = ColumnMoments(**seen["moments"]), data.codes.size
    # One ordinary row, of no class, stands for those that came before the latest.
    ordinary = [[1.0], [_ENOUGH * earlier.total / seen["n_rows"]], [-1.0]]
    batch = [distances_from(earlier, data.X), data.weights, data.codes]
    recent = np.hstack([seen.get("recent", ordinary), batch])
    distances, weights, codes = recent
    excess = excess_of(distances, weights, without_tiny_classes(codes))
    factors = np.ones(n) if excess is None else damping(excess[-n:])
    order = codes.argsort(kind="stable")
    ends = codes[order].searchsorted(codes[order], "right")
    return factors, {
        "moments": vars(ColumnMoments.of(data.X, data.weights * factors, earlier)),
        "n_rows": seen["n_rows"] + float(factors.sum()),
        "recent": recent[:, order[ends - np.arange(order.size) <= _ENOUGH]],
    }
