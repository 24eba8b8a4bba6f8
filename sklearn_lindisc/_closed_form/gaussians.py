"""The fitted Gaussians of the quadratic discriminant, and distances from them."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from .._utils.arrays import Array, Rows, dense
from .._utils.threads import tiles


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
            np.subtract(X.T, mean[:, None], out=Z[1:])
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

    def covariance(self, k: int) -> Array:
        """Return the covariance of class k, among the `columns`."""
        L = self.whiteners[k, :, 1:]
        root = solve_triangular(L, np.eye(len(L)), lower=True) if L.size else L
        if self.basis is None:
            return root @ root.T
        root = self.basis @ root
        outside = np.eye(len(root)) - self.basis @ self.basis.T
        scaled = root @ root.T + outside / (self.outside[k] or np.inf)
        return scaled / np.outer(self.scale, self.scale)
