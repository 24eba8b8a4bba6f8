"""The validated training data that every `_fit` receives."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._utils.arrays import Array, Rows
from .._utils.row_ranking import rank_rows
from .label_validation import Targets, check_targets


@dataclass(frozen=True)
class TrainingSet(Targets):
    """Rows and their targets. `X` may be the caller's memory: see `check_rows`.

    Rows of zero weight are still here, so that indices are the caller's and X need
    not be copied.
    """

    X: Rows

    @staticmethod
    def of(X: Rows, y: Any, *options: Any) -> "TrainingSet":
        """Join validated rows to what `check_targets` makes of the other arguments."""
        return TrainingSet(X=X, **vars(check_targets(y, X.shape[0], *options)))

    def take(self, rows: Array) -> "TrainingSet":
        """Return a copy of some rows."""
        return replace(
            self, X=self.X[rows], codes=self.codes[rows], weights=self.weights[rows]
        )


@dataclass(frozen=True)
class MergedRows:
    """Training data in a form that depends only on the weighted set of rows."""

    data: TrainingSet  # a copy: distinct (row, class) pairs, all of positive weight
    source: Array  # the caller's rows of positive weight
    target: Array  # for each of those, its row in `data`
    contradictory: bool  # whether some row occurs in two classes

    @property
    def examples(self) -> Array:
        """For each distinct row, one of the caller's rows that it stands for."""
        rows = np.empty(self.data.codes.size, np.intp)
        rows[self.target] = self.source
        return rows


def merge_rows(data: TrainingSet, *, seed: int | None = None) -> MergedRows:
    """Drop weightless rows, merge equal ones, and order them by their content.

    Rows come class by class or, given a seed, shuffled. Either way, what is computed
    from them cannot depend on the caller's row order, storage or units, nor tell a
    weight from a repeat.
    """
    source = np.flatnonzero(data.weights)
    ranks = rank_rows(data.X if source.size == data.codes.size else data.X[source])
    n_distinct = int(ranks.max()) + 1
    codes = data.codes[source]
    if seed is None:
        keys = codes * n_distinct + ranks
    else:
        places = np.random.default_rng(seed).permutation(n_distinct)
        keys = places[ranks] * data.classes.size + codes
    order = keys.argsort()
    keys = keys[order]
    is_first = np.concatenate([[True], keys[1:] != keys[:-1]])
    target = np.empty_like(order)
    target[order] = is_first.cumsum() - 1
    merged = replace(
        data.take(source[order[is_first]]),
        weights=np.bincount(target, data.weights[source]),
    )
    return MergedRows(merged, source, target, merged.codes.size > n_distinct)
