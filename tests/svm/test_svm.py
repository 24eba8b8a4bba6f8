import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from optimality import assert_optimal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.exceptions import ConvergenceWarning, PositiveSpectrumWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import LINE, SIDES, blobs, scores, seeds

from sklearn_lindisc import NotSeparableError, OneVsOne
from sklearn_lindisc import SupportVectorMachine as SVM

exact_solvers = pytest.mark.parametrize("solver", ["auto", "qp"])
kernels = st.sampled_from(["linear", "poly", "rbf"])


@exact_solvers
def test_worked_example(solver):
    X, y = [[0, 0], [1, 0], [2, 0], [0, 2]], [1, 1, 0, 0]
    model = SVM(C=np.inf, kernel="linear", solver=solver).fit(X, y)
    alpha = np.zeros(4)
    alpha[model.support_] = np.abs(model.dual_coef_[0])
    assert_allclose(alpha, [0, 4, 3, 1], atol=1e-8)
    assert_allclose(model.coef_, [[-2, -2]], atol=1e-8)
    assert_allclose(model.intercept_, 3, atol=1e-8)
    assert_allclose(model.margin_, 2**-0.5, atol=1e-8)
    assert model.duality_gap_ < 1e-10


@exact_solvers
@given(seed=seeds, kernel=kernels, exponent=st.integers(-4, 3), d=st.integers(1, 8))
def test_kkt_conditions(solver, seed, kernel, exponent, d):
    X, y = blobs(seed, n=80, d=d)
    weights = np.random.default_rng(seed).uniform(0.1, 3, len(y))
    model = SVM(10.0**exponent, kernel, coef0=1, solver=solver).fit(X, y, weights)
    assert_optimal(model, X, y, weights)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("C", [1, 100])
@pytest.mark.parametrize("load", [load_breast_cancer, load_digits, load_wine])
def test_gap_on_real_data(load, kernel, C):
    X, y = load(return_X_y=True)
    X, y = scale(X), y % 2
    assert_optimal(SVM(C, kernel).fit(X, y), X, y)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_wide_sparse_rows(kernel):
    X = sparse.random_array((2600, 4000), density=0.004, rng=0, format="csr")
    y = (X @ np.random.default_rng(0).standard_normal(4000) > 0).astype(int)
    model = SVM(kernel=kernel, cache_size=16).fit(X, y)
    assert sparse.issparse(model.support_vectors_)
    assert_optimal(model, X, y)
    assert_allclose(
        model.decision_function(X[:5].toarray()), model.decision_function(X[:5])
    )


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_scores_agree_with_libsvm(kernel):
    X, y = load_wine(return_X_y=True)
    X = scale(X)
    ours = SVM(kernel=kernel).fit(X, y)
    theirs = SVC(kernel=kernel, tol=1e-9, decision_function_shape="ovo").fit(X, y)
    pairs = OneVsOne(ours).fit(X, y).estimators_
    values = np.column_stack([pair.decision_function(X) for pair in pairs])
    assert_allclose(values, -theirs.decision_function(X), atol=1e-5)
    order = np.lexsort((theirs.support_, y[theirs.support_]))
    assert_array_equal(ours.support_, theirs.support_[order])
    assert_allclose(ours.dual_coef_, -theirs.dual_coef_[:, order], atol=1e-4)


def test_smo_stops_at_its_tolerance():
    X, y = blobs(n=300)
    error = np.abs(scores(SVM(solver="smo"), X, y) - scores(SVM(), X, y)).max()
    assert 1e-8 < error < 1e-2


@given(seed=seeds, kernel=st.sampled_from(["linear", "rbf"]))
def test_order_names_offset_and_storage_change_nothing(seed, kernel):
    X, y = blobs(seed)
    order = np.random.default_rng(seed).permutation(len(y))
    moved = sparse.csr_array(X + 1e4)
    actual = scores(SVM(kernel=kernel), moved[order], 1 - y[order], at=moved)
    assert_allclose(-actual, scores(SVM(kernel=kernel), X, y), atol=1e-8)


@exact_solvers
@pytest.mark.parametrize("C", [np.inf, 1e20])
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e4, 0), (1e-6, 0), (1, 1.7e9)])
def test_hard_margin_in_any_units(solver, C, unit, offset):
    X = LINE * unit + offset
    model = SVM(C, "linear", solver=solver).fit(X, SIDES)
    assert_allclose(model.decision_function(X), LINE[:, 0] - 3, atol=1e-6)
    assert_array_equal(model.support_, [2, 3])
    assert_allclose(model.dual_coef_ * unit**2, [[-0.5, 0.5]])


@pytest.mark.parametrize("size", [1e4, 1e7, 1e9])
def test_a_huge_column_does_not_drown_a_small_one(size):
    X, y = blobs(n=200, d=2)
    # Once a column is large, its weight is free, and making it larger changes nothing.
    expected = scores(SVM(kernel="linear"), X * [1, 1e3], y)
    assert_allclose(scores(SVM(kernel="linear"), X * [1, size], y), expected, atol=1e-4)


@exact_solvers
@pytest.mark.parametrize("gamma", ["scale", *(3 / 14 + 3e-17 * np.arange(-6, 7))])
def test_polynomial_kernel_far_from_the_origin(solver, gamma):
    y = [0, 0, 1, 0, 1, 1]
    expected = [-1.47597, -1, -0.51451, 0.48539, 1, 1.5245]
    model = SVM(kernel="poly", gamma=gamma, solver=solver)
    assert_allclose(scores(model, LINE + 100, y), expected, atol=2e-5)
    with pytest.raises(ValueError, match="scale the features"):
        model.fit(LINE + 1e4, y)


@exact_solvers
@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[0], [1], [1], [2]], [0, 0, 1, 1]),
        ([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]),
        blobs(n=300, distance=0.5),
    ],
)
def test_overlap_has_no_hard_margin(solver, X, y):
    with pytest.raises(NotSeparableError, match="finite C"):
        SVM(np.inf, "linear", solver=solver).fit(X, y)


def test_a_kernel_hard_margin():
    X, y = blobs(n=100, distance=1)
    margins = (2 * y - 1) * scores(SVM(np.inf, gamma=1), X, y)
    assert margins.min() == pytest.approx(1, abs=1e-8)


@exact_solvers
def test_a_tiny_C_puts_the_intercept_mid_interval(solver):
    model = SVM(1e-9, "linear", solver=solver).fit(LINE, SIDES)
    assert_allclose(model.decision_function(LINE), 12e-9 * (LINE[:, 0] - 3), rtol=1e-6)


def test_a_huge_C_on_overlapping_classes_is_the_limit():
    X, y = blobs(n=200, distance=1)
    limit = scores(SVM(1e5, "linear"), X, y)
    assert_allclose(scores(SVM(1e20, "linear"), X, y), limit, atol=1e-7)


def test_a_narrow_kernel_on_spread_rows():
    X = np.array([[0], [1], [3], [1e9], [1e9 + 1], [1e9 + 3]])
    y = np.array([0, 1, 1, 1, 0, 0])
    expected = scores(SVM(kernel="precomputed"), np.exp(-((X - X.T) ** 2)), y)
    assert_allclose(scores(SVM(gamma=1), X, y), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("kernel", "X", "cause"),
    [
        ("precomputed", abs(LINE - LINE.T), "Mercer"),
        ("sigmoid", LINE + 1, "Mercer"),
        ("precomputed", np.tri(6), "symmetric"),
        ("precomputed", LINE, "square"),
        (lambda A, B: A, LINE, "shape"),
    ],
)
def test_a_false_kernel_is_refused(kernel, X, cause):
    with pytest.raises(ValueError, match=cause):
        SVM(kernel=kernel).fit(X, SIDES)


def test_a_nearly_definite_sigmoid_works():
    X, y = load_breast_cancer(return_X_y=True)
    X = scale(X)
    with pytest.warns(PositiveSpectrumWarning, match="Mercer"):
        model = SVM(kernel="sigmoid").fit(X, y)
    assert np.isnan(model.duality_gap_).all()
    assert model.score(X, y) > 0.93


@pytest.mark.filterwarnings("error")
def test_a_barely_indefinite_sigmoid_is_quiet_but_claims_no_gap():
    X, y = blobs(n=200, d=5)
    assert np.isnan(
        SVM(kernel="sigmoid", gamma=1e-3).fit(scale(X), y).duality_gap_
    ).all()
    assert SVM(kernel="precomputed").fit(rbf_kernel(X), y).duality_gap_ < 1e-8


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("noise", [1e-7, 1e-4, 1e-3])
def test_a_noisy_table_is_averaged_with_its_transpose(noise):
    X, y = blobs(n=300)
    K = rbf_kernel(X) + noise * np.random.default_rng(0).standard_normal((300, 300))
    given_table, svm = K.copy(), SVM(kernel="precomputed")
    assert_array_equal(scores(svm, given_table, y), scores(svm, (K + K.T) / 2, y, at=K))
    assert_array_equal(given_table, K)


def test_a_table_with_more_than_noise_is_refused():
    X, y = blobs()
    with pytest.raises(ValueError, match="symmetric"):
        SVM(kernel="precomputed").fit(rbf_kernel(X) + 0.1 * np.tri(60), y)


def test_precomputed_and_callable_kernels_equal_the_named_one():
    X, y = blobs(n=900, n_classes=3)
    weights = np.arange(900) % 3
    expected = scores(SVM(gamma=1 / 3), X, y, sample_weight=weights)
    K = rbf_kernel(X)
    for kernel, rows in [("precomputed", K), (rbf_kernel, X)]:
        actual = scores(SVM(kernel=kernel), rows, y, sample_weight=weights)
        assert_allclose(actual, expected, atol=1e-8)
    assert_array_equal(
        cross_val_score(SVM(kernel="precomputed"), K, y),
        cross_val_score(SVM(gamma=1 / 3), X, y),
    )


def test_support_indexes_the_callers_rows():
    X, y = np.r_[[[3.0]], LINE, [[2.0]]], np.r_[1, SIDES, 0]
    model = SVM(kernel="linear").fit(X, y, sample_weight=[0, 1, 1, 1, 1, 1, 1, 3])
    assert_array_equal(model.support_, [3, 7, 4])
    assert_array_equal(model.support_vectors_, X[model.support_])
    assert_allclose(model.dual_coef_, [[-1 / 8, -3 / 8, 1 / 2]])


def test_class_weights_scale_C_but_not_gamma():
    X, y = blobs()
    model = SVM(class_weight={1: 5}).fit(X, y)
    assert model.gamma_ == pytest.approx(1 / X.var(axis=0).sum())
    assert_optimal(model, X, y, 1 + 4 * y)


@pytest.mark.parametrize("scheme", ["ovo", "ovr"])
def test_geometry(scheme):
    X, y = blobs(n_classes=3)
    model = SVM(kernel="linear", multi_class=scheme).fit(X, y)
    w, b = model.boundary(0, 2)
    distances = model.signed_distance(X, 0, 2)
    feet = model.project(X, 0, 2)
    assert distances[y == 0].mean() > 0 > distances[y == 2].mean()
    assert_allclose(feet @ w + b, 0, atol=1e-12)
    assert_allclose(np.linalg.norm(X - feet, axis=1), np.abs(distances))
    assert_allclose(model.margin_, 2 / np.linalg.norm(model.coef_, axis=1))
    assert not hasattr(SVM().fit(X, y), "signed_distance")


def test_limits_are_reported():
    X, y = blobs(n=300)
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        SVM(max_iter=5).fit(X, y)
    with pytest.raises(ValueError, match=r"50000 rows.*solver='auto'"):
        SVM(solver="qp").fit(*blobs(n=50_000))
    with pytest.raises(ValueError, match="3000 classes"):
        SVM().fit(*blobs(n=3000, n_classes=3000))
    X, y = sparse.eye_array(600, 2**20), np.arange(600)
    with pytest.raises(ValueError, match="GiB"):
        SVM(kernel="linear", multi_class="ovr").fit(X, y)


@given(seed=seeds, kernel=kernels, scheme=st.sampled_from(["ovo", "ovr"]))
def test_a_warm_start_equals_a_cold_fit_on_any_data(seed, kernel, scheme):
    X, y = blobs(seed, n_classes=3)
    warm = SVM(kernel=kernel, multi_class=scheme, warm_start=True).fit(X, y)
    for C, rows, labels in [
        (30, X, y),
        (0.1, X, y),
        (1, X[::-1] * 2, y),
        (2, X[:30], y[:30] % 2),
    ]:
        cold = scores(SVM(C, kernel, multi_class=scheme), rows, labels)
        warm.set_params(C=C).fit(rows, labels)
        assert_allclose(warm.decision_function(rows), cold, atol=1e-7)


def test_a_warm_start_saves_steps():
    X, y = blobs(n=600, n_classes=3)
    warm = SVM(10, warm_start=True).fit(X, y).set_params(C=10.1).fit(X, y)
    assert warm.n_iter_.sum() < 0.7 * SVM(10.1).fit(X, y).n_iter_.sum()


def test_many_rows_predict_as_single_ones():
    X, y = blobs(n=1500, n_classes=4, distance=0.5)
    model = pickle.loads(pickle.dumps(SVM().fit(X, y)))
    singly = [model.decision_function(X[[k]])[0] for k in range(0, 1500, 100)]
    assert_allclose(model.decision_function(X)[::100], singly, atol=1e-10)


@given(seed=seeds, kernel=kernels, exponent=st.integers(-6, 3))
def test_batched_pairs_equal_the_whole_dual(seed, kernel, exponent):
    X, y = blobs(seed, n=48 + seed % 3, n_classes=4)
    models = [SVM(10.0**exponent, kernel, solver=s).fit(X, y) for s in ("auto", "qp")]
    assert_allclose(models[0].intercept_, models[1].intercept_, atol=1e-7)
    assert_allclose(models[0].dual_objective_, models[1].dual_objective_, rtol=1e-9)
    assert_allclose(models[0].margin_, models[1].margin_, rtol=1e-6)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_many_classes_of_mixed_sizes(kernel):
    X, y = blobs(n=2400, n_classes=24)
    y[y > 19] = 9
    # With a limit on the iterations, problems are solved one by one.
    expected = scores(SVM(kernel=kernel, max_iter=10**9), X, y)
    stored = sparse.csr_array(X)
    assert_allclose(scores(SVM(kernel=kernel), stored, y), expected, atol=1e-8)
    assert_allclose(scores(SVM(kernel=kernel), X, y), expected, atol=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_overlap_in_a_kernels_space_has_no_hard_margin(seed):
    with pytest.raises(NotSeparableError):
        SVM(np.inf, "poly").fit(*blobs(seed, n=150, d=2, distance=0))


def test_a_hard_margin_on_hashed_columns():
    X = sparse.random_array((2600, 2**20), density=2e-5, rng=0, format="csr")
    y = np.arange(2600) % 2
    model = SVM(np.inf, "linear", cache_size=16).fit(X, y)
    assert ((2 * y - 1) * model.decision_function(X)).min() == pytest.approx(
        1, abs=1e-8
    )
    assert_allclose(model.coef_, model.dual_coef_ @ model.support_vectors_, atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "params",
    [
        {"kernel": "poly", "gamma": 1e200},
        {"kernel": "poly", "degree": 200},
        {"gamma": 1e-20},
        {"C": 1e-300},
        {"C": 1e300, "kernel": "linear"},
    ],
    ids=str,
)
def test_settings_beyond_float64_are_refused(params, n_classes):
    with pytest.raises(ValueError, match="scale the features"):
        SVM(**params).fit(*blobs(n_classes=n_classes, distance=1))


def test_a_query_that_overflows_is_refused():
    with pytest.raises(ValueError, match="overflows"):
        SVM(kernel="poly").fit(LINE, SIDES).predict([[1e140]])


@parametrize_with_checks(
    [
        SVM(kernel="linear"),
        SVM(kernel="precomputed"),
        SVM(solver="qp", multi_class="ovr"),
    ]
)
def test_contract_with_other_settings(estimator, check):
    check(estimator)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n", [200, 2600])
def test_wide_sparse_rows_that_are_nearly_parallel(n, seed):
    X, y = blobs(n=n, d=3, distance=1)
    words = sparse.random_array((n, 3000), density=0.001, rng=seed)
    X = sparse.hstack([10 * X, 0.1 * words], format="csr")
    assert_optimal(SVM(10, "linear").fit(X, y), X, y)
