"""Deciding which two-class problems are solved in batches, and in which."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Array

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
# Threads share a batch's compiled loops, and each batch costs a millisecond in cvxopt.
# So they are as large as keeps their vectors in that cache too.
_BATCH_ROWS = 40_000


class Batch(NamedTuple):
    problems: Array  # positions in the list of splits
    tabled: bool


def choose_batches(
    sides: Array,
    counts: Array,
    width: float,
    linked: bool,
    memory: float,
) -> list[Batch]:
    """Sort problems into batches, leaving out those that are better solved alone.

    `sides` is as `split_sides` gives it. The classes have `counts` points, of `width`
    entries. If they are `linked`, compiled loops can compute their kernel.
    """
    paired = sides[0, 0] >= 0
    if linked and width <= _MOST_COLUMNS:
        sizes = (
            counts[sides].sum(axis=1) if paired else np.full(len(sides), counts.sum())
        )
        # One thread screens a problem, so a lone one has to be small.
        most: float = _MOST_ROWS if len(sides) > 1 else _MOST_ROWS // 2
        most = min(most, _MOST_ENTRIES / width, (memory / 8) ** 0.5 - 16)
        chosen = (sizes <= most).nonzero()[0]
        count = -(-int(sizes[chosen].sum()) // _BATCH_ROWS)
        return [Batch(chosen[k::count], False) for k in range(count)]
    table = 8 * min(2 * _GROUP_ROWS, counts.sum()) ** 2
    if len(sides) < 3 or not paired or table > memory / 2:
        return []
    largest = _MOST_TABLED if width <= 100 else _MOST_TABLED_IF_LONG
    groups: dict[int, int] = {}
    group = filled = 0
    for code, count in enumerate(counts.tolist()):
        if count <= largest:
            if (filled := filled + count) > _GROUP_ROWS:
                group, filled = group + 1, count
            groups[code] = group
    batches = defaultdict(list)
    for k, (negative, positive) in enumerate(sides.tolist()):
        if negative in groups and positive in groups:
            low, high = groups[negative], groups[positive]
            # Pairs inside a group join a table that holds that group anyway.
            batches[(low, high) if low < high else (0, min(max(low, 1), group))].append(
                k
            )
    return [Batch(np.array(batch), True) for batch in batches.values()]
