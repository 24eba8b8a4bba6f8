"""Sketching a Hessian: adding its rows into fewer, with random signs.

On average the scatter of those is the Hessian (Clarkson and Woodruff, 2013). Unlike a
sample, a sketch misses no row, however rare its kind.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._utils.arrays import Array, FlatRows, Rows, flatten_rows
from .._utils.jit import compiled
from .._utils.row_loops import add_row
from .._utils.threads import map_threads, tiles

# Fewer rows than this do not repay a pass over the matrix.
_WORTH_MULTIPLYING = 2048


@dataclass(frozen=True)
class Scatter:
    """B.T @ B for a sketch B, some of whose rows may still wait to be multiplied."""

    rows: list[Array]
    lower: Array | None = None  # only the lower triangle is filled

    @staticmethod
    def join(parts: Sequence["Scatter"]) -> "Scatter":
        """Return the sum, and change no part."""
        done = [part.lower for part in parts if part.lower is not None]
        rows = [block for part in parts for block in part.rows]
        total = Scatter(rows, sum(done[1:], done[0]) if done else None)
        few = sum(map(len, rows)) < _WORTH_MULTIPLYING
        return total if few else Scatter([], total.matrix())

    def matrix(self) -> Array:
        """Return the lower triangle for all the rows."""
        if not self.rows and self.lower is not None:
            return self.lower
        B = np.concatenate(self.rows)
        lower = np.zeros((B.shape[1],) * 2)

        def fill(strip: slice) -> None:
            own, left = B[:, strip], slice(strip.start)
            np.matmul(own.T, B[:, left], out=lower[strip, left])
            lower[strip, strip] = own.T @ own
            if self.lower is not None:
                lower[strip, : strip.stop] += self.lower[strip, : strip.stop]

        # The longest strips go first, so that the threads end together.
        map_threads(fill, tiles(len(lower), 256)[::-1])
        return lower


def sketch(X: Rows, weights: Array, group: int, seed: int) -> Array:
    """Add the rows that have weight, each followed by a 1, `group` at a time."""
    used = weights.nonzero()[0]
    B = np.zeros((-(-used.size // group), X.shape[1] + 1))
    _deal(flatten_rows(X), used, weights, seed + used.size, B)
    return B


@compiled(reorder=True)
def _deal(rows: FlatRows, used: Array, weights: Array, seed: int, B: Array) -> None:
    values, starts, columns = rows
    state = (seed * 2654435761 + 1) & 0xFFFFFFFF
    for k in range(used.size):
        state = (state * 1664525 + 1013904223) & 0xFFFFFFFF
        i, line = used[k], B[k * len(B) // used.size]
        factor = np.sqrt(weights[i]) * (1.0 if state >> 31 else -1.0)
        add_row(values, columns, starts[i], starts[i + 1], factor, line)
        line[-1] += factor
