"""Several labels a row. y is then a matrix of 0 and 1, with a column for each label."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags, check_array, check_consistent_length

from .._utils.arrays import Array, Rows
from .classifier import Classifier
from .label_validation import (
    Targets,
    check_sample_weight,
    has_several_columns,
    resolve_class_weight,
)
from .multiclass import Split
from .ties import zero_if_tied
from .training_set import TrainingSet


@dataclass(frozen=True)
class Indicators:
    """Which rows have each label. `factors` weigh those that lack it, and have it."""

    matrix: Any  # sparse, by columns
    factors: Array
    dtype: str  # that of the caller's y

    def column(self, label: int) -> Array:
        """Return 1 for the rows that have a label, and 0 for the others."""
        has, matrix = np.zeros(self.matrix.shape[0], np.intp), self.matrix
        has[matrix.indices[matrix.indptr[label] : matrix.indptr[label + 1]]] = 1
        return has


def check_indicators(
    y: Any, n_rows: int, sample_weight: Any, class_weight: Any
) -> tuple[Targets, Indicators]:
    """Return targets whose classes are the labels and whose codes are all 0."""
    y = check_array(y, accept_sparse="csc", dtype=None, input_name="y")
    y = y.astype(np.float64) if y.dtype == object else y  # as nullable columns are
    check_consistent_length(np.empty(n_rows), y)
    if not np.isin(y.data if sparse.issparse(y) else y, (0, 1)).all():
        raise ValueError(
            "A y of several columns must hold only 0 and 1. For a class in each "
            "column, use scikit-learn's MultiOutputClassifier."
        )
    matrix = sparse.csc_array(y != 0, dtype=np.float64)
    weights, labels = check_sample_weight(sample_weight, n_rows), np.arange(y.shape[1])
    if not weights.any():
        raise ValueError("Every weight is zero, so there is nothing to fit.")
    totals = np.column_stack([weights.sum() - weights @ matrix, weights @ matrix])
    totals[totals < 1e-12 * weights.sum()] = 0.0
    factors = np.array(
        [resolve_class_weight(class_weight, labels[:2], t) for t in totals]
    )
    if not factors.all():
        raise ValueError("With several labels a row, no class_weight may be zero.")
    codes, ones = np.zeros(n_rows, np.intp), np.ones(labels.size)
    targets = Targets(labels, labels, codes, weights, ones)
    return targets, Indicators(matrix, factors, y.dtype.name)


@dataclass(frozen=True)
class MultiLabelSet(TrainingSet):
    """What `_fit` receives for an indicator matrix."""

    indicators: Indicators

    def two_classes(self, label: int) -> TrainingSet:
        """Return the problem of one label, whose classes are 0 and 1."""
        has, factors = self.indicators.column(label), self.indicators.factors[label]
        sides, weights = np.arange(2), self.weights * factors[has]
        return TrainingSet(sides, sides, has, weights, factors, self.X)


class MultiLabelMixin(Classifier):
    """For a model that can have a function for each label, and test its sign."""

    def _training_set(self, X: Rows, y: Any, *weights: Any) -> TrainingSet:
        if not has_several_columns(y):
            return super()._training_set(X, y, *weights)
        targets, indicators = check_indicators(y, X.shape[0], *weights)
        return MultiLabelSet(X=X, indicators=indicators, **vars(targets))

    def _set_classes(self, targets: Targets) -> None:
        super()._set_classes(targets)
        self._indicator_dtype = None
        if isinstance(targets, MultiLabelSet):
            self._indicator_dtype = targets.indicators.dtype

    def _splits(self) -> list[Split]:
        if self._indicator_dtype is None:
            return super()._splits()
        return [Split(None, label) for label in range(self.classes_.size)]

    def _settled_scores(self, values: Array) -> Array:
        if self._indicator_dtype is None:
            return super()._settled_scores(values)
        return zero_if_tied(values, self._tie_width())

    def _predictions(self, values: Array) -> Array:
        if self._indicator_dtype is None:
            return super()._predictions(values)
        return (values > self._tie_width()).astype(self._indicator_dtype)

    def _unclaimed(self, values: Array) -> Array:
        if self._indicator_dtype is not None:
            raise ValueError("With several labels a row, no region is ambiguous.")
        return super()._unclaimed(values)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
