"""Kernel PCA (Schoelkopf et al., 1998), exact or by the Nystroem method."""

from dataclasses import dataclass

import numpy as np

from .._kernels.basis import choose_basis, with_anchor
from .._kernels.functions import Kernel
from .._utils.arrays import EPS, Array, Rows, dense
from .._utils.cholesky import divide_rows
from .._utils.interruptible import eigh
from .._utils.threads import map_threads, raise_if_cancelled, sum_over_tiles, tiles

# With a basis, the leave-one-out error is averaged over this many leading rows.
_VALIDATION_ROWS = 3000
# The basis is chosen among this many rows for each of its own, and at least the second.
_ROWS_EACH, _POOL = 3, 6000


@dataclass(frozen=True)
class KernelComponents:
    """The principal components, and their products with the class indicators Y."""

    basis: Array  # positions among the points
    variances: Array  # (r,)
    noise: float  # the rounding error of a variance
    dual: (
        Array  # (basis, r): mixes kernel values into each component, times its variance
    )
    offsets: Array  # (r,): the mean of each such mixture
    cross_products: Array  # (r, c): scores.T @ (sqrt(p) Y), over all rows
    scores: Array  # (leading rows, r): times sqrt(p), orthonormal over all rows

    def inverses(self, alpha: float) -> Array:
        """Return 1 / (s + alpha), or zero for a component that is not to be trusted."""
        s = self.variances
        # A penalty well above the noise damps it more smoothly than a cut would.
        real = s >= 0 if alpha > 1e4 * self.noise else s > 0
        return np.divide(1.0, s + alpha, out=np.zeros(s.size), where=real)


def exact_components(
    kernel: Kernel, points: Rows, memberships: Rows
) -> KernelComponents:
    """Decompose the whole kernel matrix, given each row's share in each class."""
    share = memberships.sum(axis=1)
    root = np.sqrt(share)
    K = kernel.matrix(points, points)
    noise, centre = _noise(K), share @ K
    K -= centre
    K -= (K @ share)[:, None]
    K *= root
    K *= root[:, None]
    variances, scores = eigh(K)
    variances[np.abs(variances) <= noise] = 0.0
    dual = np.multiply(scores, root[:, None], out=K)
    # The intercept absorbs constants; a trace of them in `dual` would not cancel.
    dual -= np.outer(share, dual.sum(axis=0))
    cross_products, basis = (
        scores.T @ centred_indicators(dense(memberships), memberships.sum(axis=0)),
        np.arange(len(K)),
    )
    return KernelComponents(
        basis, variances, noise, dual, centre @ dual, cross_products, scores
    )


def nystroem_components(
    kernel: Kernel, points: Rows, memberships: Rows, size: int, cost: float
) -> KernelComponents:
    """Decompose the rows' projection on the span of up to `size` of them (Nystroem).

    A finite `cost` lets the basis stop early: see `choose_basis`.
    """
    basis, whitening, centre, noise = _orthonormal_basis(
        kernel, points, memberships, size, cost
    )
    anchors, share = points[basis], memberships.sum(axis=1)
    # Whitening the sums costs a third as much as whitening each row, but squares the
    # condition of the basis.
    early = np.abs(whitening).max(initial=0) ** 2 * noise > 1e-9

    def features(tile: slice) -> Array:
        raise_if_cancelled()
        K = kernel.matrix(points[tile], anchors)
        K -= centre
        return K

    def sums(tile: slice) -> tuple[Array, Array]:
        F = features(tile) @ whitening if early else features(tile)
        by_class = memberships[tile].T @ F
        F *= np.sqrt(share[tile, None])
        return F.T @ F, by_class

    scatter, by_class = sum_over_tiles(sums, share.size, 1024, threaded=True)
    mean = by_class.sum(axis=0)
    scatter -= np.outer(mean, mean)
    by_class -= np.outer(memberships.sum(axis=0), mean)
    if not early:
        half = _triangular_product(whitening.T, scatter)
        scatter = _triangular_product(whitening.T, half.T)
        del half
        mean, by_class = mean @ whitening, by_class @ whitening
    variances, axes = eigh(scatter)
    del scatter
    variances, axes = variances[variances > noise], axes[:, variances > noise]
    axes /= np.sqrt(variances)
    dual, level = _triangular_product(whitening, axes), mean @ axes

    def scores(tile: slice) -> Array:
        return (features(tile) @ dual - level) * np.sqrt(share[tile, None])

    validation = np.concatenate(
        map_threads(scores, tiles(min(share.size, _VALIDATION_ROWS), 512))
    )
    offsets, cross_products = (level + centre @ dual) * variances, (by_class @ axes).T
    return KernelComponents(
        basis, variances, noise, dual * variances, offsets, cross_products, validation
    )


def _orthonormal_basis(
    kernel: Kernel, points: Rows, memberships: Rows, size: int, cost: float
) -> tuple[Array, Array, Array, float]:
    """Return basis rows, the whitening of their kernel values, their mean and noise."""
    entries = memberships.tocoo()
    heaviest = np.lexsort((-entries.data, entries.row))[memberships.indptr[:-1]]
    codes, priority = entries.col[heaviest], np.empty(heaviest.size)
    # Classes get candidates by the root of their number, so that rare ones have some.
    for code, count in enumerate(np.bincount(codes)):
        priority[codes == code] = np.arange(count) / np.sqrt(max(count, 1))
    pool = np.sort(priority.argsort(kind="stable")[: max(_ROWS_EACH * size, _POOL)])
    shares = memberships.sum(axis=1)[pool]
    basis = choose_basis(kernel, points[pool], codes[pool], shares, size, cost)
    rows, inverse = pool[basis.rows], np.eye(len(basis.factor))
    map_threads(
        lambda at: divide_rows(basis.factor, inverse[at]), tiles(len(inverse), 256)
    )
    K = kernel.matrix(points[pool[:256]], points[rows])
    return rows, with_anchor(inverse.T).T, K.mean(axis=0), _noise(K)


def centred_indicators(memberships: Array, priors: Array) -> Array:
    """Return sqrt(p) Y, for rows that have the shares p of the weight."""
    root = np.sqrt(memberships.sum(axis=1, keepdims=True))
    return memberships / root - root * priors


def _noise(K: Array) -> float:
    largest = max(K.max(), -K.min())
    if not np.isfinite(largest):
        raise ValueError("The kernel's values overflow; scale the features.")
    return 32 * EPS * float(largest)


def _triangular_product(A: Array, B: Array) -> Array:
    """Return A @ B, skipping the zeros at either end of A's rows."""
    out = np.empty((len(A), B.shape[1]))

    def fill(tile: slice) -> None:
        used = np.flatnonzero(A[tile].any(axis=0))
        span = slice(used[0], used[-1] + 1) if used.size else slice(0)
        np.matmul(A[tile, span], B[span], out=out[tile])

    map_threads(fill, tiles(len(A), 256))
    return out
