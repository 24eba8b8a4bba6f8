"""How much to regularise Fisher's discriminant and least squares.

Both add a ridge times a diagonal target to the scatter. The ridge is the most probable
one, given its generalised cross-validation score (Golub, Heath and Wahba, 1979) and a
broad prior, which steadies the choice where the rows are very few.

Normalised text is the exception. Rescaling its columns would undo the equal lengths of
its rows, and cost about a point of accuracy. With one unit for all words, a ridge that
weighs as much as one row is as accurate as an estimated one, and needs no search.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._utils.arrays import Array
from .distinct_rows import PLENTY
from .moments import MAX_DENSE_FEATURES, ClassMeans
from .shrinkage import (
    category_steps,
    diagonal_target,
    oracle_shrinkage,
    range_ratios,
    rarity,
    ridge_of,
)
from .spectrum import Spectrum, estimated_spectra, exact_spectrum
from .subspace import Subspace, inverse_lengths, subspace_of, varying

_RIDGES = np.geomspace(1e-6, 1e3, 73)
# The standard deviation of the prior, in the natural logarithm of the ridge.
_PRIOR_WIDTH = 1.5
# The squared range of an ordinary feature is well below this many times its variance.
_ORDINARY_RANGE = 200.0
# The mean squared length of normalised rows, of which a fifth may be empty.
_NORMALISED = 0.8, 1.001
# Beyond this many rows and `MAX_DENSE_FEATURES`, a decomposition takes over a second.
_MAX_DECOMPOSED_ROWS = 1024


@dataclass(frozen=True)
class Regularisation:
    """Add `ridge * diag(target)` to the scatter."""

    target: Array
    ridge: float
    # The effective number of parameters, if the scores are to be corrected for them.
    n_parameters: float = 0.0
    # The scaled features' coordinates, if choosing the ridge has already found them.
    subspace: Subspace | None = None
    is_text: bool = False


def choose_ridge(
    moments: ClassMeans,
    textbook_target: Array,
    *,
    always: bool = False,
    light: bool = False,
) -> Regularisation:
    """Return no ridge if the distinct rows are plenty, unless `always` is set.

    `light` is for least squares, whose scores a strong ridge would flatten.
    """
    n, p = float(moments.sample_sizes.sum()), int(varying(moments).sum())
    c = int(np.count_nonzero(moments.counts))
    textbook = Regularisation(textbook_target, 0.0)
    if c < 2 or not p or not (always or _need(n, p)):
        return textbook
    target, is_few = diagonal_target(moments), n < PLENTY * p
    if is_few and _is_normalised_text(moments):
        target = varying(moments) * (level := target.sum() / p)
        ridge = moments.total / n / level
        if light:
            return Regularisation(target, ridge * (always or _need(n, p)))
        amounts = _by_spectrum(moments, target, lambda *_: ridge, always)
        return replace(amounts, is_text=True) if amounts else textbook
    if is_few:
        target = target * rarity(moments, _ORDINARY_RANGE)
    choose = partial(_most_probable, n=n, p=p, c=c, light=light)
    return _by_spectrum(moments, target, choose, always) or textbook


def _by_spectrum(
    moments: ClassMeans, target: Array, choose: Callable[..., float], always: bool
) -> Regularisation | None:
    """Choose a ridge, and count its parameters; or None, if the rank needs none."""
    n, p = float(moments.sample_sizes.sum()), int(varying(moments).sum())
    c, scale = np.count_nonzero(moments.counts), inverse_lengths(moments, target)
    if p > MAX_DENSE_FEATURES and n > _MAX_DECOMPOSED_ROWS:
        before = np.inf
        for spectrum in estimated_spectra(moments, scale):
            ridge = choose(spectrum, np.inf) * (always or _need(n, p))
            n_parameters = float(spectrum.effective_parameters(ridge))
            if abs(n_parameters - before) < 0.03 * n_parameters:
                break
            before = n_parameters
        return Regularisation(target, ridge, n_parameters)
    subspace = subspace_of(moments, scale)
    total = subspace.total(moments.counts)
    # Dependent columns add nothing to estimate, so what counts is the rank.
    rank, need = total.rank, 1.0 if always else _need(n, total.rank)
    if not (need and rank):
        return None
    spectrum = exact_spectrum(subspace, total, moments.counts)
    # The prior gives the textbook rule a cost of its own, which falls with more rows.
    # Without it, no ridge would be small enough for a signal in the finest directions.
    cost_of_zero = 24 * rank / n - (0 if always else 10) if n > rank + c + 1 else np.inf
    ridge = need * choose(spectrum, cost_of_zero)
    # The length of the weights is not overfitted, and neither is their first direction.
    overfitted = need * max(1 - 2 / rank, 0)
    n_parameters = overfitted * float(spectrum.effective_parameters(ridge))
    # A category can be constant within every class by chance. However small the ridge,
    # it is then given the scatter that one row of another value would add.
    if ridge and n < PLENTY * p:
        one_row = category_steps(moments) ** 2 * moments.total / n
        shortfall = need * (one_row - moments.within_squares)
        if (shortfall > ridge * target).any():
            target = np.maximum(target, shortfall / ridge)
            return Regularisation(target, ridge, n_parameters)
    return Regularisation(target, ridge, n_parameters, subspace)


def _is_normalised_text(moments: ClassMeans) -> bool:
    """Whether the rows have a length of 1, and most of their features are rare."""
    squares = moments.total_squares / moments.total + moments.mean**2
    if not _NORMALISED[0] < squares[varying(moments)].sum() < _NORMALISED[1]:
        return False
    ratios = range_ratios(moments)
    return ratios is not None and (ratios > _ORDINARY_RANGE).mean() > 0.5


def _need(n: float, p: int) -> float:
    """Return 1 for few rows, falling to 0 for plenty."""
    # As Stein showed, shrinking cannot be relied on to help in one or two dimensions.
    return float(np.clip((PLENTY - n / p) / 3, 0, 1)) if p > 2 else 0.0


def _most_probable(
    spectrum: Spectrum, cost_of_zero: float, n: float, p: int, c: int, light: bool
) -> float:
    """Return the ridge of least cost: minus the log of its prior and its likelihood."""
    # The oracle amount is best for the covariance itself; the rule wants a little less.
    oracle = oracle_shrinkage(spectrum.within_norm - p, p, n - c)
    centre = 0.6 * ridge_of(min(oracle, 0.99))
    if light:  # halfway to a ridge that weighs as much as ten rows
        centre = np.sqrt(centre * 10 / n)
    # With few features, that amount is itself a rough guess.
    variance = _PRIOR_WIDTH**2 * (1 + (8 / p) ** 2)
    ridges, prior = _RIDGES, np.log(_RIDGES / centre) ** 2 / (2 * variance)
    if np.isfinite(cost_of_zero):
        ridges, prior = np.append(0.0, ridges), np.append(cost_of_zero, prior)
    # Parameters count 2% extra, or a few rows that repeat others would make a fit that
    # interpolates all the rest look perfect.
    spare = np.maximum(1 - 1.02 * spectrum.effective_parameters(ridges) / (n - 1), 1e-9)
    spare = spare[:, None]
    # A tiny ridge finds the canonical targets even in directions of little variance.
    errors = spectrum.canonical(centre / 1000).unexplained(ridges) / spare**2
    # A fit that all but interpolates leaves few rows to judge it by, so each estimate
    # is averaged with three rows' worth of the error of fitting nothing.
    errors = (n * spare * errors + 3) / (n * spare + 3)
    # An axis that tells the classes apart no better than chance costs the rule little,
    # so it must not outvote one that does. The axes count as partly independent.
    errors[:, 1:] = np.minimum(errors[:, 1:], 1)
    misfit = n / 2 * np.log(errors).sum(axis=1) / np.sqrt(errors.shape[1])
    return float(ridges[(misfit + prior).argmin()])
