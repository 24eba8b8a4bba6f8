"""The threads of one call, and what they do while they have no work of their own."""

import os
import threading
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from .arrays import Array
from .blas_limit import one_blas_thread
from .parts import new_board, watch

# The microseconds of compiled loops that repay waking a thread, and starting one.
_WAKING, STARTING = 100, 3000
NO_HELPERS = new_board(0)


class Team:
    """Whichever thread is idle joins the newest job, or else a compiled loop."""

    def __init__(self, size: int) -> None:
        self.size, self.closed, self.process = size, False, os.getpid()
        self.threads: list[threading.Thread] = []
        self.jobs: list[Callable[[], None]] = []
        # Entering the condition itself runs Python code, in which Ctrl-C could land
        # and leave the lock held.
        self.lock = threading.RLock()
        self.changed = threading.Condition(self.lock)
        # A count of the changes, for threads that watch the board and do not sleep.
        self.news = np.zeros(1, np.int64)
        self.board = new_board(size)
        self.microseconds, self.n_posts = 0.0, 0
        self.turn_taken = False
        # It is kept between jobs, since BLAS's own threads spin long after their work.
        self.blas_limit: ExitStack | None = None

    def hold_blas(self) -> None:
        if self.blas_limit is None:
            self.blas_limit = ExitStack()
            self.blas_limit.enter_context(one_blas_thread())

    def release_blas(self) -> None:
        if self.blas_limit is not None:
            self.blas_limit.close()
            self.blas_limit = None

    def announce(self) -> None:
        """Tell all idle threads of a change, which was made under the lock."""
        self.news[0] += 1
        self.changed.notify_all()

    def offer(self, job: Callable[[], None], n_threads: int) -> None:
        """Let others join a job, starting threads until the team has `n_threads`."""
        with self.lock:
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
        with self.lock:
            self.n_posts += 1
            self.changed.notify(int(microseconds / _WAKING))
            self._grow(min(1 + int(self.microseconds / STARTING), self.size))
            return self.board

    def _grow(self, n_threads: int) -> None:
        if self.closed:  # by Ctrl-C, so nobody would undo this
            return
        self.hold_blas()
        while len(self.threads) < n_threads - 1:
            self.threads.append(threading.Thread(target=self._work))
            self.threads[-1].start()

    def serve(self, until: Callable[[], bool], *, loops_only: bool = False) -> None:
        """Join the jobs and the compiled loops of others, until something is true."""
        # Only the main thread sees Ctrl-C, for which it must return to Python often.
        is_main = threading.current_thread() is threading.main_thread()
        n_seen, most_parts = 0, 16 if is_main else 2**62
        while True:
            with self.lock:
                if until():
                    return
                job = self.jobs[-1] if self.jobs and not loops_only else None
                n_posts, heard = self.n_posts, int(self.news[0])
                if job is None and n_posts == n_seen:
                    self.changed.wait()
                    continue
            if job is not None:
                job()
                del job  # whose arrays must not outlive it
            elif not watch(self.board, self.news, heard, most_parts):
                n_seen = self.n_posts

    def _work(self) -> None:
        with one_blas_thread():
            self.serve(lambda: self.closed)

    def close(self, wait: bool) -> None:
        with self.lock:
            self.closed = True
            self.announce()
        try:
            for thread in self.threads if wait else ():
                thread.join()
        finally:
            self.release_blas()
