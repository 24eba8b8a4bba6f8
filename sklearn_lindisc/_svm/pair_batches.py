"""Sorting the one-vs-one problems of small classes into batches."""

from collections import defaultdict

import numpy as np

from .._base.multiclass import Split
from .._kernels.functions import LinearKernel
from .._utils.threads import map_threads
from .batch_solver import solve_batch
from .dual_solver import DualSolution
from .problem import SVMProblem

# Neighbouring classes form groups of up to this many rows. The pairs of two groups
# share a kernel table, which then fits in the processor's last cache.
_GROUP_ROWS = 768


def solve_small_pairs(
    problem: SVMProblem, splits: list[Split], C: float, memory: float
) -> dict[Split, DualSolution]:
    """Return the exact solutions of those problems that batches can solve."""
    upper, counts = C * problem.merged.data.weights, np.diff(problem.ends)
    if (
        len(splits) < 3
        or splits[0].negative is None
        or memory < 8 * min(2 * _GROUP_ROWS, upper.size) ** 2
        or not problem.scale.suits_float32(upper.max())
    ):
        return {}
    # A table has values that no pair needs, which costs more than a batch saves once
    # classes are large or rows long.
    largest = 256 if problem.points.size <= 100 * upper.size else 100
    groups: dict[int, int] = {}
    group = filled = 0
    for code, count in enumerate(counts.tolist()):
        if count <= largest:
            if (filled := filled + count) > _GROUP_ROWS:
                group, filled = group + 1, count
            groups[code] = group
    batches = defaultdict(list)
    for split in splits:
        if split.negative in groups and split.positive in groups:
            low, high = groups[split.negative], groups[split.positive]
            # Pairs inside a group join a table that holds that group anyway.
            batches[(low, high) if low < high else (0, min(max(low, 1), group))].append(
                split
            )

    def solve(batch: list[Split]) -> dict[Split, DualSolution]:
        codes = np.array(batch).ravel()
        used = np.zeros(counts.size, bool)
        used[codes] = True
        rows = used.repeat(counts).nonzero()[0]
        lengths = counts[codes]
        ends = lengths.cumsum()
        members = np.arange(ends[-1]) + ((counts * used).cumsum()[codes] - ends).repeat(
            lengths
        )
        signs = np.tile([-1.0, 1.0], len(batch)).repeat(lengths)
        points = problem.points[rows]
        solutions = solve_batch(
            problem.kernel.matrix(points, points),
            members,
            lengths[::2] + lengths[1::2],
            signs * upper[rows[members]],
            problem.scale,
        )
        found = {
            s: solution
            for s, solution in zip(batch, solutions, strict=True)
            if solution
        }
        if isinstance(problem.kernel, LinearKernel):
            for split, solution in found.items():
                coef = problem.points[problem.rows(split)].T @ solution.v
                found[split] = solution._replace(coef=coef)
        return found

    parts = map_threads(solve, list(batches.values()))
    return {split: solution for part in parts for split, solution in part.items()}
