"""Class priors, as the user gives them and as the Gaussian methods use them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._utils.arrays import Array
from .label_validation import by_label, positions


def check_priors(priors: Any, classes: Array, all_classes: Array) -> Any:
    """Return one non-negative number for each class, or None for the frequencies.

    A list may also cover `all_classes`, which include those that have no weight.
    """
    if priors is None:
        return None
    labels, priors = classes.tolist(), by_label(priors)
    wanted = (
        f"priors must be None, or give each of the classes {labels} a finite number "
        f"that is not negative, in that order or by label in a dict or a series; got "
        f"{priors!r}."
    )
    try:
        # Spare keys are allowed, since a fold may lack a class.
        listed = [priors[k] for k in labels] if isinstance(priors, Mapping) else priors
        values = np.array(listed, np.float64)
    except (KeyError, TypeError, ValueError):
        raise ValueError(wanted) from None
    if values.shape == all_classes.shape:
        values = values[positions(all_classes, classes)]
    if values.shape != classes.shape or values.min() < 0:
        raise ValueError(wanted)
    if not 0 < values.sum() < np.inf:
        raise ValueError(wanted)
    return values


def resolve_priors(priors: Array | None, counts: Array) -> Array:
    """Return priors that sum to 1. A class with no rows yet has none."""
    if priors is not None and priors[counts > 0].any():
        counts = priors * (counts > 0)
    return counts / counts.sum()


def log_of(priors: Array) -> Array:
    """Return the logarithms, with minus infinity for zero."""
    return np.log(priors, out=np.full(priors.size, -np.inf), where=priors > 0)
