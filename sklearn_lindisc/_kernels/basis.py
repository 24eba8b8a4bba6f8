"""Choosing a few rows whose span, in a kernel's feature space, stands for all the rows.

This is a randomly pivoted Cholesky factorisation (Chen, Epperly, Tropp and Webber,
2025). A row is drawn the more readily, the further it lies from the span so far, and
the worse a least-squares fit on that span classifies it. An intercept absorbs any
translation, so all vectors start from the first row of the basis, the *anchor*.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from .._base.param_validation import check_number
from .._utils.arrays import EPS, Array, Rows, squared_norms
from .._utils.cholesky import cholesky_solver, divide_rows
from .._utils.threads import map_threads, raise_if_cancelled, sum_over_tiles, tiles
from .functions import Kernel

# A fit on a basis of this size takes minutes, and several GB.
_MOST = 10_000
# Rows drawn at a time. More would repeat each other, and fewer slow BLAS.
_BLOCK = 125
# So many rows cost milliseconds, so a basis never stops short of them by choice.
_LEAST = 250
# A basis may leave this share of a typical squared distance. The cost times what it
# leaves bounds the degrees of freedom that it misses, loosely, and may be this multiple
# of its size. On real tables, either loses about a tenth of a point of accuracy.
_UNSPANNED, _MISSED = 0.005, 8
# As a share of a row's squared length, a residual below this is rounding error.
_NOISE = 3e4 * EPS
# A pivot far below the usual residual would magnify the rounding of the others.
_LEAST_PIVOT = 0.01


@dataclass(frozen=True)
class Basis:
    """`features` are `(differences(K(x, rows)) - origin)` divided by `factor`."""

    rows: Array  # (m + 1,): positions among the points
    factor: Array  # (m, m): the Cholesky factor of the vectors' inner products
    origin: Array  # (m,)
    features: Array  # (n, m): each point's coordinates in the span


def check_basis_size(n_basis: Any) -> None:
    """Raise if the parameter is invalid."""
    check_number(
        "n_basis", n_basis, at_least=2, at_most=_MOST, integer=True, also=("auto",)
    )


def differences(K: Array) -> Array:
    """Turn kernel values with the basis rows into those with the basis vectors."""
    return K[..., 1:] - K[..., :1]


def with_anchor(coef: Array) -> Array:
    """Turn coefficients of the basis vectors into those of the basis rows."""
    return np.concatenate([-coef.sum(axis=-1, keepdims=True), coef], axis=-1)


def choose_basis(
    kernel: Kernel,
    points: Rows,
    codes: Array,
    weights: Array,
    size: int,
    cost: float = np.inf,
) -> Basis:
    """Return a basis of up to `size` of some shuffled points.

    It stops early if nothing is left to span, or if what is left is a small share of
    the variance and of the degrees of freedom. Those depend on `cost`, the weight of
    all the losses against the penalty.
    """
    n, shares = codes.size, weights / weights.sum()
    size, rng = min(size, n) - 1, np.random.default_rng(0)
    cholesky = _Cholesky(kernel, points, size)
    variance = np.median(cholesky.residuals)
    # Classes get rows by the root of their weight, so that rare ones are covered.
    rarity = shares / np.sqrt(np.bincount(codes, shares))[codes]
    needs, first_rows = rarity, np.unique(codes, return_index=True)[1]
    # The fit is renewed whenever the basis has doubled, unless every row will enter.
    goals = [size >> k for k in (3, 2, 1) if size >> k >= 32 and size < n - 1]
    for goal in [*goals, size]:
        if cholesky.rank:
            needs = (
                rarity
                * _errors(cholesky.features[:, : cholesky.rank], codes, shares) ** 2
            )
        while (m := cholesky.rank) < goal:
            raise_if_cancelled()
            residuals = cholesky.residuals
            mean = shares @ residuals
            enough = min(_UNSPANNED * variance, _MISSED * m / cost) * (m >= _LEAST)
            if not mean > enough:
                return cholesky.basis()
            # Without the cap, outliers would fill the basis.
            keys = np.minimum(residuals, mean) * needs / rng.exponential(size=n)
            keys = np.where(residuals > 0, keys, -1.0)
            keys[first_rows[residuals[first_rows] > 0]] = np.inf
            drawn = (-keys).argsort(kind="stable")[: min(goal - m, _BLOCK)]
            first_rows = np.setdiff1d(first_rows, drawn)
            drawn = drawn[keys[drawn] >= 0]
            cholesky.extend(drawn, _LEAST_PIVOT * np.median(residuals[drawn]))
    return cholesky.basis()


class _Cholesky:
    """A partial factorisation. `residuals` are squared distances from the span."""

    def __init__(self, kernel: Kernel, points: Rows, size: int) -> None:
        self.kernel, self.points = kernel, points
        sizes = np.abs(diagonal := kernel.diagonal(points))
        if not np.isfinite(sizes).all():
            raise ValueError("The kernel's values overflow; scale the features.")
        # A far row as the anchor would drown the others in its rounding.
        anchor = int((sizes <= np.median(sizes) * (1 + 1e-9)).argmax())
        self.rows = np.array([anchor])
        self.with_anchor = kernel.block(points, points[self.rows])[:, 0]
        self.origin = self.with_anchor - self.with_anchor[anchor]
        self.noise = _NOISE * np.maximum(sizes, np.abs(self.with_anchor))
        self.noise += _NOISE * sizes[anchor]
        self.residuals = diagonal - self.with_anchor - self.origin
        self.residuals[self.residuals <= self.noise] = self.residuals[anchor] = 0.0
        self.features = np.empty((sizes.size, size))

    @property
    def rank(self) -> int:
        return self.rows.size - 1

    def _remainder(self, rows: Array | slice, columns: Array, theirs: Array) -> Array:
        """Return the inner products that the features so far do not account for."""
        K = self.kernel.block(self.points[rows], self.points[columns])
        K -= self.with_anchor[rows, None]
        K -= self.origin[columns]
        K -= self.features[rows, : self.rank] @ theirs.T
        return K

    def extend(self, drawn: Array, least: float) -> None:
        """Add those of some rows that lie a squared distance of `least` apart."""
        m, theirs = self.rank, self.features[drawn, : self.rank]
        K = self._remainder(drawn, drawn, theirs)
        # The slope breaks ties, which rounding would otherwise do.
        units = np.sqrt(np.maximum(self.noise[drawn], least))
        units *= np.linspace(1, 1.001, drawn.size)
        K /= np.outer(units, units)
        if K.diagonal().max() <= 1:
            self.residuals[drawn] = 0.0
            return
        factor, pivots, rank, _ = lapack.dpstrf(K, tol=1.0, lower=True)
        kept = pivots[:rank] - 1
        factor = np.ascontiguousarray(np.tril(factor[:rank, :rank]) * units[kept, None])
        new, theirs = drawn[kept], theirs[kept]

        def fill(tile: slice) -> None:
            divide_rows(factor, block := self._remainder(tile, new, theirs))
            self.features[tile, m : m + rank] = block
            self.residuals[tile] -= squared_norms(block)

        map_threads(fill, tiles(len(self.features), 1024))
        self.features[new, m : m + rank] = factor
        self.residuals[self.residuals <= self.noise] = self.residuals[new] = 0.0
        self.rows = np.append(self.rows, new)

    def basis(self) -> Basis:
        n, m, vectors = len(self.features), self.rank, self.rows[1:]
        if not m:  # the points are all one, and a null vector stands in for the basis
            return Basis(self.rows.repeat(2), np.eye(1), np.zeros(1), np.zeros((n, 1)))
        # The rows close up within their own memory, which a copy would double.
        features = self.features.reshape(-1)[: n * m].reshape(n, m)
        for tile in tiles(n, 256) if m < self.features.shape[1] else ():
            features[tile] = self.features[tile, :m]
        return Basis(
            self.rows, np.tril(features[vectors]), self.origin[vectors], features
        )


def _errors(F: Array, codes: Array, shares: Array) -> Array:
    """Return each row's squared error under a ridge fit to the class indicators."""
    n, mean = len(F), shares @ F
    by_class = sparse.csr_array((shares, (np.arange(n), codes)))
    priors = by_class.sum(axis=0)

    def sums(tile: slice) -> tuple[Array, Array]:
        centred = F[tile] - mean
        products = by_class[tile].T @ centred
        centred *= np.sqrt(shares[tile, None])
        return centred.T @ centred, products

    scatter, products = sum_over_tiles(sums, n, 1024, threaded=True)
    # The ridge is a tenth of a typical row's own part in the scatter.
    ridge = 0.1 * np.median(squared_norms(F)) / n
    solve = cholesky_solver(scatter, ridge, 8 * EPS * scatter.diagonal())
    coef = np.array([solve(line) for line in products]).T

    def errors(tile: slice) -> Array:
        misfit = F[tile] @ coef + (priors - mean @ coef)
        misfit[np.arange(len(misfit)), codes[tile]] -= 1
        return squared_norms(misfit)

    found = np.concatenate(map_threads(errors, tiles(n, 1024))).clip(max=2.0)
    # A row that is fitted well keeps a small chance.
    return found / (shares @ found + 1e-12) + 0.1
