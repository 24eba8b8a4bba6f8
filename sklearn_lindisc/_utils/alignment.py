"""Arrays that start where a cache line does, for vector instructions."""

import numpy as np

from .arrays import Array
from .jit import compiled


@compiled()
def aligned_zeros(size: int, like: Array) -> Array:
    """Return at least so many zeros, from the start of a cache line."""
    return aligned(np.zeros(size + 16, like.dtype))


@compiled()
def aligned(space: Array) -> Array:
    """Skip up to 15 entries, so that no load is split between two cache lines."""
    return space[-np.intp(space.ctypes.data) % 64 // space.itemsize :]
