"""Fisher's temperatures on very wide rows, and the least log loss behind them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import log_softmax

from sklearn_lindisc import FisherDiscriminant, stats
from sklearn_lindisc._closed_form import automatic_ridge, calibration
from sklearn_lindisc._closed_form.least_log_loss import least_log_loss


def documents(n, d, shares=(0.4, 0.3, 0.15, 0.1, 0.05)):
    """Return word counts. The rarer a topic, the fewer words it has."""
    rng = np.random.default_rng(0)
    y = rng.choice(len(shares), n, p=shares)
    typical = rng.random((n, 30)) < 0.5 * rng.random((n, 1))
    topic = np.where(rng.random((n, 30)) < 0.8, y[:, None], rng.permutation(y)[:, None])
    own = 400 * topic + rng.random((n, 30)) * 1000 * np.take(shares, topic)
    words = np.where(typical, own.astype(int), rng.integers(d, size=(n, 30)))
    at = np.arange(n).repeat(30), words.ravel()
    return sparse.csr_array((np.ones(30 * n), at), (n, d)), y


@given(st.integers(0, 2**16), st.floats(-2, 20))
def test_the_weights_have_the_least_log_loss(seed, lead):
    rng = np.random.default_rng(seed)
    codes, weights = rng.integers(4, size=40), rng.uniform(0.5, 2, 40)
    values = rng.normal(size=(4, 40)) + lead * np.eye(4)[:, codes]
    slopes, constants, expected = rng.random((4, 3)), rng.random((4, 3)), rng.random(3)
    doubt = 1 / (weights.sum() + 2)
    targets = ((1 - doubt) * np.eye(4)[:, codes] + doubt / 4) * weights

    def loss(w):
        logs = log_softmax((slopes @ w * values.T + constants @ w).T, axis=0)
        return np.square(w - expected).sum() - np.vdot(targets, logs)

    found = least_log_loss(values, slopes, constants, codes, weights, expected)
    best = minimize(loss, expected, bounds=[(1e-6, None), (0, None), (0, None)])
    assert found[0] > 0
    assert found.min() >= 0
    assert loss(found) <= best.fun + 1e-8


def test_a_class_that_lies_far_out_is_hotter_and_that_pays():
    X, y = documents(5000, 3000)
    model = FisherDiscriminant().fit(X[:1000], y[:1000])
    assert model.temperature_[-1] > 1.5 * model.temperature_[0]
    # This is the Gaussian rule, under the same covariance.
    distances = cdist(model.transform(X[1000:]), model.transform(model.means_))
    nearest = (np.log(model.priors_) - distances**2 / 2).argmax(axis=1)
    assert model.score(X[1000:], y[1000:]) > (nearest == y[1000:]).mean() + 0.01


def test_priors_follow_bayes_rule():
    X, y = documents(400, 3000)
    plain, even = (FisherDiscriminant(priors=p).fit(X, y) for p in (None, [0.2] * 5))
    change = even.decision_function(X) - plain.decision_function(X)
    assert_allclose(change - np.log(0.2 / plain.priors_), 0, atol=1e-6)


def test_weights_equal_repeats_and_a_class_may_have_none():
    X, y = documents(300, 3000)
    weights = (1 + np.arange(300) % 2) * (y != 2)
    rows = np.arange(300).repeat(weights)
    weighted = FisherDiscriminant().fit(X, y, weights).predict_proba(X)
    repeated = FisherDiscriminant().fit(X[rows], y[rows]).predict_proba(X)
    assert_allclose(weighted[:, [0, 1, 3, 4]], repeated, atol=1e-6)


@pytest.mark.parametrize(
    ("threshold", "n_classes", "shape"),
    [("prior", 3, (3,)), ("prior", 2, ()), ("midpoint", 3, ())],
)
def test_only_the_default_rule_on_many_classes_has_several(threshold, n_classes, shape):
    X, y = documents(300, 3000)
    model = FisherDiscriminant(threshold=threshold).fit(X, y % n_classes)
    assert np.shape(model.temperature_) == shape


@pytest.mark.parametrize("n", [150, 151])
def test_storage_changes_no_label_where_dense_rows_are_not_kept(n, monkeypatch):
    for module in "moments", "calibration", "automatic_ridge", "base":
        name = f"sklearn_lindisc._closed_form.{module}.MAX_DENSE_FEATURES"
        monkeypatch.setattr(name, 100)
    monkeypatch.setattr(automatic_ridge, "_MAX_DECOMPOSED_ROWS", 200)
    X, y = documents(600, 3000)
    X = X @ sparse.csr_array(np.eye(150).repeat(20, axis=0))
    kept = FisherDiscriminant().fit(X[:n], y[:n])
    filled = FisherDiscriminant().fit(X[:n].toarray(), y[:n])
    assert np.ndim(kept.temperature_) == (n <= 150)
    assert_array_equal(kept.predict(X), filled.predict(X))
    # No dense fit is possible past the size limit.
    monkeypatch.setattr(calibration, "MOST_VALUES", 150**2 - 1)
    assert np.ndim(FisherDiscriminant().fit(X[:n], y[:n]).temperature_) == 1


def test_leave_one_out_holds_each_temperature_fixed():
    X, y = documents(170, 3000)
    X, model = X.toarray(), FisherDiscriminant().partial_fit(X, y, range(5))
    found = stats.leave_one_out(FisherDiscriminant(), X, y)
    deviations = X - model.means_[y]
    scatter = model.covariance_ * 170
    heat = model.temperature_
    squares = model.mahalanobis(X.mean(axis=0)[None])[0]
    constants = model.decision_function(X.mean(axis=0)[None])[0] + squares / 2 / heat
    rest, size = np.arange(1, 170), (y == y[0]).sum()
    lost = np.outer(deviations[0], deviations[0]) * size / (size - 1)
    origin = X[rest].mean(axis=0)
    centres = np.array([X[rest][y[rest] == k].mean(axis=0) - origin for k in range(5)])
    used = X.any(axis=0)
    covariance = (scatter - (1 - model.shrinkage_) * lost)[np.ix_(used, used)] / 169
    weights = np.linalg.solve(covariance, centres[:, used].T).T
    scores = np.vecdot(weights, (X[0] - origin - centres / 2)[:, used]) / heat
    assert_allclose(np.log(found[0]), log_softmax(scores + constants), atol=1e-6)
