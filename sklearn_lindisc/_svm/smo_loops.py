"""SMO's compiled loops, with second-order pair selection (Fan, Chen and Lin, 2005)."""

from typing import Any

import numpy as np

from .._utils.arrays import Array
from .._utils.jit import compiled
from .dual_loops import kkt_extremes, list_near
from .row_cache import NO_SOURCE, RowCache, empty_cache, fill_row

# A row's place in the working set is stored in the low bits of its score. An argmax
# is then a plain integer maximum, which vectorises.
MAX_WORKING_SET = 4096
_PLACE = MAX_WORKING_SET - 1
_BARRED = 1e18
# Shrinking drops rows whose residual is this far past every violator's; few return.
SHRINKING_MARGIN = 0.05
# It pays for a new cache once no more than this share of the rows is left.
_SHRUNK = 0.4
# Steps this much longer than the best anticipate those of other pairs, which saves a
# sixth of them. Any factor below 2 still raises the objective. The first steps are
# plain, since those reach a tiny problem's optimum to the last digit.
_OVER_RELAXATION, _PLAIN_STEPS = 1.4, 16
_BITS_OF_ONE = np.float32(1).view(np.int32)


@compiled()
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


@compiled(reorder=True)
def _update_and_select_first(
    r: Array,
    no_rise: Array,
    K: Array,
    a: int,
    b: int,
    step: np.float32,
    shift: np.float32,
) -> int:
    best = np.int32(-(2**31))
    for k in range(r.size):
        r[k] -= step * (K[a, k] - K[b, k]) + shift
        bits = _bits(r[k] - no_rise[k])
        # Flipping the magnitude of negative floats makes their bits sort as they do.
        key = np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))
        best = max(best, np.int32((key & ~_PLACE) | np.int32(k)))
    return int(best & _PLACE)


@compiled(reorder=True)
def _select_second(
    r: Array, no_fall: Array, K: Array, a: int, diagonal: Array, i: int
) -> tuple[int, np.int32]:
    """Return the row whose pairing with i gains most, and the widest gap's bits."""
    best, widest = np.int32(0), np.int32(0)
    top, own = r[i], diagonal[i]
    for k in range(r.size):
        gap = top - r[k] - no_fall[k]
        curvature = own + diagonal[k] - np.float32(2) * K[a, k]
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
    part = state.take(rows, 1)
    n_steps = take_steps(NO_SOURCE, RowCache.of_block(K), unit, part, tol, limit)
    # The steps' sum would differ from v by rounding, which a large kernel magnifies.
    change = part[1] - state[1, rows]
    state[1, rows] = part[1]
    return n_steps, change


@compiled()
def take_steps(
    source: Any, cache: Any, unit: float, state: Array, tol: float, limit: int
) -> int:
    """Do as `smo_steps` on all the rows of a cache, leaving rough residuals."""
    K, slots, diagonal = cache.table, cache.slots, cache.diagonal
    v, low, high = state[1], state[2], state[3]
    work = np.zeros((3, diagonal.size), np.float32)
    r, no_rise, no_fall = work[0], work[1], work[2]
    # Residuals fit in float32 when measured from a violator's, in units of `tol`.
    top, bottom, _ = kkt_extremes(state, 0, v.size)
    origin = top if top > -np.inf else bottom
    for k in range(r.size):
        no_rise[k] = no_fall[k] = _BARRED
    for k in range(v.size):
        r[k] = (state[0, k] - origin) / tol
        no_rise[k] = 0.0 if v[k] < high[k] else _BARRED
        no_fall[k] = 0.0 if v[k] > low[k] else _BARRED
    n_steps = a = b = 0
    step = shift = np.float32(0)
    if slots[0] < 0:  # the first update reads a row, though it adds none of it
        fill_row(source, cache, 0)
    while True:
        i = _update_and_select_first(r, no_rise, K, a, b, step, shift)
        if n_steps >= limit or no_rise[i] > 0 or i >= v.size:
            break
        if slots[i] < 0:
            fill_row(source, cache, i)
        a = slots[i]
        j, widest = _select_second(r, no_fall, K, a, diagonal, i)
        if widest <= _BITS_OF_ONE or j >= v.size:
            break
        if slots[j] < 0:
            fill_row(source, cache, j)
        b = slots[j]
        curvature = max(diagonal[i] + diagonal[j] - 2.0 * K[a, j], 1e-9)
        rise, fall = high[i] - v[i], v[j] - low[j]
        best = (r[i] - r[j]) * tol / (curvature * unit)
        wanted = best if n_steps < _PLAIN_STEPS else _OVER_RELAXATION * best
        move = min(wanted, min(rise, fall))
        # A multiplier left a rounding error short of its bound would count as free.
        reach = move + 1e-13 * (abs(v[i]) + abs(v[j]))
        v[i] = high[i] if reach >= rise else v[i] + move
        v[j] = low[j] if reach >= fall else v[j] - move
        no_rise[i], no_fall[i] = (0.0 if v[i] < high[i] else _BARRED), 0.0
        no_rise[j], no_fall[j] = 0.0, (0.0 if v[j] > low[j] else _BARRED)
        step, shift = np.float32(move * unit / tol), r[i]
        origin += shift * tol
        n_steps += 1
    for k in range(v.size):
        state[0, k] = origin + r[k] * tol
    return n_steps


@compiled()
def screen_problems(
    source: Any,
    members: Array,
    ends: Array,
    state: Array,
    tols: Array,
    space: Array,
    steps: Array,
    first: int,
) -> int:
    """Screen problems from `first` on, for about 30 ms. Return the next to screen."""
    work = 0
    for k in range(first, tols.size):
        rows = np.arange(ends[k], ends[k + 1])
        part, own = _select(state, members, rows)
        steps[k] = _screen_problem(source, own, part, tols[k], space)
        for i, row in enumerate(rows):
            state[0, row], state[1, row] = part[0, i], part[1, i]
        work += abs(steps[k]) * (rows.size + 400)
        if work > 10**8:
            return k + 1
    return tols.size


def cache_entries(n_rows: int) -> int:
    """Return the space that `screen_problems` needs for its largest problem."""
    # Sixteen spare rows also hold what `fill_row` writes past the last one.
    return int((1 + _SHRUNK**2) * (n_rows + 16) ** 2)


@compiled()
def _select(state: Array, members: Array, rows: Array) -> tuple[Array, Array]:
    part, chosen = np.empty((4, rows.size)), np.empty(rows.size, np.intp)
    for k, row in enumerate(rows):
        chosen[k] = members[row]
        for line in range(4):
            part[line, k] = state[line, row]
    return part, chosen


@compiled(reorder=True)
def _screen_problem(
    source: Any, members: Array, state: Array, tol: float, space: Array
) -> int:
    """Take steps over all rows, or over those near the margin while they are few."""
    n = members.size
    cache, limit = empty_cache(source, members, space), 40 * (n + 100)
    near, n_steps = np.empty(n, np.intp), 0
    while n_steps < limit:
        # Looking for rows to drop costs about as much as twenty steps.
        quota = 128 + n_steps // 4
        taken = take_steps(source, cache, 1.0, state, tol, quota)
        n_steps += taken
        if taken < quota:
            return n_steps
        rows = near[: list_near(state, 0, n, SHRINKING_MARGIN, near)]
        if rows.size > _SHRUNK * n or n - rows.size < 100:
            continue
        part, chosen = _select(state, members, rows)
        rest = space[cache.slots[-1] * cache.diagonal.size :]
        inner = empty_cache(source, chosen, rest)
        n_steps += take_steps(source, inner, 1.0, part, tol / 2, limit)
        for k, i in enumerate(rows):
            change, state[1, i] = part[1, k] - state[1, i], part[1, k]
            if change != 0.0:
                if cache.slots[i] < 0:
                    fill_row(source, cache, i)
                slot = cache.slots[i]
                for j in range(n):
                    state[0, j] -= change * cache.table[slot, j]
    return -n_steps
