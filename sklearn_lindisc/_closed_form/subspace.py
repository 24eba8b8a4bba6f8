"""Coordinates for a closed form: the features, or the rows' span if that is smaller."""

import operator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from .._utils.arrays import Array, dense, with_values
from .._utils.size_limit import check_size
from .._utils.threads import sum_over_tiles
from .moments import ClassMeans, Moments
from .pivoted_cholesky import WEAK_PIVOT, CholeskyFactor, factor_gram, factor_rows
from .scatter import LEAST_RESIDUAL
from .sparse_moments import SparseMoments

# Below this, float64 has begun to lose the digits of a sum's terms.
_LEAST_SQUARES = 1e-302


@dataclass(frozen=True)
class Subspace:
    """Moments in orthonormal coordinates of a subspace of the scaled features."""

    within: Array  # the roots of the scatters, one above the other
    heights: list[int]  # of each root
    centred_means: Array  # the class means less the overall mean
    noise: Array  # for each coordinate, the length that is only rounding error
    scale: Array  # what each feature was multiplied by; zero if it was left out
    # Matrices whose product has the axes as columns. Without any, the axes are the
    # features that were kept.
    basis: tuple[Any, ...] = ()

    @cached_property
    def roots(self) -> list[Array]:
        """The root of each scatter."""
        ends = np.cumsum(self.heights).tolist()
        return [self.within[e - h : e] for h, e in zip(self.heights, ends, strict=True)]

    def total(self, counts: Array, ridge: float = 0.0) -> CholeskyFactor:
        """Factor the scatter about the overall mean."""
        between = self.centred_means * np.sqrt(counts)[:, None]
        return factor_rows(np.concatenate([self.within, between]), self.noise, ridge)

    def to_features(self, weights: Array) -> Array:
        """Turn columns of weights on the coordinates into weights on the features."""
        for matrix in reversed(self.basis):
            weights = matrix @ weights
        if len(weights) == self.scale.size:
            return weights * self.scale[:, None]
        kept = np.flatnonzero(self.scale)
        lifted = np.zeros((self.scale.size, weights.shape[1]))
        lifted[kept] = weights * self.scale[kept, None]
        return lifted


def varying(moments: ClassMeans) -> Array:
    """Mark the features that are not constant."""
    return np.sqrt(moments.total_squares) > moments.noise


def check_underflow(moments: ClassMeans) -> None:
    """Raise if a feature tells classes apart, but is too small to be squared."""
    if moments.total_squares.min(initial=np.inf) >= _LEAST_SQUARES:
        return
    differs = (moments.centred_means != 0).any(axis=0)
    faint = np.flatnonzero(differs & (moments.total_squares < _LEAST_SQUARES))
    centred_means = np.abs(moments.centred_means[:, faint]).max(axis=0)
    lost = faint[centred_means > LEAST_RESIDUAL * np.abs(moments.mean[faint])]
    if lost.size:
        raise ValueError(
            f"The weighted squares of feature {lost[0]} underflow; scale the features "
            "or weights."
        )


def inverse_lengths(moments: ClassMeans, squares: Array) -> Array:
    """Return the scale that gives these squares the value 1, and drops constants."""
    check_underflow(moments)
    return 1 / np.sqrt(np.where(varying(moments), squares, np.inf))


def subspace_of(moments: ClassMeans, scale: Array, per_class: bool = False) -> Subspace:
    """Return coordinates that lose nothing of the scaled rows."""
    kept = np.flatnonzero(scale)
    columns = slice(None) if kept.size == scale.size else kept
    factors, c = scale[columns], moments.counts.size
    noise = moments.noise[columns] * factors
    if isinstance(moments, Moments):
        roots = [root[:, columns] for root in moments.roots]
    else:
        assert isinstance(moments, SparseMoments)
        if moments.codes.size + c < kept.size:
            return _sparse_span(moments, scale, noise.max(), per_class)
        roots = [np.empty((0, 0))] * (c if per_class else 1)
        if kept.size:
            roots = moments.explicit(kept, per_class).roots
    heights = [len(root) for root in roots]
    Z = np.empty((sum(heights) + c, kept.size))
    start = 0
    for rows in (*roots, moments.centred_means[:, columns]):
        np.multiply(rows, factors, out=Z[start : start + len(rows)])
        start += len(rows)
    if len(Z) >= kept.size:
        return Subspace(Z[:-c], heights, Z[-c:], noise, scale)
    (gram,) = sum_over_tiles(
        lambda at: (Z[:, at] @ Z[:, at].T,),
        kept.size,
        max(2**24 // len(Z), 256),
        threaded=Z.size * len(Z) > 4e7,
    )
    return _span(
        moments, Z, gram, np.sqrt(gram.diagonal()), heights, noise.max(), scale
    )


def _sparse_span(
    moments: SparseMoments, scale: Array, noise: float, per_class: bool
) -> Subspace:
    """Work in the span of sparse rows, which are centred only implicitly."""
    codes, n, c = moments.codes, moments.codes.size, moments.counts.size
    check_size(
        4 * (n + c) ** 2,
        f"Factoring the products of {n} sparse rows",
        "Use fewer rows, or reduce the features first, for example with TruncatedSVD.",
    )
    B = with_values(moments.X, moments.X.data * scale.take(moments.X.indices))
    if not scale.all():
        B = B[:, np.flatnonzero(scale)]
    rows = codes.argsort(kind="stable") if per_class else np.arange(n)
    # `extend` adds the class means to the rows; `mix` makes the root, then the means.
    # Averaging the rows' products, not the rows, keeps deviations summing to zero.
    shares = moments.weights / moments.counts[codes]
    means = sparse.csr_array((shares, (codes, np.arange(n))), (c, n))
    extend = sparse.vstack([sparse.eye_array(n), means], format="csr")
    centring = sparse.eye_array(n + c, format="csr")
    root = (centring[rows] - centring[n + codes[rows]]).multiply(
        np.sqrt(moments.weights[rows, None])
    )
    centred_means = (np.eye(c) - moments.counts / moments.total) * (moments.counts > 0)[
        :, None
    ]
    mix = sparse.vstack(
        [root, sparse.csr_array(centred_means) @ centring[n:]], format="csr"
    )
    products = extend @ (extend @ dense(B @ B.T)).T
    lengths = abs(mix) @ np.sqrt(products.diagonal())
    Z = aslinearoperator(mix) @ aslinearoperator(extend) @ aslinearoperator(B)
    heights = moments.sizes.tolist() if per_class else [n]
    return _span(moments, Z, mix @ (mix @ products).T, lengths, heights, noise, scale)


def _span(
    moments: ClassMeans,
    Z: Any,
    gram: Array,
    lengths: Array,
    heights: list[int],
    noise: float,
    scale: Array,
) -> Subspace:
    """Find a basis of the rows of Z, the roots above the means, by factoring Z.T."""

    def gram_of(T: Array) -> Array:
        product = (T.T @ Z).T
        return product.T @ product

    height = sum(heights)
    floors = np.full(len(gram), noise)
    floors[height:] /= np.sqrt(moments.total)  # only the roots grow with the weights
    cholesky = factor_gram(
        gram, gram_of, np.maximum(floors, LEAST_RESIDUAL * lengths), lengths
    )
    coordinates = cholesky.R.T
    basis: tuple[Any, ...] = (Z.T, cholesky.inverse())
    diagonal = cholesky.R[np.arange(cholesky.rank), cholesky.pivots]
    if (diagonal < WEAK_PIVOT * lengths[cholesky.pivots]).any():
        # Going through the two factors each time would square their condition number.
        basis = (explicit_axes(basis),)
        coordinates = Z @ basis[0]
    noises = np.full(cholesky.rank, noise)
    return Subspace(
        coordinates[:height], heights, coordinates[height:], noises, scale, basis
    )


def explicit_axes(basis: tuple[Any, ...]) -> Array:
    """Multiply out the `basis` of a subspace."""
    d, r = basis[0].shape[0], basis[-1].shape[1]
    check_size(d * r, f"A basis of {r} rows of {d} features")
    return reduce(operator.matmul, basis)
