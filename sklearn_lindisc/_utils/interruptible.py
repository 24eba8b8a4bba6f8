"""Keeping Ctrl-C prompt during one long library call."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import numpy as np

from .arrays import Array
from .threads import give_blas_the_cores, raise_if_cancelled

Result = TypeVar("Result")


def interruptibly(call: Callable[[], Result]) -> Result:
    """Run a call that releases the GIL, in a thread that an interrupt leaves behind."""
    # Python waits for it at exit. A daemon that returned from C++ then would abort.
    pool = ThreadPoolExecutor(1)
    future = pool.submit(call)
    pool.shutdown(wait=False)
    while not wait([future], 0.1).done:
        raise_if_cancelled()
    return future.result()


def decompose(method: Callable[[Array], Result], A: Array) -> Result:
    """Call one of NumPy's decompositions, on all cores if the matrix is large."""
    if min(A.shape) < 1000:
        return method(A)
    give_blas_the_cores()
    return interruptibly(lambda: method(A))


def eigh(A: Array) -> tuple[Array, Array]:
    """Return the ascending eigenvalues of a symmetric matrix, and its eigenvectors."""
    return decompose(np.linalg.eigh, A)
