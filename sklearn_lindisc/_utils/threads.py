"""Sharing work among threads without oversubscribing the cores.

Parallelism comes from Python threads around code that releases the GIL, with BLAS
held to one thread. Threads live for one call, so forking is safe.
"""

import contextvars
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from .arrays import Array, Rows

Item = TypeVar("Item")
Result = TypeVar("Result")

# float64 values in a tile of work: about the size of a core's own cache.
TILE = 2**17


@dataclass(frozen=True)
class _Budget:
    size: int
    # One list per enclosing `map_threads`; any entry cancels its work.
    failures: tuple[list[BaseException], ...] = ()


class _Cancelled(BaseException):
    """Unwinds a thread whose sibling has failed or was interrupted."""


_budget: contextvars.ContextVar[_Budget | None] = contextvars.ContextVar(
    "team", default=None
)
_limiting = threading.Lock()
_cpu_count = functools.cache(joblib.cpu_count)


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def thread_budget(n_jobs: int | None = None) -> Iterator[int]:
    """Hold BLAS to one thread, and let `map_threads` use the threads it had instead.

    BLAS's own limit is what joblib, Dask and `threadpool_limits` set for a worker,
    so following it respects them all. `n_jobs` can only lower the number.
    """
    with ExitStack() as stack:
        budget = _budget.get()
        if budget is None:
            with _limiting:
                limits = (library.num_threads for library in _blas().lib_controllers)
                allowed = max(limits, default=_cpu_count())
                # The limit is process-wide. A second thread that "restored" the
                # one it found here would leave BLAS on one thread for good.
                if allowed > 1:
                    stack.enter_context(_blas().limit(limits=1))
            budget = _Budget(min(allowed, _cpu_count()))
        size = budget.size
        if n_jobs is not None:
            size = max(1, min(size, n_jobs if n_jobs > 0 else size + 1 + n_jobs))
        stack.callback(_budget.reset, _budget.set(_Budget(size, budget.failures)))
        yield size


def raise_if_cancelled() -> None:
    """Leave a long loop if another thread has failed, or has received Ctrl-C."""
    budget = _budget.get()
    if budget is not None and any(budget.failures):
        raise _Cancelled


def map_threads(
    function: Callable[[Item], Result], items: Sequence[Item], *, threaded: bool = True
) -> list[Result]:
    """Return `[function(item) for item in items]`, computed on the allowed threads.

    Starting a thread takes about 0.1 ms; pass `threaded=False` for less work than
    repays that. Nested calls share the threads of the outer one.
    """
    if len(items) < 2 or not threaded:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    failures: list[BaseException] = []
    queue = enumerate(items)

    def work(budget: _Budget) -> None:
        _budget.set(budget)
        try:
            for index, item in queue:
                raise_if_cancelled()
                results[index] = function(item)
        except BaseException as failure:
            failures.append(failure)

    with thread_budget() as size:
        n_threads = min(size, len(items))
        outer = _budget.get()
        assert outer is not None
        budget = _Budget(size // n_threads, (*outer.failures, failures))
        threads = [
            threading.Thread(target=contextvars.copy_context().run, args=(work, budget))
            for _ in range(n_threads - 1)
        ]
        try:
            for thread in threads:
                thread.start()
            contextvars.copy_context().run(work, budget)
            for thread in threads:
                thread.join()
        except BaseException as interrupt:
            failures.append(interrupt)
            raise
    if failures:
        raise failures[0]
    return results


def tiles(n: int, size: int) -> list[slice]:
    """Cut range(n) into nearly equal slices of at most `size` (and at least one)."""
    count = -(-n // max(size, 1))
    return [slice(n * k // count, n * (k + 1) // count) for k in range(count)]


def map_rows(
    function: Callable[[Rows], Array], X: Rows, size: int, n_jobs: int | None = None
) -> Array:
    """Return `function(X)` for a row-wise function, computed `size` rows at a time."""
    if X.shape[0] <= size:
        return function(X)
    with thread_budget(n_jobs):
        # One row gives the shape and type of the result without holding it twice.
        first = function(X[:1])
        out = np.empty((X.shape[0], *first.shape[1:]), first.dtype)

        def fill(tile: slice) -> None:
            out[tile] = function(X[tile])

        map_threads(fill, tiles(X.shape[0], size))
    return out


def sum_over_tiles(
    function: Callable[[slice], tuple[Array, ...]], n: int, size: int, *, threaded: bool
) -> tuple[Array, ...]:
    """Add up the new arrays that `function` returns for tiles of range(n)."""

    def add(totals: tuple[Array, ...], parts: tuple[Array, ...]) -> tuple[Array, ...]:
        raise_if_cancelled()
        for total, part in zip(totals, parts, strict=True):
            total += part
        return totals

    def add_up(share: slice) -> tuple[Array, ...]:
        start, own = share.start, tiles(share.stop - share.start, size)
        return reduce(
            add, (function(slice(start + t.start, start + t.stop)) for t in own)
        )

    if not threaded:
        return function(slice(0, n)) if n <= size else add_up(slice(0, n))
    with thread_budget() as n_threads:
        return reduce(add, map_threads(add_up, tiles(n, -(-n // n_threads))))
