"""Evaluating many kernel machines at once, from their pooled support vectors."""

import functools
from itertools import pairwise

import numpy as np

from .._utils.arrays import Array, Rows, dense
from .functions import DotKernel, Kernel, tile_area
from .storage import dense_if_faster

_pairs = functools.lru_cache(maxsize=8)(functools.partial(np.triu_indices, k=1))


class Expansion:
    """The functions sum(coef * K(vector, x)) + intercept.

    `coef` has a row per function or, if `counts` gives the number of vectors in each
    class, the one-vs-one layout of `dual_coef_`. With no kernel, rows of X hold kernel
    values already, and `vectors` says in which columns. Several models can be
    evaluated together, by giving each row and each intercept for all of them in turn.
    """

    def __init__(
        self,
        kernel: Kernel | None,
        vectors: Rows,
        origin: Array | None,
        coef: Array,
        intercept: Array,
        counts: Array | None,
    ) -> None:
        self.kernel, self.origin, self.intercept = kernel, origin, intercept
        self.fills = False
        if isinstance(kernel, DotKernel):
            vectors = dense_if_faster(vectors)
            self.fills = isinstance(vectors, np.ndarray)
        self.points = vectors if kernel is None else self._points(vectors)
        self.coef = np.ascontiguousarray(coef.T)
        ends = [0, len(self.coef)] if counts is None else [0, *counts.cumsum().tolist()]
        self.groups = [slice(*group) for group in pairwise(ends)]
        self.pairs = None if counts is None else _pairs(counts.size)

    def _points(self, X: Rows) -> Rows:
        assert self.kernel is not None
        return self.kernel.points(dense_if_faster(X) if self.fills else X, self.origin)

    def __call__(self, X: Rows) -> Array:
        """Return the (n, n_functions) values."""
        sums = self._sums(X)
        if self.pairs is None:
            return sums[0] + self.intercept
        first, second = self.pairs
        stacked = np.array(sums).reshape(len(sums), len(sums) - 1, -1)
        values = stacked[first, second - 1]
        values += stacked[second, first]
        return values.reshape(-1, X.shape[0]).T + self.intercept

    def _sums(self, X: Rows) -> list[Array]:
        """Return what each group of vectors adds to its functions."""
        coef, points = self.coef, self.points
        if self.kernel is None:
            K = dense(X[:, points])
        else:
            queries = self._points(X)
            if X.shape[0] * len(coef) > tile_area(points):
                sums = [
                    self.kernel.product(queries, points[g], coef[g])
                    for g in self.groups
                ]
                return sums if self.pairs is None else [part.T for part in sums]
            K = self.kernel.block(queries, points)
        sums = [K[:, g] @ coef[g] for g in self.groups]
        return sums if self.pairs is None else [part.T for part in sums]
