"""A rare class that the features hardly predict, which crowds the margin."""

from unittest.mock import Mock

import numpy as np
import pytest
from optimality import assert_optimal

from sklearn_lindisc import SupportVectorMachine as SVM
from sklearn_lindisc._svm import kernel_dual, qp, screening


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


def test_the_round_that_polishes_leaves_out_the_settled_rows(runs):
    X, y = rare_class(2000, 2)
    assert_optimal(SVM().fit(X, y), X, y)
    assert runs[-1][0] < 0.9 * runs[0][0]


@pytest.mark.parametrize(("error", "n_runs"), [(0.0, 1), (0.5, 2)])
def test_dropped_rows_that_seem_to_return_are_screened_again(
    monkeypatch, error, n_runs
):
    run, calls = screening.SMO.run, Mock()

    def stale(self, state, *args):
        result = run(self, state, *args)
        if not calls.called:
            self.dropped_rows = True
            state[0, np.flatnonzero(state[1] == 0)] *= 1 - 4 * error
        calls()
        return result

    monkeypatch.setattr(screening.SMO, "run", stale)
    X = rare_class(3000, 10)[0]
    assert_optimal(SVM().fit(X, y := X[:, 0] > 0), X, y)
    assert calls.call_count == n_runs
