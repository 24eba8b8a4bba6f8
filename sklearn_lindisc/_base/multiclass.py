"""One-vs-rest and one-vs-one: splitting c classes into two-class problems and back.

With two classes, either scheme has the single problem `classes_[0]` against
`classes_[1]`.
"""

import functools
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._utils.arrays import Array

SCHEMES = ("ovr", "ovo")
# Two million pairs. Labels so many are more often identifiers than classes.
_MOST_PAIRED_CLASSES = 2000


class Split(NamedTuple):
    """A two-class problem. Its function is positive for the class `positive`."""

    negative: int | None  # None stands for all the other classes
    positive: int

    @classmethod
    def of(cls, sides: Array) -> "Split":
        """Return the problem that a row of `split_sides` stands for."""
        negative, positive = sides.tolist()
        return cls(None if negative < 0 else negative, positive)

    def signs(self, codes: Array) -> Array:
        """Return +1 or -1 for each row, and 0 for those that take no part."""
        rest = codes != self.positive
        against = rest if self.negative is None else codes == self.negative
        return 1.0 - rest - against

    def select(self, codes: Array) -> tuple[Array | slice, Array]:
        """Return an index of the rows that take part, and their signs."""
        signs = self.signs(codes)
        rows = slice(None) if signs.all() else np.flatnonzero(signs)
        return rows, signs[rows]

    def describe(self, classes: Array) -> str:
        """Name the problem by the user's labels, for a message."""
        labels = classes.tolist()
        against = "the rest" if self.negative is None else repr(labels[self.negative])
        return f"class {labels[self.positive]!r} against {against}"


@functools.lru_cache(maxsize=2)
def make_splits(scheme: str, n_classes: int) -> list[Split]:
    """List the problems: by class, or by pair (0, 1), (0, 2), ..., (1, 2), ..."""
    if scheme == "ovo" and n_classes > _MOST_PAIRED_CLASSES:
        raise ValueError(
            f"y has {n_classes} classes, and one-vs-one takes {_MOST_PAIRED_CLASSES} "
            "at most. Use one-vs-rest, or FisherDiscriminant."
        )
    if scheme == "ovo" or n_classes <= 2:
        return [Split(*pair) for pair in combinations(range(n_classes), 2)]
    return [Split(None, code) for code in range(n_classes)]


@functools.lru_cache(maxsize=2)
def split_sides(scheme: str, n_classes: int) -> Array:
    """Return the classes of `make_splits` as two columns, with -1 for "the rest"."""
    splits = make_splits(scheme, n_classes)
    return np.array([(-1 if a is None else a, b) for a, b in splits])


def one_or_all(values: Sequence[Any]) -> Any:
    """Return the value for a single problem, or the list for several."""
    return values[0] if len(values) == 1 else list(values)


def class_scores(values: Array, scheme: str, n_classes: int) -> Array:
    """Turn the (n, n_problems) function values into a `decision_function`.

    For one-vs-one a score is the votes won, plus the summed confidence squeezed into
    (-1/4, 1/4) so that it only breaks ties. A value of zero is half a vote each.
    """
    if n_classes == 1:
        return np.zeros((len(values), 1))
    if n_classes == 2:
        return values[:, 0]
    if scheme == "ovr":
        return values
    incidence, values = _incidence(n_classes), np.ascontiguousarray(values.T)
    votes = (incidence @ np.sign(values) + (n_classes - 1)) / 2
    confidence = incidence @ values
    return (votes + confidence / (4 * (np.abs(confidence) + 1))).T


def per_class(scores: Array) -> Array:
    """Give a two-class `decision_function` a column for each class."""
    return scores[:, None] * [-0.5, 0.5] if scores.ndim == 1 else scores


def winners(scores: Array) -> Array:
    """Return the code of the predicted class for each row of a `decision_function`."""
    return (scores > 0).view(np.int8) if scores.ndim == 1 else scores.argmax(axis=1)


def wins_outright(scores: Array, codes: Array) -> Array:
    """Mark the rows of a `decision_function` whose own class wins, with no tie."""
    if scores.ndim == 1:
        return scores * (2 * codes - 1) > 0
    own = np.take_along_axis(scores, codes[:, None], axis=1)
    return (scores >= own).sum(axis=1) == 1


def unclaimed(values: Array, scheme: str, n_classes: int) -> Array:
    """Mark the rows that no class, or more than one, claims outright."""
    if n_classes == 1:
        return np.zeros(len(values), bool)
    if scheme == "ovr" and n_classes > 2:
        return (values > 0).sum(axis=1) != 1
    lead = _incidence(n_classes) @ np.sign(values.T)
    return lead.max(axis=0) < n_classes - 1


@functools.lru_cache(maxsize=8)
def _incidence(n_classes: int) -> Any:
    """Return the classes-by-pairs matrix with -1 and +1 for each pair's classes."""
    pairs = np.column_stack(np.triu_indices(n_classes, 1))
    signs = np.tile([-1.0, 1.0], len(pairs))
    return sparse.csr_array((signs, (pairs.ravel(), np.arange(signs.size) // 2)))
