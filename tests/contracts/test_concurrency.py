"""Threads, processes, interrupts and unusual installs."""

import multiprocessing
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.callback import FitCallback
from sklearn.exceptions import NotFittedError
from sklearn.utils.parallel import Parallel, delayed
from support import blobs, every_estimator, public_estimators, scores
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_lindisc._utils.threads import (
    map_threads,
    raise_if_cancelled,
    thread_budget,
)

X, y = blobs(n=300, n_classes=3)


def blas_limits():
    return [
        pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"
    ]


@every_estimator()
def test_fits_from_several_threads(estimator):
    expected, limits = scores(estimator, X, y), blas_limits()
    with ThreadPoolExecutor(3) as pool:
        for actual in pool.map(lambda _: scores(estimator, X, y), range(3)):
            assert_allclose(actual, expected, atol=1e-8)
    assert blas_limits() == limits


@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_fits_in_another_process(method):
    estimators = public_estimators()
    expected = [scores(estimator, X, y) for estimator in estimators]
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        jobs = [pool.submit(estimator.fit, X, y) for estimator in estimators]
        for job, wanted in zip(jobs, expected, strict=True):
            assert_allclose(job.result(120).decision_function(X), wanted, atol=1e-8)


def test_a_worker_keeps_to_its_share_of_the_cores():
    def allowed(n_jobs=None):
        with thread_budget(n_jobs) as n_threads:
            return n_threads

    assert Parallel(-1)(delayed(allowed)() for _ in range(2)) == [1, 1]
    assert allowed(1) == 1
    with threadpool_limits(1):
        assert allowed() == allowed(8) == 1


def test_a_failure_ends_the_other_threads():
    def work(item):
        both_started.wait()
        if item:
            raise ValueError("the cause")
        for _ in range(5000):
            time.sleep(0.001)
            raise_if_cancelled()
        finished.append(item)

    both_started, finished = threading.Barrier(2), []
    with thread_budget() as n_threads:
        if n_threads < 2:
            pytest.skip("needs two cores")
        with pytest.raises(ValueError, match="the cause"):
            map_threads(work, [0, 1])
    assert not finished


class Interrupter(FitCallback):
    """Presses Ctrl-C as the first task of a fit ends."""

    def setup(self, estimator, context):
        self.pressed = False

    def on_fit_task_begin(self, estimator, context):
        pass

    def on_fit_task_end(self, estimator, context):
        if not self.pressed:
            self.pressed = True
            signal.raise_signal(signal.SIGINT)

    def teardown(self, estimator, context):
        pass


@pytest.fixture
def ctrl_c(no_garbage_collection):
    # A test run started in the background ignores the signal.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield Interrupter()
    signal.signal(signal.SIGINT, handler)


@every_estimator()
def test_an_interrupt_leaves_the_model_as_it_was(estimator, ctrl_c):
    limits = blas_limits()
    model = clone(estimator).set_callbacks(ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = model.set_callbacks().fit(X, y).decision_function(X)
    with pytest.raises(KeyboardInterrupt):
        model.set_callbacks(ctrl_c).fit(X[:, :2], y % 2)
    assert_array_equal(model.decision_function(X), before)
    assert blas_limits() == limits
