import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits, load_iris, make_circles
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from support import LINE, SIDES, blobs, seeds

from sklearn_lindisc._kernel_fisher import kernel_pca, leave_one_out
from sklearn_lindisc._kernels.functions import PrecomputedKernel
from sklearn_lindisc.fisher import FisherDiscriminant
from sklearn_lindisc.kernel_fisher import KernelFisherDiscriminant


@pytest.mark.parametrize("n_basis", [3000, 20])
@pytest.mark.parametrize("alpha", [0, 1e-9])
@pytest.mark.parametrize("rows", [slice(20, None), slice(70, None)], ids=["3", "2"])
def test_a_linear_kernel_and_a_vanishing_ridge_give_fisher(rows, alpha, n_basis):
    X, y = (part[rows] for part in load_iris(return_X_y=True))
    model = KernelFisherDiscriminant(kernel="linear", alpha=alpha, n_basis=n_basis)
    model, plain = model.fit(X, y), FisherDiscriminant().fit(X, y)
    for method in ("decision_function", "predict_proba", "transform"):
        assert_allclose(getattr(model, method)(X), getattr(plain, method)(X), atol=1e-4)
    assert_allclose(model.explained_variance_ratio_, plain.explained_variance_ratio_)


@given(seed=seeds)
def test_the_axes_whiten_the_regularised_scatter_and_diagonalise_the_means(seed):
    X, y = blobs(seed, n=50, n_classes=3)
    model = KernelFisherDiscriminant(gamma=0.3, alpha=0.5).fit(X, y)
    Z, coef = model.transform(X), model.dual_coef_
    means = np.array([Z[y == k].mean(axis=0) for k in range(3)])
    ridge = 0.5 * coef @ rbf_kernel(model.basis_vectors_, gamma=0.3) @ coef.T
    within = (Z - means[y]).T @ (Z - means[y]) + ridge
    assert_allclose(within / 50, np.eye(2), atol=1e-8)
    assert_allclose(means, model.centres_, atol=1e-8)
    between = means[y].T @ means[y]
    shares = np.diag(model.explained_variance_ratio_)
    assert_allclose(between / between.trace(), shares, atol=1e-8)


@settings(max_examples=5)
@given(seed=seeds)
def test_leave_one_out_equals_refitting(seed):
    X, y = blobs(seed, n=20, n_classes=3)
    share = np.random.default_rng(seed).dirichlet(np.full(20, 3))
    K, Y = rbf_kernel(X), np.eye(3)[y]
    masses, points = Y * share[:, None], np.arange(20)[:, None]
    components = kernel_pca.exact_components(PrecomputedKernel(K), points, masses)
    fits = leave_one_out._left_out_fits(components, masses, np.array([0.01]))[0]
    for i in range(20):
        rest = np.arange(20) != i
        system = np.pad(
            K[rest][:, rest] + np.diag(0.01 / share[rest]), (0, 1), constant_values=1
        )
        system[-1, -1] = 0
        solution = np.linalg.solve(system, np.r_[Y[rest], np.zeros((1, 3))])
        assert_allclose(
            fits[:, i] + share @ Y, np.r_[K[i, rest], 1] @ solution, atol=1e-9
        )


@pytest.mark.parametrize(
    ("params", "d", "n_basis"),
    [({"kernel": "poly", "coef0": 1.0}, 3, 40), ({}, 1, 150), ({"gamma": 0.01}, 2, 99)],
)
def test_a_basis_that_spans_the_rows_gives_the_exact_model(params, d, n_basis):
    X, y = blobs(n=300, d=d, n_classes=3)
    exact = KernelFisherDiscriminant(**params).fit(X, y)
    model = KernelFisherDiscriminant(n_basis=n_basis, **params).fit(X, y)
    assert model.basis_.size <= n_basis
    assert_allclose(model.alpha_, exact.alpha_)
    assert_allclose(model.predict_proba(X), exact.predict_proba(X), atol=1e-3)


def test_a_basis_is_blind_to_order_storage_names_and_repeats():
    X, y = blobs(n=200, d=8, n_classes=3)
    counts = np.arange(200) % 3
    counts = np.random.default_rng(0).permutation(counts)
    rows = np.repeat(np.arange(200), counts)[::-1]
    model = KernelFisherDiscriminant(n_basis=40)
    expected = model.fit(X, y, counts).predict_proba(X)[:, np.unique(y[rows])]
    model.fit(sparse.csr_array(X[rows]), 2 - y[rows])
    assert_allclose(model.predict_proba(X)[:, ::-1], expected, atol=1e-8)


@pytest.mark.parametrize("n_basis", [3000, 300])
def test_digits_are_classified_with_calibrated_probabilities(n_basis):
    X, y = load_digits(return_X_y=True)
    model = KernelFisherDiscriminant(2, n_basis=n_basis).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.97
    assert log_loss(y[1::2], model.predict_proba(X[1::2])) < 0.12
    assert model.transform(X).shape == (len(X), 2)
    again = KernelFisherDiscriminant(alpha=model.alpha_, n_basis=n_basis)
    assert_array_equal(again.fit(X[::2], y[::2]).predict(X), model.predict(X))


def test_the_scale_of_the_weights_changes_nothing():
    X, y = blobs(n=200, distance=1.0)
    model = KernelFisherDiscriminant()
    expected = model.fit(X, y).decision_function(X)
    for weight in (1 / 200, 100):
        assert_allclose(
            model.fit(X, y, weight).decision_function(X), expected, atol=1e-8
        )


@given(seed=seeds)
def test_rounding_does_not_choose_among_equally_good_ridges(seed):
    X, y = blobs(seed, n=3, d=12)
    model = KernelFisherDiscriminant()
    expected = model.fit(X, y).decision_function(X)
    assert_allclose(model.fit(X / 3, y).decision_function(X / 3), expected, atol=1e-7)


@pytest.mark.parametrize("noise", [0.05, 0.1, 0.15])
def test_the_classes_do_not_flip_inside_or_just_outside_rings(noise):
    X, y = make_circles(400, noise=noise, factor=0.5, random_state=0)
    model = KernelFisherDiscriminant().fit(X, y)
    assert_array_equal(model.predict([[0, 0], [1.5, 0], [2, 2]]), [1, 0, 0])


def test_much_repeated_rows_are_believed():
    cells = np.indices((2, 2, 2)).reshape(3, -1).T
    labels = np.array([0, 1, 0, 0, 1, 1, 1, 0])
    model = KernelFisherDiscriminant().fit(cells, labels, 100 * np.arange(1, 9))
    assert_array_equal(model.predict(cells), labels)


def test_precomputed_and_callable_kernels_equal_the_named_one():
    X, y = make_circles(90, noise=0.15, factor=0.5, random_state=0)
    expected = KernelFisherDiscriminant(gamma=0.5).fit(X, y).decision_function(X)
    for kernel, rows in [("precomputed", rbf_kernel(X)), (rbf_kernel, X)]:
        model = KernelFisherDiscriminant(kernel=kernel).fit(rows, y)
        model = pickle.loads(pickle.dumps(model))
        assert_allclose(model.decision_function(rows), expected, atol=1e-7)
        assert cross_val_score(model, rows, y, cv=3).mean() > 0.85


@pytest.mark.parametrize(
    ("params", "X", "cause"),
    [
        ({"kernel": "precomputed"}, abs(LINE - LINE.T), "Mercer"),
        ({"kernel": "poly"}, LINE + 1.7e9, "scale"),
        ({"n_components": 2}, LINE, "n_components"),
        ({"n_basis": 10**6}, LINE, "n_basis"),
    ],
)
def test_what_cannot_be_fitted_is_refused(params, X, cause):
    with pytest.raises(ValueError, match=cause):
        KernelFisherDiscriminant(**params).fit(X, SIDES)


def test_memory_does_not_grow_with_rows_times_classes():
    X, y = blobs(n=20_000, n_classes=500)
    model = KernelFisherDiscriminant(n_basis=50, n_jobs=1)
    model.fit(X[:100], y[:100] % 2)  # loads the compiled loops
    tracemalloc.start()
    try:
        model.fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # Ten tables of the 3,000 rows that judge the ridge, by the classes.
    assert peak < 10 * 3000 * 500 * 8
