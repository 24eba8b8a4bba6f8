"""`covariance_`, `mahalanobis` and `covariance_estimator`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.covariance import OAS, EmpiricalCovariance, MinCovDet
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from support import blobs, scores

from sklearn_lindisc import FisherDiscriminant as Fisher
from sklearn_lindisc import QuadraticDiscriminant as Quadratic

both = pytest.mark.parametrize("kind", [Fisher, Quadratic])


@both
@pytest.mark.parametrize(
    ("d", "shrinkage"), [(3, 0), (8, None), (8, 0.3), (90, 0.3), (90, None)]
)
def test_distances_are_under_the_covariances(kind, d, shrinkage):
    X, y = blobs(n=60, d=d, n_classes=3)
    model, at = kind(shrinkage=shrinkage).fit(X * 3 + 1, y), blobs(1, d=d)[0]
    steps = at[:, None] - model.means_
    solved = np.linalg.solve(model.covariance_, steps[..., None])[..., 0]
    assert_allclose(model.mahalanobis(at), np.vecdot(steps, solved), rtol=1e-7)


def test_textbook_covariances_cover_the_columns_that_are_set_aside():
    X, y = blobs(n=200)
    X = np.column_stack([X, X[:, 0] - X[:, 1], np.ones(200)])
    own = np.array([np.cov(X[y == k].T) for k in range(2)])
    assert_allclose(Quadratic(unbiased=True).fit(X, y).covariance_, own, atol=1e-10)
    assert_allclose(
        Fisher(unbiased=True).fit(X, y).covariance_, own.mean(axis=0), atol=1e-10
    )


@both
def test_the_empirical_estimator_gives_the_textbook_rule(kind):
    X, y = load_wine(return_X_y=True)
    X, counts = np.column_stack([X, X[:, 0], np.ones(178)]), np.arange(178) % 3 + 1
    plain = kind(shrinkage=0).set_params(**{"pooling": 0} if kind is Quadratic else {})
    given = kind(covariance_estimator=EmpiricalCovariance(store_precision=False))
    expected = scores(plain, X, y, sample_weight=counts)
    assert_allclose(scores(given, X, y, sample_weight=counts), expected, atol=1e-6)


def test_a_shrunk_estimator_gives_scikit_learns_model():
    X, y = blobs(n=50, d=10, n_classes=3)
    peer = LinearDiscriminantAnalysis(solver="lsqr", covariance_estimator=OAS()).fit(
        X, y
    )
    model = Fisher(covariance_estimator=OAS()).fit(X, y)
    assert_allclose(model.covariance_, peer.covariance_, atol=1e-10)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-10)


@both
def test_the_minimum_covariance_determinant_resists_outliers(kind):
    X, y = blobs(n=1200, distance=3.0)
    dirty, model = X[:200].copy(), kind(covariance_estimator=MinCovDet(random_state=0))
    dirty[np.flatnonzero(y[:200])[:12]] -= 40 * (X[y == 1] - X[y == 0]).mean(axis=0)
    clean = kind().fit(X[:200], y[:200]).score(X, y)
    assert model.fit(dirty, y[:200]).score(X, y) > clean - 0.02
    assert kind().fit(dirty, y[:200]).score(X, y) < clean - 0.05
    assert_allclose(
        model.decision_function(X), scores(model, dirty[::-1], y[199::-1], X)
    )


@both
def test_what_an_estimator_cannot_do_is_refused(kind):
    model, (X, y) = kind(covariance_estimator=MinCovDet()), blobs()
    with pytest.raises(ValueError, match="whole numbers"):
        model.fit(X, y, np.full(60, 0.5))
    with pytest.raises(ValueError, match="partial_fit"):
        model.partial_fit(X, y, [0, 1])
    with pytest.raises(ValueError, match="class -1"):
        model.fit(X, np.r_[-1, y[1:]])


@both
def test_a_huge_outlier_costs_a_robust_fit_no_digits(kind):
    X, y = blobs(n=200)
    model, found = kind(covariance_estimator=MinCovDet(random_state=0)), []
    for size in 1e4, 1e20:
        X[:3, 0] = size
        found.append(model.fit(X, y).covariance_)
    assert_allclose(*found, rtol=0.2, atol=0.05)


@both
def test_a_class_of_no_weight_is_infinitely_far(kind):
    X, y = blobs(n_classes=3)
    assert np.isinf(kind().fit(X, y, y > 0).mahalanobis(X)).mean(axis=0).tolist() == [
        1,
        0,
        0,
    ]


def test_a_covariance_estimator_needs_only_a_fit_method():
    class Plain:
        def fit(self, X):
            self.covariance_ = np.cov(X.T, bias=True)

    X, y = blobs()
    given = Fisher(covariance_estimator=Plain()).fit(X, y)
    assert_allclose(given.coef_, Fisher(shrinkage=0).fit(X, y).coef_)


@both
@pytest.mark.parametrize("units", [1e-6, [1e6, 1, 1e-6]])
def test_the_robust_analysis_is_the_same_in_any_units(kind, units):
    model, (X, y) = kind(covariance_estimator=MinCovDet(random_state=0)), blobs(d=3)
    assert_allclose(scores(model, X * units, y), scores(model, X, y), atol=1e-7)
