"""Reading the labelled partitions of a Dask collection, whose classes are not known."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from .._utils.arrays import Array, Rows
from .dask_collections import placeholder_row
from .feature_validation import check_rows
from .label_validation import (
    Targets,
    by_label,
    check_sample_weight,
    check_targets,
    encode,
    resolve_class_weight,
)


class PartitionReader:
    """Validates partitions for an estimator, on any worker."""

    def __init__(self, estimator: Any, X: Any) -> None:
        self.class_weight = by_label(getattr(estimator, "class_weight", None))
        if not isinstance(self.class_weight, Mapping):  # refuse a bad one at once
            resolve_class_weight(self.class_weight, np.arange(1), np.ones(1))
        # The workers need the parameters and the columns, but not an earlier fit.
        self.blank = clone(estimator)
        check_rows(self.blank, placeholder_row(X), reset=True)

    def read(self, X: Any, y: Any, weights: Any) -> tuple[Rows, Array, Array, Array]:
        """Return rows that may not be finite, their labels, codes and own weights."""
        rows = check_rows(self.blank, X, reset=False, finite=False)
        labels, codes = encode(y)
        return rows, labels, codes, check_sample_weight(weights, codes.size)

    def factors(self, labels: Array) -> Array:
        """Return the labels' class weights, as far as they are known in advance."""
        if not isinstance(self.class_weight, Mapping):
            return np.ones(labels.size)
        own = {label: self.class_weight.get(label, 1.0) for label in labels.tolist()}
        return resolve_class_weight(own, labels, np.ones(labels.size))

    def targets(self, labels: Array, totals: Array, n_rows: int) -> Targets:
        """Check the classes, each as one row that has all its weight."""
        n_rows = max(n_rows, labels.size)
        return check_targets(
            labels, labels.size, totals, self.class_weight, stands_for=n_rows
        )


def join_labels(found: Sequence[Array]) -> tuple[Array, list[Array]]:
    """Return the union of some sets of labels, and where in it each set lies."""
    # NumPy would turn labels of different types into floats or strings.
    mixed = len({labels.dtype for labels in found}) > 1
    labels, codes = encode(np.concatenate(found, dtype=object if mixed else None))
    ends = np.cumsum([part.size for part in found[:-1]], dtype=int)
    return labels, np.split(codes, ends)
