"""Screening the SVM dual for any kernel, by pair steps inside working sets.

The aim is to find, cheaply, which multipliers end on their bounds. float32 is enough
for that, since the result is verified in float64. The symbols are those of `svm_dual`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import Array, Rows
from .._numerics.kernels import Kernel, gather
from .._numerics.threads import checkpoint
from .svm_loops import choose_rows, extremes, pair_steps, subtract_rows

# Up to this many rows, one block of them all is cheaper than rounds of smaller ones.
WHOLE = 640
# From this many features, a kernel value costs more to recompute than to store.
_WORTH_STORING = 64
# Steps between returns to Python, where Ctrl-C is seen: about 50 ms.
_STEPS = 100_000
TUNE = dict(q=256, Q=512, inner=0.1, margin=0.2, big=3000)


@dataclass(frozen=True)
class Screened:
    change: Array
    n_steps: int
    converged: bool


class _Recomputed:
    """Kernel values among the active rows, computed whenever they are needed."""

    full = True  # so dropping rows loses nothing

    def __init__(self, kernel: Kernel, points: Rows) -> None:
        self.kernel, self.points = kernel, points

    def block(self, rows: Array) -> Array:
        points = self.points[rows]
        return self.kernel.block(points, points)

    def subtract(self, rows: Array, change: Array, r: Array) -> None:
        moved = change.nonzero()[0]
        factors = change[moved]
        if self.points.dtype == np.float32:
            factors = factors.astype(np.float32)
        r -= self.kernel.product(self.points, self.points[rows[moved]], factors)


class _Stored:
    """Kernel rows kept in a table, which is emptied whenever it fills."""

    def __init__(self, kernel: Kernel, points: Rows, capacity: int, dtype: type) -> None:
        n = points.shape[0]
        self.kernel, self.points = kernel, points
        self.table: Array = np.empty((min(capacity, n), n), dtype)
        self.slots = np.full(n, -1)
        self.used = 0
        self.full = False

    def block(self, rows: Array) -> Array:
        missing = rows[self.slots[rows] < 0]
        if self.used + missing.size > len(self.table):
            self.slots[:], self.used, self.full, missing = -1, 0, True, rows
        if missing.size:
            end = self.used + missing.size
            space = self.table[self.used : end]
            self.kernel.matrix(self.points[missing], self.points, space)
            self.slots[missing] = np.arange(self.used, end)
            self.used = end
        block = np.empty((rows.size, rows.size), self.table.dtype)
        gather(self.table, self.slots[rows], rows, block)
        return block

    def subtract(self, rows: Array, change: Array, r: Array) -> None:
        subtract_rows(self.table, self.slots[rows], change, r)


def screen_by_pairs(
    kernel: Kernel,
    points: Rows,
    state: Array,
    *,
    tol: float,
    max_steps: int,
    memory: float,
    precise: bool,
    stop: Callable[[], bool],
) -> Screened:
    """Improve `state` (r, v, low, high) in place until no gap exceeds `tol`.

    Rows that have settled far from the margin are dropped on the way, and their
    residuals left stale. `precise` keeps the kernel in float64.
    """
    if not precise:
        points = kernel.single(points)
    n = state.shape[1]
    size = n if n <= WHOLE else TUNE["q"] if n < TUNE["big"] else TUNE["Q"]
    values = _values(kernel, points, size, memory, precise)
    total = np.zeros(n)
    active, part = np.arange(n), state
    rows = active[:0]
    n_steps = n_rounds = 0
    while True:
        checkpoint()
        top, bottom = extremes(*part)
        if top - bottom <= tol or n_steps >= max_steps or (n_steps and stop()):
            break
        n_rounds += 1
        if values.full and n_rounds % 3 == 0 and active.size > 4 * size:
            keep = _unsettled(part, top, bottom)
            if keep.size < 0.7 * active.size:
                state[:, active] = part
                rows = np.intersect1d(keep, rows, True, return_indices=True)[1]
                active, part, points = active[keep], part.take(keep, 1), points[keep]
                values = _values(kernel, points, size, memory, precise)
        if active.size <= size:
            rows, aim = np.arange(active.size), max(0.9 * tol, 1e-6 * (top - bottom))
        else:
            previous, rows = rows, np.empty(size, np.intp)
            rows = rows[: choose_rows(part, top, bottom, previous, rows)]
            aim = max(0.5 * tol, TUNE["inner"] * (top - bottom))
        block = values.block(rows)
        change = np.empty(rows.size)
        limit = min(max_steps - n_steps, _STEPS if active.size <= size else 8 * size)
        taken = pair_steps(*_in_float32(block), part, rows, aim, limit, change)
        if not taken:
            break
        n_steps += taken
        total[active[rows]] += change
        if active.size <= size:
            part[0] -= block @ change.astype(block.dtype)
            if taken < limit and aim < tol:
                top = bottom  # what is left is the rounding error of the product
                break
        else:
            values.subtract(rows, change, part[0])
    if part is not state:
        state[:, active] = part
    return Screened(total, n_steps, top - bottom <= tol)


def _values(
    kernel: Kernel, points: Rows, size: int, memory: float, precise: bool
) -> _Recomputed | _Stored:
    n, d = points.shape
    dtype = np.float64 if precise else np.float32
    capacity = int(memory / (n * np.dtype(dtype).itemsize))
    cheap = points.dtype == dtype and isinstance(points, np.ndarray) and d < _WORTH_STORING
    if cheap or n <= size or capacity < 2 * size:
        return _Recomputed(kernel, points)
    return _Stored(kernel, points, capacity, dtype)


def _in_float32(block: Array) -> tuple[Array, float]:
    """Return a float32 block that gives the same pair steps, and its unit."""
    if block.dtype == np.float32:
        return block, 1.0
    # Only differences between points matter, and centring keeps their digits.
    means = block.mean(axis=0)
    centred = block - means
    centred -= (means - means.mean())[:, None]
    unit = float(np.abs(centred.diagonal()).mean()) or 1.0
    return np.divide(centred, unit, out=np.empty(block.shape, np.float32)), unit


def _unsettled(state: Array, top: float, bottom: float) -> Array:
    """Return the rows that are free, or could still be pulled off their bound."""
    r, v, low, high = state
    margin = TUNE["margin"]
    near = ((v < high) & (r > bottom - margin)) | ((v > low) & (r < top + margin))
    return near.nonzero()[0]
