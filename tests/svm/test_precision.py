"""Far rows, large units and flat problems: the model is exact, and the gap is true."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimality import assert_optimal, true_gap
from support import LINE, SIDES, blobs, scores

from sklearn_lindisc import SupportVectorMachine as SVM


@pytest.mark.parametrize("far", [1e3, 1e9, 1e10, 1e15])
@pytest.mark.parametrize("C", [1, 1e3, np.inf])
def test_a_far_row_on_its_own_side_changes_nothing(far, C):
    model = SVM(C, "linear").fit(np.r_[LINE, [[far]]], np.r_[SIDES, 1])
    assert_allclose([*model.coef_[0], *model.intercept_], [1, -3], rtol=1e-9)
    assert model.duality_gap_ < 1e-9


@pytest.mark.parametrize("far", [-1e14, -1e6, 1e6, 1e14])
def test_a_far_row_on_either_side_is_solved_exactly(far):
    X, y = blobs(n=300, d=4, distance=1)
    X[0, 0] = far
    model = SVM(100, "linear").fit(X, y)
    assert max(model.duality_gap_, true_gap(model, X, y)) < 1e-8


@pytest.mark.parametrize("n", [100, 300, 3000])
def test_a_code_in_every_twentieth_cell_is_exact_at_any_size(n):
    X, y = blobs(n=n, d=8, distance=0.9)
    X[::20, 0] = 1e9
    model = SVM(kernel="linear").fit(X, y)
    assert max(model.duality_gap_, true_gap(model, X, y)) < 1e-8


@pytest.mark.parametrize("solver", ["auto", "qp"])
def test_a_hard_margin_beside_a_huge_cell(solver):
    X, y = blobs(n=100, distance=8)
    X[0, 0] = 1e8
    margins = (2 * y - 1) * scores(SVM(np.inf, "linear", solver=solver), X, y)
    assert margins.min() == pytest.approx(1, abs=1e-8)


@pytest.mark.parametrize("solver", ["auto", "qp"])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_vanishing_C_puts_every_row_on_its_bound(solver, kernel):
    model = SVM(1e-200, kernel, solver=solver).fit(*blobs())
    assert_allclose(np.abs(model.dual_coef_), np.full((1, 60), 1e-200), rtol=1e-9)


@pytest.mark.parametrize("unit", [1, 1e3, 1e4, 1e6, 1e8])
def test_the_gap_covers_both_the_weights_and_the_multipliers(unit):
    X, y = blobs(n=200, distance=1)
    model = SVM(kernel="linear").fit(X * unit, y)
    summed = model.dual_coef_ @ model.support_vectors_
    mismatch = np.linalg.norm(summed - model.coef_) / np.linalg.norm(model.coef_)
    assert true_gap(model, X * unit, y) < 1e-9
    assert min(mismatch**2, 1) <= 4 * model.duality_gap_[0]
    assert (model.duality_gap_ < 1e-8) == (unit <= 1e4)


@pytest.mark.parametrize("jitter", [1e-11, 1e-6])
def test_nearly_equal_rows(jitter):
    X, y = blobs(n=400, d=4, distance=1)
    X[200:] = X[:200] + jitter * X[200:]
    assert_optimal(SVM().fit(X, y), X, y)


def test_heavy_rows_do_not_magnify_the_gap():
    X, y = blobs(n=100, d=40, distance=0.3)
    weights = 10 ** np.random.default_rng(0).uniform(-3, 3, 100)
    assert_optimal(SVM(kernel="poly", coef0=1).fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_rare_class_in_noise_puts_most_rows_on_the_margin(kernel):
    X, _ = blobs(n=1000, d=2)
    y = (np.arange(1000) % 8 == 0).astype(int)
    assert_optimal(SVM(0.01, kernel).fit(X, y), X, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_heavy_tails_are_fitted_with_a_true_gap_or_refused():
    refusals = []
    for seed in range(5):
        X, y = np.random.default_rng(seed).standard_cauchy((200, 4)), np.arange(200) % 2
        try:
            model = SVM(100, "poly", "auto", coef0=1).fit(X, y)
        except ValueError as refusal:
            refusals.append(str(refusal))
        else:
            assert true_gap(model, X, y) <= model.duality_gap_[0] < 1e-4
    assert len(refusals) <= 2
    assert all("scale the features" in message for message in refusals)
