"""Ho-Kashyap steps whose weights follow neither far rows nor rounding noise.

The steps are taken without those. Where that could change the verdict, a second run on
everything settles it, so that it is always true of the rows as they were given.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from .._utils.arrays import Array, Rows
from .._utils.dependent_columns import SUSPICIOUS_WEIGHT, without_rounded_columns
from .._utils.far_rows import damping
from .._utils.scaling import rescale
from .ho_kashyap import HoKashyapStep, ho_kashyap_steps

# Newton's method decides in a few dozen steps; this only bounds an unreported run.
_MAX_STEPS = 200


def robust_steps(
    X: Rows, signs: Array, weights: Array, excess: Array, **options: float
) -> Iterator[HoKashyapStep]:
    """Yield steps as `ho_kashyap_steps` does, given the excess of each row."""
    damped = weights * damping(excess)
    if damped.all():
        yield from _steps_without_rounding(X, signs, damped, **options)
        return
    near = np.flatnonzero(damped)
    for step in _steps_without_rounding(X[near], signs[near], damped[near], **options):
        signed_scores = signs * (X @ step.coef + step.intercept)
        margins = np.maximum(signed_scores, 1)
        margins[near] = step.margins
        step = replace(step, margins=margins)
        # If some of the rows overlap, all do; only separation has to be checked again.
        if step.verdict == "separable" and signed_scores.min() <= 0:
            whole = _on_all_rows(X, signs, weights, excess)
            separable = whole.verdict == "separable"
            step = whole if separable else replace(step, verdict=whole.verdict)
        yield step


def _on_all_rows(X: Rows, signs: Array, weights: Array, excess: Array) -> HoKashyapStep:
    """Return the last step of a run in which the far rows take part."""
    # At full weight, the columns with codes drop out and the rest fit best. If the
    # codes then swamp float64, they are left a hundredth of the variance instead.
    for factors in (1.0, np.maximum(damping(excess), 0.01 / np.maximum(excess, 1))):
        mapped, scaling = rescale(X, weights * factors)
        step = _last(ho_kashyap_steps(mapped, signs, weights * factors))
        if step.verdict != "undecided":
            break
    coef, intercept = scaling.to_user(step.coef, step.intercept)
    return replace(step, coef=coef, intercept=float(intercept))


def _steps_without_rounding(
    X: Rows, signs: Array, weights: Array, **options: float
) -> Iterator[HoKashyapStep]:
    """Start again on fewer columns if the weights come to rest on rounding noise."""
    steps, checked = ho_kashyap_steps(X, signs, weights, **options), False
    for step in steps:
        if not checked and np.linalg.norm(step.coef) > SUSPICIOUS_WEIGHT:
            checked, reduced = True, without_rounded_columns(X, signs > 0)
            if reduced is not X:
                break
        yield step
    else:
        return
    for later in ho_kashyap_steps(reduced, signs, weights, **options):
        # With few rows, the noise itself may be enough to separate them.
        if later.verdict == "overlapping":
            whole = _last(chain([step], steps))
            if whole.verdict == "separable":
                later = replace(later, verdict="separable")
        yield later


def _last(steps: Iterator[HoKashyapStep]) -> HoKashyapStep:
    return deque(islice(steps, _MAX_STEPS), maxlen=1)[0]
