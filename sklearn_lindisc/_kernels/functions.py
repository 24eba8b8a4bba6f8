"""Kernel functions, evaluated a block at a time.

A kernel first turns rows into *points*, a row-indexable form that suits it. Solvers
then ask for blocks of kernel values, and for their products with vectors.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._utils.arrays import (
    Array,
    Rows,
    dense,
    in_float64,
    shift,
    squared_norms,
)
from .._utils.threads import TILE, map_threads, tiles
from .links import EXP2, IDENTITY, apply_link
from .loops import fill_points, gather, touch_pages
from .panels import suits_panels
from .products import inner_products, linked_matrix, linked_product
from .terms import has_fewer_terms

# Exponents come from |x|^2 + |y|^2 - 2 x.y, which loses the digits of the norms.
# With terms larger than this, the error of an exponent would exceed 1e-10.
CANCELLATION = 5e5
# Beyond this many columns of coefficients, BLAS multiplies a block by them faster.
_MOST_SUMS = 10


class Kernel(ABC):
    """A symmetric function of two rows."""

    # Whether Mercer's condition holds by construction.
    definite = False

    def points(self, X: Rows, origin: Array | None = None) -> Rows:
        """Prepare rows for `block`, less an origin if one is given."""
        return in_float64(X) if origin is None else shift(X, origin)

    @abstractmethod
    def block(self, A: Rows, B: Rows) -> Array:
        """Return K(a, b) for all points a in A and b in B, in a new C-ordered array."""

    def diagonal(self, A: Rows) -> Array:
        """Return K(a, a) for each point."""
        parts = [A[tile] for tile in tiles(A.shape[0], 64)]
        return np.concatenate([self.block(part, part).diagonal() for part in parts])

    def error_factors(self, A: Rows) -> Array:
        """Return two rows p, q such that K[i, j] is off by about EPS * p[i] * q[j]."""
        return np.sqrt(np.abs(self.diagonal(A)))[None].repeat(2, axis=0)

    def is_cheap(self, A: Rows, n_terms: int) -> bool:
        """Whether a value among these points costs less than a sum of so many terms."""
        # Copying the points into panels costs about a term for every twenty columns.
        return isinstance(A, np.ndarray) and has_fewer_terms(
            A, n_terms - A.shape[1] / 20
        )

    def single(self, A: Rows) -> Rows:
        """Return the points in float32, if that is precise enough for screening."""
        return A

    def link(self, A: Rows) -> int | None:
        """Return the link by which compiled loops can evaluate A's points, if any.

        They compute it of the inner products of other points with `partners(A)`.
        """
        return None

    def partners(self, A: Rows) -> Rows:
        """Return the points as the second factor of an inner product."""
        return A

    def _factors(self, A: Rows, B: Rows) -> tuple[Rows, Rows]:
        """Return two factors of the inner products, copying only the smaller."""
        if A.shape[0] <= B.shape[0]:
            return self.partners(A), B
        return A, self.partners(B)

    def _panel_link(self, packed: Rows, listed: Rows, passes: int = 2) -> int | None:
        """Return the link, if `panels` should compute the values among some points."""
        is_dense = isinstance(packed, np.ndarray)
        if is_dense != isinstance(listed, np.ndarray) or packed.dtype != listed.dtype:
            return None
        if not (packed.size and listed.size):
            return None
        if is_dense and not suits_panels(packed, listed, passes):
            return None
        return self.link(listed if listed.size < packed.size else packed)

    def matrix(self, A: Rows, B: Rows, out: Array | None = None) -> Array:
        """Return `block(A, B)`, computed in tiles on the allowed threads."""
        if out is None:
            if A.shape[0] * B.shape[0] <= tile_area(A):
                return self.block(A, B)
            out = np.empty((A.shape[0], B.shape[0]))
        touch_pages(out)
        if (link := self._panel_link(B, A)) is not None:
            linked_matrix(*self._factors(A, B), link, out)
            return _finite(out) if link > IDENTITY and out.itemsize == 8 else out
        rows, columns = _tiling(A, B)

        def fill(at: tuple[slice, slice]) -> None:
            out[at] = self.block(A[at[0]], B[at[1]])

        map_threads(fill, [(row, column) for row in rows for column in columns])
        return out

    def product(self, A: Rows, B: Rows, coef: Array) -> Array:
        """Return `block(A, B) @ coef` without holding the block."""
        few = coef.size <= _MOST_SUMS * len(coef)
        if few and (link := self._panel_link(A, B)) is not None:
            sums = linked_product(*self._factors(A, B), coef, link)
            return _finite(sums) if link > IDENTITY else sums
        if A.shape[0] * B.shape[0] <= tile_area(A):
            return self.block(A, B) @ coef
        rows, columns = _tiling(A, B)
        parts = [(B[column], coef[column]) for column in columns]

        def strip(row: slice) -> Any:
            points = A[row]
            return sum(self.block(points, part) @ factor for part, factor in parts)

        return np.concatenate(map_threads(strip, rows))


def _finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise ValueError(
            "The polynomial kernel overflows; scale the features, or lower gamma or "
            "degree."
        )
    return values


def tile_area(A: Rows) -> int:
    """Return the number of kernel values to compute at once."""
    # Short rows want their block to stay in cache. For long or sparse ones, the
    # cost of arranging the operands must be spread over more values.
    short = isinstance(A, np.ndarray) and A.shape[-1] < 128
    return TILE if short else 4 * TILE


def _tiling(A: Rows, B: Rows) -> tuple[list[slice], list[slice]]:
    area = tile_area(A)
    height = min(A.shape[0], max(int(area**0.5) // 2, area // B.shape[0]))
    return tiles(A.shape[0], height), tiles(B.shape[0], area // height)


class LinearKernel(Kernel):
    """The plain inner product. Points are the rows."""

    definite = True

    def block(self, A: Rows, B: Rows) -> Array:
        return inner_products(A, B)

    def diagonal(self, A: Rows) -> Array:
        return squared_norms(A)

    def single(self, A: Rows) -> Rows:
        return A.astype(np.float32) if isinstance(A, np.ndarray) else A

    def link(self, A: Rows) -> int | None:
        return IDENTITY

    def product(self, A: Rows, B: Rows, coef: Array) -> Array:
        return A @ (B.T @ coef)


@dataclass(frozen=True)
class DotKernel(Kernel):
    """A function of scale * x.y + h(x) + h(y): poly, rbf or sigmoid.

    A point is (sqrt(scale) * x, h(x), 1). With the last two entries of one operand
    swapped, a single matrix product gives the whole argument. For rbf, that is an
    exponent of 2.
    """

    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    @property
    def definite(self) -> bool:  # type: ignore[override]
        return self.name != "sigmoid" and (self.name != "poly" or self.coef0 >= 0)

    def points(self, X: Rows, origin: Array | None = None) -> Rows:
        rbf, (n, d) = self.name == "rbf", X.shape
        root = (2 * self.gamma / math.log(2) if rbf else self.gamma) ** 0.5
        h = (-0.5, 0.0) if rbf else (0.0, self.coef0 / 2)
        if not isinstance(X, np.ndarray):
            scaled, tail = super().points(X, origin) * root, np.ones((n, 2))
            tail[:, 0] = h[0] * squared_norms(scaled) + h[1]
            return sparse.hstack([scaled, sparse.csr_array(tail)], format="csr")
        points, origin = np.empty((n, d + 2)), np.zeros(d) if origin is None else origin
        map_threads(
            lambda at: fill_points(in_float64(X[at]), origin, root, *h, points[at]),
            tiles(n, 4 * TILE // (d + 2)),
        )
        return points

    def block(self, A: Rows, B: Rows) -> Array:
        if sparse.issparse(A) or (link := self._panel_link(B, A, 1)) is None:
            return self._evaluate(self._arguments(A, B))
        out = np.empty((A.shape[0], B.shape[0]), A.dtype)
        linked_matrix(*self._factors(A, B), link, out)
        return out if link == EXP2 else _finite(out)

    def _arguments(self, A: Rows, B: Rows) -> Array:
        first, second = self._factors(A, B)
        out = inner_products(first, second)
        small = first if second is B else second
        if self.name == "rbf" and out.size and out.dtype == np.float64:
            # Points that are close have similar norms, so one operand's will do.
            halves = small[:, -1] if isinstance(small, np.ndarray) else small
            if -halves.min() > CANCELLATION:
                _subtract_close_pairs(A, B, out)
        return out

    def diagonal(self, A: Rows) -> Array:
        if self.name == "rbf":
            return np.ones(A.shape[0])
        return self._evaluate(squared_norms(A[:, :-2]) + self.coef0)

    def error_factors(self, A: Rows) -> Array:
        if self.name != "rbf":
            # A power multiplies the relative error of its argument.
            return super().error_factors(A) * [[max(self.degree, 1)], [1]]
        # An exponent is a difference of squared norms, which are alike wherever the
        # value is not zero. For the furthest points it is computed in a better way.
        factors, norms = np.ones((2, A.shape[0])), -dense(A[:, -2:-1])[:, 0]
        factors[0] += np.where(norms > CANCELLATION, CANCELLATION**0.5, norms)
        return factors

    def single(self, A: Rows) -> Rows:
        # float32 exponents are off by about 1e-7 of the points' squared norms. A few
        # outliers may be worse off than the rest.
        norms = -dense(A[:, -2:-1])
        far = self.name == "rbf" and (
            norms.max() > 1e5 or norms.sum() > 300 * len(norms)
        )
        return A if far else A.astype(np.float32)

    def link(self, A: Rows) -> int | None:
        if self.name != "rbf":
            return self.degree if self.name == "poly" else None
        # A far point's least entry is the one for its norm.
        halves = A[:, -2] if isinstance(A, np.ndarray) else A.data
        far = A.dtype == np.float64 and -halves.min(initial=0) > CANCELLATION
        return None if far else EXP2

    def partners(self, A: Rows) -> Rows:
        return _swap_tail(A)

    def _evaluate(self, arguments: Array) -> Array:
        if self.name == "sigmoid":
            return np.tanh(arguments, out=arguments)
        apply_link(arguments.reshape(-1), EXP2 if self.name == "rbf" else self.degree)
        return arguments if self.name == "rbf" else _finite(arguments)


def _swap_tail(A: Rows) -> Rows:
    swapped = A.copy()
    if isinstance(A, np.ndarray):
        swapped[:, -2], swapped[:, -1] = A[:, -1], A[:, -2]
    else:
        tail = A.indices >= A.shape[1] - 2
        swapped.indices[tail] = 2 * A.shape[1] - 3 - A.indices[tail]
        swapped.has_canonical_format = swapped.has_sorted_indices = False
    return swapped


def _subtract_close_pairs(A: Rows, B: Rows, exponents: Array) -> None:
    """Recompute, from differences, the RBF exponents of far points that matter."""
    reach = -dense(A[:, -2:-1])
    # 2**-60 is below float64's resolution; the rest allows for the error itself.
    floor = np.where(reach > CANCELLATION / 2, -60 - 1e-13 * reach, np.inf)
    i, j = np.nonzero(exponents > floor)
    for tile in tiles(i.size, TILE // min(A.shape[1], 1024)):
        differences = (A[i[tile]] - B[j[tile]])[:, :-2]
        exponents[i[tile], j[tile]] = -0.5 * squared_norms(differences)


@dataclass(frozen=True)
class CallableKernel(Kernel):
    """The user's function of two sets of rows."""

    function: Callable[[Rows, Rows], Any]

    def is_cheap(self, A: Rows, n_terms: int) -> bool:
        return False

    def block(self, A: Rows, B: Rows) -> Array:
        shape = (A.shape[0], B.shape[0])
        if 0 in shape:
            return np.empty(shape)
        values = self.function(A, B)
        values = dense(values) if sparse.issparse(values) else np.asarray(values)
        if values.shape != shape or not np.isfinite(values).all():
            raise ValueError(
                f"kernel(A, B) must return finite values of shape {shape}, one for "
                f"each row of A and of B; it returned shape {values.shape}."
            )
        return np.array(values, np.float64, order="C")


@dataclass(frozen=True)
class PrecomputedKernel(Kernel):
    """A table of kernel values. Points are row numbers, as a column."""

    table: Array

    def block(self, A: Rows, B: Rows) -> Array:
        out = np.empty((len(A), len(B)))
        gather(self.table, A.ravel(), B.ravel(), out)
        return out

    def diagonal(self, A: Rows) -> Array:
        return self.table[A[:, 0], A[:, 0]].astype(np.float64)


@dataclass(frozen=True)
class DistanceKernel(Kernel):
    """The RBF kernel in float32, from a table that serves every gamma.

    Points are row numbers, as a column.
    """

    exponents: Array  # from `tabulate`
    factor: float  # gamma, as a multiple of the table's

    @staticmethod
    def tabulate(X: Rows, gamma: float) -> Array:
        """Return the table for some rows, at a gamma of the order that will be used."""
        kernel, n = DotKernel("rbf", gamma), X.shape[0]
        points, table = kernel.points(X), np.empty((n, n), np.float32)

        def fill(rows: slice) -> None:
            # The table is symmetric, which halves the products.
            strip = kernel._arguments(points[rows], points[: rows.stop])
            table[rows, : rows.stop] = strip.clip(min=-1e30, out=strip)
            table[: rows.start, rows] = table[rows, : rows.start].T

        map_threads(fill, tiles(n, 128))
        return table

    def is_cheap(self, A: Rows, n_terms: int) -> bool:
        return False

    def block(self, A: Rows, B: Rows) -> Array:
        out = np.empty((len(A), len(B)), np.float32)
        gather(self.exponents, A.ravel(), B.ravel(), out)
        out *= np.float32(self.factor)
        apply_link(out.reshape(-1), EXP2)
        return out
