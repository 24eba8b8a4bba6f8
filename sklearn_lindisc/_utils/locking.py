"""Holding a lock in such a way that Ctrl-C cannot leave it held.

On Python 3.14, `with lock` can be interrupted after it has taken the lock, and before
it has undertaken to release it. Whoever wants the lock next then waits for ever.
"""

from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")


def locked(lock: Any, call: Callable[..., Result], *args: Any) -> Result:
    """Return `call(*args)`, made while holding an `RLock`."""
    try:
        lock.acquire()
        return call(*args)
    finally:
        # `suppress` would run Python code first, in which Ctrl-C could land.
        try:  # noqa: SIM105
            lock.release()
        except RuntimeError:  # Ctrl-C came while waiting for the lock
            pass
