"""Class moments, which merge as in Chan, Golub and LeVeque (1983)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._utils.arrays import Array, Rows
from .._utils.column_statistics import column_extremes, dense_extremes
from .._utils.dependent_columns import seems_single
from .._utils.size_limit import check_size
from .distinct_rows import PLENTY, count_independent, distinct_hashes, merge_hashes
from .pivoted_cholesky import factor_rows
from .scatter import measure_scatters, noise_level

# Past this many features, factoring a scatter takes longer than iterating on the rows.
MAX_DENSE_FEATURES = 2048


def unbiased_divisors(counts: Array, n_rows: int) -> Array:
    """Take one row from each class's weight: 1, or the mean weight if that is less."""
    return np.maximum(counts - np.minimum(1.0, counts.sum(axis=0) / n_rows), 0.0)


@dataclass(frozen=True)
class ClassMeans:
    """The weight and mean of each class. A class may be empty."""

    counts: Array  # summed weights
    sizes: Array  # rows of positive weight
    origin: Array  # near the data, so that a large offset does not round the means
    offsets: Array  # the means, less the origin; zero for an empty class

    @cached_property
    def total(self) -> float:
        """The summed weight."""
        return float(self.counts.sum())

    @property
    def n_observations(self) -> Array:
        """The number of observations in each class, where an estimate needs one.

        A weight counts as repeats, but weights that average below 1 are scaled up.
        """
        return self.counts * max(1.0, self.sizes.sum() / self.total)

    @cached_property
    def sample_sizes(self) -> Array:
        """The number of independent rows in each class, so with copies counted once."""
        raise NotImplementedError

    @property
    def n_distinct(self) -> int:
        """The number of distinct rows, up to where they are known to be plenty."""
        raise NotImplementedError

    @property
    def between_root(self) -> Array:
        """A root of the scatter of the class means about the overall mean."""
        return self.centred_means * np.sqrt(self.counts)[:, None]

    def divisors(self, unbiased: bool) -> Array:
        """Return what turns each class's scatter into its covariance."""
        if not unbiased:
            return self.counts
        return unbiased_divisors(self.counts, self.sizes.sum())

    @property
    def means(self) -> Array:
        """The class means."""
        return self.origin + self.offsets

    @cached_property
    def centred_means(self) -> Array:
        """The class means less the overall mean; zero for an empty class."""
        centred_means = self.offsets - self.counts @ self.offsets / self.total
        centred_means[self.counts == 0] = 0
        return centred_means

    @cached_property
    def mean(self) -> Array:
        """The overall mean."""
        return self.origin + self.counts @ self.offsets / self.total

    @property
    def within_squares(self) -> Array:
        """The diagonal of the within-class scatter."""
        raise NotImplementedError

    @cached_property
    def total_squares(self) -> Array:
        """The diagonal of the scatter about the overall mean."""
        return self.within_squares + self.counts @ self.centred_means**2

    @cached_property
    def noise(self) -> Array:
        """For each column, the length up to which a variation is rounding error."""
        return noise_level(self.total_squares, self.counts, self.mean[None])

    def column_extremes(self) -> Array | None:
        """Return the least and the greatest value of each column, if they are known."""
        raise NotImplementedError

    def deviations(self, directions: Array) -> Array:
        """Return a root of the within-class scatter, times some columns."""
        raise NotImplementedError

    def within_times(self, V: Array) -> Array:
        """Return the within-class scatter times some columns."""
        raise NotImplementedError

    def total_times(self, V: Array) -> Array:
        """Return the scatter about the overall mean, times some columns."""
        means = self.centred_means
        return self.within_times(V) + means.T @ (self.counts[:, None] * (means @ V))

    def long_rows(self, scale: Array) -> list[Array] | None:
        """Return each row's class, weight and scaled squared distance from its mean.

        Return None unless the rows of `deviations` are the training rows.
        """
        raise NotImplementedError

    def class_squares(self, direction: Array) -> Array:
        """Return the scatter of each class along a direction."""
        raise NotImplementedError


@dataclass(frozen=True)
class Moments(ClassMeans):
    """Class means, and the scatter about them: pooled, or class by class.

    A scatter S is held as a root, any matrix with root.T @ root = S. That keeps the
    digits which squaring loses, and needs no d x d matrix while the rows are few.
    Pickles hold the field names.
    """

    # The least and greatest of each column. Beside a pooled scatter they are needed,
    # and known, only while the distinct rows are few for each column.
    extremes: Array | None
    roots: list[Array]
    per_class: bool
    hashes: list[Array] | None = None  # see `distinct_rows`; format 1 has none
    members: list[Array] | None = None  # the class and weight of rows that are kept
    is_single: bool = False  # whether the values seem to have been stored in float32

    @classmethod
    def of(
        cls,
        X: Rows,
        codes: Array,
        weights: Array,
        n_classes: int,
        per_class: bool,
    ) -> "Moments":
        """Measure any number of rows, even none, of classes 0 to n_classes - 1.

        Raises FloatingPointError if X holds values whose squares are not finite.
        """
        n, d = X.shape
        counts = np.bincount(codes, weights, n_classes).astype(np.float64, copy=False)
        members = np.bincount(codes, minlength=n_classes)
        sizes = members
        if not weights.all():
            sizes = np.bincount(codes[weights > 0], minlength=n_classes)
        heights = np.minimum(members if per_class else n, d)
        check_roots(int(heights.sum()), d)
        check_means(n_classes, d)
        with np.errstate(invalid="ignore", over="ignore"):
            found = measure_scatters(X, codes, weights, counts, per_class)
        anchors, offsets, roots = found.anchors, found.offsets, found.roots
        origin = anchors[counts.argmax()].copy() if n_classes else np.zeros(d)
        offsets += anchors - origin
        offsets[counts == 0] = 0
        hashes, extremes = distinct_hashes(X, codes, weights, sizes, per_class), None
        if sizes.any() and (per_class or sum(map(len, hashes)) < PLENTY * d):
            extremes = column_extremes(X, weights)
        long_rows = None
        if not per_class and n <= d:
            long_rows = [codes[weights > 0], weights[weights > 0]]
        return cls(
            counts,
            sizes,
            origin,
            offsets,
            extremes,
            roots,
            per_class,
            hashes=hashes,
            members=long_rows,
            is_single=seems_single(X),
        )

    def merge(self, other: "Moments") -> "Moments":
        """Return the moments of the rows of both, which list the same classes."""
        if not (self.total and other.total):
            return self if self.total else other
        counts = self.counts + other.counts
        share = np.divide(other.counts, counts, np.zeros(counts.size), where=counts > 0)
        steps = other.offsets + (other.origin - self.origin) - self.offsets
        # The distance between a class's two means adds one row to its root.
        links = steps * np.sqrt(self.counts * share)[:, None]
        linked = self.counts * share > 0
        groups = _groups(counts.size, self.per_class)
        parts: list[tuple[Array, ...]] = [
            (mine, theirs, links[group][linked[group]])
            for mine, theirs, group in zip(self.roots, other.roots, groups, strict=True)
        ]
        d, members = self.origin.size, None
        if self.members and other.members and (self.sizes + other.sizes).sum() <= d:
            # The rows stay rows, as in one fit, if each moves with its class's mean.
            moves = (self, -share), (other, 1 - share)
            parts = [tuple(m._moved_rows(steps * k[:, None]) for m, k in moves)]
            members = list(map(np.append, self.members, other.members))
        check_roots(sum(min(sum(map(len, part)), d) for part in parts), d)
        extremes = hashes = None
        if self.hashes is not None and other.hashes is not None:
            hashes = merge_hashes(self.hashes, other.hashes, d)
        if self.extremes is not None and other.extremes is not None:
            extremes = dense_extremes(np.concatenate([self.extremes, other.extremes]))
        merged = replace(
            self,
            extremes=extremes,
            hashes=hashes,
            members=members,
            is_single=self.is_single and other.is_single,
            counts=counts,
            sizes=self.sizes + other.sizes,
            offsets=self.offsets + share[:, None] * steps,
            roots=[np.concatenate(part) for part in parts],
        )
        return merged._shortened()

    def _moved_rows(self, moves: Array) -> Array:
        assert self.members is not None
        codes, weights = self.members
        return self.roots[0] + moves[codes] * np.sqrt(weights)[:, None]

    def _shortened(self) -> "Moments":
        """Replace each root of more than twice the needed height by a triangle."""
        roots = list(self.roots)
        means = self.means
        for k, group in enumerate(_groups(len(means), self.per_class)):
            if len(roots[k]) > 2 * self.origin.size:
                squares = _root_squares(roots[k])
                noise = noise_level(squares, self.counts[group], means[group])
                roots[k] = factor_rows(roots[k], noise).R
        return replace(self, roots=roots)

    def reindex(self, places: Array, n_classes: int) -> "Moments":
        """Return the moments for more classes, among which these are at `places`."""

        def placed(values: Array) -> Array:
            longer = np.zeros((n_classes, *values.shape[1:]), values.dtype)
            longer[places] = values
            return longer

        def listed(values: Any, empty: Array) -> Any:
            found = dict(zip(places.tolist(), values or [], strict=False))
            return [found.get(k, empty) for k in range(n_classes)]

        no_rows = np.empty((0, self.origin.size))
        return replace(
            self,
            counts=placed(self.counts),
            sizes=placed(self.sizes),
            offsets=placed(self.offsets),
            roots=listed(self.roots, no_rows) if self.per_class else self.roots,
            hashes=listed(self.hashes, np.empty(0, np.uint64)),
            members=self.members and [places[self.members[0]], self.members[1]],
        )

    def plain(self) -> dict[str, Any]:
        """Return the fields as arrays and plain values, for `Moments(**plain)`."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def within_squares(self) -> Array:
        return sum(map(_root_squares, self.roots), np.zeros(self.origin.size))

    @cached_property
    def sample_sizes(self) -> Array:
        if self.hashes is None:
            return self.n_observations
        d = self.origin.size
        return count_independent(self.hashes, self.n_observations, d, self.per_class)

    @property
    def n_distinct(self) -> int:
        return (
            int(self.sizes.sum()) if self.hashes is None else sum(map(len, self.hashes))
        )

    def deviations(self, directions: Array) -> Array:
        return np.concatenate([root @ directions for root in self.roots])

    def within_times(self, V: Array) -> Array:
        return sum((root.T @ (root @ V) for root in self.roots), np.zeros(V.shape))

    def long_rows(self, scale: Array) -> list[Array] | None:
        if self.members is None:
            return None
        squares = np.einsum("ij,ij,j->i", self.roots[0], self.roots[0], scale**2)
        return [*self.members, squares / self.members[1]]

    def column_extremes(self) -> Array | None:
        return self.extremes

    def class_squares(self, direction: Array) -> Array:
        return np.array([np.square(root @ direction).sum() for root in self.roots])


def _groups(n_classes: int, per_class: bool) -> list[slice]:
    """Return, for each root, the classes that it covers."""
    return [slice(k, k + 1) for k in range(n_classes)] if per_class else [slice(None)]


def _root_squares(root: Array) -> Array:
    return np.einsum("ij,ij->j", root, root)


def check_roots(height: int, d: int) -> None:
    """Raise if roots of this many rows in all would be past the size limit."""
    check_size(height * d, f"The scatter of {d} features")


def check_means(n_classes: int, d: int) -> None:
    """Raise if the class means would be past the size limit."""
    check_size(n_classes * d, f"The means of {n_classes} classes in {d} features")
