"""A lasso: coordinate steps find the signs, and conjugate gradients the sizes.

With x the change of the weights w, minimise
|Z @ x|**2 / 2 + ridge @ x**2 / 2 - pulls @ x + |w + x|.
The columns of Z are those given, each less its entry of `means` times `centre`.
"""

from typing import Any

import numpy as np

from .._kernels.loops import dot
from .._utils.arrays import EPS, Array
from .._utils.jit import compiled
from .._utils.row_loops import add_row, row_product, shuffle

# Entries that one call reads at most, in about a tenth of a second.
_MOST_WORK = 2e8


@compiled(reorder=True)
def solve_lasso(
    columns: Any,
    means: Array,
    centre: Array,
    pulls: Array,
    ridge: Array,
    w: Array,
    share: float,
    least: float,
) -> None:
    """Improve w until the violation is a `share` of the first one, or is `least`."""
    values, starts, rows = columns
    total, curvatures = dot(centre, centre), np.empty(w.size)
    for j in range(w.size):
        own = values[starts[j] : starts[j + 1]]
        squares = dot(own, own)
        curvatures[j] = max(squares - total * means[j] ** 2, 64 * EPS * squares, 1e-300)
        curvatures[j] += ridge[j]
        pulls[j] += ridge[j] * w[j]  # so that the ridge can act on w itself
    # The image is Z @ x before centring, and its last entry the product with `centre`.
    image, order = np.zeros(centre.size + 1), np.arange(w.size)
    lasso = columns, means, total, curvatures, pulls, ridge
    aim, work, n_passes = -1.0, 0.0, 0
    while work < _MOST_WORK and n_passes < 1000:
        shuffle(order, n_passes)
        violation, n_flipped = 0.0, 0
        for place in range(w.size):
            j = int(order[place])
            first, last = starts[j], starts[j + 1]
            pull = pulls[j] - row_product(values, rows, first, last, image)
            pull += means[j] * image[-1] - ridge[j] * w[j]
            held = abs(pull - np.sign(w[j])) if w[j] else abs(pull) - 1
            violation = max(violation, held)
            free = w[j] * curvatures[j] + pull
            moved = np.sign(free) * max(abs(free) - 1, 0.0) / curvatures[j]
            if moved != w[j]:
                add_row(values, rows, first, last, moved - w[j], image)
                image[-1] += (moved - w[j]) * means[j] * total
                n_flipped += moved * w[j] <= 0
                w[j] = moved
        aim = max(share * violation, least) if aim < 0 else aim
        if violation <= aim:
            return
        n_passes, n_steps = n_passes + 1, 0
        if n_passes > 2 and 100 * n_flipped <= w.size + 100:
            n_steps = _keep_signs(lasso, w, image, aim / 2)
        work += (1 + n_steps) * (starts[-1] + 8.0 * w.size)


@compiled(reorder=True)
def _keep_signs(lasso: Any, w: Array, image: Array, aim: float) -> int:
    """Improve the nonzero weights until one of them reaches zero. Return the steps."""
    (values, starts, rows), means, total, curvatures, pulls, ridge = lasso
    rest, direction = np.zeros(w.size), np.zeros(w.size)
    change, before = np.empty(image.size), np.inf
    for n_steps in range(100):
        size = violation = 0.0
        for j in range(w.size):
            if w[j]:
                rest[j] = (
                    pulls[j] - np.sign(w[j]) + means[j] * image[-1] - ridge[j] * w[j]
                )
                rest[j] -= row_product(values, rows, starts[j], starts[j + 1], image)
                size += rest[j] ** 2 / curvatures[j]
                violation = max(violation, abs(rest[j]))
        if violation <= aim:
            return n_steps
        for i in range(change.size):
            change[i] = 0.0
        room, nearest, mean, bend = np.inf, -1, 0.0, 0.0
        for j in range(w.size):
            if w[j]:
                direction[j] = rest[j] / curvatures[j] + size / before * direction[j]
                add_row(values, rows, starts[j], starts[j + 1], direction[j], change)
                mean += means[j] * direction[j]
                bend += ridge[j] * direction[j] ** 2
                if direction[j] * w[j] < 0 and -w[j] / direction[j] < room:
                    room, nearest = -w[j] / direction[j], j
        bend += dot(change, change) - total * mean**2
        length = min(dot(rest, direction) / bend if bend > 0 else np.inf, room)
        if not 0 < length < np.inf:
            return n_steps
        change[-1], before = total * mean, size
        for j in range(w.size):
            w[j] += length * direction[j]
        for i in range(change.size):
            image[i] += length * change[i]
        if length == room:
            w[nearest] = 0.0
            return n_steps
    return 100
