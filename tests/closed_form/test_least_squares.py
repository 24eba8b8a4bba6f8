import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import RidgeClassifier
from support import LINE, SIDES, blobs, scores, seeds

from sklearn_lindisc._closed_form import conjugate_gradients
from sklearn_lindisc._utils import threads
from sklearn_lindisc.fisher import FisherDiscriminant
from sklearn_lindisc.least_squares import LeastSquaresDiscriminant


def test_the_line_beside_a_far_larger_column():
    X = np.c_[LINE, 1e7 * np.array([1, -2, 1, 1, -2, 1])]
    model = LeastSquaresDiscriminant().fit(X, SIDES)
    assert_allclose(model.coef_ * [1, 1e7], [[3 / 7, 0]], atol=1e-12)
    assert_allclose(model.intercept_, [-9 / 7])


@given(seed=seeds)
def test_residuals_are_orthogonal_to_the_features(seed):
    X, y = blobs(seed)
    residuals = 2 * y - 1 - scores(LeastSquaresDiscriminant(), X, y)
    assert_allclose(residuals @ np.c_[X, np.ones(len(y))], 0, atol=1e-10)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(("d", "alpha"), [(5, 0), (5, 3.0), (100, 3.0)])
def test_agreement_with_scikit_learn(n_classes, d, alpha):
    X, y = blobs(d=d, n_classes=n_classes)
    X *= np.geomspace(0.1, 10, d)
    weights = np.linspace(0.1, 3, len(y))
    ours, theirs = (
        scores(kind(alpha, class_weight={0: 2}), X, y, X + 1, sample_weight=weights)
        for kind in (LeastSquaresDiscriminant, RidgeClassifier)
    )
    assert_allclose(ours, theirs, atol=1e-10)


@given(seed=seeds)
def test_fisher_targets_give_fisher_with_the_mean_threshold(seed):
    X, y = blobs(seed, n_classes=3)
    squares = LeastSquaresDiscriminant(targets="fisher").fit(X, y > 0)
    fisher = FisherDiscriminant(threshold="mean").fit(X, y > 0)
    assert_allclose(squares.signed_distance(X), fisher.signed_distance(X), atol=1e-10)


def test_each_fisher_function_is_one_class_against_the_rest():
    X, y = blobs(n=61, n_classes=3)
    model = LeastSquaresDiscriminant(targets="fisher")
    alone = [scores(model, X, y == k) for k in range(3)]
    assert_allclose(scores(model, X, y).T, alone)


@pytest.mark.parametrize("d", [40, 200])
def test_of_many_solutions_the_shortest_standardised_one(d):
    X, y = blobs(d=d)
    X[:, 1] = X[:, 0] - X[:, 2]
    X *= np.geomspace(1e-6, 1e6, d)
    units = X.std(axis=0) if d < len(y) else np.ptp(X, axis=0)
    standard = (X - X.mean(axis=0)) / units
    shortest = np.linalg.lstsq(standard, 2.0 * y - 1)[0]
    model = LeastSquaresDiscriminant(0).fit(X, y)
    assert_allclose(model.coef_[0] * units, shortest, atol=1e-10)


def test_wide_ridge_beside_a_far_larger_column():
    X, y = blobs(n=20, d=50)
    X[:, 0] *= 1e7
    X -= X.mean(axis=0)
    stacked = np.vstack([X, np.eye(50)]) / np.linalg.norm(X, axis=0)
    fitted = stacked @ np.linalg.lstsq(stacked, np.r_[2 * y - 1, np.zeros(50)])[0]
    assert_allclose(scores(LeastSquaresDiscriminant(1.0), X, y), fitted[:20], atol=1e-7)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("d", "n_classes"), [(4, 2), (4, 3), (30, 3)])
def test_leave_one_out_equals_real_refits(store, d, n_classes):
    X, y = blobs(n=18, d=d, n_classes=n_classes)
    X[:, 0] += 1e4
    X[:, 1] = 1e5 * (np.arange(18) == 1)  # this row has full leverage
    weights = np.resize([0.5, 1, 3, 0, 1], 18)
    factors = {k: 1.0 + k for k in range(n_classes)}
    model = LeastSquaresDiscriminant("auto", class_weight=factors)
    model.fit(store(X), y, weights)
    targets = np.where(np.eye(n_classes)[y], 1, -1)[:, int(n_classes == 2) :]
    for alpha, error in list(zip(model.alphas_, model.loo_errors_, strict=True))[::6]:
        refit = LeastSquaresDiscriminant(alpha, class_weight=factors)
        squares = []
        for i in range(18):
            less = weights * (np.arange(18) != i)
            score = refit.fit(X, y, less).decision_function(X[[i]])
            squares.append(np.mean((score - targets[i]) ** 2))
        expected = np.average(squares, weights=weights * (1 + y))
        assert error == pytest.approx(expected, rel=1e-5)
    assert model.alpha_ == model.alphas_[model.loo_errors_.argmin()]
    chosen = refit.set_params(alpha=model.alpha_).fit(X, y, weights)
    assert_allclose(model.coef_, chosen.coef_)


@pytest.mark.parametrize("d", [20, 100])
def test_auto_follows_the_units_and_counts_weights_as_repeats(d):
    X, y = blobs(d=d, distance=0.5)
    counts = np.arange(60) % 3
    model = LeastSquaresDiscriminant("auto")
    assert_allclose(
        scores(model, 1e-6 * X, y, sample_weight=counts),
        scores(model, X.repeat(counts, axis=0), y.repeat(counts), X),
    )


def test_auto_cannot_stream_and_leaves_nothing_stale():
    model = LeastSquaresDiscriminant("auto").fit(np.ones((6, 1)), SIDES)
    with pytest.raises(ValueError, match="alpha='auto' needs all rows"):
        model.partial_fit(LINE, SIDES)
    assert not hasattr(model.set_params(alpha=1).fit(LINE, SIDES), "loo_errors_")


@pytest.mark.parametrize(("n", "expected"), [(7200, {1}), (7400, {2})])
def test_iteration_takes_threads_only_for_many_entries(monkeypatch, n, expected):
    def iterate(*arguments):
        sizes.add(threads._budget.get().team.size)
        return original(*arguments)

    sizes, original = set(), conjugate_gradients._iterate_together
    monkeypatch.setattr(threads, "allowed_threads", lambda: 2)
    monkeypatch.setattr(conjugate_gradients, "_iterate_together", iterate)
    X = sparse.random_array((n, 72_000), density=1 / 6000, rng=0, format="csr")
    LeastSquaresDiscriminant(1.0).fit(X, np.arange(n) % 4)
    assert sizes == expected
