import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from support import blobs, seeds

from sklearn_lindisc.widrow_hoff import WidrowHoff


def test_the_rule_as_printed():
    X, y = blobs()
    rule = WidrowHoff(learning_rate=0.01, max_iter=3, shuffle=False, standardize=False)
    with pytest.warns(ConvergenceWarning, match="LeastSquaresDiscriminant"):
        rule.set_params(store_path=True).fit(X, y)
    a, path, curve = np.zeros(4), [], np.zeros(3)
    for k in range(3):
        for z in np.c_[X, np.ones(60)] * (2 * y - 1)[:, None]:
            curve[k] += (1 - a @ z) ** 2
            path.append(a := a + 0.01 / (k + 1) * (1 - a @ z) * z)
    assert_allclose(rule.path_, path)
    assert_allclose(rule.criterion_curve_, curve)
    assert_allclose(np.append(rule.coef_, rule.intercept_), a)


@given(seed=seeds)
def test_it_approaches_the_least_squares_weights(seed):
    X, y = blobs(seed, n=100)
    X = X * [1e-3, 1, 1e3] + 10
    weights = np.random.default_rng(seed).uniform(0.5, 3, 100)
    root, A = np.sqrt(weights), np.c_[X, np.ones(100)]
    best = A @ np.linalg.lstsq(A * root[:, None], root * (2 * y - 1))[0]

    def distance(**params):
        rule = WidrowHoff(**params).fit(X, y, sample_weight=weights)
        assert rule.stop_reason_ == "converged"
        return np.sqrt(np.mean((rule.decision_function(X) - best) ** 2))

    assert distance() < 0.05
    assert distance(tol=1e-6) < 0.003


@pytest.mark.parametrize("standardize", [True, False])
def test_no_rate_makes_it_diverge(standardize):
    X, y = blobs(distance=6)
    rule = WidrowHoff(learning_rate=1e12, schedule="constant", standardize=standardize)
    assert np.abs(rule.fit(1e3 * X, y).decision_function(1e3 * X)).max() < 10
