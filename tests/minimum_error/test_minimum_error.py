import warnings
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import OptimizeResult
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from support import LINE, SIDES, blobs, seeds

from sklearn_lindisc._minimum_error import mixed_integer, search
from sklearn_lindisc.minimum_error import MinimumErrorDiscriminant


def fewest_by_enumeration(X, y, weights):
    """In general position, some best line passes just beside two of the rows."""
    best = min(weights[y == 0].sum(), weights[y == 1].sum())
    for i, j in combinations(range(len(y)), 2):
        dx, dy = X[j] - X[i]
        wrong = ((X - X[i]) @ [-dy, dx] > 0) != y
        others = weights.copy()
        others[[i, j]] = 0
        best = min(best, others[wrong].sum(), others[~wrong].sum())
    return best


def errors(model, X, y):
    return (model.predict(X) != y).sum()


@settings(max_examples=8)
@given(seed=seeds)
@pytest.mark.parametrize("weighting", ["none", "whole", "real"])
def test_the_exact_solver_equals_enumeration(seed, weighting):
    X, y = blobs(seed, n=16, d=2, distance=0.5)
    rng = np.random.default_rng(seed)
    weights = {
        "none": np.ones(16),
        "whole": rng.integers(1, 4, 16).astype(float),
        "real": rng.uniform(0.1, 2, 16),
    }[weighting]
    # With no effort, the programme must often find the best line itself.
    model = MinimumErrorDiscriminant("exact", effort=0).fit(X, y, weights)
    best = fewest_by_enumeration(X, y, weights)
    assert_allclose([model.n_errors_, model.lower_bound_], best, atol=1e-4)
    assert model.stop_reason_ == ("optimal" if best else "separated")


@settings(max_examples=10)
@given(seed=seeds)
def test_the_search_equals_enumeration_where_convex_losses_see_nothing(seed):
    X = np.random.default_rng(seed).standard_normal((60, 2))
    y = (X[:, 0] * X[:, 1] > 0).astype(int)
    model = MinimumErrorDiscriminant().fit(X, y)
    assert model.n_errors_ == fewest_by_enumeration(X, y, np.ones(60))


@settings(max_examples=5)
@given(seed=seeds)
def test_each_stage_of_the_search_lowers_the_count(seed):
    X, y = blobs(seed, n=400, d=6, distance=0.7)
    convex = errors(LogisticRegression(C=np.inf).fit(X, y), X, y)
    smooth = MinimumErrorDiscriminant(effort=0).fit(X, y)
    walked = MinimumErrorDiscriminant().fit(X, y)
    assert errors(walked, X, y) == walked.n_errors_ <= smooth.n_errors_ <= convex
    assert walked.n_errors_ < convex


def test_a_walk_on_more_rows_than_its_working_set():
    X, y = blobs(n=20_000, d=4, distance=1.0)
    smooth = MinimumErrorDiscriminant(effort=0).fit(X, y)
    assert MinimumErrorDiscriminant(effort=0.5).fit(X, y).n_errors_ < smooth.n_errors_


@pytest.mark.parametrize("gap", [1e-2, 1e-5, 1e-7])
def test_separable_rows_have_no_errors_however_thin_the_gap(gap):
    rng = np.random.default_rng(0)
    y, X = np.arange(200) % 2, rng.standard_normal((200, 4))
    X[:, 3] = X[:, :3].sum(axis=1) + gap * (2 * y - 1) * rng.uniform(1, 2, 200)
    model = MinimumErrorDiscriminant(effort=0.1).fit(X, y)
    assert (model.n_errors_, model.stop_reason_) == (0, "separated")
    assert errors(model, X, y) == 0


def test_breast_cancer_is_separated():
    X, y = load_breast_cancer(return_X_y=True)
    assert errors(MinimumErrorDiscriminant(effort=0).fit(X, y), X, y) == 0


def test_the_margin_is_the_widest_on_the_correct_rows():
    X, y = blobs(n=81, d=3, distance=1.5)
    # Every column has the same values, so the model's own scaling is uniform.
    X = np.sort(X[:, 0])[X.argsort(axis=0).argsort(axis=0)]
    model = MinimumErrorDiscriminant().fit(X, y)
    right = model.predict(X) == y
    assert not right.all()
    hard = SVC(kernel="linear", C=1e8, tol=1e-6).fit(X[right], y[right])
    margin = np.abs(model.signed_distance(X[right])).min()
    assert_allclose(margin, 1 / np.linalg.norm(hard.coef_), rtol=1e-2)


@pytest.mark.parametrize("far", [1e2, 1e6, 1e12])
def test_a_far_row_with_the_wrong_label_is_one_error(far):
    model = MinimumErrorDiscriminant().fit(np.r_[LINE, [[far]]], np.r_[SIDES, 0])
    assert model.n_errors_ == 1
    assert_allclose(-model.intercept_ / model.coef_[0], 3, rtol=1e-6)


def test_weights_decide_which_row_is_given_up():
    X, y = [[0], [1], [2], [3]], [0, 1, 0, 1]
    for weights, predicted in [
        ([5, 2, 1, 5], [0, 1, 1, 1]),
        ([5, 1, 2, 5], [0, 0, 0, 1]),
    ]:
        model = MinimumErrorDiscriminant().fit(X, y, weights)
        assert_array_equal(model.predict(X), predicted)
        assert model.n_errors_ == 1


def test_the_dearer_class_gets_more_of_the_gap():
    model = MinimumErrorDiscriminant(class_weight={0: 3, 1: 1}).fit(LINE, SIDES)
    assert_allclose(-model.intercept_ / model.coef_[0], 3.5, rtol=1e-6)


@settings(max_examples=10)
@given(seed=seeds)
def test_the_count_on_a_lattice_is_no_accident_of_rounding(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(4, size=(80, 3)) / 3, rng.integers(2, size=80)
    X = np.c_[X, X.sum(axis=1)]
    model = MinimumErrorDiscriminant(effort=0.3).fit(X, y)
    assert errors(model, X + rng.uniform(-1e-7, 1e-7, X.shape), y) == model.n_errors_


def test_wide_sparse_rows_give_the_dense_model():
    X = sparse.random_array((300, 5000), density=0.004, format="csr", rng=0)
    X = sparse.vstack([X] * 2 + [X * 2], format="csr")
    y = np.random.default_rng(0).integers(2, size=900)
    model = MinimumErrorDiscriminant().fit(X, y)
    assert_array_equal(
        MinimumErrorDiscriminant().fit(X.toarray(), y).coef_, model.coef_
    )
    assert errors(model, X, y) == model.n_errors_ < 300


@pytest.mark.parametrize(("scheme", "n_problems"), [("ovr", 4), ("ovo", 6)])
def test_many_classes_report_each_problem(scheme, n_problems):
    X, y = blobs(n=80, n_classes=4, distance=4.0)
    model = MinimumErrorDiscriminant(multi_class=scheme).fit(X, y)
    assert len(model.n_errors_) == len(model.stop_reason_) == n_problems
    assert model.score(X, y) > 0.85


def test_the_time_limit_leaves_the_search_and_an_honest_bound():
    X, y = blobs(n=400, d=6, distance=0.5)
    model = MinimumErrorDiscriminant("exact", effort=0.1, time_limit=0.05)
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        model.fit(X, y)
    exact, lower = model.n_errors_, model.lower_bound_
    assert model.stop_reason_ == "time_limit"
    assert 0 <= lower < exact <= model.set_params(solver="search").fit(X, y).n_errors_
    assert not hasattr(model, "lower_bound_")


def test_a_programme_too_large_is_refused():
    with pytest.raises(ValueError, match="solver='search'"):
        MinimumErrorDiscriminant("exact").fit(*blobs(n=2000, d=600))


def test_threads_change_nothing():
    X, y = blobs(n=300, d=5, distance=1.0)
    one, every = (MinimumErrorDiscriminant(n_jobs=k).fit(X, y) for k in (1, None))
    assert_array_equal(one.coef_, every.coef_)


@pytest.mark.parametrize("seed", range(3))
def test_a_common_code_for_missing_values_does_not_blind_the_search(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((400, 4))
    y = X[:, 0] + X[:, 1] + rng.standard_normal(400) / 2 > 0
    X[:80, 2] = 1e9
    standard = X / X.std(axis=0)
    logistic = LogisticRegression(C=1e4).fit(standard, y).predict(standard)
    model = MinimumErrorDiscriminant(effort=0.05).fit(X, y)
    assert model.n_errors_ == (model.predict(X) != y).sum() <= (logistic != y).sum()


@pytest.mark.parametrize("seed", range(6))
def test_one_very_heavy_row_does_not_hide_the_others(seed):
    X, y = blobs(seed, n=30, d=2, distance=1)
    fits = []
    for heavy in (1e3, 1e8):
        weights = np.r_[heavy, np.ones(29)]
        fits.append(MinimumErrorDiscriminant("exact", effort=0).fit(X, y, weights))
    assert fits[1].stop_reason_ in ("optimal", "separated")
    assert fits[1].n_errors_ == fits[1].lower_bound_ == fits[0].n_errors_


@pytest.mark.parametrize(("heavy", "reason"), [(1e4, "optimal"), (1e8, "numerical")])
def test_light_rows_beside_a_heavy_error_are_not_claimed(heavy, reason):
    X, y = blobs(n=30, d=2, distance=1)
    X[1], y[1] = X[0], 1 - y[0]
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = MinimumErrorDiscriminant("exact", effort=0)
        model.fit(X, y, np.r_[heavy, heavy, np.ones(28)])
    assert model.stop_reason_ == reason
    assert len(caught) == (reason == "numerical")
    assert 0.999 * heavy < model.lower_bound_ <= model.n_errors_


@pytest.mark.parametrize("status", [2, 3, 4])
def test_a_solver_error_proves_nothing(monkeypatch, status):
    failure = OptimizeResult(status=status, x=None, mip_dual_bound=None)
    monkeypatch.setattr(mixed_integer, "milp", lambda **_: failure)
    with pytest.warns(ConvergenceWarning, match="lower bound of 0"):
        model = MinimumErrorDiscriminant("exact", effort=0).fit(*blobs(distance=1))
    assert model.stop_reason_ == "numerical"


def test_a_programme_cut_short_reports_the_bound_it_has(monkeypatch):
    milp = mixed_integer.milp

    def few_nodes(options, **others):
        # A limit on nodes stands for one on time, and is the same on every machine.
        result = milp(options=options | {"node_limit": 300}, **others)
        return OptimizeResult(result, status=1)

    monkeypatch.setattr(mixed_integer, "milp", few_nodes)
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        model = MinimumErrorDiscriminant("exact").fit(*blobs(n=70, d=2, distance=0))
    assert 0 < model.lower_bound_ < model.n_errors_


def test_many_classes_share_the_time_of_one_walk(monkeypatch):
    monkeypatch.setattr(search, "_WALK_WORK", 3e7)
    X, y = blobs(n=300, d=5, n_classes=6, distance=0.5)
    one = MinimumErrorDiscriminant().fit(X, y == 0).n_iter_
    assert MinimumErrorDiscriminant().fit(X, y).n_iter_ == pytest.approx(
        one / 6, rel=0.1
    )
