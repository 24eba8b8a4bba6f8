"""The threads of one call, and what they do while they have no work of their own."""

import os
import threading
from collections.abc import Callable
from functools import partial

import numpy as np

from . import blas_limit
from .arrays import Array
from .locking import locked
from .parts import new_board, watch

# The microseconds of compiled loops that repay waking a thread, and starting one.
_WAKING, STARTING = 40, 1000
NO_HELPERS = new_board(0)


class Team:
    """Whichever thread is idle joins the newest job, or else a compiled loop.

    A team holds BLAS's limit from one job to the next, since BLAS's own threads spin
    long after their work.
    """

    def __init__(self, size: int) -> None:
        self.size, self.closed, self.process = size, False, os.getpid()
        self.threads: list[threading.Thread] = []
        self.jobs: list[Callable[[], None]] = []
        self.lock = threading.RLock()
        self.changed = threading.Condition(self.lock)
        # A count of the changes, for threads that watch the board and do not sleep.
        self.news = np.zeros(1, np.int64)
        self.board = new_board(size)
        self.microseconds, self.n_posts = 0.0, 0
        self.turn_taken = False

    def announce(self) -> None:
        """Tell all idle threads of a change, which was made under the lock."""
        self.news[0] += 1
        self.changed.notify_all()

    def offer(self, job: Callable[[], None], n_threads: int) -> None:
        """Let others join a job, starting threads until the team has `n_threads`."""
        locked(self.lock, self._offer, job, n_threads)

    def _offer(self, job: Callable[[], None], n_threads: int) -> None:
        self.jobs.append(job)
        self.announce()
        self._grow(n_threads)

    def post(self, microseconds: float) -> Array:
        """Return the board, for a compiled loop that would take this long alone."""
        # A thread that is watching already can help with less than repays waking it.
        if self.size == 1 or microseconds < _WAKING / 4:
            return NO_HELPERS
        self.microseconds += microseconds
        if self.microseconds < STARTING and not self.threads:
            return NO_HELPERS
        locked(self.lock, self._wake, int(microseconds / _WAKING))
        return self.board

    def _wake(self, n_threads: int) -> None:
        self.n_posts += 1
        self.changed.notify(n_threads)
        self._grow(min(1 + int(self.microseconds / STARTING), self.size))

    def _grow(self, n_threads: int) -> None:
        if self.closed:  # by Ctrl-C, so nobody would undo this
            return
        blas_limit.hold(self)
        while len(self.threads) < n_threads - 1:
            thread = threading.Thread(target=self._work)
            thread.start()
            self.threads.append(thread)

    def serve(self, until: Callable[[], bool], *, loops_only: bool = False) -> None:
        """Join the jobs and the compiled loops of others, until something is true.

        Once the team is dismissed, that may never be so, and the wait ends too.
        """
        # Only the main thread sees Ctrl-C, for which it must return to Python often.
        is_main = threading.current_thread() is threading.main_thread()
        n_seen, most_parts = 0, 16 if is_main else 2**62

        def watch_board(heard: int) -> None:
            nonlocal n_seen
            if not watch(self.board, self.news, heard, most_parts):
                n_seen = self.n_posts

        def wait_for_work() -> Callable[[], None] | None:
            while not (until() or self.closed):
                if self.jobs and not loops_only:
                    return self.jobs[-1]
                if self.n_posts != n_seen:
                    return partial(watch_board, int(self.news[0]))
                self.changed.wait()
            return None

        while work := locked(self.lock, wait_for_work):
            work()
            del work  # whose arrays must not outlive it

    def _work(self) -> None:
        blas_limit.hold(me := threading.current_thread())
        try:
            self.serve(lambda: False)
        finally:
            blas_limit.release(me)

    def dismiss(self) -> None:
        """End all waiting. Each thread leaves when it has finished its present work."""
        self.closed = True
        locked(self.lock, self.announce)
