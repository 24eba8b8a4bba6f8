"""Atomic integers and calls by address, which numba does not offer compiled loops.

`native_lowering` compiles these functions. Their bodies run only if the compiler is
switched off, and then see to it that no work is shared between threads.
"""

import ctypes
import time
from typing import Any

import numpy as np

from .arrays import Array


def read(cells: Array, index: int) -> int:
    """Return an integer that other threads change."""
    return int(cells[index])


def add(cells: Array, index: int, amount: int) -> None:
    """Add to an integer. A thread that reads the sum sees this one's earlier writes."""
    cells[index] += amount


def replace(cells: Array, index: int, old: int, new: int) -> bool:
    """Change an integer if it still has the old value, and say whether it had."""
    return False


def give_way() -> None:
    """Let another thread have this core, if one is waiting for it."""
    time.sleep(0)


def addresses(loop: Any, arguments: Any) -> tuple[int, int]:
    """Return where a loop and a tuple are, until the calling function returns."""
    raise NotImplementedError


def call(loop: int, first: int, last: int, arguments: int) -> bool:
    """Run `loop(first, last, *arguments)` from their `addresses`; say if it ended."""
    raise NotImplementedError


def call_fortran(routine: int, arguments: tuple[Any, ...]) -> None:
    """Call a routine by its address. It gets pointers to arrays and to numbers.

    Integers have 32 bits, and can stand for a letter.
    """
    arrays = [np.asarray(x, np.intc if isinstance(x, int) else None) for x in arguments]
    kind = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arrays))
    kind(routine)(*(array.ctypes.data for array in arrays))
