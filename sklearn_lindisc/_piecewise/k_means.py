"""Prototypes by k-means in each class (Lloyd, 1982), and a whitening metric."""

from dataclasses import dataclass, replace

import numpy as np

from .._closed_form.scatter import class_sums
from .._utils.arrays import Array, Rows, dense, squared_norms
from .._utils.threads import TILE, map_rows, raise_if_cancelled

# The scatter is shrunk this far toward a sphere, or whitening would magnify noise.
_SHRINKAGE = 0.3
# A wider metric would take longer to find than the pieces do.
_WIDEST = 1024


@dataclass(frozen=True)
class Clusters:
    """The sub-classes of one class."""

    rows: Array  # the class's rows
    labels: Array  # the sub-class of each; none is empty
    n_iter: int = 0
    converged: bool = False

    def means(self, X: Rows, weights: Array) -> Array:
        """Return the weighted mean of each sub-class."""
        return _means(X[self.rows], weights[self.rows], self.labels)


def k_means_plus_plus(
    X: Rows, weights: Array, rows: Array, count: int, rng: np.random.Generator
) -> Clusters:
    """Split some rows around up to `count` of them, as in k-means++."""
    X, weights = X[rows], weights[rows]
    norms, nearest = squared_norms(X), np.full(rows.size, np.inf)
    labels, odds = np.zeros(rows.size, np.intp), weights
    for label, draw in enumerate(rng.random(min(count, rows.size))):
        raise_if_cancelled()
        total = odds.cumsum()
        chosen = total.searchsorted(draw * total[-1])
        point = dense(X[chosen : chosen + 1])[0].astype(X.dtype)
        # On five float32 columns, OpenBLAS's AVX-512 code also adds up leftovers in
        # memory. They stay out of the product, but can set the flag for NaN.
        with np.errstate(invalid="ignore"):
            distances = np.maximum(norms - 2 * (X @ point) + norms[chosen], 0)
        distances[chosen] = 0
        labels[distances < nearest] = label
        nearest = np.minimum(nearest, distances)
        # The distance and not its square, or outliers would get most of the pieces.
        odds = weights * np.sqrt(nearest)
    return Clusters(rows, _renumbered(labels))


def lloyd(X: Rows, weights: Array, clusters: Clusters, max_iter: int) -> Clusters:
    """Run Lloyd's iteration, until at most one row in a thousand moves."""
    X, weights, labels = X[clusters.rows], weights[clusters.rows], clusters.labels
    n_iter, converged = 0, False
    while n_iter < max_iter and not converged:
        raise_if_cancelled()
        nearest = _nearest(X, _means(X, weights, labels))
        converged = int(np.count_nonzero(nearest != labels)) <= labels.size // 1000
        labels, n_iter = _renumbered(nearest), n_iter + 1
    return replace(clusters, labels=labels, n_iter=n_iter, converged=converged)


def learn_metric(
    X: Rows, weights: Array, classes: list[Clusters]
) -> tuple[Array | None, list[Clusters]]:
    """Alternate k-means with whitening by the scatter within the sub-classes.

    Return the matrix that whitens X, or None for sparse or very wide rows.
    """
    classes = [lloyd(X, weights, clusters, 3) for clusters in classes]
    d, metric = X.shape[1], None
    for _ in range(2 if isinstance(X, np.ndarray) and 1 < d <= _WIDEST else 0):
        scatter = np.zeros((d, d))
        for clusters in classes:
            residuals = X[clusters.rows] - clusters.means(X, weights)[clusters.labels]
            residuals *= np.sqrt(weights[clusters.rows, None])
            scatter += residuals.T @ residuals
        spectrum, axes = np.linalg.eigh(scatter)
        if spectrum[-1] <= 1e-9 * len(X):  # every row is a sub-class of its own
            break
        spectrum = (1 - _SHRINKAGE) * spectrum / spectrum.mean() + _SHRINKAGE
        metric = (axes / np.sqrt(spectrum)).astype(X.dtype)
        whitened = X @ metric
        classes = [lloyd(whitened, weights, clusters, 3) for clusters in classes]
    return metric, classes


def scatter_per_feature(X: Rows, weights: Array, classes: list[Clusters]) -> float:
    """Return the mean squared distance from the sub-class means, per feature."""
    total = mass = 0.0
    for clusters in classes:
        share = weights[clusters.rows]
        means = squared_norms(clusters.means(X, weights))[clusters.labels]
        total += share @ (squared_norms(X[clusters.rows]) - means)
        mass += share.sum()
    return max(total, 0.0) / (mass * max(X.shape[1], 1))


def nearest_mean_pieces(means: Array) -> Array:
    """Return weights on (x, 1) whose largest score marks the nearest mean."""
    return np.column_stack([means, -0.5 * squared_norms(means)])


def _nearest(X: Rows, means: Array) -> Array:
    halves = 0.5 * squared_norms(means)
    return map_rows(
        lambda rows: (rows @ means.T - halves).argmax(axis=1),
        X,
        max(4 * TILE // len(means), 64),
    )


def _means(X: Rows, weights: Array, labels: Array) -> Array:
    shares = (weights / np.bincount(labels, weights)[labels]).astype(X.dtype)
    return class_sums(X, labels, shares, labels.max() + 1).astype(X.dtype, copy=False)


def _renumbered(labels: Array) -> Array:
    return (np.bincount(labels).astype(bool).cumsum() - 1)[labels]
