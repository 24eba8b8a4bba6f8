"""Single passes over the rows of the SVM dual, whose symbols `dual_point` defines.

Each replaces a dozen NumPy calls, which would be most of a small problem's time.
"""

import numpy as np

from .._utils.arrays import EPS, Array
from .._utils.jit import compiled


@compiled()
def kkt_extremes(state: Array) -> tuple[float, float, int]:
    """Summarise `state`, which stacks r, v, low and high.

    Return the largest residual whose multiplier could rise, the least whose
    multiplier could fall, and the number that could do both.
    """
    r, v, low, high = state[0], state[1], state[2], state[3]
    top, bottom, n_free = -np.inf, np.inf, 0
    for i in range(r.size):
        rises, falls = v[i] < high[i], v[i] > low[i]
        top = max(top, r[i] if rises else -np.inf)
        bottom = min(bottom, r[i] if falls else np.inf)
        n_free += rises & falls
    return top, bottom, n_free


@compiled()
def list_near(state: Array, top: float, bottom: float, rows: Array) -> int:
    """List the rows that could rise above `bottom` or fall below `top`; count them."""
    r, v, low, high = state[0], state[1], state[2], state[3]
    count = 0
    for i in range(r.size):
        rises, falls = v[i] < high[i], v[i] > low[i]
        rows[count] = i
        count += (rises & (falls | (r[i] >= bottom))) | (falls & (r[i] <= top))
    return count


@compiled()
def update_active_set(
    r: Array,
    v: Array,
    low: Array,
    high: Array,
    intercept: float,
    tol: float,
    is_free: Array,
    step: Array,
) -> tuple[int, int]:
    """Clip the multipliers that left their box, and free those that violate KKT.

    v moves by `step`. Return how many were clipped, and how many freed.
    """
    largest = 0.0
    for i in range(v.size):
        largest = max(largest, abs(v[i]))
    n_clipped = n_freed = 0
    for i in range(v.size):
        # Closer to a bound than this is rounding error, and counts as on it.
        rounding = 1e-13 * min(high[i] - low[i], largest)
        excess, step[i] = r[i] - intercept, 0.0
        if is_free[i] and not low[i] + rounding < v[i] < high[i] - rounding:
            bound = low[i] if v[i] <= low[i] + rounding else high[i]
            step[i], v[i], is_free[i] = bound - v[i], bound, False
            n_clipped += 1
        elif abs(excess) > tol / 2 and v[i] != (high[i] if excess > 0 else low[i]):
            is_free[i] = True
            n_freed += 1
    return n_clipped, n_freed


@compiled()
def set_bounds(
    state: Array,
    signs: Array,
    upper: Array,
    ceiling: float,
    exact_r: Array,
    pending: Array,
) -> float:
    """Write the bounds, and scale v to its best multiple inside them. Return that."""
    r, v, low, high = state[0], state[1], state[2], state[3]
    alpha_sum, norm, room = 0.0, 0.0, np.inf
    for i in range(v.size):
        width = min(upper[i], ceiling)
        low[i], high[i] = (0.0, width) if signs[i] > 0 else (-width, 0.0)
        if v[i] != 0.0:
            alpha_sum += abs(v[i])
            norm += v[i] * (signs[i] - r[i])
            room = min(room, width / abs(v[i]))
    factor = min(room, alpha_sum / norm if norm > 0 else 1.0)
    for i in range(v.size):
        v[i] *= factor
        if abs(v[i]) > (high[i] - low[i]) * (1 - 8 * EPS):
            v[i] = high[i] + low[i]
        r[i] = signs[i] - factor * (signs[i] - r[i])
        exact_r[i] = signs[i] - factor * (signs[i] - exact_r[i])
        pending[i] *= factor
    return factor


@compiled()
def primal_terms(
    state: Array, signs: Array, intercept: float
) -> tuple[float, float, float, float]:
    """Return sum(alpha), v @ K @ v, a stretch, and the hinge loss once stretched.

    Rounding can leave a free row just inside the margin, at a cost of C, which may be
    infinite. Multiplying the scores by the stretch, just above 1, moves it out.
    """
    r, v, low, high = state[0], state[1], state[2], state[3]
    alpha_sum = norm = worst = loss = 0.0
    for i in range(v.size):
        alpha_sum += abs(v[i])
        norm += v[i] * (signs[i] - r[i])
        if abs(v[i]) < high[i] - low[i]:
            worst = max(worst, signs[i] * (r[i] - intercept))
    stretch = 1 / (1 - worst - 4 * EPS) if worst < 1e-6 else 1.0
    for i in range(v.size):
        shortfall = 1 - stretch * (1 - signs[i] * (r[i] - intercept))
        if shortfall > 0:
            loss += (high[i] - low[i]) * shortfall
    return alpha_sum, norm, stretch, loss
