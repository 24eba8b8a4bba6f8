import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.model_selection import cross_val_score
from support import LINE, SIDES, blobs, scores

from sklearn_lindisc.fisher import FisherDiscriminant
from sklearn_lindisc.quadratic import QuadraticDiscriminant


def covariances(X, y, poolings, shrinkages, ddof, automatic):
    """Apply the documented formula directly."""
    own = np.array([np.cov(X[y == k].T, ddof=ddof) for k in np.unique(y)])
    pooled = np.average(own, axis=0, weights=np.bincount(y) - ddof)
    nearest = np.minimum(X.mean(axis=0) - X.min(axis=0), X.max(axis=0) - X.mean(axis=0))
    rarity = np.maximum(X.var(axis=0) / nearest**2, 1) + 3
    D = pooled.diagonal() * (rarity if automatic else 1)
    for C, pooling, shrinkage in zip(own, poolings, shrinkages, strict=True):
        B = (1 - pooling) * C + pooling * pooled
        size = np.mean(B.diagonal() / D)
        yield (1 - shrinkage) * B + shrinkage * size * np.diag(D)


def test_the_line():
    model = QuadraticDiscriminant().fit(LINE, SIDES)
    assert_allclose(model.decision_function(LINE), 6 * LINE[:, 0] - 18)
    assert_allclose(model.predict_log_proba([[10], [1000]])[:, 0], [-42, -5982])


@pytest.mark.parametrize(
    "data",
    [load_iris(return_X_y=True), load_wine(return_X_y=True), blobs(n=400, d=100)],
)
@pytest.mark.parametrize("skewed", [False, True])
def test_agreement_with_scikit_learn(data, skewed):
    X, y = data
    ranks = np.unique(y) + 1
    priors = ranks / ranks.sum() if skewed else None
    ours = QuadraticDiscriminant(pooling=0, shrinkage=0, priors=priors).fit(X, y)
    theirs = QuadraticDiscriminantAnalysis(priors=priors).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-10)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-8)
    assert not ours.pooling_.any()
    assert not ours.shrinkage_.any()


@pytest.mark.parametrize(
    ("d", "params"),
    [
        (4, {}),
        (4, {"unbiased": True}),
        (4, {"pooling": 0.4, "unbiased": True}),
        (4, {"shrinkage": 1.0}),
        (20, {}),
        (20, {"shrinkage": 0}),
        (20, {"pooling": 0}),
        (90, {}),
        (90, {"pooling": 0.2, "shrinkage": 0.1}),
    ],
)
def test_coefficients_and_distances_follow_the_formula(d, params):
    X, y = blobs(n=41, d=d, n_classes=3)
    X = (X + X[:, :1] * y[:, None]) * np.geomspace(0.1, 10, d)
    model = QuadraticDiscriminant(**params).fit(X, y)
    for name in {"pooling", "shrinkage"} & set(params):
        assert_array_equal(getattr(model, f"{name}_"), params[name])
    queries = blobs(1, n=9, d=d)[0]
    distances, values = model.mahalanobis(queries), model.decision_function(queries)
    amounts = model.pooling_, model.shrinkage_, int(model.unbiased)
    for k, C in enumerate(covariances(X, y, *amounts, model.shrinkage is None)):
        W, gaps = model.quadratic_coef_[k], queries - X[y == k].mean(axis=0)
        assert_allclose(-2 * W @ C, np.eye(d), atol=1e-8)
        assert_allclose(distances[:, k], -2 * np.vecdot(gaps @ W, gaps))
        constant = np.log(np.mean(y == k)) - np.linalg.slogdet(C)[1] / 2
        assert_allclose(values[:, k], constant - distances[:, k] / 2)
        expanded = np.vecdot(queries @ W + model.linear_coef_[k], queries)
        assert_allclose(expanded + model.intercept_[k], values[:, k])


@pytest.mark.parametrize(("d", "shrinkage"), [(4, 0), (4, 0.3), (90, 0.3)])
def test_full_pooling_is_fisher(d, shrinkage):
    X, y = blobs(d=d)
    assert_allclose(
        scores(QuadraticDiscriminant(pooling=1, shrinkage=shrinkage), X, y),
        scores(FisherDiscriminant(shrinkage=shrinkage), X, y),
    )


def test_breast_cancer_has_a_textbook_rule_in_its_own_units():
    X, y = load_breast_cancer(return_X_y=True)
    model = QuadraticDiscriminant(pooling=0, shrinkage=0).fit(X, y)
    standard = X / X.std(axis=0)
    reference = QuadraticDiscriminantAnalysis(tol=0).fit(standard, y)
    assert_allclose(
        model.predict_proba(X), reference.predict_proba(standard), atol=1e-8
    )


def test_digits_are_regularised_well_in_any_units():
    X, y = load_digits(return_X_y=True)
    assert cross_val_score(QuadraticDiscriminant(), X, y, cv=5).mean() >= 0.96
    model = QuadraticDiscriminant().fit(X, y)
    assert model.pooling_.all()
    assert model.feature_pooling_.any()
    rescaled = X * np.geomspace(1e-8, 1e8, 64)
    expected = model.predict_log_proba(X)
    actual = model.fit(rescaled, y).predict_log_proba(rescaled)
    assert_allclose(actual, expected, atol=1e-7)


def test_one_small_class_hardly_changes_large_ones():
    X, y = blobs(n=2001)
    X += X[:, :1] * (1 + y[:, None])
    y[0] = 2
    model = QuadraticDiscriminant().fit(X, y)
    assert model.pooling_[2] > 0.5
    assert max(*model.pooling_[:2], *model.shrinkage_[:2]) < 0.01


@pytest.mark.parametrize("params", [{"shrinkage": 0.2}, {"pooling": 0}])
def test_a_class_of_one_row_without_pooling(params):
    X, y = blobs()
    y[0] = 2
    assert np.isfinite(scores(QuadraticDiscriminant(**params), X, y)).all()


@pytest.mark.parametrize(("d", "pooling"), [(40, 0), (90, None)])
def test_forbidding_the_needed_shrinkage_names_the_remedy(d, pooling):
    with pytest.raises(ValueError, match="Raise shrinkage"):
        QuadraticDiscriminant(pooling=pooling, shrinkage=0).fit(*blobs(d=d))


def test_a_class_not_yet_seen_is_infinitely_far():
    model = QuadraticDiscriminant().partial_fit(LINE, SIDES, [0, 1, 2])
    assert_allclose(model.mahalanobis([[1]]), [[0, 24, np.inf]], atol=1e-12)
