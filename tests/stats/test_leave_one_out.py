"""Leave-one-out without refits, against real ones and against MASS."""

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.covariance import OAS
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from support import blobs, seeds

from sklearn_lindisc import FisherDiscriminant as Fisher
from sklearn_lindisc import LeastSquaresDiscriminant as LeastSquares
from sklearn_lindisc import QuadraticDiscriminant as Quadratic
from sklearn_lindisc import SupportVectorMachine
from sklearn_lindisc.stats import _leave_one_out, leave_one_out

EXPLICIT = [
    Fisher(shrinkage=0),
    Fisher(shrinkage=0, unbiased=True, threshold="midpoint"),
    Fisher(shrinkage=0.3, unbiased=True),
    Quadratic(pooling=0, shrinkage=0),
    Quadratic(pooling=1, shrinkage=0, unbiased=True),
    Quadratic(pooling=0.4, shrinkage=0),
    Quadratic(pooling=0.2, shrinkage=0.3, unbiased=True),
    LeastSquares(0),
    LeastSquares(3.0, class_weight={0: 2.5}),
]


def by_refits(estimator, X, y, weights=None, rows=None):
    weights = np.ones(len(y)) if weights is None else weights
    model = clone(estimator).fit(X, y, weights)
    if hasattr(model, "priors_"):
        model.set_params(
            priors=dict(zip(model.fitted_classes_, model.priors_, strict=True))
        )
    ask = getattr(model, "predict_proba", model.decision_function)
    found, leaving = [], weights if (weights % 1).any() else weights.clip(max=1)
    for i in range(len(y)) if rows is None else rows:
        model.fit(X, y, weights - leaving * (np.arange(len(y)) == i))
        found.append(ask(X[[i]])[0])
    return np.array(found)


def test_an_alpha_that_was_chosen_is_held_fixed():
    X, y = blobs(n=30, d=10)
    alpha = LeastSquares("auto").fit(X, y).alpha_
    found = leave_one_out(LeastSquares("auto"), X, y)
    assert_allclose(found, by_refits(LeastSquares(alpha), X, y), atol=1e-9)


@pytest.fixture
def solutions(monkeypatch, estimator):
    calls, solve = [], type(estimator)._solve
    monkeypatch.setattr(
        type(estimator), "_solve", lambda *a, **k: calls.append(1) or solve(*a, **k)
    )
    return calls


@pytest.mark.parametrize("estimator", [EXPLICIT[0], EXPLICIT[3]], ids=repr)
@pytest.mark.parametrize(
    ("unit", "gap", "solves"),
    [
        (1, 0, False),
        (1e-130, 0, False),
        (1e-145, 0, True),
        (1, 1e5, False),
        (1, 1e8, True),
    ],
)
def test_the_textbook_model_is_solved_only_if_it_may_differ(
    solutions, estimator, unit, gap, solves
):
    X, y = blobs(n=45, n_classes=3, distance=1.0)
    X[y == 2, 0] += gap
    # Beside so far a class, the scores of the others lose their digits in any model.
    rows = np.flatnonzero((y == 2) | (gap == 0))
    expected = by_refits(estimator, X * unit, y, rows=rows)
    solutions.clear()
    assert_allclose(leave_one_out(estimator, X * unit, y)[rows], expected, atol=1e-9)
    assert bool(solutions) == solves


@pytest.mark.parametrize("estimator", [EXPLICIT[0], EXPLICIT[3]], ids=repr)
@pytest.mark.parametrize(("n", "solves"), [(2**15, False), (2**15 + 1, True)])
def test_a_large_table_is_solved(solutions, estimator, n, solves):
    X, y = blobs(n=n, d=2, n_classes=2, distance=1.0)
    found = leave_one_out(estimator, X, y)
    assert bool(solutions) == solves
    assert_allclose(found[:2], by_refits(estimator, X, y, rows=[0, 1]), atol=1e-9)


@pytest.mark.parametrize("estimator", [EXPLICIT[0], EXPLICIT[3]], ids=repr)
def test_nearly_dependent_columns_change_nothing(estimator):
    X, y = blobs(n=45, d=3, n_classes=3, distance=1.0)
    mixed = X @ [[1, 1, 0], [0, 1e-5, 0], [0, 0, 1]]
    expected = leave_one_out(estimator, X, y)
    assert_allclose(leave_one_out(estimator, mixed, y), expected, atol=1e-7)


@pytest.fixture
def refits(monkeypatch):
    rows, refit = [], _leave_one_out._by_refit
    monkeypatch.setattr(
        _leave_one_out, "_by_refit", lambda *a: rows.append(a[2]) or refit(*a)
    )
    return rows


@pytest.mark.parametrize("estimator", EXPLICIT, ids=repr)
@settings(max_examples=4)
@given(seed=seeds)
def test_it_equals_real_refits(estimator, seed):
    X, y = blobs(seed, n=33, n_classes=2 + seed % 2, distance=1.0)
    weights = [None, np.arange(33.0) % 4, np.linspace(0.5, 2, 33)][seed % 3]
    found = leave_one_out(estimator, X, y, weights)
    assert_allclose(found, by_refits(estimator, X, y, weights), atol=1e-9)


@pytest.mark.parametrize("estimator", EXPLICIT, ids=repr)
def test_ordinary_rows_need_no_refit_whatever_their_units(estimator, refits):
    X, y = blobs(n_classes=3)
    expected = leave_one_out(estimator, X, y)
    messy = sparse.csr_array(np.column_stack([X + 1e6, np.full(60, 0.1)]))
    assert_allclose(leave_one_out(estimator, messy, y), expected, atol=1e-7)
    assert not refits


@pytest.mark.parametrize(
    "estimator",
    [
        Fisher(shrinkage=0),
        Fisher(shrinkage=0.2),
        Quadratic(pooling=1, shrinkage=0),
        LeastSquares(0),
    ],
    ids=repr,
)
def test_a_lone_row_of_a_class_or_a_category_is_refitted(estimator, refits):
    X, y = blobs(n=30)
    X, y[7] = np.column_stack([X, np.arange(30) == 3]), 2
    assert_allclose(
        leave_one_out(estimator, X, y), by_refits(estimator, X, y), atol=1e-9
    )
    assert refits == [3, 7]


@pytest.mark.parametrize(
    "estimator",
    [
        Fisher(shrinkage=0.5),
        LeastSquares(1.0),
        Fisher(shrinkage=0.5, threshold="bayes"),
    ],
    ids=repr,
)
def test_more_features_than_rows(estimator):
    X, y = blobs(n=16, d=40, distance=0.5)
    assert_allclose(
        leave_one_out(estimator, X, y), by_refits(estimator, X, y), atol=1e-9
    )


@pytest.mark.parametrize("estimator", [Fisher(), Quadratic(), LeastSquares()], ids=repr)
@pytest.mark.parametrize("n", [50, 150])
def test_automatic_amounts_give_about_the_accuracy_of_refits(estimator, n):
    X, y = (part[:n] for part in load_digits(n_class=5, return_X_y=True))
    X = X + np.random.default_rng(0).normal(0, 9, X.shape) * (X > 0)
    rows = np.arange(50)
    found = leave_one_out(estimator, X, y)[rows].argmax(axis=1)
    assert (found == by_refits(estimator, X, y, rows=rows).argmax(axis=1)).mean() >= 0.9


@pytest.mark.parametrize(
    ("load", "kind", "wrong", "check"),
    [
        (load_iris, Fisher, [70, 83, 133], [1.3e-28, 0.17727267, 0.82272733]),
        (load_iris, Quadratic, [68, 70, 83, 133], [1.3e-103, 0.16164225, 0.83835775]),
        (load_wine, Fisher, [96, 121], [59.0986407, 69.98851085, 48.91284845]),
        (load_wine, Quadratic, [81], [59.54046246, 70.61107428, 47.84846326]),
        (load_breast_cancer, Fisher, 24, [191.5788504, 377.4211496]),
    ],
)
def test_it_agrees_with_mass(load, kind, wrong, check):
    X, y = load(return_X_y=True)
    textbook = {"shrinkage": 0} | ({"pooling": 0} if kind is Quadratic else {})
    found = leave_one_out(kind(unbiased=True, **textbook), X, y)
    errors = np.flatnonzero(found.argmax(axis=1) != y)
    assert_array_equal(errors if np.ndim(wrong) else errors.size, wrong)
    # On iris, the posteriors of one row; on the others, their sums.
    assert_allclose(
        found[70] if load is load_iris else found.sum(axis=0), check, atol=5e-8
    )


@pytest.mark.parametrize(
    "estimator", [SupportVectorMachine(), Fisher(covariance_estimator=OAS())]
)
def test_other_estimators_are_refused(estimator):
    with pytest.raises(TypeError, match="cross_val_predict"):
        leave_one_out(estimator, *blobs())


@pytest.mark.parametrize("estimator", [Fisher(), Quadratic(), LeastSquares()], ids=repr)
def test_wide_noise_is_not_taken_for_signal(estimator, refits):
    X, y = blobs(n=16, d=3000, distance=0.0)
    found = leave_one_out(estimator, X, y)
    assert ((found > 0 if found.ndim == 1 else found.argmax(axis=1)) == y).mean() < 0.75
    assert len(refits) == 16
    leave_one_out(estimator, *blobs(n=60, d=100))
    assert len(refits) == 16


def test_huge_weights_count_as_copies_only_if_they_are_whole():
    X, y = blobs(n=40, distance=1.0)
    model, weights = Fisher(shrinkage=0), np.random.default_rng(0).uniform(1, 2, 40)
    expected = leave_one_out(model, X, y, weights)
    assert_allclose(leave_one_out(model, X, y, 1e11 * weights), expected, atol=1e-9)
    whole = np.rint(1e11 * weights)
    expected = model.fit(X, y, whole).predict_proba(X)
    assert_allclose(leave_one_out(model, X, y, whole), expected, atol=1e-9)


def test_a_model_of_one_class_says_why_it_lacks_an_attribute():
    X, y = blobs()
    with pytest.raises(AttributeError, match="Only one class had weight"):
        _ = Fisher().fit(X, y, 1.0 * y).priors_


@pytest.mark.parametrize("estimator", EXPLICIT[:7], ids=repr)
@pytest.mark.parametrize("mean", [1 / 33, 1.0, 1.02, 1.03])
def test_survey_weights_give_the_refits_of_an_unbiased_model(estimator, mean, refits):
    X, y = blobs(n=33, n_classes=3, distance=1.0)
    model, weights = clone(estimator), mean * np.linspace(0.2, 1.8, 33)
    found = leave_one_out(model.set_params(unbiased=True), X, y, weights)
    assert_allclose(found, by_refits(model, X, y, weights), atol=1e-9)
    assert not refits


@pytest.mark.parametrize("light", [0.3, 1.5])
def test_a_class_that_is_left_with_little_weight(light):
    (X, y), weights = blobs(n=33, distance=1.0), np.full(33, 2.5)
    y[:2], weights[0] = 2, light
    model = Fisher(shrinkage=0, unbiased=True)
    found = leave_one_out(model, X, y, weights)
    assert_allclose(found, by_refits(model, X, y, weights), atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_row_off_the_plane_of_its_class_cannot_belong_to_it(n_classes):
    X, y = blobs(n=45, n_classes=n_classes, distance=1.0)
    row, *rest = np.flatnonzero(y == 1)
    X[rest, 0] = 0.5
    model = Quadratic(pooling=0, shrinkage=0)
    others = clone(model).fit(X, y).predict_log_proba(X[[row]])[0]
    others = np.exp(others) * (np.arange(n_classes) != 1)
    assert_allclose(leave_one_out(model, X, y)[row], others / others.sum(), atol=1e-9)
