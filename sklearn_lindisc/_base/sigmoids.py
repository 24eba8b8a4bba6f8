"""Fitting a sigmoid to the held-out scores of each two-class problem (Platt, 1999).

Minimise the weighted log loss of expit(slope * score + intercept). Two terms keep a
small class from misleading it. Platt's softened targets keep separated classes from
meaning certainty. And each side gets one more row, at its mean score in training,
because a class of one or two rows always looks wrong when they are held out.
"""

from typing import Any

import numpy as np

from .._kernels.links import EXP2, apply_link
from .._kernels.loops import dot
from .._utils.arrays import EPS, Array
from .._utils.jit import compiled
from .._utils.parts import run_in_parts
from .._utils.threads import helpers

# Scores count as no further out than this many half margins. The loss is linear out
# there, so one far row would otherwise flatten the whole sigmoid.
_REACH = 10.0
# The least slope, in log-odds for a standard deviation of the scores. A negative one
# would reverse the machine, and zero would lose its ranking.
_LEAST_SLOPE = 1e-3
_LOG_2 = float(np.log(2))


def fit_sigmoids(
    entries: tuple[Array, Array, Array, Array],
    sizes: tuple[Array, Array],
    ends: Array,
    floors: Array,
    n_classes: int,
) -> Array:
    """Return the slopes and the intercepts, as two lines.

    Problem k has the `entries` from `ends[k]` up to `ends[k + 1]`: held-out scores,
    those in training, signs, and rows. `sizes` are each row's weight and number of
    observations. Differences in a score below `floors[k]` are errors. The problems
    are the pairs of `n_classes`, which is 2 if each stands alone.
    """
    found = np.empty((floors.size, 2))
    # Each class is taken to have 1 / n_classes of an observation that looks like
    # another (Perks's prior), and its pairs share that.
    doubt = 1 / (n_classes * (n_classes - 1))
    board = helpers(ends[-1] / 15 * (floors.size > 1))
    arguments = entries, sizes, ends, floors, doubt, found
    run_in_parts(board, floors.size, _fit_each, *arguments)
    return found.T.copy()


@compiled(reorder=True)
def _fit_each(
    first: int,
    last: int,
    entries: Any,
    sizes: Any,
    ends: Array,
    floors: Array,
    doubt: float,
    out: Array,
) -> None:
    held_out, trained, signs, rows = entries
    for k in range(first, last):
        start, n = ends[k], ends[k + 1] - ends[k]
        work, sides = np.empty((4, n + 2)), np.zeros((2, 3))
        x, weights, targets = work[0], work[1], work[2]
        for i in range(n):
            side, weight = int(signs[start + i] > 0), sizes[0][rows[start + i]]
            x[i], weights[i] = max(min(held_out[start + i], _REACH), -_REACH), weight
            sides[side, 0] += weight * max(min(trained[start + i], _REACH), -_REACH)
            sides[side, 1] += weight
            sides[side, 2] += sizes[1][rows[start + i]]
        for side in range(2):
            x[n + side] = sides[side, 0] / sides[side, 1]
            weights[n + side] = sides[side, 1] / sides[side, 2]
            wrong = doubt / (sides[side, 2] + 1 + 2 * doubt)
            targets[n + side] = 1 - wrong if side else wrong
        for i in range(n):
            targets[i] = targets[n + 1] if signs[start + i] > 0 else targets[n]
        total = sides[0, 1] + sides[1, 1] + weights[n] + weights[n + 1]
        for i in range(n + 2):
            weights[i] /= total
        mean, variance = dot(weights, x), 0.0
        for i in range(n + 2):
            variance += weights[i] * (x[i] - mean) ** 2
        spread = max(np.sqrt(variance), 1e4 * floors[k], 1e-150)
        for i in range(n + 2):
            x[i] = (x[i] - mean) / spread
        slope, intercept = _newton(x, weights, targets, work[3])
        out[k, 0], out[k, 1] = slope / spread, intercept - slope * mean / spread


@compiled(reorder=True)
def _newton(
    x: Array, weights: Array, targets: Array, odds: Array
) -> tuple[float, float]:
    """Return the slope and intercept, for standardised x and weights that sum to 1."""
    share, reach = dot(weights, targets), 0.0
    for i in range(x.size):
        reach = max(reach, abs(x[i]))
    share = max(min(share, 1 - EPS), 1e-300)
    prior = np.log(share / (1 - share))
    a, b, da, db = 0.0, prior, 0.0, 0.0
    # Scores that are all but constant must not get a steep slope from their rounding.
    ridge = 1e-6 * share * (1 - share)
    for _ in range(200):
        for i in range(x.size):
            odds[i] = -abs(a * x[i] + b) / _LOG_2
        apply_link(odds, EXP2)
        ga, gb, haa, hab, hbb = ridge * a, 0.0, ridge, 0.0, 1e-300
        for i in range(x.size):
            larger = 1 / (1 + odds[i])
            p = larger if a * x[i] + b > 0 else odds[i] * larger
            error, bend = (
                weights[i] * (p - targets[i]),
                weights[i] * odds[i] * larger**2,
            )
            ga, gb = ga + error * x[i], gb + error
            haa, hab, hbb = haa + bend * x[i] ** 2, hab + bend * x[i], hbb + bend
        # A step that moves no log-odds by more than 1 is sure to lower the loss.
        if ga * da + gb * db > 0 and abs(da) * reach + abs(db) > 1:
            da, db = da / 2, db / 2
            a, b = a - da, b - db
            continue
        da = (hab * gb / hbb - ga) / max(haa - hab * hab / hbb, ridge)
        db = -(gb + hab * da) / hbb
        a, b = a + da, b + db
        # Newton's method squares the error, so the next step would be rounding.
        if abs(da) + abs(db) < 1e-7:
            break
    return (a, b) if a > _LEAST_SLOPE else (_LEAST_SLOPE, prior)
