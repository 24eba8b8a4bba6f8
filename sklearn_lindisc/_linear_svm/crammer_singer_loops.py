"""The compiled loops of `crammer_singer`, which defines the symbols."""

from typing import Any

import numpy as np

from .._svm.coordinate_descent import NEAR, OVERSHOOT, ROUND, count_repeats
from .._utils.arrays import Array
from .._utils.jit import compiled
from .._utils.row_loops import add_row, prefetch_row, row_product, shuffle

# A round tries at most this many new classes for a row.
_MOST_NEW = 3


@compiled(inline=True)
def _level(t: Array, own: int, cost: float) -> float:
    """Return what to subtract from t so that, within their bounds, they sum to 0."""
    level = np.inf
    for bounded in range(2):
        # Michelot's method: take the mean of those below, until no more drop out.
        n_before = t.size
        while True:
            total, n_below = cost if bounded else t[own], 0
            for k in range(t.size):
                below = (t[k] <= level) & (k != own)
                total, n_below = total + (t[k] if below else 0.0), n_below + below
            if n_below >= n_before or (bounded and not n_below):
                break
            level, n_before = total / (n_below + 1 - bounded), n_below
        if t[own] - level <= cost:
            break
    return level


@compiled()
def project_rows(T: Array, codes: Array, costs: Array, V: Array, free: Array) -> None:
    """Set V to the nearest allowed multipliers, and mark those that are free."""
    for i, own in enumerate(codes):
        level, total = _level(T[i], own, costs[i]), 0.0
        for k in range(T.shape[1]):
            free[i, k] = T[i, k] < level
            V[i, k] = T[i, k] - level if free[i, k] and k != own else 0.0
            total -= V[i, k]
        V[i, own], free[i, own] = total, T[i, own] - level < costs[i]


@compiled()
def list_candidates(terms: Any, R: Array) -> Any:
    """Return the violation, and the rows and classes whose multipliers may move.

    Row i has the classes from `ends[i]` up to `ends[i + 1]`, its own first.
    """
    codes, costs, V = terms
    n, size = R.shape
    tops, violation, n_used = np.empty(n), 0.0, 0
    for i, own in enumerate(codes):
        top = R[i, own] if V[i, own] < costs[i] * (1 - 1e-12) else -np.inf
        bottom = np.inf
        for k in range(size):
            top, bottom = (
                max(top, R[i, k] if V[i, k] < 0 else top),
                min(bottom, R[i, k]),
            )
            n_used += V[i, k] < 0
        tops[i], violation = top, max(violation, top - bottom)
    ends, count = np.zeros(n + 1, np.intp), 0
    classes = np.empty(n_used + n * (1 + _MOST_NEW), np.intp)
    for i, own in enumerate(codes):
        classes[count], count = own, count + 1
        for k in range(size):
            if V[i, k] < 0:
                classes[count], count = k, count + 1
        # The lowest residuals are kept in order. Ties begin at a different class for
        # each row.
        first, limit = count, tops[i] + 0.3 * violation
        for turn in range(size):
            k = turn + i % size - size * (turn + i % size >= size)
            if R[i, k] < limit and k != own and not V[i, k]:
                place = min(count, first + _MOST_NEW - 1)
                count = place + 1
                while place > first and R[i, classes[place - 1]] > R[i, k]:
                    classes[place], place = classes[place - 1], place - 1
                classes[place] = k
                if count == first + _MOST_NEW:
                    limit = R[i, classes[count - 1]]
        ends[i + 1] = count
    return violation, (ends, classes)


@compiled(reorder=True)
def descend(
    rows: Any,
    lengths: Array,
    terms: Any,
    candidates: Any,
    W: Array,
    b: Array,
    penalty: float,
    limits: Any,
) -> tuple[int, float]:
    """Do as `CoordinateDescent` does in a round. Return the passes and their work."""
    values, starts, columns = rows
    codes, costs, V = terms
    ends, classes = candidates
    aim, error, first_pass, max_passes = limits
    order, n, v = np.empty(codes.size, np.intp), 0, np.empty(ends[-1])
    totals, space = np.zeros(b.size), np.empty(b.size)
    for i in range(codes.size):
        order[n], n = i, n + (ends[i + 1] - ends[i] > 1)
        for p in range(ends[i], ends[i + 1]):
            v[p] = V[i, classes[p]]
            totals[classes[p]] += v[p]
    worst, n_passes, n_worst, repeats, work = np.empty(n + 1, np.intp), 0, 0, 0, 0.0
    while work < ROUND and first_pass + n_passes < max_passes:
        visits = worst[:n_worst] if repeats else order[:n]
        shuffle(visits, first_pass + n_passes + repeats)
        near, violation, kept, found, entries = NEAR * min(error, 1.0), 0.0, 0, 0, 0.0
        for place, i in enumerate(visits):
            prefetch_row(
                values, columns, starts[visits[min(place + 4, visits.size - 1)]]
            )
            first, last, t = starts[i], starts[i + 1], space[: ends[i + 1] - ends[i]]
            rate = OVERSHOOT / max(lengths[i] + penalty, 1e-300)
            for q in range(t.size):
                k = classes[ends[i] + q]
                score = row_product(values, columns, first, last, W[k]) + b[k]
                t[q] = v[ends[i] + q] + rate * ((q == 0) - score - penalty * totals[k])
            level, own = _level(t, 0, costs[i]), 0.0
            # A row is left out if only one multiplier is free, or close to being so.
            n_near = int(t[0] - level < costs[i] + near * rate)
            for q in range(1, t.size):
                n_near += t[q] - level < near * rate
                t[q] = min(t[q] - level, 0.0)
                own -= t[q]
            t[0], largest = own, 0.0
            for q in range(t.size):
                k, step = classes[ends[i] + q], t[q] - v[ends[i] + q]
                if step != 0.0:
                    v[ends[i] + q] = t[q]
                    add_row(values, columns, first, last, step, W[k])
                    totals[k] += step
                    largest = max(largest, abs(step))
            entries += t.size * (last - first + 8.0)
            violation = max(violation, 2 * largest / rate)
            if not repeats:
                order[kept] = worst[found] = i
                kept, found = kept + (n_near > 1), found + (2 * largest > near * rate)
        work += (entries + 100) / (b.size * (values.size + 8 * codes.size))
        if repeats:
            repeats -= 1
            continue
        n, n_worst, error, n_passes = kept, found, violation, n_passes + 1
        repeats = count_repeats(n, n_worst)
        for k in range(b.size):
            b[k] += penalty * totals[k]
            error = max(error, 10 * penalty * abs(totals[k]))
        if error <= aim:
            break
    for i in range(codes.size):
        for p in range(ends[i], ends[i + 1]):
            V[i, classes[p]] = v[p]
    return n_passes, work


@compiled()
def add_flows(V: Array, codes: Array, flows: Array) -> None:
    """Add up the sizes of the multipliers for other classes, by own and other class."""
    for i, own in enumerate(codes):
        for k in range(len(flows)):
            flows[own, k] -= min(V[i, k], 0.0)


@compiled(reorder=True)
def gap_terms(rows: Any, terms: Any, summed: Array) -> tuple[float, float]:
    """Return the loss and its part of the gap, and add V.T @ X to `summed`."""
    values, starts, columns = rows
    codes, costs, V, R, factors = terms
    loss = gap = 0.0
    for i, own in enumerate(codes):
        first, last, worst, total = starts[i], starts[i + 1], 0.0, 0.0
        for k in range(R.shape[1]):
            worst = max(worst, R[i, own] - R[i, k])
            if V[i, k] < 0:
                alpha = -V[i, k] * factors[own, k]
                gap, total = gap - alpha * (R[i, own] - R[i, k]), total + alpha
                add_row(values, columns, first, last, -alpha, summed[k])
        if total:
            add_row(values, columns, first, last, total, summed[own])
        loss, gap = loss + costs[i] * worst, gap + costs[i] * worst
    return loss, gap
