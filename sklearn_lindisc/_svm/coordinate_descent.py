"""Dual coordinate descent for wide sparse rows (Hsieh et al., 2008).

A step costs only the entries of its row. The constraint sum(v) = 0 becomes a penalty
whose multiplier, the intercept, is corrected after each pass. Nearly orthogonal rows,
such as text, converge in tens of passes. `dual` defines the symbols.
"""

from typing import Any

import numpy as np

from .._utils.arrays import Array, Rows, flatten_rows
from .._utils.jit import compiled
from .._utils.row_loops import add_row, prefetch_row, row_product, shuffle
from .._utils.simd import prefetch
from .._utils.threads import raise_if_cancelled
from .newton_step import MOST_FACTORED
from .verification import Stop

# As a share of the rows' squared length. A larger penalty would shorten each step, and
# a smaller one slow the intercept.
PENALTY = 0.05
# Steps overshoot by this factor, which saves a fifth of them.
OVERSHOOT = 1.25
# A row is near the margin, or among the worst, at this share of the last violation.
NEAR = 0.15
# Work is counted in passes over all the entries. A round does this much at most, since
# rows that it has left out may be needed again.
ROUND = 3
# The work allowed for the violation to fall tenfold, before Newton's method is better.
_PATIENCE = 150
# For the hinge on wide rows, that method needs hundreds of dear steps. It is still the
# better one where columns differ in scale, which stalls descent above this violation.
_HINGE_PATIENCE, _UNDER_WAY = 2000, 0.03
# A round divides the violation by this much at most.
_GAIN = 30


class Pace:
    """Sets the aim of each round of a coordinate descent, and notices a stall."""

    def __init__(self, patient: bool = False) -> None:
        self.violation, self.n_passes, self._patient = 10.0, 0, patient
        self._work, self._milestone, self._since = 0.0, np.inf, 0.0

    def aim(self, wanted: float) -> float:
        """Return the violation that the next round should reach."""
        return max(wanted, self.violation / _GAIN)

    def record(self, violation: float, n_passes: int, work: float) -> None:
        """Count a round, and the pass that has measured its violation."""
        self.violation, self.n_passes = violation, self.n_passes + n_passes
        self._work += work + 1
        if violation < self._milestone / 10:
            self._milestone, self._since = violation, self._work

    @property
    def stalled(self) -> bool:
        patient = self._patient and self.violation < _UNDER_WAY
        return self._work - self._since > (_HINGE_PATIENCE if patient else _PATIENCE)


class CoordinateDescent:
    """Improves `state` (r, v, low, high) in place, a round at a time.

    The rows have the squared `lengths`, and `ridge` is added to those in the dual. The
    weights `coef` must be X.T @ v, and an `intercept` of None means that there is none.
    `costs` are in proportion to the rows' weights.
    """

    def __init__(
        self,
        X: Rows,
        lengths: Array,
        signs: Array,
        state: Array,
        ridge: Array,
        coef: Array,
        intercept: float | None,
        costs: Array,
    ) -> None:
        self.rows, self.lengths, self.signs = flatten_rows(X), lengths, signs
        self.state, self.ridge, self.coef = state, ridge, coef
        self.penalty = 0.0 if intercept is None else PENALTY * (lengths.mean() or 1.0)
        self.intercept = intercept or 0.0
        self.pace = Pace(patient=not ridge.any() and X.shape[1] > MOST_FACTORED)
        self.active = np.arange(signs.size)
        self.visits = count_visits(costs)

    def advance(self, wanted: float, max_passes: int) -> None:
        """Step toward a violation of `wanted`, and then make the residuals exact."""
        raise_if_cancelled()
        pace, problem = self.pace, (self.signs, self.state, self.ridge)
        limits = pace.aim(wanted), pace.violation, pace.n_passes, max_passes
        self.intercept, n_passes, work = _descend(
            self.rows,
            (*problem, self.lengths, self.visits),
            self.active,
            self.coef,
            self.intercept,
            self.penalty,
            limits,
        )
        active = np.empty(self.signs.size, np.intp)
        violation, count = _review(
            self.rows, problem, self.coef, self.intercept, active
        )
        self.active = active[:count]
        # Restoring the sum would move the scores by about this much.
        imbalance = 10 * self.penalty * abs(self.state[1].sum())
        pace.record(max(violation, imbalance), n_passes, work)


def count_visits(costs: Array) -> Array:
    """Return how often a pass visits each row.

    A heavy row, such as a phrase that is often repeated, has further to go.
    """
    return np.maximum(costs / costs.mean() + 0.5, 1).astype(np.intp)


def screen_by_coordinates(
    descent: CoordinateDescent, tol: float, max_passes: int, stop: Stop
) -> tuple[int, bool]:
    """Bring the margins within `tol`. Return the passes, and whether they sufficed."""
    pace = descent.pace
    while True:
        descent.advance(tol / 3, max_passes)
        converged = pace.violation <= tol / 2
        spent = pace.stalled or pace.n_passes >= max_passes
        if converged or spent or stop(pace.violation):
            return pace.n_passes, converged


@compiled(inline=True)
def count_repeats(n_active: int, n_worst: int) -> int:
    """Return how many extra passes the worst rows get, after a pass over the active.

    A few nearly equal rows can take many times as long to settle as all the others.
    """
    return min(n_active // (3 * n_worst), 30) if n_worst > 1 else 0


@compiled(reorder=True)
def _descend(
    rows: Any,
    problem: Any,
    active: Array,
    w: Array,
    intercept: float,
    penalty: float,
    limits: Any,
) -> tuple[float, int, float]:
    """Pass over the active rows. Return the intercept, the passes and their work."""
    values, starts, columns = rows
    signs, state, ridge, lengths, n_visits = problem
    aim, error, first_pass, max_passes = limits
    # The rows come in random order, so what a visit reads should lie together.
    table, n, total = np.empty((active.size, 8)), 0, 0.0
    for i in range(signs.size):
        total += state[1, i]
    for a, i in enumerate(active):
        table[a, 0], table[a, 1], table[a, 2] = starts[i], starts[i + 1], signs[i]
        table[a, 3], table[a, 4], table[a, 5] = state[1, i], state[2, i], state[3, i]
        table[a, 6] = ridge[i]
        table[a, 7] = OVERSHOOT / max(lengths[i] + ridge[i] + penalty, 1e-300)
        n += n_visits[i]
    order, worst, n = np.empty(n, np.intp), np.empty(n + 1, np.intp), 0
    for a, i in enumerate(active):
        for _ in range(n_visits[i]):
            order[n], n = a, n + 1
    n_passes, n_worst, repeats, work = 0, 0, 0, 0.0
    while work < ROUND and first_pass + n_passes < max_passes:
        visits = worst[:n_worst] if repeats else order[:n]
        shuffle(visits, first_pass + n_passes + repeats)
        near, largest, kept, found, entries = NEAR * min(error, 1.0), 0.0, 0, 0, 0.0
        for place, a in enumerate(visits):
            prefetch(table, 8 * visits[min(place + 16, visits.size - 1)])
            ahead = visits[min(place + 6, visits.size - 1)]
            prefetch_row(values, columns, np.uint64(table[ahead, 0]))
            first, last, v = np.uint64(table[a, 0]), np.uint64(table[a, 1]), table[a, 3]
            score = row_product(values, columns, first, last, w)
            excess = table[a, 2] - score - intercept - penalty * total - table[a, 6] * v
            moved = min(max(v + excess * table[a, 7], table[a, 4]), table[a, 5])
            entries += table[a, 1] - table[a, 0] + 8
            if moved != v:
                add_row(values, columns, first, last, moved - v, w)
                table[a, 3], total = moved, total + (moved - v)
                largest = max(largest, abs(excess))
            if not repeats:
                # Shrinking: a row that is held firmly on a bound sits out the round.
                order[kept] = worst[found] = a
                kept += moved != v or abs(excess) < near
                found += moved != v and abs(excess) > near
        work += (entries + 100) / (values.size + 8 * signs.size)
        if repeats:
            repeats -= 1
            continue
        n, n_worst, error, n_passes = kept, found, largest, n_passes + 1
        repeats = count_repeats(n, n_worst)
        intercept += penalty * total
        if max(error, 10 * penalty * abs(total)) <= aim:
            break
    for a, i in enumerate(active):
        state[1, i] = table[a, 3]
    return intercept, n_passes, work


@compiled(reorder=True)
def _review(
    rows: Any, problem: Any, w: Array, intercept: float, active: Array
) -> tuple[float, int]:
    """Compute all residuals. Return the violation, and count the rows now `active`."""
    values, starts, columns = rows
    signs, state, ridge = problem
    r, v, low, high = state[0], state[1], state[2], state[3]
    for i in range(r.size):
        r[i] = signs[i] - row_product(values, columns, starts[i], starts[i + 1], w)
    violation, count = 0.0, 0
    for i in range(r.size):
        excess = r[i] - intercept - ridge[i] * v[i]
        violation = max(violation, excess * (v[i] < high[i]), -excess * (v[i] > low[i]))
    near = 0.3 * violation
    for i in range(r.size):
        excess = r[i] - intercept - ridge[i] * v[i]
        active[count] = i
        count += (v[i] < high[i]) & (excess > -near) | (v[i] > low[i]) & (excess < near)
    return violation, count
