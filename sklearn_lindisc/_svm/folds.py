"""The folds of the search. By default they depend only on the weighted set of rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from .._base.observations import count_copies, count_observations, rounded
from .._base.training_set import MergedRows, TrainingSet, merge_rows
from .._utils.arrays import Array
from .kernel_order import order_by_kernel

_N_FOLDS = 5
# NumPy draws without replacement from fewer than 1e9 items.
_MOST_OBSERVATIONS = 1e8


@dataclass(frozen=True)
class Fold:
    """Rows to train on and rows to test on, with their sample weights."""

    train: Array
    train_weights: Array
    test: Array
    test_weights: Array | None  # None if the caller gave no weights


def folds_by_splitter(data: TrainingSet, cv: Any, params: Any) -> list[Fold]:
    """Return the folds of the caller's `cv`, without the rows that have no weight."""
    weights = data.sample_weights
    weighted = (weights[weights > 0] != 1).any()
    rows, weighty, folds = np.arange(data.codes.size), data.weights > 0, []
    splitter = check_cv(cv, data.codes, classifier=True)
    for parts in splitter.split(data.X, data.codes, **params):
        train, test = (rows[part][weighty[part]] for part in parts)
        if test.size:
            test_weights = weights[test] if weighted else None
            folds.append(Fold(train, weights[train], test, test_weights))
    if not folds:
        raise ValueError("cv gave no fold with a test row of nonzero weight.")
    return folds


def folds_by_content(
    data: TrainingSet, *, precomputed: bool, every_class: bool
) -> tuple[TrainingSet, Array, list[Fold]]:
    """Return the distinct rows, their numbers of observations, and stratified folds.

    The copies of a row are dealt out one by one, so a fold may train on part of a
    row's weight and test the rest. With `every_class`, a class that has too few
    observations for all the folds is tested again in the others.
    """
    merged = _merge(data, precomputed)
    given = rounded(data.sample_weights[merged.source])
    rows = replace(
        merged.data,
        weights=rounded(np.bincount(merged.target, given)),
        class_weights=np.ones(data.classes.size),  # each fold applies its own
    )
    # A kernel's values for two copies of a row may differ in their last bits.
    counts = count_observations(
        count_copies(merged, data.sample_weights),
        rows.codes,
        lambda: rows.X.astype(np.float32) if precomputed else rows.X,
    )
    counts, held = deal_observations(counts, rows.codes, every_class)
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
    return rows, counts, folds


def deal_observations(
    counts: Array, codes: Array, every_class: bool = False
) -> tuple[Array, Array]:
    """Return the observations of shuffled rows, and how many each fold tests."""
    share = min(1, _MOST_OBSERVATIONS / counts.sum())
    counts = np.ceil(counts * share).astype(np.int64)
    held = np.zeros((_N_FOLDS, counts.size), np.int64)
    by_class = codes.argsort(kind="stable")
    for members in np.split(by_class, np.bincount(codes).cumsum()[:-1]):
        held[:, members] = _deal(counts[members], every_class)
    return counts, held


def _merge(data: TrainingSet, precomputed: bool) -> MergedRows:
    """Merge equal rows and shuffle them. A kernel's columns follow its rows."""
    if not precomputed:
        return merge_rows(data, seed=0)
    merged = merge_rows(replace(data, X=order_by_kernel(data)[:, None]), seed=0)
    K = data.X[np.ix_(merged.examples, merged.examples)]
    return replace(merged, data=replace(merged.data, X=K))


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
