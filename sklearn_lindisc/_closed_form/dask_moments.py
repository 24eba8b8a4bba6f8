"""Class moments of partitioned rows, whose classes are not known in advance."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from .._base.dask_collections import Partitions
from .._base.label_validation import Targets
from .._base.partitions import PartitionReader, join_labels
from .._utils.arrays import Array
from .._utils.threads import thread_budget
from .moments import Moments

# The labels that some rows hold, sorted, and the moments of those classes.
Summary = tuple[Array, Moments]


def measure_partitions(
    estimator: Any, X: Any, y: Any, sample_weight: Any
) -> tuple[Targets, Moments]:
    """Return the classes, and the moments of those that have weight."""
    reader, partitions = PartitionReader(estimator, X), Partitions(X, y, sample_weight)
    labels, moments = partitions.reduce(partial(_measure, reader), _join)
    targets = reader.targets(labels, moments.counts, int(moments.sizes.sum()))
    moments = _only(moments, np.flatnonzero(targets.weights))
    if isinstance(reader.class_weight, str):
        moments = _pooled(moments, targets.class_weights)
    return targets, moments


def _measure(reader: PartitionReader, *partition: Any) -> Summary:
    rows, labels, codes, weights = reader.read(*partition)
    weights *= reader.factors(labels)[codes]
    # "balanced" is known only at the end, so until then the classes stay apart.
    blank, apart = reader.blank, isinstance(reader.class_weight, str)
    with thread_budget(blank.n_jobs):
        return labels, blank._measure(rows, codes, weights, labels.size, apart)


def _join(summaries: Sequence[Summary]) -> Summary:
    labels, places = join_labels([labels for labels, _ in summaries])
    moments = (
        part.reindex(at, labels.size)
        for (_, part), at in zip(summaries, places, strict=True)
    )
    with thread_budget():
        return labels, reduce(Moments.merge, moments)


def _only(moments: Moments, kept: Array) -> Moments:
    """Drop the other classes, which must be empty."""
    members = moments.members
    return replace(
        moments,
        counts=moments.counts[kept],
        sizes=moments.sizes[kept],
        offsets=moments.offsets[kept],
        roots=[moments.roots[k] for k in kept] if moments.per_class else moments.roots,
        hashes=moments.hashes and [moments.hashes[k] for k in kept],
        members=members and [kept.searchsorted(members[0]), members[1]],
    )


def _pooled(moments: Moments, factors: Array) -> Moments:
    """Multiply the weight of each class by its factor, and pool their scatters."""

    def alone(k: int) -> Moments:
        own = np.arange(factors.size) == k
        return replace(
            moments,
            counts=moments.counts * factors * own,
            sizes=moments.sizes * own,
            offsets=moments.offsets * own[:, None],
            roots=[moments.roots[k] * np.sqrt(factors[k])],
            per_class=False,
        )

    return reduce(Moments.merge, map(alone, range(factors.size)))
