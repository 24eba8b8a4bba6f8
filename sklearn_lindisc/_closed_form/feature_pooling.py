"""Pooling the variance of rare categories, and of other features that seldom vary.

A Gaussian finds a rare value vastly less likely in one class than in another, on the
strength of a small difference in variance. That variance only repeats what the mean
says, so such a feature gets one variance in all classes, and acts through its means.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from .._utils.arrays import Array
from .automatic_ridge import choose_ridge
from .covariances import Covariances
from .moments import ClassMeans
from .shrinkage import category_steps, diagonal_target, shrinkage_of
from .subspace import Subspace


@dataclass(frozen=True)
class Tails:
    """What the features that seldom vary call for."""

    pooling: Array  # how far to pool each feature
    widening: Array  # a factor on each entry of the diagonal that is shrunk toward
    lowest: tuple[float, float]  # the least pooling and shrinkage of whole classes


@dataclass(frozen=True)
class Removal:
    """What pooling the features takes out of a class's own deviations."""

    scale: Array
    chosen: Array  # among the features that have a scale
    removed: Array  # for a unit of each of those
    reaches: Array  # each class's factor on that

    def apply(self, deviations: Array, codes: Array) -> Array:
        """Return what is left of rows less their class means."""
        kept = np.flatnonzero(self.scale)
        scaled, rest = deviations[:, kept] * self.scale[kept], deviations.copy()
        taken = scaled[:, self.chosen] @ self.removed * self.reaches[codes]
        rest[:, kept] -= taken / self.scale[kept]
        return rest


def measure_tails(moments: ClassMeans, kept: Array) -> Tails:
    """Judge the `kept` features by how near their means lie to their extremes."""
    pooling, widening = np.zeros(kept.size), np.ones(kept.size)
    if (extremes := moments.column_extremes()) is None or not kept.any():
        return Tails(pooling, widening, (0.0, 0.0))
    deviations = np.sqrt(moments.total_squares[kept]) / np.sqrt(moments.total)
    below, above = np.abs(extremes - moments.mean)[:, kept] / deviations
    # A mean that lies b < 1 deviations from an extreme implies a kurtosis of at least
    # b**2 + 1 / b**2 - 1. For a category, 1 / b**2 is the odds against it.
    odds = np.minimum(below, above).clip(1e-9, 1) ** -2
    is_category = category_steps(moments)[kept] > 0
    # A category's variance in a class follows from its share of that class's rows.
    means = moments.means[moments.counts > 0][:, kept]
    nearest = np.abs(extremes[:, None, kept] - means).min(axis=(0, 1)) / deviations
    in_a_class = (below + above) / nearest.clip(1e-9) - 1
    worst = np.where(is_category, in_a_class, odds)
    # This starts at a category with 28% of the rows, and reaches 0.9 at 15%.
    excess = np.maximum(worst + 1 / worst - 3, 0)
    pooling[kept] = 1 - 1 / (1 + (excess / 2) ** 2) ** 2
    widening[kept] = (odds + 3) * np.mean(1 / (odds + 3))
    # Where measurements are often zero, as pixels and counts are, the rest of them are
    # not Gaussian either, and the likelihood overrates each class's own covariance. On
    # public images and counts, shrinking mends a few such features and pooling many.
    measured = pooling[kept][~is_category]
    count = max(measured.sum() - 3, 0)
    least = min((count / 50) ** 2, 0.75)
    return Tails(pooling, widening, (least, min(count / 50, 0.3) * (1 - least)))


def pool_features(
    classes: Covariances, amounts: Array
) -> tuple[Subspace, Array, Removal]:
    """Return scatters in which each feature is blended toward the pooled scatter.

    Also return the root of the part that they then share, and what was removed.

    The features are taken from the most pooled on, each less its regression on those
    before it. With categories, this is the location model of Olkin and Tate (1961).
    """
    subspace, moments = classes.subspace, classes.moments
    amounts = amounts[subspace.scale > 0]
    order = np.argsort(-amounts.round(6), kind="stable")
    chosen = order[: np.count_nonzero(amounts)]
    # The regressions are shrunk as Fisher's discriminant would shrink them.
    amount = max(
        shrinkage_of(choose_ridge(moments, diagonal_target(moments)).ridge), 1e-9
    )
    products = (1 - amount) * classes.pooled[chosen]
    products[np.arange(chosen.size), chosen] += amount
    lower = np.linalg.cholesky(products[:, chosen])
    # Each row of `loadings` is what one unit residual adds to the features.
    loadings = solve_triangular(lower, products, lower=True)
    removed = (1 - np.sqrt(1 - amounts[chosen]))[:, None] * loadings
    removed = solve_triangular(lower, removed, lower=True, trans="T")
    common = np.sqrt(amounts[chosen])[:, None] * loadings
    roots, reaches = [], []
    for root, share in zip(subspace.roots, classes.shares, strict=True):
        # Another feature may be all but constant in a class, which is then known by it.
        # The pooled regressions must not lend it a variance that it does not have.
        own = np.linalg.norm(root, axis=0) / np.sqrt(max(share, 1e-300))
        reach = np.where(amounts > 0, 1, np.minimum(3 * own, 1))
        reaches.append(reach)
        rest = root - root[:, chosen] @ (removed * reach)
        roots.append(np.concatenate([rest, common * reach * np.sqrt(share)]))
    pooled = replace(
        subspace, within=np.concatenate(roots), heights=list(map(len, roots))
    )
    return pooled, common, Removal(subspace.scale, chosen, removed, np.array(reaches))
