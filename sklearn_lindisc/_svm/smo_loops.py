"""SMO's compiled loops, with second-order pair selection (Fan, Chen and Lin, 2005)."""

from typing import Any

import numpy as np

from .._utils.arrays import Array
from .._utils.jit import compiled
from .._utils.parts import free_line, new_board, run_in_parts, take_line
from .._utils.threads import raise_if_cancelled
from .dual_loops import kkt_extremes, list_near
from .row_cache import NO_SOURCE, RowCache, empty_cache, fill_row

# A row's place in the working set is stored in the low bits of its score. An argmax
# is then a plain integer maximum of such *keys*, which vectorises.
MAX_WORKING_SET = 4096
_PLACE = MAX_WORKING_SET - 1
_UNSCREENED = 2**62
# Shrinking drops rows whose residual is this far past every violator's; few return.
SHRINKING_MARGIN = 0.05
# It pays for a new cache once no more than this share of the rows is left.
_SHRUNK = 0.4
# Steps this much longer than the best anticipate those of other pairs, which saves a
# sixth of them. Any factor below 2 still raises the objective. The first steps are
# plain, since those reach a tiny problem's optimum to the last digit.
_OVER_RELAXATION, _PLAIN_STEPS = 1.4, 16
_BITS_OF_ONE = np.float32(1).view(np.int32)


@compiled(inline=True)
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


@compiled(inline=True)
def _tag(k: int, allowed: bool) -> np.int32:
    """Return the mask that turns row k's score into its key, or into zero."""
    return np.int32(~_PLACE | k if allowed else 0)


@compiled(reorder=True, inline=True)
def _update_and_select_first(
    r: Array,
    rising: Array,
    K: Array,
    a: int,
    b: int,
    step: np.float32,
    shift: np.float32,
) -> int:
    """Return the key of the largest residual that could rise, if that is positive."""
    best = np.int32(0)
    for k in range(r.size):
        r[k] -= step * (K[a, k] - K[b, k]) + shift
        best = max(best, np.int32((_bits(r[k]) | _PLACE) & rising[k]))
    return int(best)


@compiled(reorder=True, inline=True)
def _select_second(
    r: Array, falling: Array, K: Array, a: int, diagonal: Array, i: int
) -> int:
    """Return the key of the row whose pairing with i gains most, if any gains."""
    best, top, own = np.int32(0), r[i], diagonal[i]
    for k in range(r.size):
        gap = top - r[k]
        curvature = own + diagonal[k] - np.float32(2) * K[a, k]
        curvature = curvature if curvature > np.float32(1e-9) else np.float32(1e-9)
        gain = gap * abs(gap) / curvature
        best = max(best, np.int32((_bits(gain) | _PLACE) & falling[k]))
    return int(best)


@compiled(inline=True)
def _is_within_one(r: Array, falling: Array, top: np.float32) -> bool:
    widest = np.int32(0)
    for k in range(r.size):
        widest = max(widest, np.int32(_bits(top - r[k]) & (falling[k] >> 31)))
    return bool(widest <= _BITS_OF_ONE)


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
    r = np.zeros(diagonal.size, np.float32)
    rising, falling = np.zeros(r.size, np.int32), np.zeros(r.size, np.int32)
    # Residuals fit in float32 when measured from near a violator's, in units of `tol`.
    top, bottom, _ = kkt_extremes(state, 0, v.size)
    origin = top if top > -np.inf else bottom
    for k in range(v.size):
        r[k] = (state[0, k] - origin) / tol
        rising[k], falling[k] = _tag(k, v[k] < high[k]), _tag(k, v[k] > low[k])
    n_steps = a = b = 0
    step, shift = np.float32(0), np.float32(-1)
    if slots[0] < 0:  # the first update reads a row, though it adds none of it
        fill_row(source, cache, 0)
    while True:
        key = _update_and_select_first(r, rising, K, a, b, step, shift)
        i = key & _PLACE
        origin += float(shift) * tol
        if n_steps >= limit or key <= _PLACE:
            break
        if slots[i] < 0:
            fill_row(source, cache, i)
        a = slots[i]
        key = _select_second(r, falling, K, a, diagonal, i)
        j = key & _PLACE
        # The widest gap takes a pass to find, and is at least this one.
        if key <= _PLACE or (r[i] - r[j] <= 1 and _is_within_one(r, falling, r[i])):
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
        rising[i], falling[i] = _tag(i, v[i] < high[i]), _tag(i, True)
        rising[j], falling[j] = _tag(j, True), _tag(j, v[j] > low[j])
        step = np.float32(move * unit / tol)
        # Row j can now rise. With the origin below it, the largest such is positive.
        drop = step * (K[a, j] - K[b, j])
        shift = np.float32(r[j] - drop - 1 - 1e-6 * (abs(r[j]) + abs(drop)))
        n_steps += 1
    for k in range(v.size):
        state[0, k] = origin + r[k] * tol
    return n_steps


def screen_problems(
    board: Array, source: Any, members: Array, ends: Array, state: Array, tols: Array
) -> Array:
    """Screen each problem of a batch. Return its steps, negated if it stalled."""
    steps = np.full(tols.size, _UNSCREENED)
    # Sixteen spare rows also hold what `fill_row` writes past the last one.
    entries = int((1 + _SHRUNK**2) * ((ends[1:] - ends[:-1]).max() + 16) ** 2)
    # NumPy asks for large pages, which take a fraction of the time to touch first.
    spaces = np.empty((max(min(len(board), tols.size), 1), entries), np.float32)
    problems, users = (source, members, ends, state, tols), new_board(len(spaces))
    while steps.max() == _UNSCREENED:
        raise_if_cancelled()
        run_in_parts(board, tols.size, _screen_some, *problems, spaces, users, steps)
    return steps


@compiled()
def _screen_some(
    first: int,
    last: int,
    source: Any,
    members: Array,
    ends: Array,
    state: Array,
    tols: Array,
    spaces: Array,
    users: Array,
    steps: Array,
) -> None:
    work, mine = 0, take_line(users)
    space = spaces[max(mine, 0)]
    for k in range(first, last):
        # After some 30 ms, Python gets the chance to see Ctrl-C.
        if steps[k] != _UNSCREENED or work > 10**8:
            continue
        rows = np.arange(ends[k], ends[k + 1])
        part, own = _select(state, members, rows)
        steps[k] = _screen_problem(source, own, part, tols[k], space)
        for i, row in enumerate(rows):
            state[0, row], state[1, row] = part[0, i], part[1, i]
        work += abs(steps[k]) * (rows.size + 400)
    free_line(users, mine)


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
