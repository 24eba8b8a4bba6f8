"""The boundary to numba, which is imported only when a compiled loop first runs.

numba's cache notices changes only in the file that defines a loop, so keep a loop
and its helpers in one file. Ctrl-C waits for a loop to return: bound its work, write
results into arguments and return scalars.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_lock = threading.Lock()
_unregistered: list[tuple[Callable[..., Any], dict[str, Any]]] = []


def _options(reorder: bool) -> dict[str, Any]:
    # The NumPy error model drops the zero-division tests that block vectorisation.
    fastmath = {"reassoc", "contract", "nsz"} if reorder else False
    return {"error_model": "numpy", "fastmath": fastmath}


def compiled(*, reorder: bool = False) -> Callable[[Function], Function]:
    """Mark a loop that Python calls. It runs without the GIL.

    `reorder` lets sums be regrouped, which vectorises them.
    """

    def decorate(function: Function) -> Function:
        @functools.cache
        def dispatcher() -> Callable[..., Any]:
            return _dispatcher(function, _options(reorder))

        @functools.wraps(function)
        def call(*args: Any) -> Any:
            return dispatcher()(*args)

        return cast(Function, call)

    return decorate


def helper(*, reorder: bool = False) -> Callable[[Function], Function]:
    """Mark a function that compiled loops call."""

    def decorate(function: Function) -> Function:
        _unregistered.append((function, _options(reorder)))
        return function

    return decorate


def _dispatcher(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    with _lock:
        import numba.extending

        while _unregistered:
            callee, callee_options = _unregistered.pop()
            numba.extending.register_jitable(**callee_options)(callee)
    try:
        return numba.njit(function, nogil=True, cache=True, **options)
    except RuntimeError:  # a read-only install with no writable cache directory
        return numba.njit(function, nogil=True, **options)


def lapack_address(name: str) -> int:
    """Return the address of a routine in SciPy's LAPACK."""
    from numba.extending import get_cython_function_address

    return get_cython_function_address("scipy.linalg.cython_lapack", name)
