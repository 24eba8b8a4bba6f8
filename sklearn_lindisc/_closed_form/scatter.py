"""One threaded pass over some rows, for their class means and scatters."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from .._utils.arrays import EPS, Array, Rows, dense, shift
from .._utils.column_statistics import column_squares, needs_centring
from .._utils.threads import TILE, map_threads, sum_over_tiles, tiles
from .pivoted_cholesky import factor_gram

# The shortest residual, relative to its column, that the arithmetic here can tell
# from zero: `WEAK_PIVOT` costs three digits, and long sums up to two more.
LEAST_RESIDUAL = 1e-11
# Below this share of nonzeros, sparse products beat BLAS on rows filled with zeros.
_SPARSE = 0.03


def noise_level(squares: Array, counts: Array, means: Array) -> Array:
    """Return, for each column, the length up to which a variation is rounding error.

    `squares` are the sums of squared deviations. The second term is the rounding of
    the values themselves, which matters under a large offset.
    """
    size = 4 * EPS * math.sqrt(counts.sum()) * np.abs(means).max(axis=0)
    return LEAST_RESIDUAL * np.sqrt(squares) + size


def class_sums(Z: Rows, codes: Array, weights: Array, n_classes: int) -> Array:
    """Return the weighted sum of the rows of each class."""
    if n_classes == 1:
        return (weights @ Z)[None]
    # Building a sparse matrix takes as long as half a million multiplications.
    if n_classes <= 8 or n_classes * Z.size <= 4 * TILE:
        return ((codes == np.arange(n_classes)[:, None]) * weights) @ Z
    members = (weights, codes, np.arange(codes.size + 1))
    return dense(sparse.csc_array(members, (n_classes, codes.size)) @ Z)


@dataclass(frozen=True)
class Scatters:
    """The means `anchors + offsets`, and each root.T @ root: a scatter about them."""

    anchors: Array  # values from the data, so that subtracting them is nearly exact
    offsets: Array
    roots: list[Array]


def measure_scatters(
    X: Rows, codes: Array, weights: Array, counts: Array, per_class: bool
) -> Scatters:
    """Return the pooled scatter, or one for each class.

    If a scatter's rows are no more than the features, its root is the deviation of each
    row that has weight, in order, times the square root of that weight.
    Raises FloatingPointError if the sums are not finite.
    """
    (n, d), c = X.shape, counts.size
    whole = _Blocks.of(X, codes, weights, counts)
    groups, threaded = [whole], False
    if per_class:
        groups = whole.by_class()
        # Threads go to the classes if those are many, else to their blocks.
        threaded = n * d * d > 4e6 * c and all(g.codes.size < n / 4 for g in groups)

    def measure(blocks: _Blocks) -> tuple[Array, Array]:
        return _deviations(blocks) if blocks.codes.size <= d else _triangle(blocks)

    found = map_threads(measure, groups, threaded=threaded)
    offsets = np.array([own for own, _ in found]).reshape(c, d)
    return Scatters(whole.anchors, offsets, [root for _, root in found])


def _triangle(blocks: "_Blocks") -> tuple[Array, Array]:
    """Return the means less the anchors, and the scatter's triangular factor."""
    codes, weights, counts = blocks.codes, blocks.weights, blocks.counts
    blocks.keep_sparse()

    def measure(tile: slice) -> tuple[Array, Array]:
        Z = blocks.anchored(tile)
        sums = class_sums(Z, codes[tile], weights[tile], counts.size)
        return sums, blocks.gram(Z, tile)

    sums, gram = blocks.total(measure)
    squares = gram.diagonal().copy()
    if not math.isfinite(squares.sum()):
        raise FloatingPointError
    offsets = sums * blocks.per_weight[:, None]
    gram -= sums.T @ offsets

    def gram_of(T: Array) -> Array:
        centres = offsets @ T

        def project(tile: slice) -> tuple[Array]:
            residuals = blocks.anchored(tile) @ T - centres[codes[tile]]
            return (blocks.gram(residuals, tile),)

        return blocks.total(project)[0]

    noise = noise_level(squares, counts, blocks.anchors + offsets)
    return offsets, factor_gram(gram, gram_of, noise, np.sqrt(squares)).R


def _deviations(blocks: "_Blocks") -> tuple[Array, Array]:
    """With no more rows than columns, the centred rows are the smallest root."""
    codes, weights, anchors = blocks.codes, blocks.weights, blocks.anchors
    X = blocks.rows_of(slice(None))
    Z, offsets = np.empty(X.shape), np.empty(anchors.shape)
    shares, roots = weights * blocks.per_weight[codes], np.sqrt(weights)[:, None]

    def fill(columns: slice) -> None:
        block = X[:, columns] - anchors[:, columns].take(codes, axis=0)
        offsets[:, columns] = means = class_sums(block, codes, shares, len(anchors))
        block -= means.take(codes, axis=0)
        Z[:, columns] = block * roots if blocks.weighted else block

    strips = tiles(X.shape[1], max(TILE // (2 * len(X) + 1), 256))
    map_threads(fill, strips, threaded=X.size > 4 * TILE)
    if not np.isfinite(np.vdot(Z, Z)):
        raise FloatingPointError
    return offsets, Z if weights.all() else Z[weights > 0]


def _representatives(codes: Array, weights: Array, n_classes: int) -> Array:
    """Return a row of each class that has weight, or of another if there is none."""
    chosen = np.full(n_classes, -1)
    for stop in (64 * n_classes, None):  # the first few rows usually hold every class
        candidates = np.flatnonzero(weights[:stop])
        chosen[codes[candidates]] = candidates
        if chosen.min() >= 0:
            break
    return np.where(chosen < 0, chosen.max(), chosen)


@dataclass(slots=True)
class _Blocks:
    """Hands out rows a block at a time, in float64, less a row of their class."""

    X: Rows
    rows: Array | None  # those of X to which the codes and weights refer
    codes: Array
    weights: Array
    counts: Array
    per_weight: Array
    anchors: Array
    weighted: bool
    sparse: bool = False

    @staticmethod
    def of(X: Rows, codes: Array, weights: Array, counts: Array) -> "_Blocks":
        """Hand out all of X."""
        anchors = np.zeros((counts.size, X.shape[1]))
        if codes.size:
            anchors = dense(X[_representatives(codes, weights, counts.size)])
        per_weight = np.divide(1, counts, out=np.zeros(counts.size), where=counts > 0)
        weighted = bool((weights != 1).any())
        return _Blocks(X, None, codes, weights, counts, per_weight, anchors, weighted)

    def by_class(self) -> list["_Blocks"]:
        """Return the rows of each class, as if it were the only one."""
        c = self.counts.size
        # NumPy's stable sort of short integers is a radix sort.
        order = self.codes.astype(np.min_scalar_type(c)).argsort(kind="stable")
        ends = [0, *np.bincount(self.codes, minlength=c).cumsum().tolist()]
        zeros, weights = np.zeros(order.size, np.intp), self.weights.take(order)
        return [
            _Blocks(
                self.X,
                order[a:b],
                zeros[a:b],
                weights[a:b],
                self.counts[k : k + 1],
                self.per_weight[k : k + 1],
                self.anchors[k : k + 1],
                self.weighted,
            )
            for k, (a, b) in enumerate(pairwise(ends))
        ]

    def keep_sparse(self) -> None:
        """Subtract only from the columns that need it, if X is very sparse."""
        X, (n, d) = self.X, self.X.shape
        self.sparse = not isinstance(X, np.ndarray) and X.nnz < _SPARSE * n * d
        if self.sparse:
            own = X if self.rows is None else X[self.rows]
            share = self.weights / self.weights.sum()
            mean = share @ own
            variance = column_squares(own, share) - mean**2
            centred = needs_centring(mean, np.sqrt(variance.clip(0)))
            self.anchors[:] = self.anchors[0] * centred

    def rows_of(self, tile: slice) -> Rows:
        """Return some rows, perhaps as a view; dense unless they are very sparse."""
        X, at = self.X, tile if self.rows is None else self.rows[tile]
        if not isinstance(X, np.ndarray):
            return X[at] if self.sparse else X[at].toarray()
        # `take` is the faster, but would first copy all of X in any other layout.
        if not isinstance(at, slice) and X.flags.c_contiguous and X.flags.aligned:
            return X.take(at, axis=0)
        return X[at]

    def anchored(self, tile: slice) -> Rows:
        """Return a new array of some rows, less their anchors."""
        block = self.rows_of(tile)
        if self.sparse:
            return shift(block, self.anchors[0]) if self.anchors[0].any() else block
        # Whole arrays subtract faster than a short row broadcasts.
        Z = self.anchors.take(self.codes[tile], axis=0)
        return np.subtract(block, Z, out=Z)

    def gram(self, Z: Rows, tile: slice) -> Array:
        """Return the weighted Z.T @ Z. A dense Z is overwritten."""
        if self.weighted:
            roots = np.sqrt(self.weights[tile])[:, None]
            if isinstance(Z, np.ndarray):
                Z *= roots
            else:
                Z = Z.multiply(roots).tocsr()
        return dense(Z.T @ Z)

    def total(
        self, function: Callable[[slice], tuple[Array, ...]]
    ) -> tuple[Array, ...]:
        """Add up the arrays that `function` returns for each block."""
        n, d = self.codes.size, self.X.shape[1]
        # A block should fit in cache, yet be worth the cost of adding a d x d result.
        size = max(TILE // (2 * d), min(6 * d, 2**22 // d), 256)
        if self.sparse:
            size = max(size, 2**20 * self.X.shape[0] // (self.X.nnz + 1))
        return sum_over_tiles(function, n, size, threaded=n * d * (d + 50) > 4e7)
