"""Non-negative least squares by the active-set method of Lawson and Hanson (1974).

SciPy's version transforms every candidate at each step, and holds the GIL. Here only
the chosen ones are orthogonalised: the j-th of them is R[j] @ Q, for orthonormal rows
Q and a lower triangle R.
"""

import numpy as np

from .._kernels.loops import dot
from .._utils.arrays import Array
from .._utils.jit import compiled

# A length below this share of the one that it started from is rounding error.
_NOISE = 1e-14


def shortest_mixture(Z: Array, last: Array) -> Array:
    """Return the weights >= 0 that bring the rows (z, last) nearest to (0, 1).

    They are the multipliers of the shortest a with Z @ a >= last, if there is one.
    """
    rows, weights = np.empty((len(Z), Z.shape[1] + 1)), np.zeros(len(Z))
    rows[:, :-1], rows[:, -1] = Z, last
    _solve(rows, weights)
    return weights


@compiled(reorder=True)
def _solve(Z: Array, weights: Array) -> None:
    (n, m), k = Z.shape, 0
    most = min(n, m)
    Q, R = np.empty((most, m)), np.empty((most, most))
    # The target is parts @ Q + residual.
    residual, parts, chosen = np.zeros(m), np.empty(most), np.empty(most, np.intp)
    lengths, trial = np.empty(n), np.empty(most)
    for i in range(n):
        lengths[i] = np.sqrt(dot(Z[i], Z[i]))
    residual[-1] = 1.0
    # Rounding could make the method cycle. It seldom needs more than n steps.
    for _ in range(4 * n):
        best, steepest = -1, 0.0
        for i in range(n):
            slope = 0.0 if weights[i] else dot(Z[i], residual)
            if slope > steepest * lengths[i]:
                best, steepest = i, slope / lengths[i]
        if best < 0 or k == most or dot(residual, residual) <= _NOISE**2:
            return
        new, line, chosen[k], parts[k] = Q[k], R[k], best, 0.0
        for j in range(m):
            new[j] = Z[best, j]
        for j in range(k):
            line[j] = 0.0
        # The second time removes what rounding left of the first.
        _orthogonalise(Q[:k], new, line)
        _orthogonalise(Q[:k], new, line)
        line[k] = np.sqrt(dot(new, new))
        if line[k] <= _NOISE * lengths[best] or dot(new, residual) <= 0:
            lengths[best] = np.inf  # so it is not tried again
            continue
        for j in range(m):
            new[j] /= line[k]
        k += 1
        _orthogonalise(Q[:k], residual, parts)
        while True:
            blocking = _move(R, parts, chosen[:k], trial, weights)
            if blocking < 0:
                break
            k -= 1
            _drop(blocking, k, Q, R, parts, chosen)
            _add(parts[k], Q[k], residual)


@compiled(reorder=True, inline=True)
def _add(factor: float, a: Array, out: Array) -> None:
    for j in range(a.size):
        out[j] += factor * a[j]


@compiled(reorder=True, inline=True)
def _orthogonalise(Q: Array, x: Array, parts: Array) -> None:
    """Take from x its parts along the rows of Q, and add their sizes to `parts`."""
    for j in range(len(Q)):
        size = dot(Q[j], x)
        _add(-size, Q[j], x)
        parts[j] += size


@compiled(reorder=True, inline=True)
def _move(R: Array, parts: Array, chosen: Array, trial: Array, weights: Array) -> int:
    """Go toward the chosen rows' best weights. Return the place of one that hits 0."""
    share, blocking = 1.0, -1
    for j in range(chosen.size):
        trial[j] = parts[j]
    for j in range(chosen.size - 1, -1, -1):
        trial[j] /= R[j, j]
        _add(-trial[j], R[j, :j], trial)
        weight = weights[chosen[j]]
        if trial[j] <= 0 and weight <= share * (weight - trial[j]):
            share, blocking = weight and weight / (weight - trial[j]), j
    for j in range(chosen.size):
        moved = (1 - share) * weights[chosen[j]] + share * trial[j]
        weights[chosen[j]] = 0.0 if j == blocking else max(moved, 0.0)
    return blocking


@compiled(reorder=True, inline=True)
def _drop(place: int, k: int, Q: Array, R: Array, parts: Array, chosen: Array) -> None:
    """Leave k rows, and rotate R back to a triangle. Q[k] is the direction lost."""
    for j in range(place, k):
        a, b = R[j + 1, j], R[j + 1, j + 1]
        length = np.sqrt(a * a + b * b)
        c, s = a / length, b / length
        for i in range(j + 1, k + 1):
            a, b = R[i, j], R[i, j + 1]
            R[i, j], R[i, j + 1] = c * a + s * b, c * b - s * a
        upper, lower = Q[j], Q[j + 1]
        for i in range(upper.size):
            a, b = upper[i], lower[i]
            upper[i], lower[i] = c * a + s * b, c * b - s * a
        a, b = parts[j], parts[j + 1]
        parts[j], parts[j + 1] = c * a + s * b, c * b - s * a
        chosen[j] = chosen[j + 1]
        for i in range(j + 1):
            R[j, i] = R[j + 1, i]
