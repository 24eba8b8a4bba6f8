"""The class moments, and what the three methods solved from them have in common."""

import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np
import pytest
import skops.io
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from support import LINE, SIDES, blobs, scores, seeds

from sklearn_lindisc._closed_form import conjugate_gradients, scatter
from sklearn_lindisc._closed_form.moments import Moments
from sklearn_lindisc._closed_form.pivoted_cholesky import factor_rows
from sklearn_lindisc._closed_form.shrinkage import rarity
from sklearn_lindisc._closed_form.sparse_moments import SparseMoments
from sklearn_lindisc._closed_form.spectrum import within_norm
from sklearn_lindisc._closed_form.subspace import inverse_lengths, subspace_of
from sklearn_lindisc._utils import size_limit
from sklearn_lindisc._utils.column_statistics import column_extremes
from sklearn_lindisc.fisher import FisherDiscriminant
from sklearn_lindisc.least_squares import LeastSquaresDiscriminant
from sklearn_lindisc.quadratic import QuadraticDiscriminant

DEFAULTS = [FisherDiscriminant(), QuadraticDiscriminant(), LeastSquaresDiscriminant()]
REGULARISED = [
    FisherDiscriminant(shrinkage="auto"),
    QuadraticDiscriminant(pooling=0.3, shrinkage=0.2),
    LeastSquaresDiscriminant(2.0, targets="fisher", class_weight={0: 3}),
]
each_default = pytest.mark.parametrize("estimator", DEFAULTS, ids=repr)
each_setting = pytest.mark.parametrize("estimator", DEFAULTS + REGULARISED, ids=repr)


def assert_close(actual, expected, tolerance=1e-9):
    assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def assert_describes(moments, X, y, weights):
    scatters = np.zeros((moments.counts.size, X.shape[1], X.shape[1]))
    assert_allclose(moments.counts, np.bincount(y, weights, len(scatters)))
    for k in np.flatnonzero(moments.counts):
        mean = np.average(X[y == k], axis=0, weights=weights[y == k])
        assert_allclose(moments.origin + moments.offsets[k], mean, atol=1e-12)
        scatters[k] = (X[y == k] - mean).T * weights[y == k] @ (X[y == k] - mean)
    expected = scatters if moments.per_class else [scatters.sum(axis=0)]
    assert_allclose([root.T @ root for root in moments.roots], expected, atol=1e-8)


def streamed(estimator, X, y, size, weights=None):
    model = clone(estimator)
    for start in range(0, len(y), size):
        rows = slice(start, start + size)
        part = None if weights is None else weights[rows]
        model.partial_fit(X[rows], y[rows], np.unique(y), part)
    return model


def words(seed, n, d, per_row=20, n_classes=3):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % n_classes
    columns = rng.integers(d, size=(n, per_row))
    columns[:, :2] = 5 * y[:, None] + rng.integers(8, size=(n, 2))
    at = np.arange(n).repeat(per_row), columns.ravel()
    return sparse.csr_array((rng.random(n * per_row) + 0.5, at), (n, d)), y


@given(seed=seeds, d=st.sampled_from([1, 4, 30]), per_class=st.booleans())
def test_merging_partitions_equals_one_batch(seed, d, per_class):
    X, y = blobs(seed, n=50, d=d, n_classes=4)
    rng = np.random.default_rng(seed)
    weights = rng.integers(3, size=50) * rng.random(50)
    parts = []
    for rows in np.split(np.arange(50), np.sort([0, *rng.integers(51, size=6)])):
        present, codes = np.unique(y[rows], return_inverse=True)
        part = Moments.of(X[rows], codes, weights[rows], present.size, per_class)
        parts.append(part.reindex(present, 5))
    halves = reduce(Moments.merge, parts[:4]), reduce(Moments.merge, parts[4:])
    assert_describes(halves[1].merge(halves[0]), X, y, weights)


@each_setting
@pytest.mark.parametrize("d", [3, 100])
def test_merged_partitions_give_the_same_model(estimator, d):
    X, y = blobs(d=d, n_classes=3)
    model = clone(estimator).fit(X, y)
    expected, weights = model.decision_function(X + 1), np.ones(60)
    if getattr(estimator, "class_weight", None):
        weights[y == 0] = 3
    parts = np.split(y.argsort(), [0, 7, 30])
    moments = [model._measure(X[rows], y[rows], weights[rows], 3) for rows in parts]
    model._fit_moments(reduce(Moments.merge, moments))
    assert_close(model.decision_function(X + 1), expected)


@pytest.mark.parametrize("per_class", [False, True])
@pytest.mark.parametrize("n_classes", [2, 12])
@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_a_pass_in_many_blocks(per_class, n_classes, store):
    X, y = blobs(n=30_000, d=24, n_classes=n_classes)
    X[:, 1] = X[:, 0] - X[:, 2]
    weights = np.arange(len(y)) % 3 / 2
    moments = Moments.of(store(X), y, weights, n_classes, per_class)
    assert_describes(moments, X, y, weights)
    assert all(len(root) == 23 for root in moments.roots)


def test_a_factor_keeps_what_squaring_loses():
    rng = np.random.default_rng(0)
    singular_values = 10.0 ** -np.arange(0, 10, 1.5)
    left = np.linalg.qr(rng.standard_normal((200, 7)))[0]
    right = np.linalg.qr(rng.standard_normal((9, 7)))[0]
    cholesky = factor_rows(left * singular_values @ right.T, np.full(9, 1e-12))
    assert_allclose(np.linalg.svd(cholesky.R)[1], singular_values, rtol=1e-5)


@each_default
@pytest.mark.parametrize("fit", ["whole", "batches", "sparse"])
def test_nearly_collinear_columns_keep_their_information(estimator, fit):
    X, y = blobs(n=9000, d=3)
    mixed = X @ np.array([[1, 1, 1], [0, 1e-5, 1e-5], [0, 0, 1e-9]])
    if fit == "batches":
        model = streamed(estimator, mixed, y, 500)
    else:
        rows = sparse.csr_array(mixed) if fit == "sparse" else mixed
        model = clone(estimator).fit(rows, y)
    assert_close(model.decision_function(mixed), scores(estimator, X, y), 1e-5)


@each_default
@given(seed=seeds)
def test_affine_maps_change_no_decision(estimator, seed):
    X, y = blobs(seed, n=100, d=4)
    rng = np.random.default_rng(seed)
    units = 10.0 ** rng.integers(-12, 12, size=4)
    mapped = (X @ rng.standard_normal((4, 4)) + 100 * rng.standard_normal(4)) * units
    assert_close(scores(estimator, mapped, y), scores(estimator, X, y), 1e-7)


@each_default
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "extra",
    [
        pytest.param(lambda X: X[:, 0], id="duplicate"),
        pytest.param(lambda X: np.tile(X, 30), id="more duplicates than rows"),
        pytest.param(lambda X: X[:, 0] + 1.7e9, id="rounded duplicate"),
        pytest.param(lambda X: (X[:, 0] + 0.3) - X[:, 0], id="rounded constant"),
    ],
)
def test_a_redundant_column_changes_nothing(estimator, n_classes, extra):
    X, y = blobs(n_classes=n_classes)
    X /= 16

    def odds(X):
        values = scores(estimator, X, y)
        return values if n_classes == 2 else values - values[:, :1]

    assert_close(odds(np.c_[X, extra(X)]), odds(X), 1e-4)


@each_default
def test_a_direction_without_spread_decides_wherever_it_points(estimator):
    X, y = blobs(n=90, n_classes=3, distance=0.5)
    X = np.c_[X, X[:, 0] + 1e-3 * (y == 0)]
    assert_array_equal(clone(estimator).fit(X, y).predict(X) == 0, y == 0)


@each_setting
@pytest.mark.parametrize(
    ("n", "d", "size"), [(40, 3, 1), (9000, 4, 700), (30, 80, 7), (1500, 400, 450)]
)
def test_batches_equal_one_fit(estimator, n, d, size):
    X, y = blobs(n=n, d=d, n_classes=3)
    order = y.argsort()
    X, y, weights = X[order] + 1e3, y[order], np.arange(n) % 3.0
    model = streamed(estimator, X, y, size, weights)
    expected = scores(estimator, X, y, X[:50], sample_weight=weights)
    assert_close(model.decision_function(X[:50]), expected)


@each_setting
def test_batches_continue_a_fit(estimator):
    X, y = blobs()
    model = clone(estimator).fit(X[:30], y[:30]).partial_fit(X[30:], y[30:])
    assert_close(model.decision_function(X), scores(estimator, X, y))
    afresh = model.fit(X[:30], y[:30]).decision_function(X)
    assert_close(afresh, scores(estimator, X[:30], y[:30], X))


@each_default
def test_classes_not_yet_seen_are_never_predicted(estimator):
    X, y = blobs(n_classes=3)
    model = clone(estimator).partial_fit(X, y, range(3), np.zeros(len(y)))
    with pytest.raises(NotFittedError, match="weight"):
        model.predict(X)
    assert set(model.partial_fit(X[y == 1][:1], [1]).predict(X * 100)) == {1}
    assert set(model.partial_fit(X[y > 0], y[y > 0]).predict(X * 100)) <= {1, 2}
    assert set(model.predict(X)) == {1, 2}
    two = clone(estimator).partial_fit(X, np.zeros(len(y)), [0, 1])
    assert not two.predict(X).any()


@each_default
def test_small_batches_are_not_factored_one_by_one(estimator, monkeypatch):
    calls = []
    factor_gram = scatter.factor_gram
    monkeypatch.setattr(
        scatter, "factor_gram", lambda *args: calls.append(1) or factor_gram(*args)
    )
    model = streamed(estimator, *blobs(n=10_000), 50)
    assert 0 < len(calls) <= 8
    assert model._deferred == {}
    assert len(pickle.dumps(model)) < 150_000


@each_default
@pytest.mark.parametrize("n", [10, 5000])
def test_a_refused_batch_and_later_edits_leave_the_model(estimator, n):
    X, y = blobs(n=n)
    given_rows = X.copy()
    model = clone(estimator).partial_fit(given_rows, y, [0, 1])
    given_rows[3] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(given_rows, y, sample_weight=np.arange(n) != 3)
    model.set_params(**dict.fromkeys(set(model.get_params()) - {"n_jobs"}, "changed"))
    assert_close(model.decision_function(X), scores(estimator, X, y))


@each_default
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_stream_can_be_saved_and_resumed(estimator, store):
    X, y = blobs(n=5020)
    model = streamed(estimator, store(X[:5010]), y[:5010], 5000)
    model = skops.io.loads(skops.io.dumps(model), trusted=[type(model)])
    model.partial_fit(X[5010:], y[5010:])
    assert_close(model.decision_function(X), scores(estimator, X, y))


@each_setting
@pytest.mark.parametrize(("n", "d"), [(900, 120), (60, 3000)])
def test_sparse_rows_equal_dense_ones(estimator, n, d):
    X, y = words(0, n, d, per_row=3 if n > d else 20)
    X = sparse.hstack([X, 1e6 + np.arange(n)[:, None] % 7], format="csr")
    weights = np.arange(n) % 4.0
    expected = scores(estimator, X.toarray(), y, sample_weight=weights)
    assert_close(scores(estimator, X, y, sample_weight=weights), expected, 1e-7)
    model = streamed(estimator, X, y, 25, weights)
    assert_close(model.decision_function(X), expected, 1e-7)


@pytest.mark.parametrize(
    "estimator",
    [
        LeastSquaresDiscriminant(0),
        LeastSquaresDiscriminant(1.0),
        FisherDiscriminant(shrinkage=0.3),
        FisherDiscriminant(shrinkage=1.0),
    ],
    ids=repr,
)
def test_iteration_equals_factoring(estimator, monkeypatch):
    X, y = words(0, 150, 300)
    X = sparse.hstack([X] * 10, format="csr")
    queries, weights = words(1, 50, 3000)[0], np.arange(150) % 4.0
    expected = scores(estimator, X.toarray(), y, queries, sample_weight=weights)
    monkeypatch.setattr(conjugate_gradients, "_SMALL", 0)
    actual = scores(estimator, X, y, queries, sample_weight=weights)
    assert_close(actual, expected, 1e-6)
    monkeypatch.setattr(conjugate_gradients, "MAX_CG_ITER", 1)
    assert_close(scores(estimator, X, y, queries, sample_weight=weights), expected)
    monkeypatch.setattr(conjugate_gradients, "_FACTORABLE", 0)
    if getattr(estimator, "shrinkage", None) != 1:
        with pytest.warns(ConvergenceWarning, match="raise"):
            clone(estimator).fit(X, y)


def test_probes_estimate_the_size_of_the_scatter():
    X, y = words(0, 600, 800, per_row=5)
    X = sparse.hstack([X] * 3, format="csr")
    within = FisherDiscriminant().partial_fit(X, y, range(3)).within_scatter_
    moments = SparseMoments.of(X, y, np.ones(600), 3)
    scale = inverse_lengths(moments, moments.within_squares)
    exact = np.square(within * scale * scale[:, None]).sum()
    assert within_norm(moments, scale) == pytest.approx(exact, rel=0.05)


@each_default
@pytest.mark.parametrize("d", [3, 100])
def test_weights_that_sum_to_one_are_equal_weights(estimator, d):
    X, y = blobs(d=d)
    weighted = scores(estimator, X, y, X + 1, sample_weight=np.full(60, 1 / 60))
    assert_close(weighted, scores(estimator, X, y, X + 1))


@each_default
@pytest.mark.parametrize(("n", "d", "share"), [(200_000, 50, 0.5), (40, 20_000, 12)])
def test_memory_holds_no_copy_and_no_square(estimator, n, d, share):
    X = np.random.default_rng(0).random((n, d), np.float32)
    model, y = clone(estimator), np.arange(n) % 2
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < share * X.nbytes


@each_default
def test_a_fit_on_few_long_rows_does_not_keep_them(estimator):
    X, y = blobs(n=20, d=3000)
    model = clone(estimator).fit(X, y)
    with pytest.raises(ValueError, match="partial_fit from the first batch"):
        model.partial_fit(X, y)


@each_default
def test_a_problem_past_the_limit_is_refused(estimator, monkeypatch):
    monkeypatch.setattr(size_limit, "MOST_VALUES", 50)
    with pytest.raises(ValueError, match="past the limit"):
        clone(estimator).fit(*blobs(d=10))
    with pytest.raises(ValueError, match="past the limit"):
        clone(estimator).partial_fit(*blobs(d=10), [0, 1])


@each_setting
def test_long_sparse_rows_that_are_all_zero(estimator):
    assert np.isfinite(scores(estimator, sparse.csr_array((6, 3000)), SIDES)).all()


@each_default
def test_overflowing_weights_are_named(estimator):
    with pytest.raises(ValueError, match="scale the features or weights"):
        clone(estimator).fit(LINE * 1e100, SIDES, sample_weight=np.full(6, 1e150))


@each_default
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("d", [3, 3000])
def test_a_feature_too_small_to_square_is_named(estimator, store, d):
    X, y = blobs(n=20, d=d)
    X[:, 0] = 1e-170
    assert np.isfinite(scores(estimator, store(X), y)).all()
    X[:, 1] *= 1e-170
    with pytest.raises(ValueError, match="feature 1 underflow; scale"):
        clone(estimator).fit(store(X), y)


@each_default
def test_several_threads_may_be_the_first_to_use_a_stream(estimator):
    X, y = blobs(n=900, d=150, n_classes=3)
    model = streamed(estimator, X, y, 100)
    with ThreadPoolExecutor(8) as pool:
        for actual in pool.map(model.decision_function, [X] * 8):
            assert_close(actual, scores(estimator, X, y))


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_extremes_are_those_of_the_rows_with_weight(store):
    X = blobs(n=40_001, d=7)[0] + np.arange(-9, 12, 3)
    X[X[:, 3] > 0, 3] = 0
    weights = (np.arange(len(X)) > 20_000) * (X[:, 0] < -8.0)
    for kept in (weights, np.ones(len(X), bool)):
        expected = X[kept].min(axis=0), X[kept].max(axis=0)
        assert_array_equal(column_extremes(store(X), 1.0 * kept), expected)


@pytest.mark.parametrize("n_classes", [2, 14])
@pytest.mark.parametrize("alpha", [1e-9, 1.0])
def test_sparse_ridge_on_rows_that_contradict_each_other(n_classes, alpha):
    X, y = words(0, 140, 2100, n_classes=n_classes)
    X, y = X[np.arange(150) % 140], np.append(y, y[1:11])
    estimator = LeastSquaresDiscriminant(alpha)
    assert_close(scores(estimator, X, y), scores(estimator, X.toarray(), y), 1e-7)


def test_rounding_adds_no_direction_to_the_span_of_sparse_rows():
    # Counts take so few values that the rounding of their means does not average out.
    columns = (100_000 ** np.random.default_rng(0).random(60_000)).astype(int)
    at = np.arange(600).repeat(100), columns
    X = sparse.csr_array((np.ones(60_000), at), (600, 100_000))
    moments = SparseMoments.of(X, np.arange(600) % 2, np.ones(600), 2)
    scale = inverse_lengths(moments, moments.total_squares * rarity(moments))
    assert subspace_of(moments, scale).noise.size == 599


def test_no_compiler_is_loaded():
    code = """
import sys
import numpy as np
from scipy import sparse
from sklearn_lindisc import fisher, least_squares, quadratic
for model in (
    fisher.FisherDiscriminant(),
    least_squares.LeastSquaresDiscriminant("auto"),
    quadratic.QuadraticDiscriminant(),
):
    for X in (np.eye(9, 2), sparse.eye(9, 3000)):
        model.fit(X, np.arange(9) % 3).predict(X)
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("rank", [3, 60])
def test_columns_that_iterate_together_may_become_dependent(rank):
    rng = np.random.default_rng(0)
    Z, B = rng.standard_normal((80, rank)), rng.standard_normal((80, 6))
    V, converged = conjugate_gradients._iterate_together(
        lambda U: Z @ (Z.T @ U), 0.5, B, 100, 1e-10
    )
    assert converged
    assert_allclose(Z @ (Z.T @ V) + 0.5 * V, B, atol=1e-8)
