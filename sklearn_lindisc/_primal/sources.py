"""Training rows that can only be summed over: in memory, or in Dask's partitions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from .._base.dask_collections import Partitions
from .._base.feature_validation import check_finite
from .._base.label_validation import Targets
from .._base.partitions import PartitionReader
from .._base.training_set import TrainingSet
from .._utils.arrays import Array, Rows
from .._utils.threads import thread_budget, tiles
from .sample import Sample

Result = TypeVar("Result")
# Takes some rows, with their codes and their weights.
Measure = Callable[[Rows, Array, Array], Result]
Join = Callable[[Sequence[Result]], Result]

# Rows sampled at a time, so that sorting their hashes takes little memory.
_BLOCK = 2**19


class InMemory:
    """Validated rows, which are never copied whole."""

    def __init__(self, data: TrainingSet) -> None:
        self.data = data

    def draw(self, size: int) -> tuple[Targets, Sample]:
        """Return the classes, and a sample whose codes and weights are the caller's."""
        data, parts = self.data, []
        labels, weights = np.arange(data.classes.size), data.sample_weights
        for block in tiles(weights.size, _BLOCK):
            X = data.X if weights.size <= _BLOCK else data.X[block]
            parts.append(Sample.of(size, X, labels, data.codes[block], weights[block]))
            parts = [Sample.join(parts)] if len(parts) > 1 else parts
        return data, parts[0]

    def reduce(self, measure: Measure[Result], join: Join[Result]) -> Result:
        """Make one pass."""
        return measure(self.data.X, self.data.codes, self.data.weights)


class Partitioned:
    """A Dask collection, with the methods of `InMemory`. `draw` must come first."""

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any) -> None:
        self.reader = PartitionReader(estimator, X)
        self.partitions = Partitions(X, y, sample_weight)

    def draw(self, size: int) -> tuple[Targets, Sample]:
        sample = self.partitions.reduce(partial(_draw, self.reader, size), Sample.join)
        targets = self.reader.targets(sample.labels, sample.totals, sample.n_rows)
        present = targets.weights > 0
        factors = targets.class_weights[targets.codes] * present
        lines = zip(targets.codes.tolist(), factors.tolist(), strict=True)
        self.by_label = dict(zip(sample.labels.tolist(), lines, strict=True))
        return targets, sample.of_classes(present)

    def reduce(self, measure: Measure[Result], join: Join[Result]) -> Result:
        on_partition = partial(_measure, self.reader, self.by_label, measure)
        return self.partitions.reduce(on_partition, join)


Source = InMemory | Partitioned


def _draw(reader: PartitionReader, size: int, *partition: Any) -> Sample:
    rows, labels, codes, weights = reader.read(*partition)
    check_finite(rows)
    weights *= (reader.factors(labels) > 0)[codes]
    with thread_budget(reader.blank.n_jobs):
        return Sample.of(size, rows, labels, codes, weights)


def _measure(
    reader: PartitionReader, by_label: Any, measure: Measure[Result], *partition: Any
) -> Result:
    rows, labels, codes, weights = reader.read(*partition)
    own = np.array([by_label[label] for label in labels.tolist()])[codes]
    with thread_budget(reader.blank.n_jobs):
        return measure(rows, own[:, 0].astype(np.intp), weights * own[:, 1])
