"""Vector instructions for compiled loops, where numba would not find them by itself.

*Lanes* are as many floats as fill four of the processor's vector registers: enough to
hide most of an instruction's delay, with registers to spare. They take +, - and *,
among themselves or with a number, and the functions here. `simd_lowering` compiles
those; their bodies say what they do, and run only if the compiler is switched off.

Indices count from the start of a contiguous array's memory, and are not checked.
"""

from typing import Any

import numpy as np

from .arrays import Array

# The float32 values in a cache line.
LINE = 16


def n_lanes(array: Array) -> int:
    """Return how many of an array's entries make up lanes."""
    return 32 // array.itemsize


def zeros(array: Array) -> Any:
    """Return lanes of zeros, in an array's precision."""
    return np.zeros(n_lanes(array), array.dtype)


def load(array: Array, index: Any) -> Any:
    """Return the lanes that start at an index."""
    return array.reshape(-1)[index : index + n_lanes(array)].copy()


def load_line(array: Array, index: Any) -> Any:
    """Return fewer lanes, `LINE` of them, from a float32 array."""
    return array.reshape(-1)[index : index + LINE].copy()


def store(array: Array, index: Any, x: Any) -> None:
    """Write lanes from an index on."""
    array.reshape(-1)[index : index + x.size] = x


def is_single(x: Any) -> bool:
    """Return whether lanes are in float32. The compiler drops the other branch."""
    return bool(x.itemsize == 4)


def minimum(x: Any, limit: float) -> Any:
    """Return x, but `limit` where x is larger or NaN."""
    return np.where(x < limit, x, limit)


def rint(x: Any) -> Any:
    """Return the nearest whole numbers."""
    return np.rint(x)


def polyval(coefficients: tuple[float, ...], x: Any) -> Any:
    """Evaluate a polynomial, whose highest power comes first."""
    return np.polyval(np.array(coefficients, x.dtype), x)


def exp2(whole: Any) -> Any:
    """Return 2**whole, if that is a normal number, and else anything."""
    return np.exp2(whole)


def where_above(x: Any, limit: float, y: Any) -> Any:
    """Return y where x exceeds a limit, and zero elsewhere."""
    return np.where(x > limit, y, 0)


def any_nonzero(x: Any) -> bool:
    """Return whether some lane is not zero."""
    return bool(x.any())


def prefetch(array: Any, index: Any) -> None:
    """Start loading an entry of an array, which need not exist."""
