"""The boundary to threadpoolctl: reading BLAS's limit on threads, and lowering it.

With most builds the limit belongs to the whole process, so it is changed as seldom as
possible, and never set back to a value that another holder may have left.
"""

import functools
import os
import threading
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

from .locking import locked

# Libraries are changed one at a time, and nobody may read them half way.
_lock = threading.RLock()
_held: dict[object, list[tuple[Any, int]]] = {}  # the limits that each holder found
_cpu_count = functools.cache(joblib.cpu_count)


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _limits() -> list[tuple[Any, int]]:
    return [(library, library.num_threads) for library in _blas().lib_controllers]


def allowed_threads() -> int:
    """Return how many threads the caller may keep busy.

    BLAS's own limit is what joblib, Dask and `threadpool_limits` set for a worker, so
    following it respects them all.
    """
    limits = [limit for _, limit in locked(_lock, _limits)]
    if not limits:
        # Apple's BLAS cannot be asked, but joblib and Dask state the share here too.
        share = os.environ.get("OMP_NUM_THREADS", "")
        limits = [int(share) if share.isdigit() else _cpu_count()]
    return max(min(max(limits), _cpu_count()), 1)


def hold(holder: object) -> None:
    """Hold BLAS to one thread, for a call or for one of its own threads.

    With OpenMP builds, that binds only the thread that asks.
    """
    if holder not in _held:
        locked(_lock, _lower, holder)


def release(holder: object) -> None:
    """Undo `hold`, or leave that to the last call that holds the process's limit.

    If either is interrupted, this can be called again.
    """
    if holder in _held:
        locked(_lock, _restore, holder)


@functools.cache
def _empty_limit() -> Any:
    return ThreadpoolController().select(user_api=[]).limit()


def _set(library: Any, limit: int) -> None:
    # threadpoolctl lets only the first thread that sets OpenBLAS's limit change it,
    # until that thread leaves a `limit` block.
    with _empty_limit():
        library.set_num_threads(limit)


def _lower(holder: object) -> None:
    found = [(library, limit) for library, limit in _limits() if limit > 1]
    for library, _ in _held.setdefault(holder, found):
        _set(library, 1)


def _restore(holder: object) -> None:
    # Calls from the user's other threads may rely on a limit that they found lowered.
    # If several ran BLAS's threads at once, they would be up to forty times slower.
    calls = [
        limits
        for other, limits in _held.items()
        if other is not holder and not isinstance(other, threading.Thread)
    ]
    for library, limit in _held.get(holder, ()):
        if calls and getattr(library, "threading_layer", "") == "pthreads":
            calls[-1].append((library, limit))
        else:
            _set(library, limit)
    _held.pop(holder, None)


def _release_in_child() -> None:
    # The threads that would have restored the limit do not exist in a forked child.
    _lock.release()
    for holder in list(_held):
        _restore(holder)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire,
        after_in_parent=_lock.release,
        after_in_child=_release_in_child,
    )
