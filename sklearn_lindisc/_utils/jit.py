"""The boundary to numba, which is imported only when a compiled loop first runs.

Ctrl-C waits for a loop to return: bound its work, write results into arguments and
return scalars.
"""

import contextlib
import functools
import importlib
import pickle
import threading
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from . import native, simd
from .locking import locked

Function = TypeVar("Function", bound=Callable[..., Any])

_lock = threading.RLock()
# Each of these modules has a companion that compiles its functions.
_LOWERED = native.__name__, simd.__name__
# What numba's cache raises, before the loop has run. Loops themselves never do.
_CACHE_ERRORS = OSError, EOFError, pickle.UnpicklingError
# Each loop, as Python calls it, with its numba options.
_loops: dict[Any, Any] = {}


def compiled(
    *, reorder: bool = False, inline: bool = False
) -> Callable[[Function], Function]:
    """Mark a loop, which Python and other such loops may call. It runs without the GIL.

    `reorder` lets sums be regrouped, which vectorises them. `inline` is for a loop so
    short that passing arrays to it would cost as much as its work; it may make none.
    """

    def decorate(function: Function) -> Function:
        cached = True

        @functools.wraps(function)
        def call(*args: Any) -> Any:
            nonlocal cached
            try:
                return _dispatcher(call, cached)(*args)
            except _CACHE_ERRORS:
                if not cached:
                    raise
            # The disk is full, or a file was cut short. This process does without the
            # cache, and empties it so that the next can fill it again.
            cached = False
            with contextlib.suppress(OSError):
                _dispatcher.__wrapped__(call, True).recompile()
            return call(*args)

        # The NumPy error model drops the zero-division tests that block vectorisation.
        fastmath = {"reassoc", "contract", "nsz"} if reorder else False
        _loops[call] = {
            "error_model": "numpy",
            "fastmath": fastmath,
        }
        if inline:
            # Counting references to the arrays takes atomic instructions on each call.
            _loops[call] |= {"forceinline": True, "_nrt": False}
        return cast(Function, call)

    return decorate


@functools.cache
def _dispatcher(loop: Any, cached: bool) -> Any:
    numba = locked(_lock, importlib.import_module, "numba")
    function = locked(_lock, _prepare, loop.__wrapped__)
    # A wrapper for C callers would only lengthen compiling.
    options = _loops[loop] | {"nogil": True, "no_cfunc_wrapper": True}
    try:
        return numba.njit(function, cache=cached, **options)
    except RuntimeError:  # a read-only install with no writable cache directory
        return numba.njit(function, **options)


def _prepare(function: Any) -> Any:
    # numba's cache notices changes only in the file that defines a loop. It names its
    # entries after the loop, so the name must depend on the callees' files too.
    paths = sorted(_link_callees(function) - {function.__code__.co_filename})
    sums = [f"{zlib.crc32(Path(path).read_bytes()):x}" for path in paths]
    function.__qualname__ = "_".join([function.__name__, *sums])
    return function


def _link_callees(function: Any) -> set[str]:
    """Tell numba of the loops that a function calls, and return their files."""
    files = set()
    for name in function.__code__.co_names:
        callee = function.__globals__.get(name)
        if (home := getattr(callee, "__module__", None)) in _LOWERED:
            files.add(str(importlib.import_module(f"{home}_lowering").__file__))
        elif callable(callee) and callee in _loops:
            files |= _link(callee)
    return files


@functools.cache
def _link(loop: Any) -> set[str]:
    from numba.extending import overload

    from .callee_pipeline import CalleePipeline

    function = loop.__wrapped__
    options = _loops[loop] | {"pipeline_class": CalleePipeline}
    overload(loop, jit_options=options, strict=False)(lambda *args: function)
    return {function.__code__.co_filename} | _link_callees(function)


def routine_address(library: str, name: str) -> int:
    """Return the address of a routine in SciPy's "blas" or "lapack"."""
    from numba.extending import get_cython_function_address

    return get_cython_function_address(f"scipy.linalg.cython_{library}", name)
