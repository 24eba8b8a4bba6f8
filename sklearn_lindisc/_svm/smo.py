"""Screening the dual by sequential minimal optimisation (SMO; Platt, 1998).

As in Joachims (1999), it runs inside working sets, and shrinks the problem by dropping
rows far from the margin. float32 is enough to find which multipliers end on a bound,
since the result is verified in float64. `dual` defines the symbols.
"""

import numpy as np

from .._kernels.functions import Kernel, LinearKernel
from .._kernels.loops import gather, move_origin, subtract_rows
from .._utils.arrays import Array, Rows
from .._utils.threads import raise_if_cancelled, tiles
from .dual_loops import DOUBT, kkt_extremes, list_near, violation_of
from .smo_loops import SHRINKING_MARGIN, select_working_set, smo_steps
from .verification import Stop

# Up to this many rows, one block of them all is cheaper than rounds of smaller ones.
_WHOLE = 640
# Larger working sets fall out of the processor's cache.
_WORKING_SET = 2048
# One that holds all the free rows saves so many rounds that it may be this large.
_ALL_FREE = 3072
# A kernel value of fewer terms than the first is cheaper to compute again than to fetch
# from a table. Below the second, a mid-sized problem can afford all of its values.
_UNCACHED_TERMS, _WHOLE_TERMS = 32, 64
# Steps between returns to Python, where Ctrl-C is seen: about 30 ms.
_STEPS = 100_000
# Where rows crowd the margin, the tolerance is divided by this, up to twice. float32
# does not resolve much more.
_TIGHTER = 5


class _UncachedKernel:
    """Kernel values among the active rows, computed whenever they are needed."""

    full = True  # there is no cache for shrinking to spoil

    def __init__(self, kernel: Kernel, points: Rows) -> None:
        self.kernel, self.points = kernel, points

    def block(self, rows: Array) -> Array:
        points = self.points[rows]
        return _square_block(self.kernel, points)

    def subtract(self, rows: Array, change: Array, r: Array) -> None:
        moved = change.nonzero()[0]
        factors = change[moved].astype(np.result_type(self.points.dtype, np.float32))
        r -= self.kernel.product(self.points, self.points[rows[moved]], factors)


class _KernelCache:
    """Kernel rows kept in a table, which is emptied whenever it fills."""

    def __init__(
        self, kernel: Kernel, points: Rows, capacity: int, dtype: type
    ) -> None:
        n = points.shape[0]
        self.kernel, self.points = kernel, points
        self.table: Array = np.empty((min(capacity, n), n), dtype)
        self.slots = np.full(n, -1)
        self.used = 0
        self.full = False

    def block(self, rows: Array) -> Array:
        # A tenth or more of a working set never moves, so whole rows wait until they
        # do, unless the block alone would cost more than a tenth of them.
        if self.slots.size < 10 * rows.size and rows.size <= len(self.table):
            self._keep(rows)
        slots = self.slots[rows]
        missing = slots < 0
        block = np.empty((rows.size, rows.size), self.table.dtype)
        if not missing.all():
            gather(self.table, slots.clip(0), rows, block)
        if missing.any():
            points = self.points[rows]
            space = np.empty((missing.sum(), rows.size), block.dtype)
            block[missing] = self.kernel.matrix(points[missing], points, space)
        return block

    def _keep(self, rows: Array) -> None:
        missing = rows[self.slots[rows] < 0]
        if self.used + missing.size > len(self.table):
            self.slots[:], self.used, self.full, missing = -1, 0, True, rows
        if missing.size:
            end = self.used + missing.size
            space = self.table[self.used : end]
            self.kernel.matrix(self.points[missing], self.points, space)
            self.slots[missing] = np.arange(self.used, end)
            self.used = end

    def subtract(self, rows: Array, change: Array, r: Array) -> None:
        moved = change.nonzero()[0]
        for part in tiles(moved.size, len(self.table)):
            self._keep(rows[moved[part]])
            subtract_rows(
                self.table, self.slots[rows[moved[part]]], change[moved[part]], r
            )


class SMO:
    """SMO on one two-class problem.

    `variance` is the typical variance of the points, `precise` keeps the kernel in
    float64, and `reused` says that `run` will be called many times. `for_qp` says that
    cvxopt will finish, for whose sake `run` may go on to a lower `tolerance`.
    """

    def __init__(
        self,
        kernel: Kernel,
        points: Rows,
        variance: float,
        memory: float,
        precise: bool,
        reused: bool,
        for_qp: bool = False,
    ) -> None:
        self.kernel, self.points = kernel, points if precise else kernel.single(points)
        self.variance, self.memory = variance, memory
        self.precise, self.reused, self.for_qp = precise, reused, for_qp
        self.dropped_rows = False
        # A working set's block takes up to half of the memory.
        self.most = int((memory / (24 if precise else 8)) ** 0.5)
        n = points.shape[0]
        self.everyone = np.arange(n)
        self.whole = None
        if n <= _WHOLE or self._is_best_whole():
            self.whole = _square_block(kernel, self.points)
            self.single = self._in_float32(self.whole)
        else:
            self.values = self._values(self.points)

    def _is_best_whole(self) -> bool:
        """Whether a mid-sized problem should be one block, in a few long calls.

        Those leave the GIL to other threads. The linear kernel takes too many steps
        for each to visit every row.
        """
        n, kernel = self.points.shape[0], self.kernel
        if n > _WORKING_SET or 4 * n * n > self.memory or self.precise:
            return False
        cheap = (
            kernel.is_cheap(self.points, _WHOLE_TERMS)
            and self.points.dtype == np.float32
        )
        return (cheap or self.reused) and not isinstance(kernel, LinearKernel)

    def run(
        self,
        state: Array,
        tol: float,
        max_steps: int,
        stop: Stop,
    ) -> tuple[int, bool]:
        """Improve `state` in place.

        Return the number of steps, and whether they brought the violation down to
        `tol`. If `dropped_rows`, those far from the margin have stale residuals.
        """
        self.tolerance = tol
        if self.whole is None:
            return self._run_in_working_sets(state, tol, max_steps, stop)
        n_steps = 0
        max_steps = min(
            max_steps, _step_limit(self.everyone.size, self.everyone.size // 2)
        )
        while True:
            limit = min(max_steps - n_steps, _STEPS)
            taken, change = smo_steps(
                *self.single, state, self.everyone, 0.9 * tol, limit
            )
            subtract_rows(self.whole, self.everyone, change, state[0])
            n_steps += taken
            if taken < limit or n_steps >= max_steps or stop(violation_of(state)):
                return n_steps, taken < limit
            raise_if_cancelled()

    def _run_in_working_sets(
        self,
        state: Array,
        tol: float,
        max_steps: int,
        stop: Stop,
    ) -> tuple[int, bool]:
        active, part, values = self.everyone, state, self.values
        size = 256 if active.size < 3000 else 512
        rows = active[:0]
        n_steps = n_rounds = taken = last_free = 0
        n_tightenings, last_step, converged = 2 * self.for_qp, max_steps, False
        while True:
            raise_if_cancelled()
            top, bottom, n_free = kkt_extremes(part, 0, active.size)
            if top - bottom <= tol:
                self.tolerance, converged = tol, True
                # As a rule, going on takes a third as many steps again, or more.
                spare = n_tightenings and _steps_worth_taking(part, tol, n_free)
                if 3 * spare > n_steps:
                    tol, n_tightenings = tol / _TIGHTER, n_tightenings - 1
                    last_step = n_steps + spare
            # A round takes as long as a hundred steps, even if rounding allows it few.
            patience = _step_limit(self.everyone.size, n_free) - 100 * n_rounds
            left = min(max_steps, last_step, patience) - n_steps
            if top - bottom <= tol or left <= 0 or (n_steps and stop(top - bottom)):
                break
            n_rounds += 1
            # While the violation exceeds the margin, a steady count is mere chance.
            settled = abs(n_free - last_free) < 0.1 * n_free and top - bottom < 1
            wanted, fall = self._plan_round(n_free, settled, taken > size)
            size, last_free = max(size, wanted // 64 * 64), n_free
            if values.full and n_rounds % 3 == 0 and active.size > size:
                keep = np.empty(active.size, np.intp)
                keep = keep[: list_near(part, 0, active.size, SHRINKING_MARGIN, keep)]
                if keep.size < 0.7 * active.size:
                    state[:, active] = part
                    rows = keep.searchsorted(rows).clip(max=keep.size - 1)
                    rows = np.unique(rows)
                    active, part = active[keep], part.take(keep, 1)
                    # The table has filled, so a later run is better off without one.
                    self.values = _UncachedKernel(self.kernel, self.points)
                    values = self._values(self.points[active])
            aim, limit = max(0.5 * tol, fall * (top - bottom)), 16 * size
            if active.size <= size:
                rows, aim, limit = np.arange(active.size), 0.8 * tol, _STEPS
            else:
                previous, rows = rows, np.empty(size, np.intp)
                rows = rows[: select_working_set(part, top, bottom, previous, rows)]
            block = self._in_float32(values.block(rows))
            taken, change = smo_steps(*block, part, rows, aim, min(limit, left))
            del block
            if not taken:
                break
            n_steps += taken
            values.subtract(rows, change, part[0])
        self.dropped_rows = part is not state
        if self.dropped_rows:
            state[:, active] = part
        return n_steps, converged

    def _plan_round(
        self, n_free: int, settled: bool, coupled: bool
    ) -> tuple[int, float]:
        """Return a size for the working set, and the share of the violation to leave.

        The free rows have `settled` if the last round hardly changed their number. Its
        set was closely `coupled` if it took more steps than it had rows.
        """
        # Once they have settled, what is left is a linear system in them. Rounds that
        # each hold only a part of it would solve it slowly.
        size = n_free * 5 // 4 + 128
        # A warm start leaves only a few rounds for a large block to save.
        if settled and size <= min(self.most, _ALL_FREE) and not self.reused:
            return size, 0.01
        most = min(self.most, _WORKING_SET)
        if coupled and not self.reused:
            size = min(2 * n_free, most)
        else:
            size = min(n_free, most) // 2
        # Solving a working set much better than the rows outside it is wasted.
        return size, 0.1

    def _values(self, points: Rows) -> _UncachedKernel | _KernelCache:
        n = points.shape[0]
        dtype = np.float64 if self.precise else np.float32
        capacity = int(self.memory / (n * np.dtype(dtype).itemsize))
        wanted = self.reused or not self.kernel.is_cheap(points, _UNCACHED_TERMS)
        if wanted and capacity >= min(n, _WORKING_SET):
            return _KernelCache(self.kernel, points, capacity, dtype)
        return _UncachedKernel(self.kernel, points)

    def _in_float32(self, block: Array) -> tuple[Array, float]:
        """Return a float32 block that gives the same pair steps, and its unit."""
        if block.dtype == np.float32:
            return block, 1.0
        # Only differences between points matter, and this keeps their digits.
        moved = np.empty(block.shape, np.float32)
        move_origin(block, int(block.diagonal().argmin()), 1 / self.variance, moved)
        return moved, self.variance


def _square_block(kernel: Kernel, points: Rows) -> Array:
    n = points.shape[0]
    if n < 512 or kernel.link(points) is None:
        return kernel.block(points, points)
    return kernel.matrix(points, points, np.empty((n, n), points.dtype))


def _steps_worth_taking(state: Array, tol: float, n_free: int) -> int:
    """Return the steps that take half the time that cvxopt loses on bounded rows.

    Its time goes as the cube of the rows in doubt, among which a lower tolerance leaves
    fewer than are now near the margin.
    """
    n = state.shape[1]
    n_in_doubt = list_near(state, 0, n, DOUBT * tol, np.empty(n + 1, np.intp))
    return (n_in_doubt**3 - n_free**3) // (50 * n_in_doubt + 1)


def _step_limit(n_rows: int, n_free: int) -> int:
    """Return the steps after which the interior-point method would have been faster."""
    return 40 * (n_rows + 500) + min(n_free, 5000) ** 3 // 5000
