"""A kernel's *link*: its function of the inner product of two points."""

from typing import Any

import numpy as np

from .._utils.arrays import Array
from .._utils.jit import compiled
from .._utils.simd import (
    exp2,
    is_single,
    load,
    minimum,
    n_lanes,
    polyval,
    rint,
    store,
    where_above,
)

# Compiled loops know a link by a code: the degree of a polynomial, or one of these.
EXP2, IDENTITY = -1, 1
# The points are the rows of a table of kernel values, which need no link.
TABLE = -2

# 2**f for |f| <= 1/2, to within 2e-7 and 2e-17: Taylor's series, shortened by
# Chebyshev economisation.
_SINGLE = (
    *(0.0013390867351353245, 0.00966637369320806, 0.05550357104253053),
    *(0.24022348940946983, 0.6931471880293425, 1.0),
)
_DOUBLE = (
    *(4.4558180309131894e-10, 7.0725862145606216e-09, 1.0178057086967843e-07),
    *(1.3215442586429446e-06, 1.5252733841558449e-05, 0.00015403530441738847),
    *(0.0013333558146406469, 0.009618129107606887, 0.055504108664821625),
    *(0.24022650695910097, 0.6931471805599453, 1.0),
)


@compiled(inline=True)
def linked(x: Any, link: int) -> Any:
    """Return the link of some lanes. `EXP2` takes x to be at most zero."""
    if link == EXP2:
        # Negligible results become zero before they can turn into subnormal numbers, on
        # which processors crawl.
        least = -40.0 if is_single(x) else -300.0
        exponent = where_above(x, least, minimum(x, 0.0))
        whole = rint(exponent)
        f, scale = exponent - whole, where_above(x, least, exp2(whole))
        return scale * (polyval(_SINGLE, f) if is_single(x) else polyval(_DOUBLE, f))
    if link == 0:
        return x * 0.0 + 1.0
    power, rest = x, link - 1
    while rest > 0:
        if rest & 1:
            power = power * x
        x, rest = x * x, rest >> 1
    return power


@compiled()
def apply_link(values: Array, link: int) -> None:
    """Apply a link to each entry of a contiguous vector, in place."""
    width = n_lanes(values)
    whole = values.size - values.size % width
    _link_lanes(values, whole, link)
    # The last entries are too few for lanes, and are padded.
    rest = np.zeros(width, values.dtype)
    for k in range(values.size - whole):
        rest[k] = values[whole + k]
    _link_lanes(rest, width, link)
    for k in range(values.size - whole):
        values[whole + k] = rest[k]


@compiled()
def _link_lanes(values: Array, n: int, link: int) -> None:
    for i in range(0, n, n_lanes(values)):
        store(values, i, linked(load(values, i), link))
