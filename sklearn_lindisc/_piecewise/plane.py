"""Shrinking each class's pieces toward one plane, as far as held-out rows ask.

Many tables are all but linear, and there the pieces only fit noise. A mixture of the
two models is still piecewise linear, since a plane can be added to every piece.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from .._base.temperature import best_temperature
from .._utils.arrays import Array, Rows
from .._utils.threads import raise_if_cancelled

# From some training rows, a function that scores other rows by pieces.
Trial = Callable[[Array], Callable[[Rows], Array]]

_SHARES = 0.0, 0.2, 0.4, 0.6, 0.8, 0.9, 0.97
_N_FOLDS = 5
# Folds are tried until so many rows have been held out, which settles the share.
_HELD_OUT = 1000
# Trials take all the rows up to this many, and then a quarter of them.
_TRIED = 5000
# The most steps for the planes. With over a million weights, each step is dear, and the
# rows are so nearly orthogonal that a third as many will do.
_STEPS, _FEWEST_STEPS, _WEIGHT_STEPS = 60, 20, 2**24


def logistic_planes(
    X: Rows, codes: Array, weights: Array, start: Array, effort: float = 1.0
) -> Array:
    """Return the (c, d + 1) planes of least cross-entropy, under a unit ridge.

    `effort` is the share of the usual steps that they may take.
    """
    own, total = (codes, np.arange(codes.size)), weights.sum()
    shares = (weights / total).astype(X.dtype)

    def loss(flat: Array) -> tuple[float, Array]:
        raise_if_cancelled()
        W = flat.reshape(start.shape)
        P = np.ascontiguousarray(_scores(X, W.astype(X.dtype)))
        P -= P.max(axis=0)
        behind = P[own]
        sums = np.exp(np.maximum(P, -50, out=P), out=P).sum(axis=0)
        P *= shares / sums
        P[own] -= shares
        gradient = np.column_stack([P @ X + W[:, :-1] / total, P.sum(axis=1)])
        penalty = np.square(W[:, :-1]).sum() / (2 * total)
        return weights @ (np.log(sums) - behind) / total + penalty, gradient.ravel()

    steps = np.clip(_WEIGHT_STEPS // start.size, _FEWEST_STEPS, _STEPS)
    # The last digits of the loss change no label that matters here.
    options = {"maxiter": round(effort * steps), "ftol": 1e-5, "gtol": 0, "maxcor": 6}
    found = minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(start.shape)


def _scores(X: Rows, planes: Array) -> Array:
    return planes[:, :-1] @ X.T + planes[:, -1:]


def choose_planes(
    X: Rows, codes: Array, weights: Array, trial: Trial
) -> tuple[float, Array]:
    """Return the planes' share of the scores, and the planes. The rows are shuffled."""
    n, sizes = codes.size, np.bincount(codes)
    planes = np.zeros((sizes.size, X.shape[1] + 1))
    if np.count_nonzero(sizes >= _N_FOLDS) < 2:
        return 0.0, planes
    # Each row's place within its class, so that every fold has some of each.
    places = np.empty(n, np.intp)
    places[codes.argsort(kind="stable")] = np.arange(n) - (
        sizes.cumsum() - sizes
    ).repeat(sizes)
    tried = places < np.maximum(sizes * max(_TRIED / n, 0.25), _N_FOLDS)[codes]
    folds = np.where(sizes[codes] < _N_FOLDS, -1, places % _N_FOLDS)
    held, scores = np.empty(0, np.intp), []
    for fold in range(_N_FOLDS):
        train, test = (np.flatnonzero(tried & ((folds == fold) == x)) for x in (0, 1))
        planes = logistic_planes(X[train], codes[train], weights[train], 0 * planes)
        new = X[test]
        scores.append([trial(train)(new).T, _scores(new, planes)])
        if (held := np.append(held, test)).size >= _HELD_OUT:
            break
    curved, flat = np.concatenate(scores, axis=2)
    memberships = (np.arange(sizes.size)[:, None] == codes[held]) * weights[held]
    priors = np.bincount(codes, weights) / weights.sum()

    def loss(share: float) -> float:
        mixed = (1 - share) * curved + share * flat
        return best_temperature(mixed, memberships, priors, held.size)[1]

    share = min(_SHARES, key=loss)
    # The less the planes count, the less they need the rows that their trial lacked.
    return share, logistic_planes(X, codes, weights, planes, share) if share else planes
