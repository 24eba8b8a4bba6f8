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
_held: dict[object, list[tuple[Any, int]]] = {}  # the limits that each holder found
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
        limits = [(library, library.num_threads) for library in _blas().lib_controllers]
        _held[key := object()] = [each for each in limits if each[1] > 1]
        for library, _ in _held[key]:
            library.set_num_threads(1)
    try:
        yield
    finally:
        with _lock:
            _restore(key)


def _restore(key: object) -> None:
    for library, limit in _held.pop(key, ()):
        library.set_num_threads(limit)


def _release_in_child() -> None:
    # The threads that would have restored the limit do not exist in a forked child.
    _lock.release()
    for key in list(_held):
        _restore(key)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire,
        after_in_parent=_lock.release,
        after_in_child=_release_in_child,
    )
