"""Ctrl-C at each place in the threads' code at which Python can deliver it."""

import itertools
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

import sklearn_lindisc
from sklearn_lindisc._base.callbacks import Progress
from sklearn_lindisc._utils import blas_limit, threads
from sklearn_lindisc._utils.threads import map_threads, taking_turns, thread_budget

PACKAGE = str(Path(sklearn_lindisc.__file__).parent)


class Listener:
    """Stands for the context of a fit that has callbacks."""

    def __getattr__(self, name):
        return lambda **_: self if name == "subcontext" else False


def nested_work():
    def inner(item):
        with taking_turns():
            time.sleep(0.0002)
        progress.step("item")

    progress = Progress(None, Listener())
    with thread_budget():
        # The caller's item is the shorter, so it joins the other thread's job.
        map_threads(lambda n: map_threads(inner, range(n)), [2, 6])


def interrupt(place, outcome):
    """Python looks for signals as a function begins, and after a call into C."""

    def press(frame, event, arg):
        ours = frame.f_code.co_filename.startswith(PACKAGE)
        if ours and event in ("call", "c_return") and next(places) == place:
            outcome.append("pressed")
            raise KeyboardInterrupt

    places = itertools.count()
    try:
        sys.setprofile(press)
        nested_work()
    except KeyboardInterrupt:
        outcome.append("raised")
    sys.setprofile(None)
    outcome.append(threads._budget.get())


@pytest.mark.usefixtures("no_garbage_collection")
def test_no_thread_hangs_and_blas_gets_its_threads_back(monkeypatch):
    blas = SimpleNamespace(num_threads=2, threading_layer="pthreads")
    blas.set_num_threads = lambda n: setattr(blas, "num_threads", n)
    monkeypatch.setattr(
        blas_limit, "_blas", lambda: SimpleNamespace(lib_controllers=[blas])
    )
    monkeypatch.setattr(blas_limit, "_cpu_count", lambda: 2)
    others = set(threading.enumerate())
    for place in itertools.count():
        outcome = []
        threading.Thread(target=interrupt, args=(place, outcome), daemon=True).start()
        while left := set(threading.enumerate()) - others:
            for thread in filter(threading.Thread.is_alive, left):
                thread.join(20)
                assert not thread.is_alive(), place
        assert blas.num_threads == 2, place
        if outcome == [None]:
            break
        assert outcome == ["pressed", "raised", None], place
    assert place > 100
