"""A bounded sample of the distinct rows, which depends only on their content.

Each row has a hash. The sample is the rows of least hash, overall and in each class
(bottom-k sampling; Cohen and Kaplan, 2007). The samples of any parts of the rows can be
joined into that of the whole, so order, storage and partitions change nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._base.partitions import join_labels
from .._utils.arrays import (
    Array,
    FlatRows,
    Rows,
    dense,
    flatten_rows,
    in_float64,
    stack_rows,
)
from .._utils.jit import compiled
from .._utils.threads import TILE, map_rows

# Together, the classes' own quotas are this share of the sample.
_BY_CLASS = 0.25
_GOLDEN, _MIXER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)
_HALF = np.uint64(32)


@dataclass(frozen=True)
class Sample:
    """Distinct pairs of a row and a class, in the order of their hashes."""

    size: int  # how many to keep, apart from the classes' quotas
    labels: Array
    totals: Array  # each label's weight in all the rows
    n_rows: int  # how many of those there are
    X: Rows
    hashes: Array
    codes: Array
    weights: Array  # those of all the row's copies
    complete: bool = True

    @staticmethod
    def of(
        size: int,
        X: Rows,
        labels: Array,
        codes: Array,
        weights: Array,
        hashes: Array | None = None,
    ) -> "Sample":
        """Sample some rows. Only those that are chosen are copied."""
        totals = np.bincount(codes, weights, labels.size)
        hashes = hash_rows(X) if hashes is None else hashes
        every = size, labels, totals, codes.size, X, hashes, codes, weights
        return Sample(*every).thinned(size)

    @staticmethod
    def join(parts: Sequence["Sample"]) -> "Sample":
        """Return the sample of all the rows behind some samples."""
        labels, places = join_labels([part.labels for part in parts])
        codes = [at[part.codes] for part, at in zip(parts, places, strict=True)]
        totals = np.concatenate([part.totals for part in parts])
        X, size = stack_rows([part.X for part in parts]), parts[0].size
        return Sample(
            size,
            labels,
            np.bincount(np.concatenate(places), totals),
            sum(part.n_rows for part in parts),
            X,
            np.concatenate([part.hashes for part in parts]),
            np.concatenate(codes),
            np.concatenate([part.weights for part in parts]),
            all(part.complete for part in parts),
        ).thinned(size)

    def of_classes(self, present: Array) -> "Sample":
        """Drop the other labels, which must have no weight."""
        labels, totals = self.labels[present], self.totals[present]
        codes = (present.cumsum() - 1)[self.codes]
        return replace(self, labels=labels, totals=totals, codes=codes)

    def thinned(self, size: int) -> "Sample":
        """Return the sample of a smaller size."""
        rows = np.flatnonzero(self.weights)
        rows = rows[self.hashes[rows].argsort()]
        # Sorting short integers by class takes linear time.
        by_class = self.codes[rows].astype(np.min_scalar_type(self.labels.size))
        rows = rows[by_class.argsort(kind="stable")]
        hashes, codes = self.hashes[rows], self.codes[rows]
        is_first = np.ones(rows.size, bool)
        is_first[1:] = (hashes[1:] != hashes[:-1]) | (codes[1:] != codes[:-1])
        weights = np.bincount(is_first.cumsum() - 1, self.weights[rows])
        rows, hashes, codes = rows[is_first], hashes[is_first], codes[is_first]
        kept = np.ones(rows.size, bool)
        if rows.size > size:
            quota = _BY_CLASS * size / np.count_nonzero(self.totals)
            kept = np.arange(rows.size) - codes.searchsorted(codes) < quota
            kept |= hashes <= np.partition(hashes, size - 1)[size - 1]
        chosen = np.flatnonzero(kept)
        chosen = chosen[hashes[chosen].argsort(kind="stable")]
        X = self.X[rows[chosen]]
        return replace(
            self,
            size=size,
            X=dense(X) if isinstance(X, np.ndarray) else X,
            hashes=hashes[chosen],
            codes=codes[chosen],
            weights=weights[chosen].astype(np.float64),
            complete=self.complete and bool(kept.all()),
        )


def hash_rows(X: Rows) -> Array:
    """Return 64 bits for each row, which depend only on its nonzero entries."""

    def of_tile(tile: Rows) -> Array:
        hashes = np.empty(tile.shape[0], np.uint64)
        values, starts, columns = flatten_rows(in_float64(tile))
        # numba compiles again for read-only arrays, so all are passed as read-only.
        bits = values.view(np.uint64)
        bits.flags.writeable = False
        with np.errstate(over="ignore"):  # for when the loop runs in Python
            _hash_rows((bits, starts, columns), hashes)
        return hashes

    return map_rows(of_tile, X, max(4 * TILE * X.shape[0] // max(X.size, 1), 1))


@compiled()
def _hash_rows(rows: FlatRows, out: Array) -> None:
    bits, starts, columns = rows
    for i in range(out.size):
        total = _GOLDEN
        for p in range(starts[i], starts[i + 1]):
            column = np.uint64(columns[p]) if columns.size else np.uint64(p) - starts[i]
            x = bits[p] + _GOLDEN * (column + _HALF)
            x = (x ^ (x >> _HALF)) * _MIXER
            x = (x ^ (x >> _HALF)) * _MIXER
            if bits[p] << np.uint64(1):  # neither zero nor minus zero
                total += x ^ (x >> _HALF)
        out[i] = total
