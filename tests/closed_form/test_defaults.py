"""The closed forms' defaults on rounded, scarce, repeated and categorical rows."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris
from sklearn.discriminant_analysis import (
    LinearDiscriminantAnalysis,
    QuadraticDiscriminantAnalysis,
)
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import log_loss
from support import blobs, scores

from sklearn_lindisc import (
    FisherDiscriminant,
    GeneralizedDiscriminant,
    LeastSquaresDiscriminant,
    QuadraticDiscriminant,
)
from sklearn_lindisc._closed_form import automatic_ridge
from sklearn_lindisc._closed_form.moments import Moments

LINEAR = [FisherDiscriminant(), LeastSquaresDiscriminant()]
DEFAULTS = [*LINEAR, QuadraticDiscriminant()]
each_default = pytest.mark.parametrize("estimator", DEFAULTS, ids=repr)


def whole(estimator, X, y):
    return clone(estimator).fit(X, y)


def in_batches(estimator, X, y):
    model = clone(estimator)
    for rows in np.array_split(np.arange(len(y)), 4):
        model.partial_fit(X[rows], y[rows], np.unique(y))
    return model


def from_sparse(estimator, X, y):
    return clone(estimator).fit(sparse.csr_array(X), y)


def from_dask(estimator, X, y):
    height = len(y) // 3 + 1
    return clone(estimator).fit(
        da.from_array(X, (height, -1)), da.from_array(y, height)
    )


each_route = pytest.mark.parametrize("fit", [whole, in_batches, from_sparse, from_dask])


def gaussians(seed, n, d, distance=3.5):
    """Return training rows, and then 1000 test rows."""
    rng = np.random.default_rng(seed)
    y = np.arange(n + 1000) % 2
    X = rng.standard_normal((y.size, d)) + y[:, None] * distance / np.sqrt(d)
    return X[:n], y[:n], X[n:], y[n:]


def accuracy(estimator, splits):
    return np.mean([clone(estimator).fit(*s[:2]).score(*s[2:]) for s in splits])


def topics(n, d, n_classes=4):
    """Return word counts, in which documents differ in how typical they are."""
    rng = np.random.default_rng(0)
    y = np.arange(n) % n_classes
    typical = rng.random((n, 30)) < 0.5 * rng.random((n, 1))
    own = 100 * y[:, None] + rng.integers(100, size=(n, 30))
    at = (
        np.arange(n).repeat(30),
        np.where(typical, own, rng.integers(d, size=(n, 30))).ravel(),
    )
    return sparse.csr_array((np.ones(30 * n), at), (n, d)), y


@each_default
@each_route
@pytest.mark.parametrize("copies", [1, 10])
@pytest.mark.parametrize(
    "store",
    [lambda X: X.astype(np.float32), lambda X: X.round(4), lambda X: X.round(8)],
)
def test_a_rounded_dependent_column_is_harmless(estimator, fit, store, copies):
    plain, y = load_iris(return_X_y=True)
    X = np.c_[plain, plain.sum(axis=1) / 3]
    model = fit(estimator, np.tile(store(X), (copies, 1)), np.tile(y, copies))
    assert model.score(X.round(3), y) == whole(estimator, plain, y).score(plain, y)


@pytest.mark.parametrize(
    "estimator",
    [
        FisherDiscriminant(shrinkage="auto"),
        LeastSquaresDiscriminant("auto"),
        GeneralizedDiscriminant(),
    ],
    ids=repr,
)
def test_other_automatic_settings_ignore_rounding(estimator):
    plain, y = load_iris(return_X_y=True)
    X = np.c_[plain, plain.sum(axis=1) / 3]
    rounded = whole(estimator, X.astype(np.float32), y).score(X.round(3), y)
    assert rounded >= whole(estimator, X, y).score(X, y) - 0.01


@each_default
def test_many_channels_of_a_few_sources(estimator):
    mixing = np.random.default_rng(0).standard_normal((20, 64))
    splits = [gaussians(seed, 100, 20, 2.6) for seed in range(5)]
    exact, rounded = (
        accuracy(
            estimator,
            [(store(X @ mixing), y, store(Z @ mixing), t) for X, y, Z, t in splits],
        )
        for store in (np.asarray, np.float32)
    )
    assert rounded > max(exact - 0.01, 0.8)


@each_default
@each_route
@pytest.mark.parametrize(("n", "d"), [(60, 10), (600, 3)])
def test_a_tiny_difference_that_separates_is_used(estimator, fit, n, d):
    X, y, Z, truth = gaussians(0, n, d, distance=0)
    for rows, labels in [(X, y), (Z, truth)]:
        rows[:, 1] = rows[:, 0] + 1e-5 * (labels + rows[:, 1] / 6)
    assert fit(estimator, X, y).score(Z, truth) > 0.97


def test_many_faint_directions_that_separate_together_are_used():
    X, y, Z, truth = gaussians(0, 1000, 60, distance=1.5)
    for rows, labels in [(X, y), (Z, truth)]:
        rows[:, 1:] = (rows[:, :1] - labels[:, None] * 1.5 / 60**0.5) + 1e-5 * rows[
            :, 1:
        ]
    textbook = FisherDiscriminant(shrinkage=0).fit(X[:, 1:], y).score(Z[:, 1:], truth)
    assert (
        FisherDiscriminant().fit(X[:, 1:], y).score(Z[:, 1:], truth) >= textbook - 0.01
    )


@pytest.mark.parametrize("copies", [1, 4])
@pytest.mark.parametrize("n", [15, 60, 62, 70, 120, 600])
def test_no_cliff_at_any_number_of_rows(n, copies):
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    parts = [np.roll(order, 400 * k) for k in range(4)]
    images = [(X[p[:n]], y[p[:n]] % 3, X[p[n:]], y[p[n:]] % 3) for p in parts]
    for splits in (images, [gaussians(seed, n, 60) for seed in range(4)]):
        copied = [
            (np.tile(X, (copies, 1)), np.tile(y, copies), *t) for X, y, *t in splits
        ]
        peers = (
            FisherDiscriminant(shrinkage=0),
            LinearDiscriminantAnalysis("lsqr", "auto"),
        )
        best = max(accuracy(peer, splits) for peer in peers)
        assert accuracy(FisherDiscriminant(), copied) > best - 0.03
        ridge = accuracy(RidgeClassifierCV(), splits)
        assert accuracy(LeastSquaresDiscriminant(), copied) > ridge - 0.03


@pytest.mark.parametrize(
    ("estimator", "textbook"),
    [
        (FisherDiscriminant(), FisherDiscriminant(shrinkage=0)),
        (LeastSquaresDiscriminant(), LeastSquaresDiscriminant(0)),
    ],
)
def test_plenty_of_distinct_rows_give_the_textbook_rule(estimator, textbook):
    X, y, *_ = gaussians(0, 1200, 100)
    assert_array_equal(scores(estimator, X, y), scores(textbook, X, y))
    few = np.arange(2400) % 400
    assert whole(estimator, X[few], y[few]).shrinkage_ > 0
    assert whole(textbook, X[:50], y[:50]).shrinkage_ == 0


@pytest.mark.parametrize("estimator", LINEAR, ids=repr)
def test_two_features_are_never_shrunk_and_three_may_be(estimator):
    X, y, *_ = gaussians(0, 6, 3)
    assert whole(estimator, X[:, :2], y).shrinkage_ == 0
    assert whole(estimator, X, y).shrinkage_ > 0


@each_default
@each_route
def test_copies_of_every_row_change_nothing(estimator, fit):
    X, y, Z, _ = gaussians(0, 75, 100)
    copied = fit(estimator, np.tile(X, (5, 1)), np.tile(y, 5))
    assert_allclose(copied.decision_function(Z), scores(estimator, X, y, Z), atol=1e-6)


def test_equal_rows_of_a_few_categories_are_observations():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(3000, 4)).astype(float)
    X[:, 1] = np.where(rng.random(3000) < 0.7, X[:, 0], X[:, 1])
    y = rng.random(3000) < 0.2 + 0.5 * X[:, 0]
    assert_allclose(
        scores(FisherDiscriminant(), X, y),
        scores(FisherDiscriminant(shrinkage=0), X, y),
    )


def test_a_small_class_of_copies_is_counted_beside_a_large_one():
    X, y, *_ = gaussians(0, 4000, 5)
    rows = np.r_[np.flatnonzero(y == 0), np.flatnonzero(y)[:20].repeat(50)]
    moments = Moments.of(X[rows], y[rows], np.ones(rows.size), 2, per_class=True)
    assert_array_equal(moments.sample_sizes, [2000, 20])


@pytest.mark.parametrize(("n", "d"), [(60, 200), (100, 100), (300, 100)])
def test_shrunk_probabilities_are_as_good_as_scikit_learns(n, d):
    def loss(estimator):
        splits = (gaussians(seed, n, d, 2.6) for seed in range(5))
        return np.mean(
            [log_loss(t, estimator.fit(X, y).predict_proba(Z)) for X, y, Z, t in splits]
        )

    peer = loss(LinearDiscriminantAnalysis("lsqr", "auto"))
    assert loss(FisherDiscriminant()) < 1.1 * peer


def test_no_other_temperature_suits_new_text_much_better():
    X, y = topics(1600, 6000)
    model = FisherDiscriminant().fit(X[:600], y[:600])
    logs = model.predict_log_proba(X[600:])
    losses = [log_loss(y[600:], softmax(logs * 2.0**k, 1)) for k in np.r_[0, -3:2:0.25]]
    assert losses[0] < 1.1 * min(losses)


@pytest.mark.parametrize("estimator", LINEAR, ids=repr)
@pytest.mark.parametrize("fit", [whole, in_batches, from_dask])
@pytest.mark.parametrize("decomposed", [1024, 100])
def test_long_rows_give_one_model_in_any_storage(
    estimator, fit, decomposed, monkeypatch
):
    monkeypatch.setattr(automatic_ridge, "_MAX_DECOMPOSED_ROWS", decomposed)
    X, y = topics(280, 3000, n_classes=6)
    expected, model = whole(estimator, X, y), fit(estimator, X.toarray(), y)
    assert model.shrinkage_ == pytest.approx(expected.shrinkage_)
    assert_allclose(
        model.decision_function(X), expected.decision_function(X), atol=1e-4
    )


def test_the_estimated_spectrum_chooses_much_as_the_exact_one(monkeypatch):
    X, y = topics(600, 6000)
    exact = LeastSquaresDiscriminant().fit(X, y).shrinkage_
    monkeypatch.setattr(automatic_ridge, "_MAX_DECOMPOSED_ROWS", 599)
    assert LeastSquaresDiscriminant().fit(X, y).shrinkage_ == pytest.approx(
        exact, abs=0.1
    )


def test_sparse_rows_of_very_unequal_weight():
    rng = np.random.default_rng(0)
    X, y = rng.poisson(0.05, (300, 2049)).astype(float), np.arange(300) % 2
    weights, model = 10 ** rng.uniform(-6, 6, 300), LeastSquaresDiscriminant(0)
    expected = scores(model, X, y, sample_weight=weights)
    actual = scores(model, sparse.csr_array(X), y, sample_weight=weights)
    assert_allclose(actual, expected, atol=1e-3)


def test_leave_one_out_takes_class_weights_as_row_weights():
    X, y = load_iris(return_X_y=True)
    by_class = LeastSquaresDiscriminant("auto", class_weight={1: 100}).fit(X, y)
    by_row = LeastSquaresDiscriminant("auto").fit(X, y, np.where(y == 1, 100, 1))
    assert_allclose(by_class.coef_, by_row.coef_)


def test_leave_one_out_leaves_out_all_copies():
    X, y, *_ = gaussians(0, 40, 60)
    once = LeastSquaresDiscriminant("auto").fit(X, y)
    thrice = LeastSquaresDiscriminant("auto").fit(np.tile(X, (3, 1)), np.tile(y, 3))
    assert_allclose(thrice.coef_, once.coef_)


@pytest.mark.parametrize("n", [5, 19, 21, 25, 40, 100, 300])
@pytest.mark.parametrize("spread", [1.0, 1.5])
def test_the_quadratic_rule_has_no_cliff_in_a_class_size(n, spread):
    splits = []
    for seed in range(4):
        X, y, Z, truth = gaussians(seed, 600, 20, distance=2)
        X[y == 1] *= spread
        Z[truth == 1] *= spread
        rows = np.r_[np.flatnonzero(y == 0), np.flatnonzero(y)[:n]]
        splits.append((X[rows], y[rows], Z, truth))
    peer = QuadraticDiscriminantAnalysis(
        solver="eigen", shrinkage="auto", priors=[0.5, 0.5], tol=0
    )
    ours = QuadraticDiscriminant(priors=[1, 1])
    assert accuracy(ours, splits) > accuracy(peer, splits) - 0.03


def test_the_quadratic_default_is_the_textbook_rule_on_plenty_of_rows():
    X, y = blobs(n=96, d=4)
    textbook = QuadraticDiscriminant(pooling=0, shrinkage=0)
    assert_allclose(scores(QuadraticDiscriminant(), X, y), scores(textbook, X, y))
    assert QuadraticDiscriminant().fit(X[:94], y[:94]).pooling_.all()
    assert QuadraticDiscriminant(pooling="auto").fit(X, y).pooling_.all()


@each_route
def test_an_irrelevant_category_leaves_the_quadratic_rule_alone(fit):
    rng = np.random.default_rng(0)
    y, shares = np.arange(4400) % 2, 0.6 ** np.arange(12)
    X = rng.standard_normal((4400, 4)) * (1 + y[:, None])
    block = np.eye(12)[rng.choice(12, 4400, p=shares / shares.sum())]
    without, once, twice = (
        fit(QuadraticDiscriminant(), rows[:400], y[:400]).predict(rows[400:])
        for rows in (X, np.c_[X, block], np.c_[X, block, block])
    )
    assert np.mean(once == y[400:]) > np.mean(without == y[400:]) - 0.015
    assert_array_equal(once, twice)


def test_a_rare_class_that_varies_far_more_is_found():
    rng = np.random.default_rng(0)
    y = rng.random(4000) < 0.05
    X = rng.standard_t(6, (4000, 5)) * np.where(y, 8, 1)[:, None]
    model = QuadraticDiscriminant().fit(X[:500], y[:500])
    assert model.predict(X[y]).mean() > 0.9
    assert not model.feature_pooling_.any()


def test_a_feature_that_is_constant_in_a_class_is_used_beside_a_rare_category():
    rng = np.random.default_rng(0)
    y = (rng.random(4000) < 0.75).astype(int)
    rare = rng.random(y.size) < 0.1
    spending = y * rng.normal(1 + rare, 1)
    X = np.c_[rare, spending, rng.normal(size=(y.size, 5))]
    model = QuadraticDiscriminant().fit(X[:1000], y[:1000])
    assert model.feature_pooling_[0] > 0.9
    assert model.score(X[1000:], y[1000:]) > 0.97


@each_default
def test_rounding_beside_columns_that_are_constant_in_each_class(estimator):
    rng = np.random.default_rng(0)
    y = np.arange(2000) % 4
    X = np.c_[rng.normal(size=(y.size, 3)) + 4 * (y[:, None] % 2), 0.7 * (y > 1)]
    X = np.c_[X, X @ rng.random(4)]
    model = whole(estimator, X.astype(np.float32), y)
    X[:, -1] = X[:, -1].round(5)
    assert model.score(X, y) > whole(estimator, X[:, :-1], y).score(X[:, :-1], y) - 0.01


@pytest.mark.parametrize("estimator", LINEAR, ids=repr)
def test_float32_rounding_that_tells_the_class_is_still_rounding(estimator):
    X, y, *_ = gaussians(0, 2000, 3, distance=2)
    # One class has a single value, and so a single, large rounding error.
    X[y == 0, 0] = 4.1
    X[y == 1, 0] += 4
    X = np.c_[X, X[:, 0] - 4 + X[:, 1] / 10]
    model = whole(estimator, X.astype(np.float32), y)
    assert model.score(X.round(3), y) > whole(estimator, X, y).score(X, y) - 0.01


def test_leave_one_out_of_categories_with_weights_that_sum_to_one():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=300)
    X = (y[:, None] + (rng.random((300, 1)) < 0.15)) % 2
    model = LeastSquaresDiscriminant("auto").fit(X, y, np.full(300, 1 / 300))
    assert model.score(X, y) > 0.8


def test_a_category_that_is_constant_in_each_class_by_chance_does_not_overrule():
    y = np.arange(318) % 3
    X = np.random.default_rng(0).normal(size=(y.size, 6)) + 3 * np.eye(3)[y].repeat(
        2, 1
    )
    model = FisherDiscriminant().fit(np.c_[X, y == 2][:18], y[:18])
    assert model.score(np.c_[X, y >= 0], y) > 0.6  # it would be a third


def test_the_quadratic_rule_ignores_the_order_of_one_hot_columns():
    rng = np.random.default_rng(0)
    X, y, *_ = gaussians(0, 400, 3, distance=1)
    X = np.c_[X, np.eye(5)[rng.integers(4, size=400) + y * rng.integers(2, size=400)]]
    assert_allclose(
        QuadraticDiscriminant().fit(X[:80], y[:80]).decision_function(X),
        QuadraticDiscriminant().fit(X[:80, ::-1], y[:80]).decision_function(X[:, ::-1]),
        atol=1e-8,
    )


def test_the_quadratic_rule_takes_weights_as_repeats_on_wide_counts():
    rng = np.random.default_rng(0)
    y = np.arange(30) % 3
    X = rng.poisson(0.4 * np.exp(0.5 * rng.normal(size=(3, 40)))[y])
    weighted = QuadraticDiscriminant().fit(X, y, np.full(30, 2))
    repeated = QuadraticDiscriminant().fit(X.repeat(2, 0), y.repeat(2))
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-8)


def test_a_category_that_one_class_lacks_is_pooled():
    X, y, *_ = gaussians(0, 600, 3)
    sent = (y == 0) & (np.random.default_rng(0).random(600) < 0.8)
    even = np.arange(600) // 2 % 2
    model = QuadraticDiscriminant().fit(np.c_[X, sent, even], y)
    assert_allclose(model.feature_pooling_[3:], [1, 0], atol=1e-6)


@each_default
def test_rounding_that_is_the_same_in_equal_rows_is_no_evidence(estimator):
    rng = np.random.default_rng(5)
    patterns = rng.integers(12, size=(25, 3)).astype(float)
    odds = patterns[:, 0] / 2 - 3 + 2 * rng.standard_normal(25)
    rows = rng.integers(25, size=3000)
    X, y = patterns[rows], odds[rows] > rng.logistic(size=3000)
    total = X @ rng.random(3)
    model = whole(estimator, np.c_[X, total.round(7)], y)
    exact = whole(estimator, np.c_[X, total], y).score(np.c_[X, total], y)
    assert model.score(np.c_[X, total.round(3)], y) > exact - 0.01


def test_classes_in_a_row_along_a_thin_direction_are_found_from_few_rows():
    rng, accuracies = np.random.default_rng(0), []
    for _ in range(20):
        X, y = rng.standard_normal((524, 10)), np.arange(524) % 3
        X[:, 0] = X[:, 1:].sum(axis=1) + 0.4 * X[:, 0] + y
        models = FisherDiscriminant(), FisherDiscriminant(shrinkage=0)
        accuracies.append([m.fit(X[:24], y[:24]).score(X[24:], y[24:]) for m in models])
    default, textbook = np.mean(accuracies, axis=0)
    assert default > textbook - 0.03
