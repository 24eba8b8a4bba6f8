"""The boundary to numba, which is imported only when a compiled loop first runs.

Ctrl-C waits for a loop to return: bound its work, write results into arguments and
return scalars.
"""

import functools
import threading
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_lock = threading.Lock()
# Each loop, as Python calls it, with its numba options.
_loops: dict[Any, Any] = {}


def compiled(*, reorder: bool = False) -> Callable[[Function], Function]:
    """Mark a loop, which Python and other such loops may call. It runs without the GIL.

    `reorder` lets sums be regrouped, which vectorises them.
    """

    def decorate(function: Function) -> Function:
        @functools.cache
        def dispatcher() -> Callable[..., Any]:
            with _lock:
                return _dispatcher(call)

        @functools.wraps(function)
        def call(*args: Any) -> Any:
            return dispatcher()(*args)

        # The NumPy error model drops the zero-division tests that block vectorisation.
        fastmath = {"reassoc", "contract", "nsz"} if reorder else False
        _loops[call] = {"error_model": "numpy", "fastmath": fastmath}
        return cast(Function, call)

    return decorate


@functools.cache
def _dispatcher(loop: Any) -> Any:
    import numba

    function, options = loop.__wrapped__, _loops[loop]
    # numba's cache notices changes only in the file that defines a loop. It names its
    # entries after the loop, so the name is made to depend on the callees' files too.
    for path in sorted(_link_callees(function) - {function.__code__.co_filename}):
        function.__qualname__ += f"_{zlib.crc32(Path(path).read_bytes()):x}"
    options = options | {"no_cfunc_wrapper": True}  # which only lengthens compiling
    try:
        return numba.njit(function, nogil=True, cache=True, **options)
    except RuntimeError:  # a read-only install with no writable cache directory
        return numba.njit(function, nogil=True, **options)


def _link_callees(function: Any) -> set[str]:
    """Tell numba of the loops that a function calls, and return their files."""
    files = set()
    for name in function.__code__.co_names:
        callee = function.__globals__.get(name)
        if callable(callee) and callee in _loops:
            files |= _link(callee)
    return files


@functools.cache
def _link(loop: Any) -> set[str]:
    from numba.extending import overload

    function = loop.__wrapped__
    overload(loop, jit_options=_loops[loop], strict=False)(lambda *args: function)
    return {function.__code__.co_filename} | _link_callees(function)


def routine_address(library: str, name: str) -> int:
    """Return the address of a routine in SciPy's "blas" or "lapack"."""
    from numba.extending import get_cython_function_address

    return get_cython_function_address(f"scipy.linalg.cython_{library}", name)
