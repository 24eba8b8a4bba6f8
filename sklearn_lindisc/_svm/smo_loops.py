"""SMO's compiled loops, with second-order pair selection (Fan, Chen and Lin, 2005)."""

from typing import Any

import numpy as np

from .._utils.arrays import Array
from .._utils.jit import compiled, helper

# A row's place in the working set is stored in the low bits of its score. An argmax
# is then a plain integer maximum, which vectorises.
MAX_WORKING_SET = 2048
_PLACE = MAX_WORKING_SET - 1
_BARRED = 1e18
_BITS_OF_ONE = np.float32(1).view(np.int32)


@helper()
def _bits(x: float | np.floating) -> np.int32:
    return np.float32(x).view(np.int32)


@compiled()
def select_working_set(
    state: Array, top: float, bottom: float, previous: Array, chosen: Array
) -> int:
    """Fill `chosen` with a working set, and return its size.

    Up to half is the free rows of the `previous` set, which stops zigzagging. The rest
    are the worst violators on each side, found by counting them into logarithmic bins.
    """
    r, v, low, high = state[0], state[1], state[2], state[3]
    bins = np.empty(r.size, np.int32)
    counts = np.zeros(4097, np.int32)
    for i in range(r.size):
        up = top - r[i] if v[i] < high[i] else np.inf
        down = r[i] - bottom if v[i] > low[i] else np.inf
        bins[i] = (_bits(min(up, down)) >> 20) + (2048 if down < up else 0)
    n_kept = 0
    for i in previous:
        if low[i] < v[i] < high[i] and n_kept < chosen.size // 2:
            previous[n_kept] = i
            n_kept += 1
            bins[i] = 4096
    for i in range(r.size):
        counts[bins[i]] += 1
    # The share of each bin to take, as a fraction of 2**30.
    shares = np.zeros(4097, np.int32)
    for first in range(0, 4096, 2048):
        room = (chosen.size - n_kept) // 2
        for b in range(first, first + 2048):
            if counts[b]:
                taken = min(counts[b], room)
                shares[b] = taken * 2**30 // counts[b]
                counts[b] = 0
                room -= taken
    size = 0
    for i in range(r.size):
        b = bins[i]
        if shares[b]:
            # Ties are taken at even intervals, because neighbours are alike.
            counts[b] -= shares[b]
            if counts[b] < 0:
                counts[b] += 2**30
                chosen[size] = i
                size += 1
    for k in range(n_kept):
        chosen[size + k] = previous[k]
    return size + n_kept


@helper(reorder=True)
def _update_and_select_first(
    r: Array, no_rise: Array, Ki: Array, Kj: Array, step: np.float32, shift: np.float32
) -> int:
    best = np.int32(-(2**31))
    for k in range(r.size):
        r[k] -= step * (Ki[k] - Kj[k]) + shift
        bits = _bits(r[k] - no_rise[k])
        # Flipping the magnitude of negative floats makes their bits sort as they do.
        key = np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))
        best = max(best, np.int32((key & ~_PLACE) | np.int32(k)))
    return int(best & _PLACE)


@helper(reorder=True)
def _select_second(
    r: Array, no_fall: Array, Ki: Array, diagonal: Array, i: int
) -> tuple[int, np.int32]:
    """Return the row whose pairing with i gains most, and the widest gap's bits."""
    best, widest = np.int32(0), np.int32(0)
    top, own = r[i], diagonal[i]
    for k in range(r.size):
        gap = top - r[k] - no_fall[k]
        curvature = own + diagonal[k] - np.float32(2) * Ki[k]
        curvature = curvature if curvature > np.float32(1e-9) else np.float32(1e-9)
        gain = gap * gap / curvature if gap > np.float32(0) else np.float32(0)
        best = max(best, np.int32((_bits(gain) & ~_PLACE) | np.int32(k)))
        widest = max(widest, _bits(gap))
    return int(best & _PLACE), widest


def smo_steps(
    K: Array, unit: float, state: Array, rows: Array, tol: float, limit: int
) -> tuple[int, Array]:
    """Optimise `rows` two at a time until no gap exceeds `tol`, or for `limit` steps.

    Their kernel block is `unit * K`, in float32. Return the steps taken, and the change
    of the multipliers in `state`. Its residuals are left stale.
    """
    change, work = np.empty(rows.size), np.empty((4, rows.size), np.float32)
    return _take_steps(K, unit, state, rows, (tol, limit), change, work), change


@compiled()
def _take_steps(
    K: Array, unit: float, state: Array, rows: Array, stop: Any, change: Any, work: Any
) -> int:
    tol, limit = stop
    v, low, high = state[1], state[2], state[3]
    r, no_rise, no_fall, diagonal = work[0], work[1], work[2], work[3]
    # Residuals fit in float32 when measured from a violator's, in units of `tol`.
    origin = state[0, rows[0]]
    for k in range(rows.size):
        row = rows[k]
        r[k] = (state[0, row] - origin) / tol
        no_rise[k] = 0.0 if v[row] < high[row] else _BARRED
        no_fall[k] = 0.0 if v[row] > low[row] else _BARRED
        diagonal[k] = K[k, k]
        change[k] = -v[row]
    i = j = n_steps = 0
    step = shift = np.float32(0)
    while n_steps < limit:
        i = _update_and_select_first(r, no_rise, K[i], K[j], step, shift)
        j, widest = _select_second(r, no_fall, K[i], diagonal, i)
        if widest <= _BITS_OF_ONE or no_rise[i] > 0:
            break
        a, b = rows[i], rows[j]
        curvature = max(diagonal[i] + diagonal[j] - 2.0 * K[i, j], 1e-9)
        rise, fall = high[a] - v[a], v[b] - low[b]
        move = min((r[i] - r[j]) * tol / (curvature * unit), min(rise, fall))
        # A multiplier left a rounding error short of its bound would count as free.
        reach = move + 1e-13 * (abs(v[a]) + abs(v[b]))
        v[a] = high[a] if reach >= rise else v[a] + move
        v[b] = low[b] if reach >= fall else v[b] - move
        no_rise[i], no_fall[i] = (0.0 if v[a] < high[a] else _BARRED), 0.0
        no_rise[j], no_fall[j] = 0.0, (0.0 if v[b] > low[b] else _BARRED)
        step, shift = np.float32(move * unit / tol), r[i]
        n_steps += 1
    # The steps' sum would differ from v by rounding, which a large kernel magnifies.
    for k in range(rows.size):
        change[k] += v[rows[k]]
    return n_steps
