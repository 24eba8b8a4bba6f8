"""Class moments of partitioned rows, whose classes are not known in advance."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
from sklearn.base import clone

from .._base.dask_collections import placeholder_row, reduce_rows
from .._base.feature_validation import check_rows
from .._base.label_validation import (
    Targets,
    by_label,
    check_sample_weight,
    check_targets,
    encode,
    resolve_class_weight,
)
from .._utils.arrays import Array
from .._utils.threads import thread_budget
from .moments import Moments

# The labels that some rows hold, sorted, and the moments of those classes.
Summary = tuple[Array, Moments]


def measure_partitions(
    estimator: Any, X: Any, y: Any, sample_weight: Any
) -> tuple[Targets, Moments]:
    """Return the classes, and the moments of those that have weight."""
    class_weight = by_label(getattr(estimator, "class_weight", None))
    if not isinstance(class_weight, Mapping):  # refuse a bad one before the pass
        resolve_class_weight(class_weight, np.arange(1), np.ones(1))
    # The workers need the parameters and the columns, but not an earlier fit.
    blank = clone(estimator)
    check_rows(blank, placeholder_row(X), reset=True)
    measure = partial(_measure, blank, class_weight)
    labels, moments = reduce_rows(measure, _join, X, y, sample_weight)
    # To the rules about classes, a class is one row that has all its weight.
    n_rows = max(int(moments.sizes.sum()), labels.size)
    targets = check_targets(
        labels, labels.size, moments.counts, class_weight, stands_for=n_rows
    )
    moments = _only(moments, np.flatnonzero(targets.weights))
    if isinstance(class_weight, str):
        moments = _pooled(moments, targets.class_weights)
    return targets, moments


def _measure(blank: Any, class_weight: Any, X: Any, y: Any, weights: Any) -> Summary:
    rows = check_rows(blank, X, reset=False, finite=False)
    labels, codes = encode(y)
    weights = check_sample_weight(weights, codes.size)
    if isinstance(class_weight, Mapping):
        own = {label: class_weight.get(label, 1.0) for label in labels.tolist()}
        weights *= resolve_class_weight(own, labels, np.ones(labels.size))[codes]
    # "balanced" is known only at the end, so until then the classes stay apart.
    apart = isinstance(class_weight, str)
    with thread_budget(blank.n_jobs):
        return labels, blank._measure(rows, codes, weights, labels.size, apart)


def _join(summaries: Sequence[Summary]) -> Summary:
    found = [labels for labels, _ in summaries]
    # NumPy would turn labels of different types into floats or strings.
    mixed = len({labels.dtype for labels in found}) > 1
    labels, codes = encode(np.concatenate(found, dtype=object if mixed else None))
    places = np.split(codes, np.cumsum([part.size for part in found[:-1]], dtype=int))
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
