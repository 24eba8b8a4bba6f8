"""Simulated annealing (Kirkpatrick et al., 1983) on the vertices of inequalities.

The inequalities z_i @ a >= h_i, for unit rows z_i, cut the space of a into cells. At a
vertex, d of them (the basis) hold with equality. Releasing one gives a line, on which
each other row marks a further vertex. A step moves to one of the nearest, with odds
exp(-beta * violated weight), by a pivot as in the simplex method; beta rises as the
walk goes on. Thin cells, which no gradient finds, have as many vertices as wide ones.

The h_i are random in [1, 2], so that no two vertices coincide. A box around a makes
that a margin, which float32 rounding of the rows cannot overturn.
"""

from collections.abc import Callable

import numpy as np

from .._kernels.loops import dot
from .._utils.arrays import Array
from .._utils.jit import compiled
from .._utils.threads import raise_if_cancelled

_BOX = 1e6
# A walk stays local, so only this many rows near the starting hyperplane can matter.
_POOL = 2**14
# The steps of one round see only the nearest rows, whose tableau stays in cache.
_WORKING, _ROUND = 1600, 300
# Rounds for which a far row stays in the working set after a round has violated it.
_MEMORY = 100
# Vertices considered on each side.
_REACH = 4


def step_cost(n: int, d: int) -> int:
    """Return about how many products one step takes, for n rows of d entries."""
    working = min(n + 2 * d, _WORKING + 4 * d)
    return working * (d + 8) + 10 * min(n, _POOL) * (d + 8) // _ROUND


def vertex_walk(
    Z: Array,
    weights: Array,
    start: Array,
    n_steps: int,
    rng: np.random.Generator,
    stopped: Callable[[], bool],
) -> tuple[Array, int]:
    """Walk from a plane that errs; return the best plane seen and the steps taken."""
    d = Z.shape[1]
    margins = Z @ start
    # Weights are counted in typical errors, so that one temperature suits all.
    weights = weights / weights[margins <= 0].mean()
    if len(Z) > _POOL:
        pool = np.abs(margins).argpartition(_POOL)[:_POOL]
        Z, weights = Z[pool], weights[pool]
    n = len(Z)
    Z = np.concatenate([Z, np.eye(d), -np.eye(d)])
    floors = np.concatenate([1 + rng.random(n), np.full(2 * d, -_BOX)])
    costs = np.concatenate([weights, np.full(2 * d, np.inf)])
    basis = _first_vertex(Z, floors, start * (0.1 * _BOX / np.abs(start).max()), rng)
    best, fewest = start, weights @ (Z[:n] @ start <= 0)
    kept_until = np.where(np.isinf(costs), np.inf, 0.0)
    # With more ways to go uphill, a walk in more dimensions must be colder.
    n_rounds, warm = -(-n_steps // _ROUND), min(d, 36) ** 0.5 / 4
    for k in range(n_rounds):
        raise_if_cancelled()
        if stopped():
            return best, k * _ROUND
        inverse = np.linalg.inv(Z[basis])
        slack = Z @ (inverse @ floors[basis]) - floors
        slack[basis] = 0.0
        near = _working_set(slack, basis, kept_until > k, _WORKING + 4 * d)
        last = near.searchsorted(basis)
        tableau, lowest = inverse.T @ Z[near].T, last.copy()
        tableau[:, last] = np.eye(d)
        beta = warm * (1 + k / n_rounds)
        draws = rng.random((_ROUND, 2))
        _steps(tableau, slack[near], costs[near], last, lowest, beta, draws)
        last, lowest = near[last], near[lowest]
        plane = np.linalg.solve(Z[lowest], floors[lowest])
        if (errors := weights @ (Z[:n] @ plane <= 0)) < fewest:
            best, fewest = plane, errors
        overlooked = (Z @ np.linalg.solve(Z[last], floors[last]) < 0) & (slack > 0)
        overlooked[near] = False
        kept_until[overlooked] = k + _MEMORY
        if costs[overlooked].sum() <= 2:
            basis = last
    return best, n_rounds * _ROUND


def _first_vertex(Z: Array, floors: Array, a: Array, rng: np.random.Generator) -> Array:
    """Slide to a vertex without violating any further row, and return its basis."""
    d = Z.shape[1]
    slack, free, basis = Z @ a - floors, np.eye(d), np.empty(d, np.intp)
    for k in range(d):
        rates = Z @ (free @ rng.standard_normal(d))
        blocking = np.flatnonzero((slack > 0) & (np.abs(rates) > 1e-9))
        basis[k] = row = blocking[np.abs(slack[blocking] / rates[blocking]).argmin()]
        slack -= slack[row] / rates[row] * rates
        slack[basis[: k + 1]] = 0.0
        normal = free @ (free @ Z[row])
        free -= np.outer(normal, normal / (normal @ normal))
    return basis


def _working_set(slack: Array, basis: Array, kept: Array, count: int) -> Array:
    """Return, in order, the rows of the next round's working set."""
    if slack.size <= count:
        return np.arange(slack.size)
    distance = np.where(kept, 0.0, np.abs(slack))
    distance[-2 * basis.size :] = distance[basis] = -1.0
    return np.sort(distance.argpartition(count)[:count])


@compiled()
def _find_neighbours(nearness: Array, values: Array, rows: Array) -> None:
    """List the rows of greatest positive, then negative, nearness; pad with -1."""
    # Lines end on the box long before the reciprocal of this.
    high, low = 1e-12, -1e-12
    for side in range(2):
        for k in range(_REACH):
            values[side, k], rows[side, k] = high, -1
    for i in range(nearness.size):
        value = nearness[i]
        if value > high or value < low:
            side, value, k = int(value < 0), abs(value), _REACH - 1
            while k > 0 and values[side, k - 1] < value:
                values[side, k], rows[side, k] = values[side, k - 1], rows[side, k - 1]
                k -= 1
            values[side, k], rows[side, k] = value, i
            high, low = values[0, _REACH - 1], -values[1, _REACH - 1]


@compiled()
def _choose(
    rows: Array, slack: Array, costs: Array, released: int, beta: float, draw: float
) -> tuple[int, float]:
    """Draw a neighbouring vertex. Return its new row, and the change in cost."""
    chosen, change, total, least = -1, 0.0, 0.0, np.inf
    for side in range(2):
        level = costs[released] if side else 0.0
        for k in range(_REACH):
            i = rows[side, k]
            if i < 0 or level == np.inf:
                break
            if slack[i] < 0:
                level -= costs[i]
            if level < least:
                total, least = total * np.exp(beta * (level - least)), level
            odds = np.exp(beta * (least - level))
            total += odds
            # One uniform draw serves the whole list, if it is stretched after each use.
            share = odds / total
            if draw < share or share == 1:
                chosen, change, draw = i, level, draw / share
            else:
                draw = (draw - share) / (1 - share)
            if slack[i] > 0:
                level += costs[i]
    return chosen, change


@compiled(reorder=True)
def _combine(factors: Array, lines: Array, out: Array) -> None:
    """Write factors @ lines. Four lines at a time make fewer visits to `out`."""
    d = factors.size
    for i in range(out.size):
        out[i] = 0.0
    for k in range(d % 4):
        for i in range(out.size):
            out[i] += factors[k] * lines[k, i]
    for k in range(d % 4, d, 4):
        a, b, c, e = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
        A, B, C, E = lines[k], lines[k + 1], lines[k + 2], lines[k + 3]
        for i in range(out.size):
            out[i] += a * A[i] + b * B[i] + c * C[i] + e * E[i]


@compiled(reorder=True)
def _steps(
    tableau: Array,
    slack: Array,
    costs: Array,
    basis: Array,
    lowest: Array,
    beta: float,
    draws: Array,
) -> None:
    """Advance `basis`, and leave the best one met in `lowest`.

    `tableau[j, i]` is the change in row i's slack per unit of slack in the j-th row of
    the first basis. Reading it takes half as long as rewriting it, so a step changes
    only `mixture`, which turns it into the tableau of the present basis.
    """
    d, n = tableau.shape
    work, line, mixture = np.empty(n), np.empty(n), np.eye(d)
    values, rows = np.empty((2, _REACH)), np.empty((2, _REACH), np.int64)
    level = least = 0.0
    for step in range(len(draws)):
        j = int(draws[step, 0] * d)
        _combine(mixture[j], tableau, line)
        for k in range(d):
            line[basis[k]] = k == j
        for i in range(n):
            work[i] = -line[i] / slack[i] if slack[i] != 0 else 0.0
        _find_neighbours(work, values, rows)
        row, change = _choose(rows, slack, costs, basis[j], beta, draws[step, 1])
        # A smaller pivot would leave the basis all but singular.
        if row < 0 or abs(line[row]) < 1e-7:
            continue
        scale = 1 / line[row]
        move = slack[row] * scale
        for i in range(n):
            slack[i] -= move * line[i]
        slack[row], released = 0.0, mixture[j]
        for m in range(d):
            released[m] *= scale
            work[m] = tableau[m, row]
        for k in range(d):
            other = mixture[k]
            factor = 0.0 if k == j else dot(other, work)
            for m in range(d):
                other[m] -= factor * released[m]
        basis[j] = row
        level += change
        if level < least:
            least = level
            for k in range(d):
                lowest[k] = basis[k]
