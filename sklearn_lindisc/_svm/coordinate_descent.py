"""Screening wide sparse rows by dual coordinate descent (Hsieh et al., 2008).

A step costs only the entries of its row. The constraint sum(v) = 0 becomes a penalty
whose multiplier, the intercept, is corrected after each pass. Nearly orthogonal rows,
such as text, converge in tens of passes. `dual` defines the symbols.
"""

import numpy as np

from .._utils.arrays import Array, Rows, squared_norms
from .._utils.jit import compiled
from .._utils.threads import raise_if_cancelled
from .verification import Stop

# Passes allowed for the error to fall tenfold, before Newton's method is better.
_PATIENCE = 40


def screen_by_coordinates(
    X: Rows,
    signs: Array,
    state: Array,
    intercept: float,
    tol: float,
    max_passes: int,
    stop: Stop,
) -> tuple[int, bool]:
    """Improve `state` (r, v, low, high) in place until the margins are within `tol`.

    Return the number of passes, and whether they sufficed. r is left rough.
    """
    r, v, low, high = state
    w, lengths = X.T @ v, squared_norms(X)
    # A larger penalty would shorten each step, and a smaller one slow the intercept.
    penalty = 0.01 * float(lengths.mean()) or 1.0
    rows = X.data, X.indptr.astype(np.uint64), X.indices.astype(np.uint32)
    rng, active = np.random.default_rng(0), np.arange(v.size)
    n_passes, error, milestone, deadline = 0, np.inf, np.inf, _PATIENCE
    while n_passes < min(max_passes, deadline) and not (n_passes and stop(error)):
        raise_if_cancelled()
        n_passes += 1
        rng.shuffle(active)
        error = _one_pass(*rows, lengths, signs, state, active, w, intercept, penalty)
        correction = penalty * float(v.sum())
        intercept += correction
        error = max(error, 100 * abs(correction))
        if error < milestone / 10:
            milestone, deadline = error, n_passes + _PATIENCE
        if error <= tol / 2 and active.size == v.size:
            break
        if error <= tol / 2:
            active = np.arange(v.size)
        elif n_passes % 2:
            # Shrinking: skip rows held firmly on a bound, until the others converge.
            excess = r[active] - intercept
            at_bound = v[active] == np.where(excess > 0, high[active], low[active])
            active = active[~at_bound | (np.abs(excess) < max(error, 0.01))]
    return n_passes, error <= tol / 2


@compiled(reorder=True)
def _one_pass(
    values: Array,
    starts: Array,
    columns: Array,
    lengths: Array,
    signs: Array,
    state: Array,
    active: Array,
    w: Array,
    intercept: float,
    penalty: float,
) -> float:
    """Optimise each active multiplier in turn; return the largest violation met."""
    r, v, low, high = state[0], state[1], state[2], state[3]
    total = error = 0.0
    for i in range(v.size):
        total += v[i]
    for i in active:
        score = 0.0
        for p in range(starts[i], starts[i + 1]):
            score += values[p] * w[columns[p]]
        r[i] = signs[i] - score
        excess = r[i] - intercept - penalty * total
        moved = min(max(v[i] + excess / (lengths[i] + penalty), low[i]), high[i])
        if moved != v[i]:
            step, v[i] = moved - v[i], moved
            total += step
            error = max(error, abs(excess))
            for p in range(starts[i], starts[i + 1]):
                w[columns[p]] += step * values[p]
    return error
