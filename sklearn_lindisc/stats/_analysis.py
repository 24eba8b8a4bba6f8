"""The canonical analysis of some class moments (Rao, 1952), unregularised."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._base.training_set import TrainingSet
from .._closed_form.moments import Moments
from .._closed_form.pivoted_cholesky import CholeskyFactor, factor_rows
from .._closed_form.rounding import without_rounding
from .._closed_form.shrinkage import varies_within_classes
from .._closed_form.subspace import inverse_lengths, varying
from .._utils.arrays import Array
from .._utils.size_limit import check_size

# A column's part in a dependence counts from this size on. Rounding leaves less.
_PART = 1e-4


def measure(data: TrainingSet, per_class: bool) -> Moments:
    """Return moments whose counts are numbers of observations, for finite rows."""
    weights = data.weights * max(
        1.0, np.count_nonzero(data.weights) / data.weights.sum()
    )
    try:
        return Moments.of(data.X, data.codes, weights, data.classes.size, per_class)
    except FloatingPointError:
        raise ValueError("The squares of X overflow; scale the features.") from None


def feature_names(holder: Any) -> list[str]:
    """Return the names that validation has recorded, or x0, x1, ..."""
    default = (f"x{j}" for j in range(holder.n_features_in_))
    return [str(name) for name in getattr(holder, "feature_names_in_", default)]


@dataclass
class Analysis:
    """The discriminant axes of the `kept` columns, which are independent."""

    given: Moments

    def __post_init__(self) -> None:
        moments = without_rounding(self.given)
        assert isinstance(moments, Moments)
        self.moments, self.n, self.c = moments, moments.total, moments.counts.size
        self.scale = inverse_lengths(moments, moments.total_squares)
        self.constant = ~varying(moments)
        every = np.flatnonzero(~self.constant)
        # Among so few rows every column depends on the others, which shows nothing.
        self.kept, self.is_wide = every, every.size > 4 * moments.n_distinct
        if not self.is_wide:
            total = self._factor([*moments.roots, moments.between_root], every)
            self.is_wide = moments.n_distinct - 1 <= total.rank < every.size
            if total.rank < every.size and not self.is_wide:
                self.kept = every[_leading_columns(total)]
        self.p = self.kept.size

    @cached_property
    def within(self) -> CholeskyFactor:
        return self._factor(self.moments.roots, self.kept)

    def _factor(self, roots: list[Array], columns: Array) -> CholeskyFactor:
        check_size(columns.size**2, "The covariance matrix")
        rows = np.concatenate(roots)[:, columns] * self.scale[columns]
        return factor_rows(rows, (self.moments.noise * self.scale)[columns])

    def obstacle(self, names: list[str]) -> str | None:
        """Say why the pooled covariance has no inverse, if it has none."""
        if not self.p:
            return "No feature varies."
        if not self.is_wide and self.within.rank == self.p:
            return None
        n = min(self.n, self.moments.n_distinct)
        if self.is_wide or n - self.c < self.p:
            return (
                f"The pooled covariance is singular: {n:g} distinct rows in {self.c} "
                f"classes can support {max(n - self.c, 0):g} features. Choose some "
                "first, for example with StepwiseSelector."
            )
        involved = np.abs(self.within.null_space()).max(axis=1) > _PART
        listed = ", ".join(repr(names[j]) for j in self.kept[involved])
        what = f"a combination of {listed}" if involved.sum() > 1 else listed
        return (
            f"The pooled covariance is singular: {what} is constant within every "
            "class, and so tells some of them apart without error."
        )

    @cached_property
    def whitening(self) -> Array:
        """Weights on the kept columns that make the pooled covariance the identity."""
        return (
            self.within.inverse()
            * self.scale[self.kept, None]
            * (self.n - self.c) ** 0.5
        )

    @cached_property
    def centres(self) -> Array:
        """The whitened class means."""
        return self.moments.centred_means[:, self.kept] @ self.whitening

    @cached_property
    def axes(self) -> tuple[Array, Array]:
        """The eigenvalues, and the (kept, axes) weights, signed as Fisher's are."""
        between = (
            self.centres * np.sqrt(self.moments.counts / (self.n - self.c))[:, None]
        )
        _, lengths, rotation = np.linalg.svd(between, full_matrices=False)
        k = min(self.p, self.c - 1)
        rotation = rotation[:k].T
        signs = np.where((self.centres[-1] - self.centres[0]) @ rotation < 0, -1, 1)
        # Where the means differ only by rounding, any weights would do.
        real = lengths[:k] > 1e-11 * max(lengths[0], 1.0)
        weights = self.whitening @ rotation * np.where(real, signs, np.nan)
        return lengths[:k] ** 2 * real, weights

    @cached_property
    def covariance(self) -> Array:
        """The pooled covariance of the kept columns."""
        root = self.within.R / self.scale[self.kept]
        return root.T @ root / (self.n - self.c)

    def log_determinants(self) -> Array:
        """Return each class's, and then the pooled one; NaN if singular."""
        factors = [self._factor([root], self.kept) for root in self.moments.roots]
        divisors = np.append(self.moments.counts - 1, self.n - self.c)
        found = np.full(divisors.size, np.nan)
        for k, factor in enumerate([*factors, self.within]):
            if factor.rank == self.p and divisors[k] >= self.p:
                diagonal = np.abs(factor.R[np.arange(self.p), factor.pivots])
                found[k] = 2 * np.log(diagonal).sum() - self.p * np.log(divisors[k])
        return found - 2 * np.log(self.scale[self.kept]).sum()

    def feature_lambdas(self) -> tuple[Array, Array]:
        """Return each column's own Wilks' lambda and F; NaN where there is none."""
        moments = self.given
        within = moments.within_squares * varies_within_classes(moments)
        between = moments.counts @ moments.centred_means**2
        lambdas = within / np.where(self.constant, np.nan, within + between)
        ratios = between / np.where(within > 0, within, np.nan)
        return lambdas, ratios * (self.n - self.c) / (self.c - 1)


def _leading_columns(factor: CholeskyFactor) -> Array:
    """Mark the columns that do not depend on those before them."""
    null = factor.null_space()
    kept = np.ones(len(null), bool)
    for j in range(len(null) - 1, -1, -1):
        if kept.sum() > factor.rank and (length := np.linalg.norm(null[j])) > _PART:
            kept[j], unit = False, null[j] / length
            null[:j] -= np.outer(null[:j] @ unit, unit)
    return kept
