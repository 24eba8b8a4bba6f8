"""Coordinate descent for sixteen problems at once, which share their sparse rows.

Most of a step's time goes in fetching a row and its weights. Here a feature's weights
in all the problems fill one cache line, in float32, so one visit to a row takes a step
in each. The steps are those of `coordinate_descent` for the squared hinge. That module
goes on from the result, unless its gap in float64 is small enough already.
"""

from typing import Any, NamedTuple

import numpy as np

from .._svm.coordinate_descent import OVERSHOOT, PENALTY, count_visits
from .._utils.alignment import aligned_zeros
from .._utils.arrays import Array
from .._utils.jit import compiled
from .._utils.row_loops import prefetch_row, shuffle
from .._utils.simd import LINE, any_nonzero, load_line, prefetch, store, where_above
from .._utils.threads import raise_if_cancelled
from .problem import Design

# Once the gap takes more passes than this to halve, a few rows are holding it up, and
# each problem is better off going over those alone.
_PATIENCE = 8


class HeadStart(NamedTuple):
    """Where descent has brought a problem. `coef` is X.T @ v but for rounding."""

    v: Array
    coef: Array
    scores: Array  # X @ coef, in float64
    intercept: float
    n_passes: int


@np.errstate(all="ignore")
def descend_side_by_side(
    design: Design,
    signs: Array,
    costs: Array,
    has_intercept: bool,
    tol: float,
    max_passes: int,
) -> list[HeadStart] | None:
    """Aim at a relative gap of `tol`, in a problem for each row of `signs`.

    Return None if float32 cannot hold the numbers.
    """
    (n, d), count = design.X.shape, len(signs)
    penalty = has_intercept * PENALTY * float(design.lengths.mean())
    ridge = 1 / (2 * costs)
    rates = OVERSHOOT / (design.lengths + ridge + penalty)
    # A row adds about its cost times its squared violation to the gap.
    facts = np.column_stack([ridge, rates, costs / rates**2]).astype(np.float32)
    rows = design.flat[0].astype(np.float32), *design.flat[1:]
    table, weights, sums = (
        aligned_zeros(size * LINE, facts)[: size * LINE].reshape(size, LINE)
        for size in (2 * n, d, 4)
    )
    table[::2, :count] = signs.T
    total, intercept, gap, alpha_sum = sums[:, :count]
    intercept[:] = has_intercept * (signs @ costs) / costs.sum()
    order, gaps = np.arange(n).repeat(count_visits(costs)), [np.inf] * _PATIENCE
    for n_passes in range(1, max_passes + 1):
        raise_if_cancelled()
        shuffle(order, n_passes)
        _sweep(rows, facts, order, table, weights, sums, np.float32(penalty))
        intercept += penalty * total
        # At the optimum, the objective is half the sum of the multipliers.
        gaps.append(float((2 * gap / alpha_sum).max()))
        if not tol < gaps[-1] < gaps[-1 - _PATIENCE] / 2:
            break
    coef = weights[:, :count].astype(np.float64)
    if not np.isfinite(gaps[-1] + coef.sum() + sums.sum()):
        return None
    parts = table[1::2, :count].T, coef.T, (design.X @ coef).T, intercept.tolist()
    return [HeadStart(*each, n_passes) for each in zip(*parts, strict=True)]


@compiled()
def _sweep(
    rows: Any,
    facts: Array,
    order: Array,
    table: Array,
    weights: Array,
    sums: Array,
    penalty: np.float32,
) -> None:
    """Step on each row in turn. `table` has a line of signs and one of v for each."""
    values, starts, columns = rows
    total, intercept = load_line(sums, 0), load_line(sums, LINE)
    gap = alpha_sum = zero = total * 0.0
    for place, i in enumerate(order):
        ahead = order[min(place + 8, order.size - 1)]
        prefetch(starts, ahead)
        prefetch(facts, 3 * ahead)
        prefetch(table, 2 * ahead * LINE)
        prefetch(table, (2 * ahead + 1) * LINE)
        prefetch_row(values, columns, starts[order[min(place + 4, order.size - 1)]])
        signs, v = load_line(table, 2 * i * LINE), load_line(table, (2 * i + 1) * LINE)
        # Two sums take turns, so that neither waits for its last term.
        score = other = zero
        for p in range(starts[i], starts[i + 1]):
            line = load_line(weights, LINE * np.intp(columns[p]))
            score, other = other, score + values[p] * line
        excess = signs - score - other - intercept - penalty * total - facts[i, 0] * v
        alpha = signs * (v + facts[i, 1] * excess)
        alpha = where_above(alpha, 0.0, alpha)
        step, alpha_sum = signs * alpha - v, alpha_sum + alpha
        if any_nonzero(step):
            store(table, (2 * i + 1) * LINE, signs * alpha)
            total, gap = total + step, gap + facts[i, 2] * step * step
            for p in range(starts[i], starts[i + 1]):
                at = LINE * np.intp(columns[p])
                store(weights, at, load_line(weights, at) + values[p] * step)
    store(sums, 0, total)
    store(sums, 2 * LINE, gap)
    store(sums, 3 * LINE, alpha_sum)
