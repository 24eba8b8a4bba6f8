"""The boundary to threadpoolctl: reading BLAS's limit on threads, and lowering it.

With most builds the limit belongs to the whole process, so it is changed as seldom as
possible, and never set back to a value that another holder may have left.
"""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

# Libraries are changed one at a time, and nobody may read them half way.
_lock = threading.Lock()
_held: list[Any] = []
_cpu_count = functools.cache(joblib.cpu_count)


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def allowed_threads() -> int:
    """Return how many threads the caller may keep busy.

    BLAS's own limit is what joblib, Dask and `threadpool_limits` set for a worker, so
    following it respects them all.
    """
    with _lock:
        limits = [library.num_threads for library in _blas().lib_controllers]
    if not limits:
        # Apple's BLAS cannot be asked, but joblib and Dask state the share here too.
        share = os.environ.get("OMP_NUM_THREADS", "")
        limits = [int(share) if share.isdigit() else _cpu_count()]
    return max(min(max(limits), _cpu_count()), 1)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread. With OpenMP builds, that binds only the caller."""
    with _lock:
        paths = [lib.filepath for lib in _blas().lib_controllers if lib.num_threads > 1]
        limiter = _blas().select(filepath=paths).limit(limits=1).__enter__()
        _held.append(limiter)
    try:
        yield
    finally:
        with _lock:
            if limiter in _held:
                _held.remove(limiter)
                limiter.__exit__(None, None, None)


def _release_in_child() -> None:
    # The threads that would have restored the limit do not exist in a forked child.
    _lock.release()
    while _held:
        _held.pop().restore_original_limits()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire,
        after_in_parent=_lock.release,
        after_in_child=_release_in_child,
    )
