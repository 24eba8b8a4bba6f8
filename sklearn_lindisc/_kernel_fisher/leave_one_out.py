"""Choosing kernel Fisher's ridge, and calibrating it, by closed-form leave-one-out.

Ridge keeps s / (s + alpha) of a principal component of variance s. So one decomposition
gives the fit of every alpha, and the left-out residual of every row (Allen, 1974).
"""

import numpy as np

from .._base.temperature import best_temperature
from .._utils.arrays import Array, Rows, dense
from .._utils.threads import map_threads, tiles
from .axes import class_functions, kernel_fisher_axes
from .kernel_pca import KernelComponents, centred_indicators

# In units of the largest variance. Below the first, rounding would show in the scores.
_ALPHAS = np.geomspace(1e-7, 1, 22)
# Alphas times classes. So many fits repay a pass over the scores, and take little room.
_FITS_AT_ONCE = 256


def choose_alpha_and_temperature(
    components: KernelComponents, memberships: Rows, most: float
) -> tuple[float, float]:
    """Return the alpha and the temperature that do best on left-out rows.

    Alpha, at most `most` times the largest variance, goes by their squared error. The
    temperature then has the least log loss.
    """
    top = components.variances.max(initial=0.0)
    if top <= components.noise:
        return 0.0, 1.0
    alphas = top * _ALPHAS[: max(int(_ALPHAS.searchsorted(most, "right")), 1)]
    priors = memberships.sum(axis=0)
    validation = dense(memberships[: len(components.scores)])
    share = validation.sum(axis=1)
    targets = validation.T / share - priors[:, None]
    errors, right = np.empty((2, alphas.size))
    for group in tiles(alphas.size, max(_FITS_AT_ONCE // priors.size, 1)):
        fits = _left_out_fits(components, memberships, alphas[group])
        errors[group] = ((fits - targets) ** 2 @ share).sum(axis=1)
        winners = (fits + priors[:, None]).argmax(axis=1)
        right[group] = validation[np.arange(share.size), winners].sum(axis=1)
    # Take the strongest of the penalties that tie, so that rounding does not choose.
    best = np.flatnonzero(errors <= errors.min() * (1 + 1e-5))[-1]
    best += _extra_ridge_steps(right[best:] / share.sum(), share.size)
    (fit,) = _left_out_fits(components, memberships, alphas[[best]])
    axes = kernel_fisher_axes(components, priors, alphas[best])
    functions = class_functions(axes, priors)
    scores = functions[:, :-1] @ axes.mixing.T @ fit + functions[:, -1:]
    temperature, _ = best_temperature(scores, validation.T, priors, share.size)
    return float(alphas[best]), temperature


def _extra_ridge_steps(accuracies: Array, n: int) -> int:
    """Return how far to raise alpha, given accuracies on n rows from the best one on.

    Squared error also rewards a sharper step at the boundary, which is bought with
    ripples that flip the class just outside the data. If a far stronger ridge
    classifies about as well, go most of the way to it.
    """
    wrong = np.maximum(1 - accuracies, 0.0) * n
    allowed = wrong[0] + 0.5 * np.sqrt(wrong[0]) + 1e-3
    steps = int(np.flatnonzero(wrong <= allowed)[-1])
    return 3 * steps // 4 if steps > 3 else 0


def _left_out_fits(
    components: KernelComponents, memberships: Rows, alphas: Array
) -> Array:
    """Return the (alphas, c, rows) ridge fits, each made without its own row."""
    scores, cross_products = components.scores, components.cross_products
    kept = np.array([components.variances * components.inverses(a) for a in alphas])
    weights = (kept[:, None] * cross_products.T).reshape(-1, len(cross_products))
    priors = memberships.sum(axis=0)

    def fits(tile: slice) -> Array:
        U = scores[tile]
        own = dense(memberships[tile.start : tile.start + len(U)])
        share, targets = own.sum(axis=1), centred_indicators(own, priors).T
        residuals = targets - (weights @ U.T).reshape(len(alphas), -1, len(U))
        free = np.maximum(1 - share - kept @ (U * U).T, 1e-12)
        return (targets - residuals / free[:, None]) / np.sqrt(share)

    return np.concatenate(map_threads(fits, tiles(len(scores), 512)), axis=2)
