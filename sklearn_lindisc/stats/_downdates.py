"""A closed form's scores on each training row, had that row been left out.

A row of weight w that lies d from the mean of its class, of weight n, takes w g d d'
from the scatter, where g = n / (n - w). It then lies g d from the mean of the others.
The inverse follows by Sherman and Morrison's formula (Lachenbruch and Mickey, 1968).

Each function here returns another, from a tile of `Leaving` rows to their scores. Those
are NaN for a row without which the covariance would be singular.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._base.priors import log_of
from .._closed_form.against_the_rest import AgainstTheRest
from .._closed_form.feature_pooling import Removal
from .._closed_form.fisher import subspace_to_invert, whitening
from .._closed_form.gaussians import Gaussians
from .._closed_form.moments import ClassMeans, Moments
from .._closed_form.shrinkage import shrinkage_of, varies_within_classes
from .._closed_form.subspace import inverse_lengths
from .._utils.arrays import Array, squared_norms

# With less than this share of a variance left, an update would lose too many digits.
_LEFT = 1e-5


class Leaving(NamedTuple):
    X: Array
    codes: Array
    weights: Array  # that leave with each row
    growth: Array  # g; NaN for all that is left of a class
    # What the divisor of each class, down, loses besides; None if nothing.
    besides: Array | None


Downdate = Callable[[Leaving], Array]


def _positive(shares: Array) -> Array:
    return np.where(shares > _LEFT, shares, np.nan)


def fisher(model: Any, given: ClassMeans) -> Downdate:
    """Hold the diagonal that is shrunk toward, and any calibration, fixed."""
    moments, amounts, divisor = model._regularised(given)
    W, means = whitening(moments, amounts), moments.means
    if not model._is_gaussian:
        return _against_the_rest(model, moments, W, amounts.ridge)
    centres, unshrunk = moments.centred_means @ W, 1 - shrinkage_of(amounts.ridge)
    # What the model adds to the term of distance, found at the overall mean.
    slope = divisor / model.temperature_
    if not model.shrinkage_ and model.threshold == "prior":  # exact, at any offset
        constants = log_of(model.priors_)
    else:
        at_mean = model._functions(moments.mean[None])[0]
        if at_mean.size == 1:
            at_mean = np.append(-at_mean, at_mean).clip(max=0)
        constants = at_mean + slope / 2 * squared_norms(centres)
    return pooled(means, W, centres, constants, slope, divisor, unshrunk)


def pooled(
    means: Array,
    W: Array,
    centres: Array,
    constants: Array,
    slope: float,
    divisor: float,
    unshrunk: float,
) -> Downdate:
    """Score by the pooled scatter, which W whitens, and the whitened means."""
    lengths = squared_norms(centres)
    between = lengths[:, None] - 2 * centres @ centres.T + lengths
    # Classes go down the arrays, since NumPy is slow along a short last axis.

    def scores(rows: Leaving) -> Array:
        _, codes, w, g, besides = rows
        Z = W.T @ (rows.X - means.take(codes, axis=0)).T
        h, along = np.einsum("ij,ij->j", Z, Z), centres @ Z
        own = codes * codes.size + np.arange(codes.size)
        along = along.take(own) - along
        squares = between.take(codes, axis=1) + 2 * along + h
        along += h
        along.reshape(-1)[own], squares.reshape(-1)[own] = g * h, g * g * h
        factor = unshrunk * w * g
        squares += factor / _positive(1 - factor * h) * along**2
        lost = w if besides is None else w + besides.sum(axis=0)
        return (constants[:, None] - slope / 2 * (1 - lost / divisor) * squares).T

    return scores


def _against_the_rest(
    model: Any, moments: ClassMeans, W: Array, ridge: float
) -> Downdate:
    """Hold fixed, too, how far each class's ridge fit is stretched."""
    centres, unshrunk = moments.centred_means @ W, 1 - shrinkage_of(ridge)
    rule = AgainstTheRest.of(moments, centres, ridge)

    def scores(rows: Leaving) -> Array:
        Z = (rows.X - moments.mean) @ W
        # This takes the leverage from the within-class scatter to the total one.
        between = (Z @ centres.T * (Z @ rule.weights)) @ rule.explained
        h = rows.weights * (unshrunk * (squared_norms(Z) - between) + 1 / moments.total)
        odds = np.where(np.isnan(rows.growth), np.nan, h / _positive(1 - h))
        changes = rule.changes(Z, rows.codes, odds)
        return model._functions(rows.X) + changes / model.temperature_

    return scores


def quadratic(model: Any, moments: ClassMeans) -> Downdate:
    """Hold fixed whatever the regularisation has added to the covariances."""
    gaussians, divisors = (
        Gaussians(**model._gaussians),
        moments.divisors(model.unbiased),
    )
    unshrunk, c = 1 - model.shrinkage_, divisors.size
    # How much of each class's scatter, down, is in each covariance.
    mix = np.diag(
        unshrunk * (1 - model.pooling_) / np.where(divisors, divisors, np.inf)
    )
    mix += (unshrunk * model.pooling_ / (divisors.sum() or moments.total))[:, None]
    r, removal = gaussians.columns.size, model._removal and Removal(**model._removal)

    if removal is None and not model.pooling_.any():
        return separate(gaussians, model._constants, mix.diagonal())
    whiteners = gaussians.whiteners * (np.arange(gaussians.whiteners.shape[2]) > 0)
    lengths = replace(gaussians, mean=0 * gaussians.mean, whiteners=whiteners).distances

    def scores(rows: Leaving) -> Array:
        X, codes, w, g, besides = rows
        squares, steps = gaussians.distances(X), X - model.means_[codes]
        steps = removal.apply(steps, codes) if removal else steps
        h = lengths(steps)
        along = (squares + h - gaussians.distances(X - steps)) / 2
        growth = np.where(codes == np.arange(c)[:, None], g, 1.0)
        shares = mix.take(codes, axis=1) * w
        lost = shares if besides is None else shares + mix @ besides
        left, kept = _positive(1 - shares * g * h), _positive(1 - lost)
        squares = kept * growth**2 * (squares + shares * g * along**2 / left)
        squares += np.log(left) - r * np.log(kept)  # the change of the log det
        return (model._constants[:, None] - squares / 2).T

    return scores


def separate(gaussians: Gaussians, constants: Array, gains: Array) -> Downdate:
    """Score by covariances that each hold `gains` times one class's scatter alone."""

    def scores(rows: Leaving) -> Array:
        X, codes, w, g, besides = rows
        squares, r = gaussians.distances(X), gaussians.columns.size
        own = codes * codes.size + np.arange(codes.size)
        h, shares = squares.take(own), gains.take(codes) * w
        left, kept = _positive(1 - shares * g * h), 1 - shares
        if besides is not None:
            lost = gains[:, None] * besides
            kept, others = kept - lost.take(own), _positive(1 - lost)
            squares = others * squares - r * np.log(others)
        kept = _positive(kept)
        change = np.log(left) - r * np.log(kept)
        squares.reshape(-1)[own] = kept * g * g * h / left + change
        squares *= -0.5
        squares += constants[:, None]
        return squares.T

    return scores


def least_squares(model: Any, given: ClassMeans) -> Downdate:
    """Hold the penalty and the targets fixed (Allen, 1974)."""
    moments, amounts, targets = model._regularised(given)
    subspace = subspace_to_invert(moments, amounts)
    W = subspace.to_features(subspace.total(moments.counts, amounts.ridge).inverse())

    def scores(rows: Leaving) -> Array:
        h = squared_norms((rows.X - moments.mean) @ W) + 1 / moments.total
        aims, left = targets.take(rows.codes, axis=0), _positive(1 - rows.weights * h)
        # A class that has lost its only row has no function.
        left[np.isnan(rows.growth)] = np.nan
        return aims + (model._functions(rows.X) - aims) / left[:, None]

    return scores


def blended(
    model: Any, moments: ClassMeans, pooling: float, shrinkage: float
) -> Downdate | None:
    """Factor each row's covariances anew, since a given blend changes by a higher rank.

    Return None for columns on which only a refit is exact.
    """
    columns = np.flatnonzero(inverse_lengths(moments, moments.total_squares))
    if not shrinkage:
        columns = model._gaussians["columns"]
    p, c = columns.size, moments.counts.size
    if not (
        isinstance(moments, Moments)
        and 0 < p < moments.sizes.sum() - c
        and varies_within_classes(moments)[columns].all()
    ):
        return None
    scale = moments.within_squares[columns] ** -0.5
    roots = [root[:, columns] * scale for root in moments.roots]
    scatters, means = [root.T @ root for root in roots], moments.means[:, columns]
    within, divisors, j = sum(scatters), moments.divisors(model.unbiased), np.arange(p)
    constants = log_of(model.priors_) * (getattr(model, "threshold", "") != "midpoint")

    def scores(rows: Leaving) -> Array:
        _, codes, w, g, besides = rows
        left = divisors[:, None] - w * (codes == np.arange(c)[:, None])
        left -= 0.0 if besides is None else besides
        E = (rows.X[:, None, columns] - means) * scale
        d = E[own := (np.arange(codes.size), codes)]
        E[own] = d * g[:, None]
        taken = (w * g)[:, None, None] * d[:, :, None] * d[:, None]
        common = (within - taken) / left.sum(axis=0)[:, None, None]
        target = _positive(1 - taken[:, j, j]) / left.sum(axis=0)[:, None]
        values = np.empty((codes.size, c))
        for k in [slice(None)] if pooling == 1 else range(c):
            B = pooling * common
            if isinstance(k, int):
                scatter = scatters[k] - taken * (codes == k)[:, None, None]
                B += (1 - pooling) / _positive(left[k])[:, None, None] * scatter
                k = slice(k, k + 1)
            size = _positive((B[:, j, j] / target).mean(axis=1, keepdims=True))
            B *= 1 - shrinkage
            B[:, j, j] += shrinkage * size * target
            values[:, k] = -_deviances(B, E[:, k]) / 2
        return values + constants

    return scores


def _deviances(B: Array, E: Array) -> Array:
    """Return e' inv(B) e + log det B, for each matrix B and its lines E."""
    bad: Any = ~np.isfinite(B).all(axis=(1, 2))
    B[bad] = np.eye(B.shape[1])
    try:
        L = np.linalg.cholesky(B)
    except np.linalg.LinAlgError:
        return np.full(E.shape[:2], np.nan)
    pivots = L.diagonal(axis1=1, axis2=2) ** 2
    bad |= (pivots < _LEFT * B.diagonal(axis1=1, axis2=2)).any(axis=1)
    Z = E.copy()
    for j in range(B.shape[1]):
        Z[:, :, j] -= np.vecdot(Z[:, :, :j], L[:, None, j, :j])
        Z[:, :, j] /= L[:, None, j, j]
    deviances = np.vecdot(Z, Z) + np.log(pivots).sum(axis=1, keepdims=True)
    return np.where(bad[:, None], np.nan, deviances)
