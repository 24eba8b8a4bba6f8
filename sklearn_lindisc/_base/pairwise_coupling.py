"""Class probabilities by pairwise coupling: method 2 of Wu, Lin and Weng (2004).

With r[i, j] the probability of class i given i or j, find the p that sums to 1 and
minimises the sum over pairs of (r[j, i] p[i] - r[i, j] p[j])**2.
"""

import numpy as np

from .._utils.arrays import Array
from .._utils.threads import TILE, map_rows
from .multiclass import split_sides

# Pairwise certainties would give probabilities of exactly zero, and an infinite loss.
LEAST = 1e-7


def couple(later: Array, n_classes: int) -> Array:
    """Return (n, n_classes) probabilities, given that of each pair's later class."""
    first, second = split_sides("ovo", n_classes).T
    diagonal = np.arange(n_classes)

    def solve(tile: Array) -> Array:
        r = np.zeros((len(tile), n_classes, n_classes))
        r[:, second, first] = tile = tile.clip(LEAST, 1 - LEAST)
        r[:, first, second] = 1 - tile
        # Adding 1 to the quadratic form changes nothing where p sums to 1, and makes
        # it invertible even when the pairs agree exactly.
        form = 1 - r * r.swapaxes(1, 2)
        form[:, diagonal, diagonal] += np.square(r).sum(axis=1)
        p = np.linalg.solve(form, np.ones((n_classes, 1)))[..., 0].clip(1e-300)
        return p / p.sum(axis=1, keepdims=True)

    return map_rows(solve, later, TILE // n_classes**2 + 1)
