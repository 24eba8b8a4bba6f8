"""Sharing work among threads without oversubscribing the cores.

Parallelism comes from Python threads around code that releases the GIL, with BLAS
held to one thread. A call starts them when it first has work for them, and ends them
before it returns, so forking is safe.
"""

import contextvars
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn import config_context, get_config

from . import blas_limit
from .arrays import Array, Rows
from .blas_limit import allowed_threads
from .locking import locked
from .team import NO_HELPERS, Team

Item = TypeVar("Item")
Result = TypeVar("Result")

# float64 values in a tile of work: about the size of a core's own cache.
TILE = 2**17


class _Budget(NamedTuple):
    team: Team
    share: int  # the threads that this task can count on, if all others are busy
    # One list per enclosing `map_threads`; any entry cancels its work.
    failures: tuple[list[BaseException], ...] = ()
    capped: bool = False  # by `n_jobs`
    caller: int = 0  # the thread on which the user called
    thread: int = 0  # the one that may use it


class _Cancelled(BaseException):
    """Unwinds a thread whose sibling has failed or was interrupted."""


_budget: contextvars.ContextVar[_Budget | None] = contextvars.ContextVar(
    "budget", default=None
)


def _own_budget() -> _Budget | None:
    """Return the budget, unless it was inherited by a stranger to its team."""
    # Dask copies the context to its threads, and a fork to a new process. Only the
    # thread that lowered BLAS's limit can restore it, so they must not use the team.
    budget = _budget.get()
    if budget is None or budget.thread != threading.get_ident():
        return None
    return budget if budget.team.process == os.getpid() else None


@contextmanager
def thread_budget(n_jobs: int | None = None) -> Iterator[int]:
    """Share one team among the `map_threads` inside, and yield a task's share of it.

    `n_jobs` can only lower the number of threads.
    """
    outer = _own_budget()
    if outer is not None and n_jobs is None:
        yield outer.share
        return
    allowed = size = allowed_threads() if outer is None else outer.share
    if n_jobs is not None:
        size = max(1, min(size, n_jobs if n_jobs > 0 else size + 1 + n_jobs))
    team, capped = Team(size), size < allowed or (outer is not None and outer.capped)
    here = threading.get_ident()
    outer = outer or _Budget(team, size, caller=here, thread=here)
    before = _budget.get()
    try:
        _budget.set(outer._replace(team=team, share=size, capped=capped))
        if capped:
            blas_limit.hold(team)
        yield size
        team.dismiss()
        for thread in team.threads:
            thread.join()
        blas_limit.release(team)
    except BaseException:
        # Ctrl-C may have landed in the lines above. It does not wait for the threads,
        # which may be in the middle of a long call.
        team.dismiss()
        blas_limit.release(team)
        raise
    finally:
        _budget.set(before)


def expect_work(n_products: int) -> None:
    """Hold BLAS from now on, if it would start threads for this many multiplications.

    Its threads spin long after their work, beside ours. NumPy's and SciPy's also get
    in each other's way, which makes a mid-sized fit several times slower.
    """
    budget = _own_budget()
    if n_products > 2**18 and budget is not None and not budget.failures:
        blas_limit.hold(budget.team)


def give_blas_the_cores() -> None:
    """Let BLAS use its own threads until the next `map_threads`, if ours are idle."""
    budget = _own_budget()
    if budget is not None and not budget.failures and not budget.capped:
        blas_limit.release(budget.team)


def calling_thread() -> int:
    """Return the identifier of the thread on which the user's call began."""
    budget = _budget.get()
    return threading.get_ident() if budget is None else budget.caller


def raise_if_cancelled() -> None:
    """Leave a long loop if another thread has failed, or has received Ctrl-C."""
    budget = _budget.get()
    if budget is not None and any(budget.failures):
        raise _Cancelled


def helpers(microseconds: float) -> Array:
    """Return the board for `in_parts`, in loops that would take this long alone."""
    budget = _own_budget()
    return NO_HELPERS if budget is None else budget.team.post(microseconds)


@contextmanager
def taking_turns() -> Iterator[None]:
    """Admit one thread at a time to code that makes many short calls.

    Each such call releases the GIL, so two threads would spend their time passing it
    back and forth. Those that wait help with compiled loops.
    """
    budget = _own_budget()
    if budget is None or not budget.failures:  # so this thread has no siblings
        yield
        return
    team = budget.team

    def take_turn() -> bool:
        raise_if_cancelled()
        was_free, team.turn_taken = not team.turn_taken, True
        return was_free

    team.serve(take_turn, loops_only=True)
    try:
        yield
    finally:
        team.turn_taken = False
        locked(team.lock, team.announce)


def map_threads(
    function: Callable[[Item], Result], items: Sequence[Item], *, threaded: bool = True
) -> list[Result]:
    """Return `[function(item) for item in items]`, computed on the allowed threads.

    Waking a thread takes about 0.05 ms; pass `threaded=False` for less work than
    repays that. Nested calls get those threads of the outer one that are idle.
    """
    if len(items) > 1 and threaded:
        with thread_budget():
            budget = _budget.get()
            assert budget is not None
            if budget.team.size > 1:
                return _Job(function, items, budget).run()
    return [function(item) for item in items]


class _Job:
    """One `map_threads`. Its counters change only under the team's lock."""

    def __init__(
        self, function: Callable[[Any], Any], items: Sequence[Any], budget: _Budget
    ) -> None:
        self.function, self.items, self.team = function, items, budget.team
        self.results: list[Any] = [None] * len(items)
        self.failures: list[BaseException] = []
        self.n_begun = self.n_done = 0
        share = max(budget.share // len(items), 1)
        failures = *budget.failures, self.failures
        self.budget = budget._replace(share=share, failures=failures)
        self.context = contextvars.copy_context()
        # scikit-learn keeps its settings by thread, so the context does not carry them.
        self.config = get_config()

    def run(self) -> list[Any]:
        try:
            self.team.offer(self, min(self.team.size, len(self.items)))
            self.context.copy().run(self._take_items)
            self.team.serve(lambda: self.n_done == len(self.items))
        except BaseException as interrupt:
            self.failures.append(interrupt)
            # Others may be waiting for an item that this thread has claimed.
            self.team.dismiss()
            raise
        if self.failures or self.n_done < len(self.items):
            causes = [each for each in self.failures if type(each) is not _Cancelled]
            raise causes[0] if causes else _Cancelled
        return self.results

    def __call__(self) -> None:
        with config_context(**self.config):
            self.context.copy().run(self._take_items)

    def _take_items(self) -> None:
        _budget.set(self.budget._replace(thread=threading.get_ident()))
        index = locked(self.team.lock, self._next, 0)
        while index is not None:
            try:
                raise_if_cancelled()
                self.results[index] = self.function(self.items[index])
            except BaseException as failure:
                self.failures.append(failure)
            index = locked(self.team.lock, self._next, 1)

    def _next(self, n_finished: int) -> int | None:
        """Count the items just finished, and claim another if any is left."""
        self.n_done += n_finished
        if self.n_done == len(self.items) or self.failures:
            self.team.announce()
        if self.n_begun == len(self.items):
            return None
        self.n_begun += 1
        if self.n_begun == len(self.items):
            self.team.jobs.remove(self)
        return self.n_begun - 1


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
        expect_work(X.size * size)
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
