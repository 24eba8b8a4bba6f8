"""The default folds of the search, which depend only on the weighted set of rows."""

from dataclasses import dataclass, replace

import numpy as np

from .._base.training_set import MergedRows, TrainingSet, merge_rows
from .._utils.arrays import Array, Rows
from .._utils.row_ranking import rank_rows
from .kernel_order import order_by_kernel

_N_FOLDS = 5
# Rows are identified by some columns if those tell apart this share of them. The rest
# allows for the few accidents that any large table has.
_IDENTIFIED = 0.95
# A row with more than this share of the observations, and a copy for every fold, is one
# that new data will hold too. Held out whole, it would also be a tenth of its fold.
_COMMON = 1 / 50
# NumPy draws without replacement from fewer than 1e9 items.
_MOST_OBSERVATIONS = 1e8


@dataclass(frozen=True)
class Fold:
    """Rows to train on and rows to test on, with their sample weights."""

    train: Array
    train_weights: Array
    test: Array
    test_weights: Array | None  # None if the caller gave no weights


def folds_by_content(
    data: TrainingSet, *, precomputed: bool, every_class: bool
) -> tuple[TrainingSet, list[Fold]]:
    """Return the distinct rows, in an order of their own, and stratified folds of them.

    The copies of a row are dealt out one by one, so a fold may train on part of a
    row's weight and test the rest. With `every_class`, a class that has too few
    observations for all the folds is tested again in the others.
    """
    merged = _merge(data, precomputed)
    given = _rounded(data.sample_weights[merged.source])
    rows = replace(
        merged.data,
        weights=_rounded(np.bincount(merged.target, given)),
        class_weights=np.ones(data.classes.size),  # each fold applies its own
    )
    counts = _count_observations(merged, given, precomputed)
    held = np.zeros((_N_FOLDS, counts.size), np.int64)
    by_class = rows.codes.argsort(kind="stable")
    for members in np.split(by_class, np.bincount(rows.codes).cumsum()[:-1]):
        held[:, members] = _deal(counts[members], every_class)
    kept = counts - held
    # Only classes of one observation are left with nothing to test.
    if not held.any():
        held, kept = kept[:1], kept[:1]
    each = rows.weights / counts
    folds = []
    for n_train, n_test in zip(kept, held, strict=True):
        train, test = n_train.nonzero()[0], n_test.nonzero()[0]
        test_weights: Array | None = (n_test * each)[test]
        if (given == 1).all():  # a scorer need not accept weights unless they are given
            n_copies = np.rint(n_test * each).astype(np.intp)
            test, test_weights = test.repeat(n_copies[test]), None
        if test.size:
            folds.append(Fold(train, (n_train * each)[train], test, test_weights))
    return rows, folds


def _rounded(weights: Array) -> Array:
    """Keep 32 bits, since the last ones depend on the order in which sums are taken."""
    fractions, exponents = np.frexp(weights)
    return np.ldexp(np.rint(fractions * 2**32), exponents - 32)


def _merge(data: TrainingSet, precomputed: bool) -> MergedRows:
    """Merge equal rows and shuffle them. A kernel's columns follow its rows."""
    if not precomputed:
        return merge_rows(data, seed=0)
    merged = merge_rows(replace(data, X=order_by_kernel(data)[:, None]), seed=0)
    sources = np.empty(merged.data.codes.size, np.intp)
    sources[merged.target] = merged.source
    K = data.X[np.ix_(sources, sources)]
    return replace(merged, data=replace(merged.data, X=K))


def _count_observations(merged: MergedRows, given: Array, precomputed: bool) -> Array:
    """Return the number of observations that each distinct row stands for."""
    # Whole weights are repeats. Others say how much a row matters, not how often it
    # was seen.
    counts = np.bincount(merged.target, None if (given % 1).any() else given)
    # A kernel's values for two copies of a row may differ in their last bits.
    X = merged.data.X.astype(np.float32) if precomputed else merged.data.X
    if counts.max() > 1 and _repeats_cannot_be_chance(X):
        counts[(counts < _N_FOLDS) | (counts <= _COMMON * counts.sum())] = 1
    return np.ceil(counts * min(1, _MOST_OBSERVATIONS / counts.sum())).astype(np.int64)


def _repeats_cannot_be_chance(X: Rows) -> bool:
    """Whether half of the columns are enough to identify the distinct labelled rows.

    Where separate observations agree in all columns, many more agree in half of them,
    or differ only in their label. Where they do not, a repeat is the same observation
    again, from resampling or a weight, and testing it on its twin rewards memorising.
    """
    n, d = X.shape
    return d > 1 and any(
        rank_rows(half).max() + 1 >= _IDENTIFIED * n
        for half in (X[:, : d // 2], X[:, d // 2 :])
    )


def _deal(counts: Array, every_fold: bool) -> Array:
    """Return how many observations of each shuffled row of a class each fold tests."""
    held, total = np.zeros((_N_FOLDS, counts.size), np.int64), int(counts.sum())
    folds = np.arange(_N_FOLDS)
    if total == 1:  # it always trains, or its class would be unknown to the model
        return held
    if total < _N_FOLDS:
        turns = folds if every_fold else folds[:total]
        held[turns, np.arange(counts.size).repeat(counts)[turns % total]] = 1
        return held
    single = np.flatnonzero(counts == 1)
    held[np.arange(single.size) % _N_FOLDS, single] = 1
    # Copies are drawn at random. Spread evenly, they would give every fold the same
    # mix of labels for a row as its training set has, which flatters the model.
    left, rng = np.where(counts > 1, counts, 0), np.random.default_rng(0)
    places = (total + _N_FOLDS - 1 - folds) // _N_FOLDS - held.sum(axis=1)
    for fold, n_places in zip(held, places, strict=True):
        drawn = rng.multivariate_hypergeometric(left, n_places)
        fold += drawn
        left -= drawn
    return held
