"""The mixture of a few kinds of class scores that has the least log loss.

This is McFadden's (1974) conditional logit, with weights that cannot be negative.
"""

import numpy as np
from scipy.optimize import nnls

from .._utils.arrays import Array

# The inverse variance of the prior on each weight. It decides only what a handful of
# rows, or terms that are alike, leave open.
_PRECISION = 2.0
# The first weight stays above this, so that the scores never vanish.
_LEAST = 1e-6


def least_log_loss(
    values: Array,
    slopes: Array,
    constants: Array,
    codes: Array,
    weights: Array,
    expected: Array,
) -> Array:
    """Return the best w for the scores (slopes @ w) * values + constants @ w.

    `values` has a column for each row, and the prior is centred on `expected`.
    """
    c, n = len(values), weights.sum()
    # As in Platt's method, soft targets keep a perfect record from meaning certainty.
    doubt = 1 / (n + 2)
    own = np.bincount(codes, weights * values[codes, np.arange(codes.size)], c)
    target = ((1 - doubt) * own + doubt / c * (values @ weights)) @ slopes
    target += ((1 - doubt) * np.bincount(codes, weights, c) + doubt / c * n) @ constants

    def evaluate(w: Array) -> tuple[float, Array]:
        P = (slopes @ w)[:, None] * values
        P += (constants @ w)[:, None]
        P -= (best := P.max(axis=0))
        P /= (sums := np.exp(P, out=P).sum(axis=0))
        prior = _PRECISION / 2 * np.square(w - expected).sum()
        return weights @ (best + np.log(sums)) - target @ w + prior, P

    # From flat probabilities, Newton's steps approach the answer without overshooting.
    w = least = _LEAST * np.eye(expected.size)[0]
    loss, P = evaluate(w)
    for _ in range(100):
        Q = P * values
        means = slopes.T @ Q + constants.T @ P
        cross = slopes.T * (Q @ weights) @ constants
        hessian = slopes.T * ((Q * values) @ weights) @ slopes + cross + cross.T
        hessian += constants.T * (P @ weights) @ constants - means * weights @ means.T
        gradient = means @ weights - target + _PRECISION * (w - expected)
        curvatures, axes = np.linalg.eigh(hessian)
        roots = np.sqrt(curvatures.clip(0) + _PRECISION)
        R = (axes * roots).T
        step = nnls(R, R @ (w - least) - gradient @ axes / roots)[0] + least - w
        # The last step is too small for the loss to show its gain.
        if -gradient @ step < 1e-9 * n:
            return w + step
        while (found := evaluate(w + step))[0] > loss:
            step /= 2
        w, (loss, P) = w + step, found
    return w
