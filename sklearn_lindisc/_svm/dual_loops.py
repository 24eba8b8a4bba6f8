"""Single passes over the rows of the SVM dual, whose symbols `dual` defines.

Each replaces a dozen NumPy calls, which would be most of a small problem's time.
"""

import numpy as np

from .._utils.arrays import EPS, Array
from .._utils.jit import compiled

# A row is in doubt if it is within this many of screening's tolerance from the margin.
DOUBT = 30
_MAGNITUDE = 2**63 - 1


@compiled()
def kkt_extremes(state: Array, start: int, stop: int) -> tuple[float, float, int]:
    """Summarise some rows of `state`, which stacks r, v, low and high.

    Return the largest residual whose multiplier could rise, the least whose
    multiplier could fall, and the number that could do both.
    """
    r, v = state[0, start:stop], state[1, start:stop]
    low, high = state[2, start:stop], state[3, start:stop]
    top, bottom, n_free = _sortable(-np.inf), _sortable(np.inf), 0
    for i in range(r.size):
        own, rises, falls = r[i], v[i] < high[i], v[i] > low[i]
        top = max(top, _sortable(own if rises else -np.inf))
        bottom = min(bottom, _sortable(own if falls else np.inf))
        n_free += rises & falls
    return _unsorted(top), _unsorted(bottom), n_free


def violation_of(state: Array) -> float:
    """Return the violation of a single problem."""
    top, bottom, _ = kkt_extremes(state, 0, state.shape[1])
    return top - bottom


@compiled()
def _sortable(x: float) -> np.int64:
    """Return an integer that sorts as x does. Only maxima of integers vectorise."""
    bits = np.float64(x).view(np.int64)
    return bits ^ ((bits >> 63) & _MAGNITUDE)


@compiled()
def _unsorted(key: np.int64) -> float:
    return np.int64(key ^ ((key >> 63) & _MAGNITUDE)).view(np.float64)


@compiled()
def list_near(state: Array, start: int, stop: int, margin: float, rows: Array) -> int:
    """List and count the rows that are free, or within `margin` of leaving a bound."""
    r, v, low, high = state[0], state[1], state[2], state[3]
    top, bottom, _ = kkt_extremes(state, start, stop)
    above, below, count = min(top, bottom) - margin, max(top, bottom) + margin, 0
    for i in range(start, stop):
        rises, falls = v[i] < high[i], v[i] > low[i]
        rows[count] = i
        count += (rises & (falls | (r[i] >= above))) | (falls & (r[i] <= below))
    return count


@compiled()
def list_in_doubt(
    state: Array, ends: Array, margins: Array, rows: Array, sizes: Array
) -> int:
    """Do as `list_near` for each problem that has a margin, counting in `sizes` too."""
    count = 0
    for k, margin in enumerate(margins):
        sizes[k] = (
            list_near(state, ends[k], ends[k + 1], margin, rows[count:])
            if margin
            else 0
        )
        count += sizes[k]
    return count


@compiled()
def set_bounds(
    state: Array, signs: Array, upper: Array, ends: Array, ceiling: float
) -> float:
    """Write the bounds, and scale each problem's v to its best multiple inside them.

    Return the last problem's factor.
    """
    r, v, low, high = state[0], state[1], state[2], state[3]
    for k in range(ends.size - 1):
        alpha_sum, norm, room = 0.0, 0.0, np.inf
        for i in range(ends[k], ends[k + 1]):
            width = min(upper[i], ceiling)
            low[i], high[i] = (0.0, width) if signs[i] > 0 else (-width, 0.0)
            if v[i] != 0.0:
                alpha_sum += abs(v[i])
                norm += v[i] * (signs[i] - r[i])
                room = min(room, width / abs(v[i]))
        factor = min(room, alpha_sum / norm if norm > 0 else 1.0)
        for i in range(ends[k], ends[k + 1]):
            v[i] *= factor
            if abs(v[i]) > (high[i] - low[i]) * (1 - 8 * EPS):
                v[i] = high[i] + low[i]
            r[i] = signs[i] - factor * (signs[i] - r[i])
    return factor


@compiled()
def lighter_classes(signs: Array, upper: Array, ends: Array, out: Array) -> None:
    """Give for each problem the lesser of its two classes' sums of `upper`."""
    for k in range(out.size):
        positive = negative = 0.0
        for i in range(ends[k], ends[k + 1]):
            positive += upper[i] if signs[i] > 0 else 0.0
            negative += upper[i] if signs[i] < 0 else 0.0
        out[k] = min(positive, negative)


@compiled()
def restore_sum(v: Array, low: Array, high: Array) -> None:
    """Make v sum to zero, by scaling down the side that is too heavy.

    Its free multipliers change if they suffice, and else all of them.
    """
    excess = size = 0.0
    for i in range(v.size):
        excess, size = excess + v[i], size + abs(v[i])
    if abs(excess) <= EPS * size:
        return
    heavy = free = 0.0
    for i in range(v.size):
        heavy += v[i] if v[i] * excess > 0 else 0.0
        free += (
            v[i] if (v[i] * excess > 0) & (low[i] < v[i]) & (v[i] < high[i]) else 0.0
        )
    every = abs(free) < 2 * abs(excess)
    factor = max(1 - excess / (heavy if every else free), 0.0)
    for i in range(v.size):
        adjusted = (v[i] * excess > 0) & (every | (low[i] < v[i]) & (v[i] < high[i]))
        v[i] *= factor if adjusted else 1.0
