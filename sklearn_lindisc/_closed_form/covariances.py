"""A Gaussian for each class, by Friedman's (1989) regularised discriminant analysis.

With C_i a class's covariance, C the pooled one and D its diagonal,

    B_i = (1 - pooling) C_i + pooling C
    Sigma_i = (1 - shrinkage) B_i + shrinkage t_i D

where t_i is the mean of diag(B_i) / D. `quadratic` chooses the amounts, and D.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from .._utils.arrays import Array
from .._utils.threads import map_threads
from .gaussians import Gaussians
from .moments import ClassMeans
from .pivoted_cholesky import CholeskyFactor, factor_gram, factor_rows
from .shrinkage import lacks_rows, separating_directions, varies_within_classes
from .subspace import Subspace, explicit_axes


@dataclass(frozen=True)
class RegularisedGaussians:
    """The Gaussians, and the amounts used for each class."""

    gaussians: Gaussians
    pooling: Array
    shrinkage: Array


class Covariances:
    """The classes in coordinates where D is the identity."""

    def __init__(
        self,
        moments: ClassMeans,
        subspace: Subspace,
        unbiased: bool,
        common: Array | None = None,
    ) -> None:
        self.moments, self.subspace = moments, subspace
        self.seen = np.flatnonzero(moments.counts).tolist()
        self.p: int = max(
            int((varies_within_classes(moments) & (subspace.scale > 0)).sum()), 1
        )
        divisors = moments.divisors(unbiased)
        self.divisor = divisors.sum() or moments.total
        self.shares = divisors / self.divisor
        # Each scatter times its gain is a covariance, on the scale of the pooled one.
        self.gains = self.divisor / np.where(divisors > 0, divisors, np.inf)
        self.threaded = subspace.noise.size > 100
        self.grams = map_threads(_gram, subspace.roots, threaded=self.threaded)
        self.pooled = sum(self.grams[1:], self.grams[0])
        # The part of every class's covariance that has been pooled already.
        self.common = np.zeros(self.pooled.shape) if common is None else _gram(common)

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
            gram = self.blend(k, poolings[k])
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

    def shrunk(self, poolings: Array, shrinkage: Array) -> RegularisedGaussians | None:
        """Fit with a positive shrinkage for each class."""
        subspace, p = self.subspace, self.p
        amounts, ridges = np.zeros((2, poolings.size))

        def cholesky(k: int) -> CholeskyFactor:
            gram = self.blend(k, poolings[k])
            size = gram.trace() / p
            if size <= np.square(subspace.noise).sum() / p:
                # A class with no spread at all takes the pooled diagonal.
                size, amount = 1.0, 1.0
            else:
                amount = shrinkage[k]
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

    def blend(self, k: int, pooling: float) -> Array:
        """Return B_k, on the scale of the pooled scatter."""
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
