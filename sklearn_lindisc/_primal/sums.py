"""One pass over some rows: all that several problems need to know of their losses.

A row whose margin falls short by z has the multiplier cost * clip(z * rate, 0, cap). A
rate of 2 and no cap give the squared hinge. A cap of 1 gives the hinge, rounded off
over a width of 1 / rate. Rows between the two bounds are *curved*: they alone are in
the Hessian.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from .._base.multiclass import Split
from .._utils.arrays import Array, Rows, with_values
from .._utils.jit import compiled
from .._utils.threads import TILE, map_threads, raise_if_cancelled, tiles
from .sample import Sample, hash_rows
from .sketch import Scatter, sketch
from .spans import KernelValues, LinearValues

# The shares of a step at which a pass also measures the slope of the loss.
STEPS = np.append(0.5 ** np.arange(15), 0.0)
# The sums for each side of a problem, with multipliers a.
LOSS, SMOOTH_LOSS, TOTAL, SHORTFALL, SQUARES, CURVED, CROSSED = range(7)
# Tiles whose sketches are held at once.
_CHUNK = 16
# The hinge has so few curved rows that a step would run blindly into the others. So in
# the Hessian, those get this share of the curvature, fading with their distance.
_TAIL = 0.3
# A near row's key is its distance, in so many bits, followed by most of its hash.
_KEY_BITS = np.uint64(18)


class Question(NamedTuple):
    """What a problem asks of a pass."""

    sides: Array  # its negative class, or -1 for all the rest, and its positive one
    point: Array
    base: Array  # where the step to the point began
    rate: float
    rough: bool = False  # whether float32 will do
    group: int = 0  # curved rows to add into each row of a sketch; 0 for no Hessian
    n_near: int = 0  # how many rows near the margin to bring back


class Answer(NamedTuple):
    """A problem's sums."""

    totals: Array  # (2, 7): by side, in the order of the names above
    pulls: Array  # (2, width): by side, the multipliers times the values
    slopes: Array
    # A `Scatter` or its diagonal, or else a `Sample` of near rows, if either was asked.
    # A near row's code is 1 if it is positive, plus 2 if it is inside the margin.
    extra: Any


class Sums(NamedTuple):
    """The fields of several `Answer`s, with a line for each."""

    totals: Array
    pulls: Array
    slopes: Array
    extras: list[Any]

    @staticmethod
    def join(parts: Sequence["Sums"]) -> "Sums":
        """Add up the sums, and change none of them: Dask may need them again."""
        totals, pulls, slopes, extras = zip(*parts, strict=True)
        joined = [_join_extras(own) for own in zip(*extras, strict=True)]
        return Sums(
            reduce(add, totals), reduce(add, pulls), reduce(add, slopes), joined
        )


def n_needed(near: Sample) -> int:
    """Count the near rows that are on the margin, have crossed it, or are curved."""
    return int(np.count_nonzero(near.hashes >> np.uint64(64) - _KEY_BITS == 0))


def _join_extras(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], Scatter | Sample):
        return parts[0].join(parts)
    return None if parts[0] is None else sum(parts)


@dataclass(frozen=True)
class Pass:
    """Answers questions about any rows. With `diagonal`, Hessians are only that."""

    values: LinearValues | KernelValues
    questions: list[Question]
    squared: bool
    diagonal: bool

    def __call__(self, X: Rows, codes: Array, weights: Array) -> Sums:
        sides, points, bases, rates, *_ = map(
            np.array, zip(*self.questions, strict=True)
        )
        both = np.concatenate([points, points - bases])
        coef = np.ascontiguousarray(self.values.expand(both[:, :-1]).T)
        # A tile must hold enough entries to repay a sum as wide as the rows.
        area = max(3 * TILE, 4 * coef.size)
        height = max(area // (self.values.width(X) + 8 * len(sides)), 256)
        work = partial(
            self._of_tile, (coef, both[:, -1], sides, rates), X, codes, weights
        )
        every = tiles(codes.size, height)
        parts: list[Sums] = []
        for chunk in (every[some] for some in tiles(len(every), _CHUNK)):
            found, scores = zip(*map_threads(work, chunk), strict=True)
            sums = Sums.join(found)
            if any(question.n_near for question in self.questions):
                rows = slice(chunk[0].start, chunk[-1].stop)
                self._add_near_rows(
                    sums, np.concatenate(scores), rows, X, codes, weights
                )
            parts = [Sums.join([*parts, sums])] if parts else [sums]
        # Until now, near rows have been only their positions.
        for k, near in enumerate(parts[0].extras):
            if isinstance(near, Sample):
                parts[0].extras[k] = replace(near, X=X[near.X[:, 0].astype(np.intp)])
        return parts[0]

    def _of_tile(
        self, model: Any, X: Rows, codes: Array, weights: Array, tile: slice
    ) -> tuple[Sums, Array]:
        raise_if_cancelled()
        coef, intercepts, sides, rates = model
        V, p = self.values(X[tile]), len(sides)
        scores = V @ coef.astype(V.dtype, copy=False) + intercepts
        totals, slopes = np.zeros((p, 2, 7)), np.zeros((p, STEPS.size))
        multipliers, bends = np.zeros((p, 2, len(scores))), np.zeros((p, len(scores)))
        rows, sums = (codes[tile], weights[tile]), (totals, slopes, multipliers, bends)
        _add_losses(scores, rows, sides, rates, self.squared, sums)
        pulls = multipliers.reshape(2 * p, -1).astype(V.dtype, copy=False) @ V
        pulls = self.values.contract(pulls.astype(np.float64, copy=False))
        hessians = [
            self._hessian(V, own, question.group, tile.start)
            if question.group
            else None
            for own, question in zip(bends, self.questions, strict=True)
        ]
        return Sums(totals, pulls.reshape(p, 2, -1), slopes, hessians), scores

    def _hessian(self, V: Rows, bends: Array, group: int, seed: int) -> Scatter | Array:
        if self.diagonal:
            squares = V**2 if isinstance(V, np.ndarray) else with_values(V, V.data**2)
            return np.append(bends @ squares, bends.sum())
        B = sketch(V, bends, group, seed)
        lines, whitener = self.values.contract(B[:, :-1]), self.values.whitener
        lines = lines if whitener is None else lines @ whitener
        return Scatter([np.hstack([lines, B[:, -1:]])])

    def _add_near_rows(
        self,
        sums: Sums,
        scores: Array,
        rows: slice,
        X: Rows,
        codes: Array,
        weights: Array,
    ) -> None:
        """Sample first the rows that may be curved, and then those nearest to that."""
        hashes, positions = (
            hash_rows(X[rows]) >> _KEY_BITS,
            np.arange(rows.start, rows.stop),
        )
        for k, question in enumerate(self.questions):
            if not question.n_near:
                continue
            signs = Split.of(question.sides).signs(codes[rows])
            z = 1 - signs * scores[:, k]
            crossed = (z > 0) != (z + signs * scores[:, len(self.questions) + k] > 0)
            distances = (-z if self.squared else np.abs(z)) * ~crossed
            keys = np.ldexp(distances.clip(0, 15), int(_KEY_BITS) - 4).astype(np.uint64)
            sums.extras[k] = Sample.of(
                question.n_near,
                positions[:, None],
                np.arange(4),
                (signs > 0) + 2 * (z > 0),
                weights[rows] * np.abs(signs),
                keys << (np.uint64(64) - _KEY_BITS) | hashes,
            )


@compiled(reorder=True)
def _add_losses(
    scores: Array, rows: Any, sides: Array, rates: Array, squared: bool, sums: Any
) -> None:
    """`scores` has a column for each problem's point, and then for each one's step."""
    codes, weights = rows
    totals, slopes, multipliers, bends = sums
    cap = np.inf if squared else 1.0
    for k in range(rates.size):
        rate, negative, positive = rates[k], sides[k, 0], sides[k, 1]
        for i in range(codes.size):
            side, weight = int(codes[i] == positive), weights[i]
            if not weight or not (side or negative < 0 or codes[i] == negative):
                continue
            z = 1 - (2 * side - 1) * scores[i, k]
            step = (2 * side - 1) * scores[i, rates.size + k]
            before = z + step
            away = max(-z * rate, z * rate - cap, 0.0)
            if away == 0:
                bends[k, i] = weight * rate
            elif not squared:
                bends[k, i] = weight * rate * _TAIL / (1 + away) ** 2
            if z <= 0 and before <= 0:
                continue
            for j in range(STEPS.size):
                share = min(max((before - STEPS[j] * step) * rate, 0.0), cap)
                slopes[k, j] -= weight * share * step
            curved, own = 0 < z * rate < cap, totals[k, side]
            own[CROSSED] += curved != (0 < before * rate < cap)
            if z > 0:
                share = min(z * rate, cap)
                multipliers[k, side, i] = weight * share
                own[LOSS] += weight * z * (z if squared else 1.0)
                own[SMOOTH_LOSS] += weight * share * (z - share / (2 * rate))
                own[TOTAL] += weight * share
                own[SHORTFALL] += weight * share * z
                own[SQUARES] += weight * share * share / 4
                own[CURVED] += curved
