"""Checks of constructor parameters, with messages that name the parameter."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state


def check_option(name: str, value: Any, options: Collection[str]) -> None:
    """Raise unless `value` is one of the strings in `options`."""
    if not (isinstance(value, str) and value in options):
        listed = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {listed}; got {value!r}.")


def check_flag(name: str, value: Any) -> None:
    """Raise unless `value` is True or False."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r}.")


def check_number(
    name: str,
    value: Any,
    *,
    above: float | None = None,
    at_least: float | None = None,
    at_most: float | None = None,
    integer: bool = False,
    also: tuple[Any, ...] = (),
) -> None:
    """Raise unless `value` is a finite number in range, or one of those in `also`."""
    if np.isscalar(value) or value is None:
        if value in also:
            return
        if (
            isinstance(value, Integral if integer else Real)
            and not isinstance(value, bool)
            and math.isfinite(number := float(value))
            and (above is None or number > above)
            and (at_least is None or number >= at_least)
            and (at_most is None or number <= at_most)
        ):
            return
    bounds = {">": above, ">=": at_least, "<=": at_most}
    limits = [f" {sign} {at:g}" for sign, at in bounds.items() if at is not None]
    kind = ("an integer" if integer else "a number") + " and".join(limits)
    wanted = " or ".join([kind, *map(repr, also)])
    raise ValueError(f"{name} must be {wanted}; got {value!r}.")


def check_n_jobs(value: Any) -> None:
    """Raise unless `value` is None or a nonzero integer."""
    check_number("n_jobs", value, integer=True, also=(None,))
    if value == 0:
        raise ValueError("n_jobs must not be 0; use None for every core, or 1.")


def check_verbose(value: Any) -> None:
    """Raise unless `value` is a flag or a level."""
    check_number("verbose", value, at_least=0, integer=True, also=(False, True))


def check_seed(random_state: Any) -> None:
    """Raise unless it is a `random_state` as scikit-learn understands it."""
    if not isinstance(random_state, np.random.RandomState):
        check_number(
            "random_state", random_state, at_least=0, integer=True, also=(None,)
        )


def seed_of(random_state: Any) -> int:
    """Return an integer seed for a `random_state`."""
    check_seed(random_state)
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))
