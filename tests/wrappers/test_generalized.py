import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import PolynomialFeatures
from sklearn.svm import SVC
from support import blobs, scores, seeds

from sklearn_lindisc.fisher import FisherDiscriminant
from sklearn_lindisc.generalized import GeneralizedDiscriminant
from sklearn_lindisc.least_squares import LeastSquaresDiscriminant
from sklearn_lindisc.minimum_error import MinimumErrorDiscriminant


def evaluate(terms, columns):
    total = 0.0
    for name, coefficient in terms.items():
        value = np.ones(len(columns))
        for factor in name.split() if name != "1" else []:
            feature, _, power = factor.partition("^")
            value = value * columns[feature].to_numpy() ** int(power or 1)
        total = total + np.multiply.outer(value, coefficient)
    return total


def test_an_interval_is_a_product_of_two_factors():
    x = np.arange(0.5, 10)[:, None]
    outside = ((x - 3) * (x - 7) > 0).ravel()
    model = GeneralizedDiscriminant(MinimumErrorDiscriminant()).fit(x, outside)
    assert list(model.terms_) == ["1", "x0", "x0^2"]
    roots = np.polynomial.polynomial.polyroots(list(model.terms_.values()))
    assert_allclose(roots, [3, 7], atol=0.1)
    assert_array_equal(model.predict(x), outside)


def test_a_quartic_boundary():
    X = np.random.default_rng(0).uniform(-1.5, 1.5, (3000, 2))
    y = X[:, 0] ** 4 - 1.5 * X[:, 0] ** 2 + X[:, 1] ** 2 > 0
    quadratic, quartic = (
        GeneralizedDiscriminant(LogisticRegression(C=1e4, max_iter=999), degree).fit(
            X[:1500], y[:1500]
        )
        for degree in (2, 4)
    )
    assert len(quartic.terms_) == 15
    assert quartic.score(X[1500:], y[1500:]) > 0.98
    assert quadratic.score(X[1500:], y[1500:]) < 0.9


@given(seed=seeds, degree=st.integers(1, 4), n_classes=st.integers(2, 3))
def test_terms_reproduce_the_scores(seed, degree, n_classes):
    X, y = blobs(seed, n=90, n_classes=n_classes)
    X = pd.DataFrame(X * [1, 20, 0.1] + [3, -50, 0], columns=["a", "b", "c"])
    X.insert(1, "year", 2024)
    model = GeneralizedDiscriminant(degree=degree).fit(X, y)
    assert_allclose(evaluate(model.terms_, X), model.decision_function(X), atol=1e-7)


@given(seed=seeds)
def test_the_square_of_an_evenly_split_feature_adds_no_noise(seed):
    X, y = blobs(seed, n=150)
    X[:, 0] = np.arange(150) % 2
    expected = GeneralizedDiscriminant().fit(X, y).decision_function(X)
    X[:, 0] = 0.1 + 0.6 * X[:, 0]
    model = GeneralizedDiscriminant().fit(X, y)
    assert_allclose(model.decision_function(X), expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_heavy_tails_leave_the_other_rows_their_digits(seed):
    X, y = blobs(seed, n=120, d=4)
    rng = np.random.default_rng(seed)
    X += rng.standard_cauchy(X.shape) ** 3
    lifted = PolynomialFeatures().fit_transform(X)
    span = np.linalg.qr(lifted / np.linalg.norm(lifted, axis=0))[0]
    order = rng.permutation(120)
    for rows, labels in [(X, y), (sparse.csr_array(X[order]), y[order])]:
        model = GeneralizedDiscriminant(LeastSquaresDiscriminant(0))
        actual = model.fit(rows, labels).decision_function(X)
        assert_allclose(actual, span @ (span.T @ (2 * y - 1)), atol=1e-5)


def test_as_many_terms_as_rows_are_penalised_by_default():
    X, y = load_breast_cancer(return_X_y=True)
    model = GeneralizedDiscriminant().fit(X[:469], y[:469])
    assert model.score(X[469:], y[469:]) > 0.9
    assert GeneralizedDiscriminant().fit(X[:, :5], y).estimator_.shrinkage_ == 0


def test_features_too_small_to_square():
    X, y = blobs()
    actual = scores(GeneralizedDiscriminant(), X * [1, 1e-170, 1e-290], y)
    assert_allclose(actual, scores(GeneralizedDiscriminant(), X, y))


def test_degree_one_is_the_estimator_itself():
    X, y = blobs(n_classes=3)
    model = GeneralizedDiscriminant(FisherDiscriminant(), 1).fit(X, y)
    plain = FisherDiscriminant().fit(X, y)
    assert_allclose(model.predict_proba(X), plain.predict_proba(X), atol=1e-10)
    assert_allclose(model.predict_log_proba(X), plain.predict_log_proba(X), atol=1e-9)
    assert not hasattr(GeneralizedDiscriminant(), "predict_proba")


@pytest.mark.parametrize("estimator", [None, LeastSquaresDiscriminant()])
def test_a_grid_search_reaches_the_estimator(estimator):
    X = np.random.default_rng(0).standard_normal((200, 2))
    grid = {"degree": [1, 2], "estimator__alpha": [0.1, 1e6]}
    search = GridSearchCV(GeneralizedDiscriminant(estimator), grid, cv=3)
    search.fit(X, (X**2).sum(axis=1) > 2)
    assert search.best_params_ == {"degree": 2, "estimator__alpha": 0.1}
    assert search.best_estimator_.estimator_.alpha == 0.1


def test_the_estimators_class_weight_is_keyed_by_the_users_labels():
    X, y = blobs(n_classes=3)
    y = np.array(["c", "a", "b"])[y]
    inner = LeastSquaresDiscriminant(class_weight={"a": 0, "b": 1, "c": 1})
    model = GeneralizedDiscriminant(inner).fit(X, y)
    without = GeneralizedDiscriminant(LeastSquaresDiscriminant())
    without.fit(X[y != "a"], y[y != "a"])
    assert_array_equal(model.predict(X), without.predict(X))


def test_a_global_choice_of_data_frames_changes_nothing():
    X, y = blobs()
    expected = GeneralizedDiscriminant().fit(X, y).decision_function(X)
    with sklearn.config_context(transform_output="pandas"):
        assert_allclose(
            GeneralizedDiscriminant().fit(X, y).decision_function(X), expected
        )


@pytest.mark.parametrize("n_classes", [3, 4])
def test_an_inner_model_scores_classes_and_not_pairs(n_classes):
    X, y = blobs(n_classes=n_classes, distance=5)
    inner = SVC(kernel="linear", decision_function_shape="ovo")
    assert GeneralizedDiscriminant(inner).fit(X, y).score(X, y) > 0.9


def test_a_lift_too_large_is_refused_with_its_size():
    with pytest.raises(ValueError, match=r"96560646 terms.*kernel='poly'"):
        GeneralizedDiscriminant(degree=5).fit(*blobs(d=100))
