"""A Gaussian for each class, by Friedman's (1989) regularised discriminant analysis.

With C_i a class's covariance, C the pooled one and D its diagonal,

    B_i = (1 - pooling) C_i + pooling C
    Sigma_i = (1 - shrinkage) B_i + shrinkage t_i D

where t_i is the mean of diag(B_i) / D. If the shrinkage is left to be chosen, D is also
multiplied by each feature's `rarity`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from .._utils.arrays import Array, Rows, dense
from .._utils.size_limit import check_size
from .._utils.threads import map_threads, tiles
from .moments import ClassMeans
from .pivoted_cholesky import CholeskyFactor, factor_gram, factor_rows
from .shrinkage import (
    diagonal_target,
    lacks_rows,
    least_error_shrinkage,
    oracle_shrinkage,
    separating_directions,
    varies_within_classes,
)
from .subspace import Subspace, explicit_axes, inverse_lengths, rarity, subspace_of


def band_height(r: int) -> int:
    """Return the rows of a triangle to multiply at once: few, to skip its zeros."""
    return min(r, max(24, r // 8))


@dataclass(frozen=True)
class Gaussians:
    """Squared Mahalanobis distances, as |whiteners[i] @ (1, z)|^2 for coordinates z.

    z is `(x - mean)[columns]`. With fewer rows than features it is that times `scale`
    times `basis`, and what the basis misses adds its squared length times `outside`.
    Pickles hold the field names.
    """

    mean: Array
    columns: Array
    scale: Array
    basis: Array | None
    whiteners: Array  # (c, r, 1 + r), lower triangular after the first column
    outside: Array
    log_determinants: Array

    def distances(self, X: Rows) -> Array:
        """Return the (n_classes, n) squared distances."""
        c, r, _ = self.whiteners.shape
        X = X if isinstance(X, np.ndarray) else dense(X)
        mean = self.mean
        if self.columns.size < mean.size:
            X, mean = X[:, self.columns], mean[self.columns]
        Z = np.empty((1 + r, len(X)))
        Z[0] = 1
        if self.basis is None:
            np.subtract(X, mean, out=Z[1:].T)
            squares = np.zeros((c, len(X)))
        else:
            scaled = (X - mean) * self.scale
            Z[1:].T[:] = inside = scaled @ self.basis
            missed = np.vecdot(scaled, scaled) - np.vecdot(inside, inside)
            squares = self.outside[:, None] * np.maximum(missed, 0)
        for band in tiles(r, band_height(r)):
            width = 1 + band.stop
            U = self.whiteners[:, band, :width] @ Z[:width]
            squares += np.einsum("khn,khn->kn", U, U)
        return squares

    def precision_times(self, k: int, V: Array) -> Array:
        """Return the inverse covariance of class k, times some columns."""
        L, Z = self.whiteners[k, :, 1:], V[self.columns]
        product = np.zeros(V.shape)
        if self.basis is None:
            product[self.columns] = L.T @ (L @ Z)
        else:
            Z *= self.scale[:, None]
            inside = self.basis.T @ Z
            inside = L.T @ (L @ inside) - self.outside[k] * inside
            scaled = self.basis @ inside + self.outside[k] * Z
            product[self.columns] = scaled * self.scale[:, None]
        return product


@dataclass(frozen=True)
class RegularisedGaussians:
    """The Gaussians, and the amounts used for each class."""

    gaussians: Gaussians
    pooling: Array
    shrinkage: Array


def fit_gaussians(
    moments: ClassMeans, pooling: float | None, shrinkage: float | None, unbiased: bool
) -> RegularisedGaussians | None:
    """Fit the classes, or return None if the given amounts leave one singular.

    An amount of None is 0 if that will do, and otherwise suits each class's size.
    """
    target = diagonal_target(moments) * (rarity(moments) if shrinkage is None else 1)
    scale = inverse_lengths(moments, target)
    c, d = moments.counts.size, int(np.count_nonzero(scale))
    r = min(d, int(moments.sizes.sum()))
    check_size(
        max(c * r, d) * r,
        f"The covariances of {c} classes in {d} features",
        "Use FisherDiscriminant, or reduce the features first.",
    )
    classes = _Covariances(moments, subspace_of(moments, scale, True), unbiased)
    poolings = np.full(c, float(pooling or 0))
    if not shrinkage and (fit := classes.unshrunk(poolings)):
        return fit
    # Where even the pool has too few rows, a class's own shape is nearly all noise,
    # and the best that can be had is close to the best linear rule.
    scarce = lacks_rows(moments, classes.pooled_cholesky.rank)
    if pooling is None and not shrinkage:
        # As if each class had one more row for each feature, drawn from the pool.
        own = moments.n_observations / (moments.n_observations + classes.p)
        poolings = 1 - (own**2 if scarce else own)
    if shrinkage == 0:
        return classes.unshrunk(poolings) if pooling is None else None
    if shrinkage is None and scarce:
        shrinkage = least_error_shrinkage(moments, classes.subspace)
    return classes.shrunk(poolings, shrinkage)


class _Covariances:
    """The classes in coordinates where D is the identity."""

    def __init__(self, moments: ClassMeans, subspace: Subspace, unbiased: bool) -> None:
        self.moments, self.subspace = moments, subspace
        self.seen = np.flatnonzero(moments.counts).tolist()
        self.p = max(int(varies_within_classes(moments).sum()), 1)
        divisors = moments.divisors(unbiased)
        self.divisor = divisors.sum() or moments.total
        # Each scatter times its gain is a covariance, on the scale of the pooled one.
        self.gains = self.divisor / np.where(divisors > 0, divisors, np.inf)
        self.threaded = subspace.noise.size > 100
        self.grams = map_threads(
            lambda F: F.T @ F, subspace.roots, threaded=self.threaded
        )
        self.pooled = sum(self.grams[1:], self.grams[0])

    @cached_property
    def pooled_cholesky(self) -> CholeskyFactor:
        subspace = self.subspace
        return factor_gram(
            self.pooled, lambda T: _gram(subspace.within @ T), subspace.noise
        )

    def unshrunk(self, poolings: Array) -> RegularisedGaussians | None:
        """Fit without shrinkage, in the directions in which anything varies."""
        subspace, counts = self.subspace, self.moments.counts
        pooled = self.pooled_cholesky
        if (
            not poolings.any()
            and min(subspace.heights[k] for k in self.seen) < pooled.rank
        ):
            return None
        separating, widths = separating_directions(
            subspace, pooled.null_space(), counts
        )
        if widths.size and lacks_rows(self.moments, pooled.rank):
            return None
        extra = (separating * widths).T
        chosen = np.arange(subspace.noise.size)
        if pooled.rank < chosen.size:
            chosen = np.sort(
                factor_rows(np.vstack([pooled.R, extra]), subspace.noise).pivots
            )

        def cholesky(k: int) -> CholeskyFactor:
            own = (1 - poolings[k]) * self.gains[k]
            parts = [(own, subspace.roots[k]), (poolings[k], pooled.R), (1.0, extra)]
            gram = self._blend(k, poolings[k])
            if extra.size:
                gram += _gram(extra)
            if chosen.size < len(gram):
                gram = gram[np.ix_(chosen, chosen)]
            return factor_gram(
                gram,
                lambda T: np.sum(
                    [w * _gram(F[:, chosen] @ T) for w, F in parts], axis=0
                ),
                subspace.noise[chosen],
            )

        zeros = np.zeros(counts.size)
        gaussians = self._gaussians(cholesky, chosen, zeros)
        return RegularisedGaussians(gaussians, poolings, zeros) if gaussians else None

    def shrunk(
        self, poolings: Array, shrinkage: float | None
    ) -> RegularisedGaussians | None:
        """Fit with the given shrinkage, or with each class's best if that is None."""
        subspace, p = self.subspace, self.p
        amounts, ridges = np.zeros((2, poolings.size))

        def cholesky(k: int) -> CholeskyFactor:
            gram = self._blend(k, poolings[k])
            size = gram.trace() / p
            if size <= np.square(subspace.noise).sum() / p:
                # A class with no spread at all takes the pooled diagonal.
                size, amount = 1.0, 1.0
            elif shrinkage is None:
                distance_from_identity = float(np.vdot(gram, gram)) / size**2 - p
                amount = oracle_shrinkage(
                    distance_from_identity, p, self.moments.n_observations[k] + p
                )
            else:
                amount = shrinkage
            amounts[k], ridges[k] = amount, amount * size
            gram *= 1 - amount
            gram.flat[:: len(gram) + 1] += ridges[k]

            def gram_of(T: Array) -> Array:
                blend = (1 - poolings[k]) * self.gains[k] * _gram(subspace.roots[k] @ T)
                blend += poolings[k] * _gram(subspace.within @ T)
                return (1 - amount) * blend + ridges[k] * _gram(T)

            return factor_gram(gram, gram_of, np.zeros(len(gram)))

        gaussians = self._gaussians(cholesky, np.arange(subspace.noise.size), ridges)
        return RegularisedGaussians(gaussians, poolings, amounts) if gaussians else None

    def _blend(self, k: int, pooling: float) -> Array:
        gram = (1 - pooling) * self.gains[k] * self.grams[k]
        if pooling:
            gram += pooling * self.pooled
        return gram

    def _gaussians(
        self, cholesky_of: Callable[[int], CholeskyFactor], chosen: Array, ridges: Array
    ) -> Gaussians | None:
        """Invert each class's factor in the `chosen` coordinates, if none is singular.

        `cholesky_of` may fill in `ridges`, the variances outside the subspace.
        """
        subspace, c, r = self.subspace, ridges.size, chosen.size
        whiteners = np.zeros((c, r, 1 + r))
        inverses = whiteners[:, :, 1:]

        def invert(k: int) -> bool:
            cholesky = cholesky_of(k)
            if r and cholesky.rank == r:
                inverses[k] = lapack.dtrtri(cholesky.in_order().T, lower=True)[0]
            return cholesky.rank == r

        if not all(map_threads(invert, self.seen, threaded=self.threaded)):
            return None
        whiteners[:, :, :1] = -inverses @ subspace.centred_means[:, chosen, None]
        columns = np.flatnonzero(subspace.scale)
        basis, outside = None, np.zeros(c)
        if subspace.basis:
            scale = subspace.scale[columns]
            basis = explicit_axes(subspace.basis)
            basis = basis if r == basis.shape[1] else basis[:, chosen]
        else:
            columns = columns[chosen]
            scale = subspace.scale[columns]
        root = np.sqrt(self.divisor)
        log_determinants = np.zeros(c)
        diagonals = inverses.diagonal(axis1=1, axis2=2)[self.seen]
        log_determinants[self.seen] = -2 * np.log(np.abs(diagonals) * root).sum(axis=1)
        log_determinants -= 2 * np.log(scale).sum()
        whiteners[:, :, 0] *= root
        inverses *= root if subspace.basis else root * scale
        if subspace.basis:
            shrunk = ridges > 0
            outside[shrunk] = self.divisor / ridges[shrunk]
            log_determinants[shrunk] -= (columns.size - r) * np.log(outside[shrunk])
        return Gaussians(
            self.moments.mean,
            columns,
            scale,
            basis,
            whiteners,
            outside,
            log_determinants,
        )


def _gram(Z: Array) -> Array:
    return Z.T @ Z
