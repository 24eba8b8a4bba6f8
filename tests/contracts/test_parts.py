"""Compiled loops that idle threads join."""

import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import cho_solve
from support import blobs

from sklearn_lindisc import SupportVectorMachine
from sklearn_lindisc._svm.triangular import solve_lower, solve_upper
from sklearn_lindisc._utils import blas_limit, threads
from sklearn_lindisc._utils.jit import compiled
from sklearn_lindisc._utils.native import add, read
from sklearn_lindisc._utils.parts import count_shares, new_board, run_in_parts, watch
from sklearn_lindisc._utils.team import Team
from sklearn_lindisc._utils.threads import helpers, map_threads, taking_turns


@pytest.fixture
def four_threads(monkeypatch):
    monkeypatch.setattr(threads, "allowed_threads", lambda: 4)
    with threads.thread_budget():
        yield


@compiled()
def count(first, last, counts):
    for i in range(first, last):
        add(counts, i, 1)


@compiled()
def meet(first, last, arrived, size):
    """Wait, for some seconds at most, until another thread is here too."""
    add(arrived, 0, 1)
    for _ in range(10**10):
        if read(arrived, 0) > 1:
            add(arrived, 1, np.empty(size * first, np.uint8).size + 1)
            return


def test_each_iteration_runs_once_whoever_posts_it(four_threads):
    def post(n):
        counts = np.zeros(n, np.int64)
        for _ in range(300):
            run_in_parts(helpers(1e4), n, count, counts)
        return set(counts.tolist())

    assert map_threads(post, [0, 1, 5000]) == [set(), {300}, {300}]


def test_a_thread_that_has_gone_to_sleep_is_woken(four_threads):
    # Nobody would watch the board for as long as it takes to compile this.
    run_in_parts(new_board(0), 1, meet, np.ones(2, np.int64), 0)
    for _ in range(2):
        run_in_parts(helpers(1e4), 2, meet, arrived := np.zeros(2, np.int64), 0)
        assert arrived[1] == 2
        time.sleep(0.05)


def test_a_part_without_memory_fails_the_whole_loop(four_threads):
    run_in_parts(new_board(0), 1, meet, np.ones(2, np.int64), 0)
    with pytest.raises(MemoryError):
        run_in_parts(helpers(1e4), 2, meet, np.zeros(2, np.int64), 2**60)
    run_in_parts(helpers(1e4), 9, count, counts := np.zeros(9, np.int64))
    assert counts.all()


def test_a_sum_is_cut_into_an_even_number_of_shares():
    sizes = 0, 199, 200, 399, 400, 799, 800, 10**9
    assert [count_shares(n, 100) for n in sizes] == [1, 1, 2, 2, 4, 6, 8, 8]


def test_watching_ends_at_news_or_after_a_while():
    news = np.zeros(1, np.int64)
    assert watch(new_board(2), news, 1, 16)
    assert not watch(new_board(2), news, 0, 16)


@pytest.mark.parametrize(
    ("loops", "n_started"),
    [([900], 0), ([1100], 1), ([11] * 100, 1), ([9] * 999, 0), ([1e9], 3)],
)
def test_threads_start_as_the_work_adds_up(four_threads, loops, n_started):
    before = threading.active_count()
    for microseconds in loops:
        helpers(microseconds)
    assert threading.active_count() - before == n_started


def test_one_thread_has_the_turn_at_a_time(four_threads):
    def work(item):
        with taking_turns():
            inside.append(item)
            time.sleep(0.002)
            if item == 7:
                raise ValueError("the cause")
            return [*inside], inside.clear()

    inside = []
    assert [seen for seen, _ in map_threads(work, range(7))] == [[k] for k in range(7)]
    with pytest.raises(ValueError, match="the cause"):
        map_threads(work, range(7, 12))


def test_a_turn_that_is_never_given_back_does_not_hang_a_failed_call(four_threads):
    def work(item):
        (turn := taking_turns()).__enter__()
        kept.append(turn)
        time.sleep(0.01)
        raise KeyboardInterrupt

    kept = []
    with pytest.raises(KeyboardInterrupt):
        map_threads(work, [0, 1])
    assert len(kept) == 1


def test_a_thread_that_outlives_its_team_leaves_blas_alone():
    team = Team(2)
    team.dismiss()
    team.post(1e6)
    assert (team in blas_limit._held, team.threads) == (False, [])


@pytest.mark.parametrize("n", [1, 128, 129, 700])
def test_triangular_systems_in_strips(four_threads, n):
    rng = np.random.default_rng(0)
    L, b = np.tril(rng.random((n, n))) / n + np.eye(n), rng.random(n)
    solve_lower(helpers(1e4), L, x := b.copy())
    solve_upper(helpers(1e4), L, x)
    assert_allclose(x, cho_solve((L, True), b), atol=1e-13)


@pytest.mark.parametrize(("d", "n_classes"), [(8, 2), (70, 2), (8, 6)])
def test_no_digit_of_a_model_depends_on_the_threads(four_threads, d, n_classes):
    X, y = blobs(n=3000, d=d, n_classes=n_classes, distance=2 / d**0.5)
    one, *others = (SupportVectorMachine(10, n_jobs=k).fit(X, y) for k in (1, 2, 4))
    for other in others:
        assert_array_equal(other.dual_coef_, one.dual_coef_)
