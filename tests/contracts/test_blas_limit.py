"""BLAS's limit on threads is changed only for real work, and left as it was found."""

import contextvars
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import dask
import dask.array as da
import numpy as np
import pytest
from sklearn import config_context, get_config
from sklearn.compose import make_column_transformer
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import blobs, every_estimator, scores
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_lindisc import FisherDiscriminant, GeneralizedDiscriminant
from sklearn_lindisc._utils import blas_limit
from sklearn_lindisc._utils.interruptible import decompose
from sklearn_lindisc._utils.threads import expect_work, map_threads, thread_budget


def limits():
    return {p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    """Allow two threads, whatever the machine and its environment."""
    monkeypatch.setattr(blas_limit, "_cpu_count", lambda: 2)
    blas_limit.allowed_threads()
    chosen = blas_limit._blas().lib_controllers
    if not chosen or any(
        lib.threading_layer not in ("pthreads", "disabled") for lib in chosen
    ):
        pytest.skip("BLAS has no limit for the whole process")
    before = [library.num_threads for library in chosen]
    # Inside `threadpool_limits`, other threads could not change the limit at all.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(threadpool_limits, 2, "blas").result()
    assert 2 in limits(), "an earlier test has left the limit held"
    yield
    with ThreadPoolExecutor(1) as pool:
        pool.submit(threadpool_limits, max(before), "blas").result()


@every_estimator()
def test_a_small_fit_never_touches_the_limit(monkeypatch, estimator):
    monkeypatch.setattr(blas_limit, "hold", lambda _: pytest.fail("touched"))
    if "effort" in estimator.get_params():
        pytest.skip("its search always has work for threads")
    scores(estimator, *blobs(n=60))


def test_nor_does_a_closed_form_on_thousands_of_rows(monkeypatch):
    monkeypatch.setattr(blas_limit, "hold", lambda _: pytest.fail("touched"))
    FisherDiscriminant().fit(*blobs(n=5000))


@pytest.mark.parametrize(("n_products", "held"), [(2**18, False), (2**18 + 1, True)])
def test_larger_work_holds_it_until_the_call_ends(n_products, held):
    with thread_budget():
        expect_work(n_products)
        assert (limits() == {1}) == held
    assert 2 in limits()


@pytest.mark.parametrize("n", [60, 100_000])
def test_fits_on_four_threads_leave_it_as_it_was(n):
    X, y = blobs(n=n)
    before = limits()
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda _: FisherDiscriminant().fit(X, y), range(400 if n < 100 else 20)
            )
        )
    assert limits() == before


def test_one_threads_call_does_not_keep_another_from_holding_it():
    def call():
        with thread_budget():
            expect_work(10**6)
            return limits()

    with ThreadPoolExecutor(1) as pool:
        assert [call(), pool.submit(call).result(), call()] == [{1}] * 3


def test_of_two_calls_the_last_to_end_restores_it():
    holding, done = threading.Event(), threading.Event()

    def later():
        with thread_budget():
            expect_work(10**6)
            holding.set()
            done.wait(10)
            return limits()

    with ThreadPoolExecutor(1) as pool:
        with thread_budget():
            expect_work(10**6)
            seen = pool.submit(later)
            holding.wait(10)
        done.set()
    assert seen.result() == {1}
    assert 2 in limits()


@pytest.mark.parametrize(("d", "held"), [(64, False), (65, True)])
def test_a_stream_holds_it_when_it_is_solved(monkeypatch, d, held):
    model, holders = FisherDiscriminant(), []
    model.partial_fit(*blobs(n=100, d=d), classes=[0, 1])
    monkeypatch.setattr(blas_limit, "hold", holders.append)
    assert model.coef_.shape == (1, d)
    assert bool(holders) == held


def test_a_fit_on_dasks_threads_leaves_it_as_it_was():
    X, y = blobs(n=600, d=300)
    before = limits()
    with dask.config.set(scheduler="threads", num_workers=2):
        FisherDiscriminant().fit(da.from_array(X, (300, 300)), y)
    assert limits() == before


def test_a_thread_that_inherits_the_context_has_its_own_team():
    before = limits()
    with ThreadPoolExecutor(1) as pool:
        with thread_budget():
            pool.submit(
                contextvars.copy_context().run, map_threads, abs, [1, 2]
            ).result()
        assert limits() == before


def report_limits(queue):
    queue.put(limits())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_a_fit_gets_the_cores():
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("needs fork")
    context, before = multiprocessing.get_context("fork"), limits()
    holding, done, queue = threading.Event(), threading.Event(), context.SimpleQueue()

    def fit():
        with thread_budget():
            expect_work(10**6)
            holding.set()
            done.wait()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(fit)
        holding.wait()
        child = context.Process(target=report_limits, args=(queue,))
        child.start()
        done.set()
    child.join()
    assert queue.get() == before


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 2), (1, 1)])
def test_large_factorisations_and_other_estimators_have_the_cores(n_jobs, expected):
    seen = []

    class Spy(RidgeClassifier):
        def fit(self, X, y):
            seen.append(max(limits()))
            return super().fit(X, y)

    with thread_budget(n_jobs):
        GeneralizedDiscriminant(Spy()).fit(*blobs(n=50_000))
        map_threads(abs, [1, 2])
        decompose(lambda _: seen.append(max(limits())), np.empty((1000, 1000)))
    assert seen == [expected, expected]


def test_each_worker_sets_the_limit_for_itself(monkeypatch):
    """With OpenMP builds of BLAS, the caller's limit does not bind other threads."""
    holders, hold = set(), blas_limit.hold
    monkeypatch.setattr(
        blas_limit, "hold", lambda key: holders.add(threading.get_ident()) or hold(key)
    )
    both = threading.Barrier(2)
    workers = map_threads(lambda _: (both.wait(10), threading.get_ident())[1], [0, 1])
    assert holders == set(workers)


@pytest.mark.parametrize(("share", "expected"), [("1", 1), ("", 2), ("4,2", 2)])
def test_without_a_known_blas_a_worker_keeps_its_share(monkeypatch, share, expected):
    monkeypatch.setattr(
        blas_limit, "_blas", lambda: SimpleNamespace(lib_controllers=[])
    )
    monkeypatch.setenv("OMP_NUM_THREADS", share)
    assert blas_limit.allowed_threads() == expected


def test_threads_share_out_each_item_once():
    taken = []
    assert map_threads(lambda k: taken.append(k) or k, range(5000)) == list(range(5000))
    assert sorted(taken) == list(range(5000))


def test_an_idle_thread_joins_nested_work():
    both = threading.Barrier(2)
    tasks = [[], [0, 1]]
    waits = map_threads(lambda task: map_threads(lambda _: both.wait(10), task), tasks)
    assert sorted(waits[1]) == [0, 1]


def test_scikit_learns_settings_reach_the_threads():
    both = threading.Barrier(2)
    with config_context(transform_output="pandas"):
        found = map_threads(lambda _: (both.wait(10), get_config())[1], [0, 1])
        assert found == [get_config()] * 2
        by_name = make_column_transformer(("passthrough", ["x0", "x1"]))
        inner = make_pipeline(StandardScaler(), by_name, FisherDiscriminant())
        model = GeneralizedDiscriminant(inner).fit(*blobs(n=500))
        assert model.predict(blobs(n=300_000)[0]).shape == (300_000,)
