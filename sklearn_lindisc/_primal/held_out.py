"""Sigmoids for a fit in passes: from a histogram of the scores of held-out rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._base.multiclass import Split
from .._linear_svm.problem import Solution
from .._linear_svm.training import FOLD_GAP, fit_sigmoid
from .._utils.arrays import Array, Rows
from .._utils.threads import tiles
from .passes import Passes, scores_of
from .sample import hash_rows

_SHARE = 0.2
# A class of fewer typical rows could lose all or none, and keeps its training scores.
_LEAST_CLASS = 25
# Each bin holds this many of the sample's scores, which leaves the sigmoid as it is.
_BIN = 20
# Rows that are scored at a time.
_BLOCK = 2**16


@dataclass(frozen=True)
class _HoldOut:
    """Chooses by its hash how much of a row's weight to hold out."""

    units: Array  # the weight of a typical row of each class
    is_small: Array

    def held(self, X: Rows, codes: Array, weights: Array) -> Array:
        """A single row goes whole or not at all. One of many copies gives its share."""
        hashes = hash_rows(X)
        group = np.unique(hashes + codes.astype(np.uint64), return_inverse=True)[1]
        copies = np.maximum(np.bincount(group, weights)[group] / self.units[codes], 1)
        is_drawn = hashes < np.uint64(_SHARE * 2**64)
        return weights * (_SHARE + ~self.is_small[codes] * (is_drawn - _SHARE) / copies)

    def kept(self, X: Rows, codes: Array, weights: Array) -> Array:
        return (weights - self.held(X, codes, weights)).clip(0)


def held_out_sigmoids(
    passes: Passes, solutions: list[Solution], factors: Array
) -> Array:
    """Fit again without a fifth of the weight, and return sigmoids for its scores."""
    sample, values = passes.sample, passes.span.values
    units = np.array(
        [np.median(sample.weights[sample.codes == k]) for k in range(factors.size)]
    )
    rule = _HoldOut(units * factors, sample.totals < _LEAST_CLASS * units)
    loose = replace(passes.settings, tol=max(passes.settings.tol, FOLD_GAP))
    refits = replace(passes, settings=loose).solve(solutions, rule.kept)
    edges = np.sort(scores_of(values, refits, sample.X), axis=0)[::_BIN].T
    count = partial(
        _histograms, partial(scores_of, values, refits), rule, passes.sides, edges
    )
    found = []
    every = passes.source.reduce(count, partial(np.sum, axis=0))
    for sides, (weights, sums, sizes) in zip(passes.sides, every, strict=True):
        split, used = Split.of(sides), np.flatnonzero(weights)
        scores, side = sums[used] / weights[used], used % 2
        # Each side gets its true weight, whatever share of it was drawn.
        classes = split.signs(np.arange(factors.size)) == np.array([[-1], [1]])
        scale = classes @ (sample.totals * factors) / np.bincount(side, weights[used])
        entries = (
            scores,
            scores,
            np.arange(used.size),
            weights[used] * scale[side],
            sizes[used],
        )
        n_classes = 2 if split.negative is None else factors.size
        found.append(fit_sigmoid(entries, 2.0 * side - 1, n_classes))
    return np.hstack(found)


def _histograms(
    score: Any,
    rule: _HoldOut,
    sides: Array,
    edges: Array,
    X: Rows,
    codes: Array,
    weights: Array,
) -> Array:
    """Sum the held weight, that times the score, and the rows, by bin and side."""
    # A trace of every row makes sure that neither side is empty.
    held = rule.held(X, codes, weights) + 1e-9 * weights
    sums = np.zeros((len(sides), 3, 2 * edges.shape[1] + 2))
    for block in tiles(codes.size, _BLOCK):
        for k, scores in enumerate(score(X[block]).T):
            signs = Split.of(sides[k]).signs(codes[block])
            bins, own = (
                2 * edges[k].searchsorted(scores) + (signs > 0),
                held[block] * (signs != 0),
            )
            terms = own, own * scores, own / rule.units[codes[block]]
            sums[k] += [np.bincount(bins, term, sums.shape[2]) for term in terms]
    return sums
