"""Deciding which two-class problems are solved in batches, and in which."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from .._base.multiclass import Split
from .._kernels.functions import LinearKernel
from .._utils.arrays import Array
from .._utils.threads import map_threads
from .batch import BatchDual, solve_batch
from .problem import SVMProblem
from .row_cache import NO_SOURCE, KernelSource
from .verification import DualSolution

# Kernel rows are computed one at a time if the points stay in a core's cache, and are
# short enough for that to be nearly as fast as a matrix product.
_MOST_ENTRIES, _MOST_COLUMNS = 100_000, 128
# Beyond this many rows, steps inside working sets are cheaper than steps over all.
_MOST_ROWS = 4096
# Other kernels are read from a table, which also has values that no pair needs. That
# costs more than a batch saves once classes are large or rows long.
_MOST_TABLED, _MOST_TABLED_IF_LONG = 256, 100
# Neighbouring classes form groups of up to this many rows. The pairs of two groups
# share a table, which then fits in the processor's last cache.
_GROUP_ROWS = 768
# A batch's vectors, cvxopt's among them, should stay in that cache too.
_BATCH_ROWS = 2**16


class Batch(NamedTuple):
    splits: list[Split]
    tabled: bool


def choose_batches(
    splits: list[Split], counts: list[int], width: float, linked: bool, memory: float
) -> list[Batch]:
    """Sort problems into batches, leaving out those that are better solved alone.

    The classes have `counts` points, of `width` entries. If they are `linked`,
    compiled loops can compute their kernel.
    """
    if linked and width <= _MOST_COLUMNS:
        most, total = (
            min(_MOST_ROWS, _MOST_ENTRIES / width, (memory / 8) ** 0.5 - 16),
            sum(counts),
        )
        sizes = [total if a is None else counts[a] + counts[b] for a, b in splits]
        chosen = [s for s, size in zip(splits, sizes, strict=True) if size <= most]
        n_rows = sum(size for size in sizes if size <= most)
        # Threads end together if there are many batches, but each costs half a
        # millisecond with the GIL. The root balances the two.
        count = max(
            2 * int((n_rows / 6000) ** 0.5),
            2 * (n_rows > 2500),
            -(-n_rows // _BATCH_ROWS),
            1,
        )
        return [Batch(chosen[k::count], False) for k in range(min(count, len(chosen)))]
    table = 8 * min(2 * _GROUP_ROWS, sum(counts)) ** 2
    if len(splits) < 3 or splits[0].negative is None or table > memory / 2:
        return []
    largest = _MOST_TABLED if width <= 100 else _MOST_TABLED_IF_LONG
    groups: dict[int | None, int] = {}
    group = filled = 0
    for code, count in enumerate(counts):
        if count <= largest:
            if (filled := filled + count) > _GROUP_ROWS:
                group, filled = group + 1, count
            groups[code] = group
    batches = defaultdict(list)
    for split in splits:
        if split.negative in groups and split.positive in groups:
            low, high = groups[split.negative], groups[split.positive]
            # Pairs inside a group join a table that holds that group anyway.
            key = (low, high) if low < high else (0, min(max(low, 1), group))
            batches[key].append(split)
    return [Batch(batch, True) for batch in batches.values()]


def solve_in_batches(
    problem: SVMProblem, splits: list[Split], C: float, memory: float
) -> dict[Split, tuple[DualSolution, bool]]:
    """Return the solutions that batches reach, and whether each is exact."""
    kernel, points, scale = problem.kernel, problem.points, problem.scale
    upper, counts = C * problem.merged.data.weights, np.diff(problem.ends)
    if not scale.suits_float32(upper.max()):
        return {}
    link, n = kernel.link(points), points.shape[0]
    batches = choose_batches(
        splits, counts.tolist(), points.size / n, link is not None, memory
    )
    if not batches:
        return {}
    factors = kernel.error_factors(points)

    def solve(batch: Batch) -> list[tuple[DualSolution, bool]]:
        members, signs, ends = _members(batch.splits, problem)
        bounds, own, own_factors = upper[members], points, factors
        if batch.tabled:
            used = np.bincount(members, minlength=n) > 0
            members, own, own_factors = (
                (used.cumsum() - 1)[members],
                points[used],
                factors[:, used],
            )
            source = NO_SOURCE._replace(points=kernel.matrix(own, own))
        else:
            order = kernel.partners(np.arange(points.shape[1])[None])[0]
            source = KernelSource(points, order, link)
        features = own if isinstance(kernel, LinearKernel) else None
        dual = BatchDual(source, members, signs, ends, scale, own_factors, features)
        dual.bound(bounds, np.inf)
        return solve_batch(dual, memory / 2)

    return {
        split: outcome
        for batch, found in zip(batches, map_threads(solve, batches), strict=True)
        for split, outcome in zip(batch.splits, found, strict=True)
    }


def _members(splits: list[Split], problem: SVMProblem) -> tuple[Array, Array, Array]:
    """Return the rows of some problems in turn, their signs, and where each ends."""
    codes, starts = problem.merged.data.codes, np.array(problem.ends)
    if splits[0].negative is None:
        signs = np.concatenate([split.signs(codes) for split in splits])
        places = np.arange(signs.size + 1)
        return places[:-1] % codes.size, signs, places[:: codes.size].copy()
    classes = np.array([code for split in splits for code in split])
    counts = starts[classes + 1] - starts[classes]
    ends = counts.cumsum()
    members = np.arange(ends[-1]) + (starts[classes + 1] - ends).repeat(counts)
    signs = np.array([-1.0, 1.0] * len(splits)).repeat(counts)
    return members, signs, np.concatenate([[0], ends[1::2]])
