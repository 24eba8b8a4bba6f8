"""Passes over the rows of cvxopt's programme: into it, in its iterations, and back.

Arrays with two lines have one for the lower and one for the upper bounds. A bound's
*dual* is its Lagrange multiplier; `dual` defines the other symbols.
"""

import numpy as np

from .._utils.arrays import EPS, Array
from .._utils.jit import compiled
from .dual_loops import kkt_extremes

# cvxopt needs finite bounds. One further away than this many of the largest multiplier
# is brought in, which costs at worst another round.
_REACH = 1e6


@compiled()
def scale_programme(
    state: Array,
    sizes: Array,
    score_sizes: Array,
    unit: Array,
    ratio: Array,
    linear: Array,
    bounds: Array,
) -> float:
    """Fill in the last four arguments, and return the largest scaled violation."""
    violation, start = 0.0, 0
    for k in range(sizes.size):
        stop, largest, width = start + sizes[k], 0.0, 0.0
        top, bottom, _ = kkt_extremes(state, start, stop)
        violation = max(violation, (top - bottom) / score_sizes[k])
        for i in range(start, stop):
            largest = max(largest, abs(state[1, i]))
            width += (state[3, i] - state[2, i]) / sizes[k]
        own = largest if largest > 0 else width
        for i in range(start, stop):
            unit[i], ratio[i] = own, own / score_sizes[k]
            # A constant added to r changes only the multiplier of the sum.
            linear[i] = ((top + bottom) / 2 - state[0, i]) / score_sizes[k]
            bounds[0, i] = min((state[1, i] - state[2, i]) / own, _REACH)
            bounds[1, i] = min((state[3, i] - state[1, i]) / own, _REACH)
        start = stop
    return violation


@compiled()
def centre_start(
    linear: Array, mu: float, room: float, slacks: Array, duals: Array
) -> None:
    """Raise the slacks below `room`, and choose duals so that each product is mu.

    A row on a bound gets the dual that its residual calls for.
    """
    for i in range(linear.size):
        for side in range(2):
            if slacks[side, i] < room:
                pressure = -linear[i] if side else linear[i]
                slacks[side, i] = mu / max(pressure, mu / room)
            duals[side, i] = mu / slacks[side, i]


@compiled()
def move_to_bounds(
    state: Array,
    sizes: Array,
    stiffness: Array,
    slacks: Array,
    duals: Array,
    tol: float,
    v: Array,
    change: Array,
) -> None:
    """Add the change to v, and finish the way to each bound that holds.

    Interior points approach the bounds without reaching them. A bound holds if giving
    up its slack would move the row's residual less than giving up its multiplier.
    """
    old, low, high = state[1], state[2], state[3]
    start = 0
    for size in sizes:
        roomiest, most, excess, total = start, -1.0, 0.0, 0.0
        for i in range(start, start + size):
            side = int(duals[1, i] > duals[0, i])
            bound, slack = high[i] if side else low[i], slacks[side, i]
            v[i] = min(max(old[i] + change[i], low[i]), high[i])
            holds = slack * stiffness[i] < max(duals[side, i], tol / 100)
            if (holds and abs(bound) < np.inf) or v[i] != old[i] + change[i]:
                v[i] = bound if holds else v[i]
                change[i] = v[i] - old[i]
            excess += change[i]
            total += abs(change[i]) + abs(v[i])
            room = min(slack, 1.0) / (1 + stiffness[i])
            roomiest, most = (i, room) if room > most else (roomiest, most)
        # The row furthest from its bounds keeps the sum at zero.
        i = roomiest
        rounding = 8 * EPS * total
        free = low[i] < v[i] < high[i]
        if low[i] < v[i] - excess < high[i] and (free or abs(excess) > rounding):
            v[i] -= excess
            change[i] -= excess
        start += size


@compiled()
def times_bounds(
    x: Array, y: Array, alpha: float, beta: float, transposed: bool
) -> None:
    """Be the matrix of the bounds, -I above I, for `qp._operator`."""
    n = min(x.size, y.size)
    for i in range(n):
        if transposed:
            y[i] = beta * y[i] + alpha * (x[n + i] - x[i])
        else:
            y[i], y[n + i] = beta * y[i] - alpha * x[i], beta * y[n + i] + alpha * x[i]


@compiled()
def times_sums(
    sizes: Array, x: Array, y: Array, alpha: float, beta: float, transposed: bool
) -> None:
    """Be the matrix that sums each block's rows, for `qp._operator`."""
    start = 0
    for k, size in enumerate(sizes):
        total = 0.0
        for i in range(start, start + size):
            if transposed:
                y[i] = beta * y[i] + alpha * x[k]
            else:
                total += x[i]
        if not transposed:
            y[k] = beta * y[k] + alpha * total
        start += size


@compiled()
def barrier_diagonal(scaling: Array, damping: float, ratio: Array) -> Array:
    """Return what the bounds add to K, given the root of each dual over its slack."""
    extra = np.empty(ratio.size)
    for i in range(ratio.size):
        extra[i] = (scaling[0, i] ** 2 + scaling[1, i] ** 2 + damping) / ratio[i]
    return extra


@compiled()
def eliminate_bounds(scaling: Array, z: Array, x: Array) -> None:
    """Fold the bounds' part z of the KKT system's right-hand side into the rows', x."""
    for i in range(x.size):
        x[i] += scaling[1, i] ** 2 * z[x.size + i] - scaling[0, i] ** 2 * z[i]


@compiled()
def recover_bounds(
    scaling: Array, solved: Array, ratio: Array, x: Array, z: Array
) -> None:
    """Write the KKT system's solution over x and z, given that of K's system."""
    for i in range(x.size):
        x[i] = solved[i] / ratio[i]
        z[i] = -scaling[0, i] * (x[i] + z[i])
        z[x.size + i] = scaling[1, i] * (x[i] - z[x.size + i])
