"""A rare class that the features hardly predict, which crowds the margin."""

from unittest.mock import Mock

import numpy as np
import pytest
from optimality import assert_optimal

from sklearn_lindisc import SupportVectorMachine as SVM
from sklearn_lindisc._kernels.functions import DotKernel
from sklearn_lindisc._svm import kernel_dual, low_rank, qp, screening, smo


def rare_class(n, d):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, d)), rng.random(n) < 0.1


@pytest.fixture
def runs(monkeypatch):
    """Record the rows and the iterations of each call to cvxopt."""
    found, run = [], qp._Programme._run

    def spy(self, *args):
        result = run(self, *args)
        found.append((self.unit.size, result["iterations"]))
        return result

    monkeypatch.setattr(qp._Programme, "_run", spy)
    return found


@pytest.mark.parametrize(("n", "wasted"), [(280, 4), (900, 1)])
def test_a_large_programme_is_restarted_after_one_jammed_iteration(runs, n, wasted):
    X, y = rare_class(n, 2)
    assert_optimal(SVM().fit(X, y), X, y)
    assert runs[0][1] == wasted
    assert 4 < runs[1][1] < 25


@pytest.mark.parametrize(
    ("n", "d", "expected"), [(900, 2, None), (2000, 2, True), (3000, 4, False)]
)
def test_many_rows_of_a_smooth_kernel_get_a_thin_factor(monkeypatch, n, d, expected):
    found, factor = [None], kernel_dual.low_rank_factor

    def spy(*args):
        found.append((Z := factor(*args)) is not None)
        return Z

    monkeypatch.setattr(kernel_dual, "low_rank_factor", spy)
    X, y = rare_class(n, d)
    assert_optimal(SVM().fit(X, y), X, y)
    assert found[:2][-1] == expected


@pytest.mark.parametrize(("n_levels", "tightened"), [(4, True), (1, False)])
def test_screening_goes_further_if_that_thins_the_margin(
    monkeypatch, runs, n_levels, tightened
):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    if n_levels > 1:
        X = np.eye(n_levels)[rng.integers(n_levels, size=(3000, 7))].reshape(3000, -1)
    y = X[:, 0] > 0.5
    assert_optimal(SVM().fit(X, y), X, y)
    monkeypatch.setattr(smo, "_steps_worth_taking", lambda *_: 0)
    n_rows = runs[0][0]
    runs.clear()
    SVM().fit(X, y)
    assert n_rows < 0.9 * runs[0][0] if tightened else n_rows == runs[0][0]


def test_the_round_that_polishes_leaves_out_the_settled_rows(runs):
    X, y = rare_class(2000, 2)
    assert_optimal(SVM().fit(X, y), X, y)
    assert runs[-1][0] < 0.95 * runs[0][0]


def test_rows_on_both_a_bound_and_the_margin_are_not_waited_for(monkeypatch, runs):
    X, y = rare_class(280, 2)
    assert_optimal(SVM().fit(X, y), X, y)
    n_iter = sum(n for _, n in runs)
    runs.clear()
    monkeypatch.setattr(qp, "_ON_BOUNDS", 1)
    SVM().fit(X, y)
    assert n_iter < sum(n for _, n in runs)


@pytest.mark.parametrize(
    ("d", "n_columns"), [(2, range(100, 800)), (12, range(200, 400))]
)
def test_a_factor_that_has_no_chance_is_given_up_early(monkeypatch, d, n_columns):
    counts, solve = [], low_rank.solve_triangular
    monkeypatch.setattr(
        low_rank,
        "solve_triangular",
        lambda L, *args, **options: counts.append(len(L)) or solve(L, *args, **options),
    )
    kernel = DotKernel("rbf", 1 / d)
    points = kernel.points(rare_class(2000, d)[0])
    Z = low_rank.low_rank_factor(kernel, points, np.full(2000, 1e-6), 800)
    assert (Z is not None) == (d == 2)
    assert sum(counts) in n_columns


@pytest.mark.parametrize(
    ("error", "steps_each", "precisions"),
    [
        (1e-3, 40, [False]),
        (1e-5, 60, [False]),
        (2e-3, 60, [False, True]),
        (0.1, 60, [False, False]),
    ],
)
def test_a_long_screen_is_checked_and_if_close_goes_on_in_float64(
    monkeypatch, error, steps_each, precisions
):
    run, solve, calls = screening.SMO.run, qp._Programme.solve, []

    def drifting(self, state, *args):
        n_steps, converged = run(self, state, *args)
        if not calls:
            self.dropped_rows = True
            free = np.flatnonzero((state[2] < state[1]) & (state[1] < state[3]))
            state[1, free[np.abs(np.abs(state[1, free]) - 0.5).argsort()[:2]]] += (
                error * np.array([2, -2])
            )
            n_steps = steps_each * free.size
        calls.append(self.precise)
        return n_steps, converged

    monkeypatch.setattr(screening.SMO, "run", drifting)
    monkeypatch.setattr(
        qp._Programme, "solve", lambda *args: calls.append("cvxopt") or solve(*args)
    )
    X = rare_class(3000, 10)[0]
    assert_optimal(SVM().fit(X, y := X[:, 0] > 0), X, y)
    assert calls[: calls.index("cvxopt")] == precisions


@pytest.mark.parametrize(("error", "n_checks"), [(0.0, 0), (0.5, 1)])
def test_dropped_rows_that_seem_to_return_are_checked_before_cvxopt(
    monkeypatch, error, n_checks
):
    run, refresh, calls = screening.SMO.run, kernel_dual.KernelDual.refresh, Mock()

    def stale(self, state, *args):
        result, self.dropped_rows = run(self, state, *args), True
        state[0, np.flatnonzero(state[1] == 0)] *= 1 - 4 * error
        return result

    monkeypatch.setattr(screening.SMO, "run", stale)
    monkeypatch.setattr(
        kernel_dual.KernelDual, "refresh", lambda dual: calls() and refresh(dual)
    )
    X = rare_class(3000, 10)[0]
    assert_optimal(SVM().fit(X, y := X[:, 0] > 0), X, y)
    assert calls.call_count == 1 + n_checks


@pytest.mark.parametrize(
    ("n_free", "settled", "expected"),
    [(1000, False, (500, 0.1)), (1000, True, (1378, 0.01)), (2400, True, (1024, 0.1))],
)
def test_settled_free_rows_share_one_working_set_if_it_fits(n_free, settled, expected):
    screen = smo.SMO(DotKernel("rbf"), np.zeros((2, 3)), 1.0, 1e9, False, False)
    assert screen._plan_round(n_free, settled, False) == expected
