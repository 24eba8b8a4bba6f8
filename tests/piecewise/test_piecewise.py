import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits, make_circles
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import blobs, seeds

from sklearn_lindisc.piecewise import PiecewiseLinearDiscriminant

every_method = pytest.mark.parametrize("method", ["joint", "prototypes", "correction"])


def rings(seed):
    return make_circles(400, noise=0.05, factor=0.5, random_state=seed)


@every_method
@pytest.mark.parametrize("noise", [0.0, 0.01, 0.2])
def test_xor_takes_two_pieces_a_class(method, noise):
    corners = np.tile([[-1, -1], [-1, 1], [1, -1], [1, 1]], (25, 1))
    X = corners + noise * np.random.default_rng(0).standard_normal((100, 2))
    y = corners.prod(axis=1)
    assert PiecewiseLinearDiscriminant(2, method=method).fit(X, y).score(X, y) == 1


@every_method
def test_concentric_rings(method):
    model = PiecewiseLinearDiscriminant(method=method).fit(*rings(0))
    assert model.score(*rings(1)) > 0.99


def test_training_improves_on_prototypes_in_few_dimensions():
    X = 4 * np.random.default_rng(0).random((6000, 2))
    y = X.astype(int).sum(axis=1) % 2
    joint, plain = (
        PiecewiseLinearDiscriminant(method=method)
        .fit(X[:3000], y[:3000])
        .score(X[3000:], y[3000:])
        for method in ("joint", "prototypes")
    )
    assert joint > max(plain, 0.96)


@pytest.mark.parametrize(("method", "least"), [("joint", 0.96), ("correction", 0.94)])
def test_digits(method, least):
    X, y = load_digits(return_X_y=True)
    model = PiecewiseLinearDiscriminant(method=method).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > least


@every_method
def test_a_class_with_fewer_distinct_rows_than_pieces(method):
    X, y = blobs(n=40, distance=6.0)
    X, y = np.r_[X, [[9, 9, 9]] * 5], np.r_[y, [2] * 5]
    model = PiecewiseLinearDiscriminant(4, method=method).fit(X, y)
    assert_array_equal(model.n_pieces_, [4, 4, 1])
    assert model.score(X, y) == 1


@settings(max_examples=10)
@given(seed=seeds)
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(
    ("n_pieces", "reference"), [(1, NearestCentroid()), (99, KNeighborsClassifier(1))]
)
def test_prototypes_range_from_the_nearest_mean_to_the_nearest_row(
    seed, standardize, n_pieces, reference
):
    X, y = blobs(seed, n=160, n_classes=3)
    X *= [1, 5, 0.3]
    model = PiecewiseLinearDiscriminant(
        n_pieces, method="prototypes", standardize=standardize
    )
    peer = make_pipeline(StandardScaler(with_std=standardize), reference)
    assert_array_equal(
        model.fit(X[:60], y[:60]).predict(X), peer.fit(X[:60], y[:60]).predict(X)
    )


@every_method
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_pieces_are_in_the_users_units(method, n_classes):
    X, y = blobs(n_classes=n_classes)
    X = X * [1, 100, 0.01] + [5, -300, 2]
    model = PiecewiseLinearDiscriminant(method=method).fit(X, y)
    values = X @ model.coef_.T + model.intercept_
    owners = model.classes_.repeat(model.n_pieces_)
    best = np.array(
        [values[:, owners == label].max(axis=1) for label in model.classes_]
    )
    expected = best[1] - best[0] if n_classes == 2 else best.T
    assert_allclose(model.decision_function(X), expected, atol=1e-9)


@every_method
def test_sparse_rows_too_large_to_fill_give_the_dense_model(method):
    X = sparse.random_array((600, 4000), density=0.005, format="lil", rng=0)
    y = np.arange(600) % 3
    X[np.arange(600), 2 * y + np.arange(600) % 2] = 5
    X = X.tocsr()
    model = PiecewiseLinearDiscriminant(2, method=method, standardize=False)
    filled = model.fit(X[:500].toarray(), y[:500]).decision_function(X)
    assert_array_equal(model.fit(X[:500], y[:500]).decision_function(X), filled)
    assert model.score(X[500:], y[500:]) > 0.95


def test_corrections_stop_when_the_classes_are_separated():
    X, y = make_circles(200, noise=0.08, factor=0.5, random_state=0)
    model = PiecewiseLinearDiscriminant(5, method="correction").fit(X, y)
    assert (model.stop_reason_, model.score(X, y)) == ("separated", 1)
    assert model.n_iter_ > 1


def test_reaching_max_iter_warns():
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        PiecewiseLinearDiscriminant(method="prototypes", max_iter=1).fit(*rings(0))


def test_too_many_weights_are_refused():
    X = sparse.eye_array(400, 10**6, format="csr")
    with pytest.raises(ValueError, match="Lower n_pieces"):
        PiecewiseLinearDiscriminant(200).fit(X, np.arange(400) % 2)


@pytest.mark.parametrize("spoil", ["missing-value code", "far row", "probabilities"])
def test_far_values_do_not_hide_a_ring(spoil):
    X = np.random.default_rng(0).standard_normal((1200, 3))
    y = X[:, 0] ** 2 + X[:, 1] ** 2 > 1.4
    if spoil == "missing-value code":
        X[:3, 0] = 999_999_999
    elif spoil == "far row":
        X[0] = 1e4
    else:
        X[:, 2] = np.exp(-200 * X[:, 2] ** 2)
    model = PiecewiseLinearDiscriminant().fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.92


def test_a_feature_whose_weight_would_overflow_is_refused():
    X, y = blobs()
    with pytest.raises(ValueError, match=r"Feature 1 .* scale"):
        PiecewiseLinearDiscriminant().fit(X * [1, 1e-305, 1], y)
