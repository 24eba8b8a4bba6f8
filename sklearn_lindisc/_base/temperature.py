"""Temperature scaling (Guo et al., 2017)."""

import functools

import numpy as np

from .._utils.arrays import Array


def best_temperature(
    scores: Array, memberships: Array, priors: Array, n: float
) -> tuple[float, float]:
    """Return the divisor of (c, rows) scores with the least log loss, and that loss.

    `memberships` holds each row's weight in its class, for n observations in all.
    """
    # As in Platt's method, no label is quite certain; else the best could be infinite.
    targets = memberships + np.outer(priors, memberships.sum(axis=0)) / n
    scores = scores - scores.max(axis=0)
    share, own = targets.sum(axis=0), np.vdot(targets, scores)

    @functools.cache
    def loss(k: int) -> float:
        sharpness = 2 ** (-k / 4)
        # Lower exponents add nothing, and underflow is slow.
        odds = np.exp(np.maximum(scores * sharpness, -50))
        return float(share @ np.log(odds.sum(axis=0)) - own * sharpness)

    low, high = -8, 119  # in quarters of an octave; the loss has a single minimum
    while low < high:
        k = (low + high) // 2
        low, high = (low, k) if loss(k) < loss(k + 1) * (1 + 1e-6) else (k + 1, high)
    return 2 ** (low / 4), loss(low)
