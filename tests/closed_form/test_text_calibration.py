"""Fisher's two rules on very wide rows, and their temperatures."""

from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import log_softmax
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.preprocessing import normalize
from support import texts

from sklearn_lindisc import FisherDiscriminant, LeastSquaresDiscriminant, stats
from sklearn_lindisc._base.training_set import TrainingSet
from sklearn_lindisc._closed_form import automatic_ridge, calibration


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


def nearest_mean(model, X):
    """Return the labels of the Gaussian rule, under the model's covariance."""
    distances = cdist(model.transform(X), model.transform(model.means_))
    return (np.log(model.priors_) - distances**2 / 2).argmax(axis=1)


def test_on_text_each_class_is_scored_from_the_mean_of_the_rest_to_its_own():
    X, y = documents(5000, 3000)
    (X, new), (y, truth) = (X[:1000], X[1000:]), (y[:1000], y[1000:])
    model = FisherDiscriminant().fit(X, y)
    scores, own = model.decision_function(X) * model.temperature_, np.eye(5)[y] > 0
    assert_allclose(scores.mean(axis=0, where=own), 1)
    assert_allclose(scores.mean(axis=0, where=~own), 0, atol=1e-9)
    assert model.score(new, truth) > (nearest_mean(model, new) == truth).mean() + 0.005


def test_a_class_between_others_is_not_masked():
    rng, y = np.random.default_rng(0), np.arange(400) % 4
    hidden = np.c_[6 * y, np.zeros((400, 5))] + rng.normal(size=(400, 6))
    X = hidden @ rng.normal(size=(6, 2100)) + 0.1 * rng.normal(size=(400, 2100))
    assert FisherDiscriminant().fit(X[:60], y[:60]).score(X[60:], y[60:]) > 0.95


@pytest.mark.parametrize(("n_classes", "size"), [(3, 3), (5, 2), (3, 12)])
def test_nor_is_it_where_each_class_has_few_rows(n_classes, size):
    rng, n = np.random.default_rng(0), n_classes * size
    y = np.arange(n + 100) % n_classes
    X = rng.normal(size=(y.size, 2500)) + np.outer(y, 5 * rng.normal(size=2500))
    assert FisherDiscriminant().fit(X[:n], y[:n]).score(X[n:], y[n:]) == 1


@pytest.mark.parametrize(("size", "is_tried"), [(11, False), (12, True)])
def test_the_second_rule_needs_a_dozen_rows_a_class(size, is_tried, monkeypatch):
    rival = Mock(wraps=calibration.AgainstTheRest)
    monkeypatch.setattr(calibration, "AgainstTheRest", rival)
    X = np.random.default_rng(0).normal(size=(10 * size, 2100))
    FisherDiscriminant().fit(X, np.arange(10 * size) % 10)
    assert rival.of.called == is_tried


def test_empty_columns_change_nothing():
    X, y = documents(500, 3000)
    wider, weights = sparse.hstack([X, 0 * X], format="csr"), np.full(500, 7)
    assert_allclose(
        FisherDiscriminant().fit(wider, y, weights).predict_proba(wider),
        FisherDiscriminant().fit(X, y, weights).predict_proba(X),
        atol=1e-6,
    )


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


def test_the_midpoint_rule_stays_that_of_the_nearest_mean():
    X, y = documents(2000, 3000)
    model = FisherDiscriminant(threshold="midpoint", priors=[0.2] * 5)
    assert_array_equal(model.fit(X[:500], y[:500]).predict(X), nearest_mean(model, X))


@pytest.mark.parametrize("n", [150, 151])
def test_storage_changes_no_label_where_dense_rows_are_not_kept(n, monkeypatch):
    for module in "moments", "calibration", "automatic_ridge", "base":
        name = f"sklearn_lindisc._closed_form.{module}.MAX_DENSE_FEATURES"
        monkeypatch.setattr(name, 100)
    monkeypatch.setattr(automatic_ridge, "_MAX_DECOMPOSED_ROWS", 200)
    X, y = documents(600, 3000)
    X = X @ sparse.csr_array(np.eye(150).repeat(20, axis=0))
    rival = Mock(wraps=calibration.AgainstTheRest)
    monkeypatch.setattr(calibration, "AgainstTheRest", rival)
    kept = FisherDiscriminant().fit(X[:n], y[:n])
    filled = FisherDiscriminant().fit(X[:n].toarray(), y[:n])
    assert rival.of.called == (n <= 150)
    assert_array_equal(kept.predict(X), filled.predict(X))
    # No dense fit is possible past the size limit.
    monkeypatch.setattr(calibration, "MOST_VALUES", 150**2 - 1)
    kept.fit(X[:n], y[:n])
    assert rival.of.called


def test_leave_one_out_equals_a_ridge_fit_on_the_other_rows():
    X, y = documents(170, 3000)
    X, model = X.toarray(), FisherDiscriminant().partial_fit(X, y, range(5))
    found = stats.leave_one_out(FisherDiscriminant(), X, y)
    within = ((X - model.means_[y]) ** 2).sum(axis=0)
    penalty = 170 * np.diag(model.covariance_) / (1 - model.shrinkage_) - within
    Z, Y = X[:, within > 0] / np.sqrt(penalty[within > 0]), np.eye(5)[y]
    fit = Ridge().fit(Z, Y).predict(Z)
    explained = fit.mean(axis=0, where=Y > 0) - fit.mean(axis=0, where=Y == 0)
    without = Ridge().fit(Z[1:], Y[1:]).predict(Z[:1])[0]
    scores = model.priors_ + (without - model.priors_) / explained
    assert_allclose(
        np.log(found[0]), log_softmax(scores / model.temperature_), atol=1e-6
    )


def test_a_class_of_one_repeated_title_does_not_claim_the_rows_of_others():
    rng = np.random.default_rng(0)
    y = rng.integers(8, size=600)
    X = (rng.random((600, 900)) < 0.005) * 1.0
    X[np.arange(600), y] = rng.random(600) < 0.7
    X[y == 0] = 0.3 * np.eye(900)[0]
    model = FisherDiscriminant().fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.7


def has_the_plain_ridge(X, y):
    expected = RidgeClassifier(solver="cholesky").fit(X.toarray(), y).coef_
    return np.allclose(LeastSquaresDiscriminant().fit(X, y).coef_, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("squared_length", "expected"),
    [(0.79, False), (0.81, True), (1.0005, True), (1.002, False)],
)
def test_rows_of_length_one_get_a_ridge_of_one(squared_length, expected):
    X, y = texts(n=500, d=3000)
    assert has_the_plain_ridge(X * squared_length**0.5, y) == expected


@pytest.mark.parametrize(("n", "expected"), [(195, False), (205, True)])
def test_but_only_if_most_features_are_rare(n, expected):
    X, y = documents(n, 3000)
    X = sparse.hstack([X, sparse.eye_array(n).tocsr()[:, np.arange(3000) % n]])
    assert has_the_plain_ridge(normalize(X.tocsr()), y) == expected


@pytest.mark.parametrize("d", [2040, 2500])
@pytest.mark.parametrize("kind", [FisherDiscriminant, LeastSquaresDiscriminant])
def test_normalised_text_gives_one_model_however_it_is_held(kind, d):
    (X, y), streamed = texts(n=400, d=d, n_classes=5), kind()
    assert automatic_ridge._is_normalised_text(
        streamed._moments_of(TrainingSet.of(X, y))
    )
    expected = kind().fit(X, y).decision_function(X)
    for rows in np.array_split(np.arange(400), 3):
        streamed.partial_fit(X[rows], y[rows], classes=np.arange(5))
    assert_allclose(streamed.decision_function(X), expected, atol=1e-5)
    for weights in np.full(400, 1e-3), np.full(400, 3):
        weighted = kind().fit(X, y, weights)
        assert_allclose(weighted.decision_function(X), expected, atol=1e-5)
    padded = np.c_[X.toarray(), np.ones(400), np.zeros(400)]
    actual = kind().fit(padded, y).decision_function(padded)
    assert_allclose(actual, expected, atol=1e-5)


def test_fisher_is_not_too_sure_of_normalised_text_with_few_words():
    X, y = texts(n=3000, d=2040)
    y[::5] = 0
    probabilities = FisherDiscriminant().fit(X[:400], y[:400]).predict_proba(X[400:])
    right = probabilities.argmax(axis=1) == y[400:]
    assert probabilities.max(axis=1).mean() == pytest.approx(right.mean(), abs=0.05)
