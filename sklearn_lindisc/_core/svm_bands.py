"""Sorting the one-vs-one problems of small classes into batches."""

from collections import defaultdict

import numpy as np

from .._numerics.kernels import LinearKernel
from .._numerics.threads import spread
from .._solvers.svm_batch import solve_batch
from .._solvers.svm_dual import DualSolution
from .schemes import Split
from .svm_problem import Problem

# Neighbouring classes form bands of up to this many rows. The pairs between two bands
# share a kernel table, which then fits in the processor's last cache.
_BAND = 768


def solve_small_pairs(
    problem: Problem, splits: list[Split], C: float, memory: float
) -> dict[Split, DualSolution]:
    """Return the exact solutions of those problems that batches can settle."""
    upper, counts = C * problem.merged.data.weights, np.diff(problem.ends)
    if (
        len(splits) < 3
        or splits[0].negative is None
        or memory < 8 * min(2 * _BAND, upper.size) ** 2
        or not problem.scale.suits_float32(upper.max())
    ):
        return {}
    # A table has values that no pair needs, which costs more than a batch saves once
    # classes are large or rows long.
    largest = 256 if problem.points.size <= 100 * upper.size else 100
    bands: dict[int, int] = {}
    band = filled = 0
    for code, count in enumerate(counts.tolist()):
        if count <= largest:
            if (filled := filled + count) > _BAND:
                band, filled = band + 1, count
            bands[code] = band
    batches = defaultdict(list)
    for split in splits:
        if split.negative in bands and split.positive in bands:
            low, high = bands[split.negative], bands[split.positive]
            # A band's own pairs join a table that holds the band anyway.
            batches[(low, high) if low < high else (0, min(max(low, 1), band))].append(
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

    parts = spread(solve, list(batches.values()))
    return {split: solution for part in parts for split, solution in part.items()}
