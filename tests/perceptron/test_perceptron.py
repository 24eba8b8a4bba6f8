"""The three perceptrons: the printed rules, their theorem, and the defaults."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Perceptron
from support import blobs, seeds

from sklearn_lindisc._perceptron import learner
from sklearn_lindisc._utils import size_limit
from sklearn_lindisc.perceptron import (
    BatchPerceptron,
    FixedIncrementPerceptron,
    LinearMachine,
)

SQUARE = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
AS_PRINTED = {"shuffle": False, "standardize": False, "store_path": True}

every_perceptron = pytest.mark.parametrize(
    "kind", [FixedIncrementPerceptron, BatchPerceptron, LinearMachine]
)
both_storages = pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
cut_short = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def augmented(X):
    return np.c_[X, np.ones(len(X))]


def separable(seed, n=80, d=4, gap=0.05):
    """Return rows, their classes, and a unit vector a with abs(a @ (x, 1)) > gap."""
    rng = np.random.default_rng(seed)
    X, a = rng.standard_normal((n, d)), np.append(rng.standard_normal(d), 0.1)
    a /= np.linalg.norm(a)
    X = np.r_[X, -X][np.abs(augmented(np.r_[X, -X]) @ a) > gap][:n]
    return X, (augmented(X) @ a > 0).astype(int), a


@both_storages
def test_the_worked_example(store):
    rule = FixedIncrementPerceptron(**AS_PRINTED).fit(store(SQUARE), [1, 1, 0, 0])
    assert_array_equal(
        rule.path_, [[0, 0, 1], [-1, 0, 0], [-1, 0, 1], [-2, 0, 0], [-2, 0, 1]]
    )
    assert (rule.n_updates_, rule.n_iter_, rule.separated_) == (5, 4, True)
    assert_array_equal(rule.criterion_curve_, [1, 0, 0, 0])
    assert_array_equal(rule.project([[0, 7]]), [[0.5, 7]])


@cut_short
@both_storages
@pytest.mark.parametrize("schedule", ["constant", "decreasing"])
@pytest.mark.parametrize("kind", [FixedIncrementPerceptron, BatchPerceptron])
def test_the_two_class_rules_as_printed(kind, schedule, store):
    X, y = blobs(distance=0.5)
    a, path, curve = np.array([1.0, -2.0, 0.5, 3.0]), [], np.zeros(5)
    rule = kind(margin=0.7, learning_rate=0.3, schedule=schedule, max_iter=5, tol=None)
    rule.set_params(**{k: v for k, v in AS_PRINTED.items() if hasattr(rule, k)})
    rule.fit(store(X), y, coef_init=a[:-1], intercept_init=a[-1])
    Z = augmented(X) * (2 * y - 1)[:, None]
    for k in range(5):
        rate = 0.3 / (k + 1) if schedule == "decreasing" else 0.3
        for group in [Z] if kind is BatchPerceptron else Z[:, None]:
            if len(wrong := group[group @ a <= 0.7]):
                curve[k] += (0.7 - wrong @ a).sum()
                path.append(a := a + rate * wrong.sum(axis=0))
    assert_allclose(rule.path_, path)
    assert_allclose(rule.criterion_curve_, curve)
    assert_allclose(np.append(rule.coef_, rule.intercept_), a)


@cut_short
@both_storages
def test_the_machine_as_printed(store):
    X, y = blobs(n_classes=4, distance=0.5)
    A, path = np.arange(16.0).reshape(4, 4) % 3, []
    rule = LinearMachine(max_iter=3, tol=None, **AS_PRINTED)
    rule.fit(store(X), y, coef_init=A[:, :-1], intercept_init=A[:, -1])
    for x, own in 3 * list(zip(augmented(X), y, strict=True)):
        rival = np.where(np.arange(4) == own, -np.inf, A @ x).argmax()
        if A[own] @ x <= A[rival] @ x:
            path.append(A := A + np.outer(np.eye(4)[own] - np.eye(4)[rival], x))
    assert_allclose(rule.path_, path, atol=1e-12)
    assert_allclose(rule.coef_, A[:, :-1], atol=1e-12)


@given(seed=seeds, shuffle=st.booleans())
def test_corrections_are_bounded_by_the_convergence_theorem(seed, shuffle):
    X, y, a = separable(seed, gap=0.2)
    Z = augmented(X) * (2 * y - 1)[:, None]
    rule = FixedIncrementPerceptron(shuffle=shuffle, standardize=False).fit(X, y)
    assert rule.separated_
    assert 0 < rule.n_updates_ <= (Z**2).sum(axis=1).max() / (Z @ a).min() ** 2


@every_perceptron
@given(seed=seeds)
def test_separable_sets_are_separated_in_any_units(kind, seed):
    X, y, _ = separable(seed, gap=0.01)
    X = X * [1e-4, 1, 1e3, 1e6] + [0, 1e4, -5e3, 0]
    rule = kind(store_path=True).fit(X, y)
    assert (rule.separated_, rule.stop_reason_) == (True, "separated")
    assert rule.score(X, y) == 1
    assert rule.criterion_curve_.shape == (rule.n_iter_,)
    assert rule.criterion_curve_[-1] == 0
    assert rule.path_.shape == (rule.n_updates_, 5)
    assert_allclose(rule.path_[-1], np.append(rule.coef_, rule.intercept_))


@given(seed=seeds)
def test_the_machine_separates_what_one_against_the_rest_cannot(seed):
    y = np.arange(40) % 4
    X = (y + 0.9 * np.random.default_rng(seed).random(40))[:, None]
    machine = LinearMachine(store_path=True).fit(X, y)
    assert machine.separated_
    assert_allclose(machine.path_[-1], np.c_[machine.coef_, machine.intercept_])
    reasons = FixedIncrementPerceptron().fit(X, y).stop_reason_
    assert reasons == ["separated", "overlap", "overlap", "separated"]
    assert FixedIncrementPerceptron(multi_class="ovo").fit(X, y).separated_


@every_perceptron
def test_a_narrow_gap_is_not_mistaken_for_overlap(kind):
    X, y = load_breast_cancer(return_X_y=True)
    assert kind().fit(X[:400], y[:400]).separated_
    with pytest.warns(ConvergenceWarning, match="check_separability"):
        rule = kind(max_iter=400).fit(X, y)
    assert (rule.stop_reason_, rule.n_iter_, rule.separated_) == (
        "max_iter",
        400,
        False,
    )


@every_perceptron
def test_by_default_a_gap_too_narrow_for_the_rule_is_still_found(kind):
    X, y = load_digits(return_X_y=True)
    X, y = X[y % 5 == 4], y[y % 5 == 4]
    X = np.c_[X[:, :8], X[:, :8].sum(axis=1) + 1e-3 * y]
    dense, other = kind().fit(X, y), kind().fit(sparse.csr_array(X), y)
    assert (dense.stop_reason_, dense.separated_) == ("separable", True)
    assert_allclose(other.decision_function(X), dense.decision_function(X), atol=1e-4)


@pytest.mark.parametrize(("n", "reason"), [(200, "separated"), (569, "separable")])
def test_a_known_plane_ends_only_a_long_run(n, reason):
    X, y = load_breast_cancer(return_X_y=True)
    rule = FixedIncrementPerceptron().fit(X[:n], y[:n])
    assert (rule.stop_reason_, rule.separated_) == (reason, True)
    assert rule.n_iter_ < 2**20 // n // 4


@every_perceptron
def test_a_row_with_two_labels_proves_overlap_in_any_number_of_columns(kind):
    X = sparse.random_array((1500, 5000), density=0.01, format="csr", rng=0)
    rule = kind().fit(X[np.arange(1501) % 1500], np.arange(1501) % 7 == 0)
    assert (rule.stop_reason_, rule.n_iter_ <= 64) == ("overlap", True)


@every_perceptron
@both_storages
@pytest.mark.parametrize(
    ("X", "y"),
    [
        pytest.param(SQUARE, [0, 1, 1, 0], id="xor"),
        pytest.param([[0], [1], [1], [2]], [0, 0, 1, 1], id="touching"),
        pytest.param(*blobs(n=5000, d=10), id="blobs"),
    ],
)
def test_overlap_ends_the_fit_early(kind, store, X, y):
    rule = kind().fit(store(np.array(X)), y)
    assert (rule.stop_reason_, rule.separated_) == ("overlap", False)
    assert rule.n_iter_ <= 64


@every_perceptron
def test_overlap_is_proved_in_many_sparse_columns(kind):
    rng = np.random.default_rng(0)
    X = sparse.random_array((4000, 600), density=0.02, rng=rng)
    rule = kind().fit(X, rng.integers(2, size=4000))
    assert (rule.stop_reason_, rule.n_iter_ <= 256) == ("overlap", True)


def test_the_machine_proves_overlap_although_every_pair_is_separable():
    # Three blades of a pinwheel.
    blade = np.array([1.5 + 0.6j, -0.9 + 0.6j, 8 + 0.6j])
    points = np.outer(np.exp(2j * np.pi * np.arange(3) / 3), blade).ravel()
    X, y = np.c_[points.real, points.imag], np.arange(9) // 3
    pairs = FixedIncrementPerceptron(multi_class="ovo").fit(X, y)
    assert pairs.stop_reason_ == 3 * ["separated"]
    assert LinearMachine().fit(X, y).stop_reason_ == "overlap"


@every_perceptron
def test_the_defaults_are_near_the_best_rule_on_overlapping_classes(kind):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=8000)
    X = rng.standard_normal((8000, 10))
    X[:, 0] += 2 * y
    best = ((X[4000:, 0] > 1) == y[4000:]).mean()
    assert kind().fit(X[:4000], y[:4000]).score(X[4000:], y[4000:]) > best - 0.01


@cut_short
@every_perceptron
def test_the_defaults_beat_scikit_learn_on_average(kind):
    lead = 0.0
    for load in (load_iris, load_wine, load_breast_cancer, load_digits):
        X, y = load(return_X_y=True)
        for sign, model in [(1, kind()), (-1, Perceptron())]:
            lead += sign * model.fit(X[::2], y[::2]).score(X[1::2], y[1::2])
    assert lead > 0


@every_perceptron
def test_initial_weights_are_in_the_units_of_the_rows(kind):
    X, y, a = separable(0)
    X, coef = 50 * X + 3, a[:-1] / 50
    intercept = a[-1] - 3 * coef.sum()
    rule = kind(margin=0).fit(X, y, coef_init=coef, intercept_init=intercept)
    assert (rule.n_updates_, rule.n_iter_) == (0, 1)
    assert_allclose(np.append(rule.coef_, rule.intercept_), np.append(coef, intercept))
    with pytest.raises(ValueError, match=r"coef_init must have shape \(1, 4\)"):
        kind().fit(X, y, coef_init=[1, 2])
    with pytest.raises(ValueError, match="intercept_init contains NaN"):
        kind().fit(X, y, intercept_init=np.nan)


@every_perceptron
def test_a_given_margin_is_met(kind):
    X, y, _ = separable(0, gap=0.3)
    assert ((2 * y - 1) * kind(margin=25).fit(X, y).decision_function(X)).min() > 25


@every_perceptron
def test_the_path_is_bounded_and_not_left_stale(kind, monkeypatch):
    X, y = blobs(distance=0.5)
    rule = kind(store_path=True).fit(X, y)
    assert not hasattr(rule.set_params(store_path=False).fit(X, y), "path_")
    monkeypatch.setattr(size_limit, "MOST_VALUES", 100)
    with pytest.raises(ValueError, match="store_path=False"):
        kind(store_path=True).fit(X, y)


@every_perceptron
def test_returning_to_python_within_a_pass_changes_nothing(kind, monkeypatch):
    X, y = blobs(n_classes=3)
    whole = kind().fit(X, y)
    monkeypatch.setattr(learner, "_PRODUCTS_PER_CALL", 1000)
    sliced = kind().fit(X, y)
    assert_allclose(sliced.coef_, whole.coef_)
    assert_allclose(
        np.hstack(sliced.criterion_curve_), np.hstack(whole.criterion_curve_)
    )
