"""Numbering the rows of a precomputed kernel by their content, by colour refinement.

Reordering the rows also reorders the columns, so rows cannot be compared entry by
entry. They are told apart instead by sums over the other rows, which ignore order.
"""

import numpy as np

from .._base.training_set import TrainingSet
from .._utils.arrays import EPS, Array, dense

# A kernel that is computed again in another order differs in its last few bits.
_ROUNDING = 64 * EPS


def order_by_kernel(data: TrainingSet) -> Array:
    """Return a number for each row, which its copies in the same class share.

    The numbers depend on neither row order nor class names, up to a symmetry of the
    data, and cannot tell a weight from a repeat.
    """
    source = np.flatnonzero(data.weights)
    codes = data.codes[source]
    K = dense(data.X[np.ix_(source, source)])
    own = K.diagonal()
    # Copies are at no distance from each other in the kernel's space.
    first_copy = [
        np.argmax(
            (np.abs(own + row[i] - 2 * row) <= _ROUNDING * abs(row[i]))
            & (codes == codes[i])
        )
        for i, row in enumerate(K)
    ]
    distinct, target = np.unique(first_copy, return_inverse=True)
    K, codes = K[np.ix_(distinct, distinct)], codes[distinct]
    # Plain sums would say nothing about a centred kernel, and exponentials do.
    K /= np.abs(K).max() or 1.0
    np.exp(K, out=K)
    K[codes[:, None] == codes] *= 2
    numbers = np.zeros(data.codes.size)
    numbers[source] = _colours(K, np.bincount(target, data.weights[source]))[target]
    return numbers


def _colours(links: Array, weights: Array) -> Array:
    """Give each of some weighted points its own number, from the links among them."""
    n = weights.size
    colours = _refine(np.zeros(n, np.intp), weights)
    colours = _refine(colours, links.diagonal())
    factors = np.random.default_rng(0).random(n)
    # Each round looks one link further. Nearly all data are settled by the first.
    for _ in range(3):
        colours = _refine(colours, links @ factors[colours])
    # Points that are still alike are mirror images, such as the corners of a grid. Any
    # one of them may go first, and its links then tell the others apart.
    while colours.max() < n - 1:
        chosen = np.argmax(colours == np.argmax(np.bincount(colours) > 1))
        colours = _refine(colours, np.where(np.arange(n) == chosen, 0, links[chosen]))
    return colours


def _refine(colours: Array, values: Array) -> Array:
    """Split each colour by some positive values, where those differ beyond rounding."""
    order = np.lexsort((values, colours))
    values = values[order]
    # The values are sums of many terms, each of which has been rounded.
    differs = np.diff(values) > 1e3 * _ROUNDING * values[1:]
    refined = np.zeros_like(colours)
    refined[order[1:]] = np.cumsum(differs | (np.diff(colours[order]) > 0))
    return refined
