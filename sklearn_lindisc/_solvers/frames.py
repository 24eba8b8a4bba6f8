"""Coordinates in which a closed form is small: as many as features, or as rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._numerics.arrays import Array
from .._numerics.moments import ClassMeans, Moments
from .._numerics.sparse_moments import SparseMoments
from .._numerics.threads import cores, spread, tiles
from .._numerics.triangle import WEAK, Triangle, factor, from_gram


@dataclass(frozen=True)
class Frame:
    """Moments in orthonormal coordinates of a subspace of the scaled features."""

    within: Array  # the roots of the scatters, one above the other
    heights: list[int]  # of each root
    gaps: Array  # the class means less the overall mean
    noise: Array  # for each coordinate, the length that is only rounding error
    scale: Array  # what each feature was multiplied by; zero if it was left out
    # Matrices whose product has the axes as columns. Without any, the axes are the
    # features that were kept.
    basis: tuple[Array, ...] = ()

    @cached_property
    def roots(self) -> list[Array]:
        """The root of each scatter."""
        ends = np.cumsum(self.heights).tolist()
        return [self.within[e - h : e] for h, e in zip(self.heights, ends, strict=True)]

    def total(self, counts: Array, ridge: float = 0.0) -> Triangle:
        """Factor the scatter about the overall mean."""
        between = self.gaps * np.sqrt(counts)[:, None]
        return factor(np.concatenate([self.within, between]), self.noise, ridge)

    def lift(self, weights: Array) -> Array:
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


def inverse_lengths(moments: ClassMeans, squares: Array) -> Array:
    """Return the scale that gives these squares the value 1, and drops constants."""
    zeros = np.zeros(squares.size)
    return np.divide(1, np.sqrt(squares), out=zeros, where=varying(moments))


def frame_of(moments: ClassMeans, scale: Array, per_class: bool = False) -> Frame:
    """Return coordinates that lose nothing of the scaled rows."""
    kept = np.flatnonzero(scale)
    columns = slice(None) if kept.size == scale.size else kept
    factors = scale[columns]
    if isinstance(moments, SparseMoments):
        roots = moments.explicit(kept, per_class).roots if kept.size else []
    else:
        assert isinstance(moments, Moments)
        roots = [root[:, columns] for root in moments.roots]
    heights = [len(root) for root in roots]
    height = sum(heights)
    Z = np.empty((height + len(moments.counts), kept.size))
    start = 0
    for rows in (*roots, moments.gaps[:, columns]):
        np.multiply(rows, factors, out=Z[start : start + len(rows)])
        start += len(rows)
    frame = Frame(Z[:height], heights, Z[height:], moments.noise[kept] * factors, scale)
    return frame if len(Z) >= kept.size else _in_span(frame, Z, moments)


def _in_span(frame: Frame, Z: Array, moments: ClassMeans) -> Frame:
    """Change to a basis of the span of the rows of Z, by factoring Z.T."""

    def gram_of(T: Array) -> Array:
        product = T.T @ Z
        return product @ product.T

    height, d = len(frame.within), Z.shape[1]
    with cores() as n_threads:
        shares = tiles(d, -(-d // n_threads) if Z.size * len(Z) > 4e7 else d)
        gram = np.sum(spread(lambda at: Z[:, at] @ Z[:, at].T, shares), axis=0)
    noise = np.full(len(Z), frame.noise.max())
    noise[height:] /= np.sqrt(moments.total)  # a root grows with the weights; gaps not
    triangle = from_gram(gram, gram_of, noise)
    coordinates = triangle.R.T
    basis: tuple[Array, ...] = (Z.T, triangle.inverse())
    lengths = np.sqrt(gram.diagonal()[triangle.pivots])
    if (triangle.R[np.arange(triangle.rank), triangle.pivots] < WEAK * lengths).any():
        # Going through the two factors each time would square their condition number.
        basis = (basis[0] @ basis[1],)
        coordinates = Z @ basis[0]
    return replace(
        frame,
        within=coordinates[:height],
        gaps=coordinates[height:],
        noise=np.full(triangle.rank, frame.noise.max()),
        basis=basis,
    )


def least_norm_inverse(triangle: Triangle, null: Array) -> Array:
    """Return `triangle.inverse()`, less its part in the orthonormal null space."""
    W = triangle.inverse()
    return W - null @ (null.T @ W) if null.size else W
