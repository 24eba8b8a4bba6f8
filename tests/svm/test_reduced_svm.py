"""The reduced SVM, and the passes over rows that it shares with the linear one."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from support import blobs, scores, seeds, texts

from sklearn_lindisc import LinearSupportVectorMachine, SupportVectorMachine
from sklearn_lindisc import ReducedSupportVectorMachine as Reduced
from sklearn_lindisc._kernels.basis import choose_basis
from sklearn_lindisc._kernels.functions import DotKernel
from sklearn_lindisc._primal import passes
from sklearn_lindisc._primal.sample import Sample

losses = pytest.mark.parametrize("loss", ["squared_hinge", "hinge"])


@pytest.fixture
def small_sample(monkeypatch):
    """Make samples and working sets small, so that small data need passes."""
    monkeypatch.setattr(Reduced, "_sample_size", lambda self: 400)
    monkeypatch.setattr(passes, "_NEAR", 800)


def checkerboard(n, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 4, (n, 2))
    return X, (X.astype(int).sum(axis=1) % 2) ^ (rng.random(n) < noise)


def on_the_basis(model, X, y, weights=None):
    """Solve the model's problem apart from it, on features that are held whole."""
    basis = model.basis_vectors_
    steps = np.eye(len(basis))[1:] - np.eye(len(basis))[0]
    gram = steps @ rbf_kernel(basis, gamma=model.gamma_) @ steps.T
    values = rbf_kernel(X, basis, gamma=model.gamma_) @ steps.T
    features = np.linalg.solve(np.linalg.cholesky(gram), values.T).T
    shared = "C", "loss", "multi_class", "class_weight"
    linear = LinearSupportVectorMachine(**{n: getattr(model, n) for n in shared})
    return linear.set_params(tol=1e-10).fit(features, y, weights), features


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"gamma": 0.01, "C": 100},
        {"kernel": "poly", "coef0": 1.0},
        {"kernel": laplacian_kernel},
        {"kernel": lambda A, B: -np.linalg.norm(A[:, None] - B, axis=2)},
    ],
)
@pytest.mark.parametrize(("n_classes", "scheme"), [(2, "ovr"), (3, "ovr"), (4, "ovo")])
def test_a_basis_of_all_rows_gives_the_exact_svm(params, n_classes, scheme):
    X, y = blobs(n=200, n_classes=n_classes)
    exact = SupportVectorMachine(multi_class=scheme, **params).fit(X, y)
    model = Reduced(n_basis=200, loss="hinge", multi_class=scheme, tol=1e-10, **params)
    at = blobs(1)[0]
    assert_allclose(scores(model, X, y, at), exact.decision_function(at), atol=1e-4)
    assert_allclose(model.fit(X, y).objective_, exact.dual_objective_, rtol=1e-7)


@losses
def test_the_linear_kernel_gives_the_linear_svm(loss):
    X, y = texts()
    model = Reduced(loss=loss).fit(X, y).set_params(kernel="linear").fit(X, y)
    assert_array_equal(
        model.coef_, LinearSupportVectorMachine(loss=loss).fit(X, y).coef_
    )
    assert not hasattr(model, "dual_coef_")
    assert not hasattr(model.set_params(kernel="rbf").fit(X, y), "coef_")


@losses
@pytest.mark.usefixtures("small_sample")
@pytest.mark.parametrize(("distance", "descends"), [(1.0, True), (12.0, False)])
@pytest.mark.parametrize(("n_classes", "scheme"), [(2, "ovr"), (3, "ovr"), (3, "ovo")])
def test_passes_reach_the_minimum_on_the_basis(
    loss, distance, descends, n_classes, scheme, monkeypatch
):
    X, y = blobs(n=4000, d=4, n_classes=n_classes, distance=distance)
    weights, runs, run = np.arange(4000) % 3, [], passes.Descent.run
    monkeypatch.setattr(
        passes.Descent,
        "run",
        lambda d, few: runs.append(d.course.n_passes) or run(d, few),
    )
    model = Reduced(30, n_basis=30, loss=loss, multi_class=scheme, class_weight={0: 2})
    best, features = on_the_basis(model.fit(X, y, weights), X, y, weights)
    assert (0 in runs) == descends
    excess = 1 - best.objective_ / model.objective_
    assert (excess > -1e-9).all()
    assert (excess <= model.duality_gap_ + 1e-9).all()
    assert model.duality_gap_.max() <= 1e-6
    assert_allclose(
        model.decision_function(X), best.decision_function(features), atol=0.01
    )
    assert model.n_iter_ < 30


@pytest.mark.usefixtures("small_sample")
def test_an_unfinished_fit_warns_and_its_gap_is_true():
    X, y = blobs(n=4000, distance=1.0)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = Reduced(n_basis=30, max_iter=2).fit(X, y)
    least = on_the_basis(model, X, y)[0].objective_
    assert model.n_iter_ == 2
    assert model.objective_ * (1 - model.duality_gap_) <= least < model.objective_


@pytest.mark.usefixtures("small_sample")
def test_order_storage_and_repeats_change_nothing():
    X, y = blobs(n=3000, d=5, n_classes=3)
    X = (X * (X > -0.5)).astype(np.float32)
    counts = np.random.default_rng(0).integers(3, size=3000)
    rows = np.repeat(np.arange(3000), counts)[::-1]
    model = Reduced(n_basis=40, tol=1e-10)
    expected, basis = model.fit(X, y, counts).decision_function(X), model.basis_vectors_
    model.fit(sparse.csr_array(X[rows].astype(float)), y[rows])
    assert_array_equal(model.basis_vectors_.toarray(), basis)
    assert_allclose(model.decision_function(X), expected, atol=1e-4)


@settings(max_examples=20)
@given(seed=seeds, size=st.integers(1, 120))
def test_samples_of_parts_join_into_that_of_the_whole(seed, size):
    rng = np.random.default_rng(seed)
    X, codes = (
        rng.integers(-2, 3, (150, 2)) * 1.0,
        rng.geometric(0.6, 150).clip(max=4) - 1,
    )
    labels, weights = np.arange(4), rng.integers(3, size=150) * 1.0
    whole = Sample.of(size, X, labels, codes, weights)
    parts = np.array_split(rng.permutation(150), 4)
    joined = Sample.join(
        [Sample.of(size, X[p], labels, codes[p], weights[p]) for p in parts]
    )
    for name in "X", "codes", "weights", "totals", "complete":
        assert_array_equal(getattr(joined, name), getattr(whole, name))
    assert whole.complete == (whole.weights.sum() == weights.sum())
    assert set(whole.codes) == set(codes[weights > 0])


@settings(max_examples=10)
@given(seed=seeds, d=st.integers(1, 6))
def test_a_basis_factors_the_kernel(seed, d):
    X, y = blobs(seed, n=300, d=d)
    kernel = DotKernel("rbf", 0.3)
    basis = choose_basis(kernel, kernel.points(X), y, np.ones(300), 100)
    K, anchor = rbf_kernel(X, gamma=0.3), basis.rows[0]
    K = K - K[anchor] - K[:, [anchor]] + 1
    F = basis.features
    assert_allclose(F @ basis.factor.T, K[:, basis.rows[1:]], atol=1e-9)
    assert ((F**2).sum(axis=1) <= K.diagonal() + 1e-7).all()


def test_the_automatic_basis_follows_the_data():
    X, y = blobs(n=1200, d=30)
    assert Reduced().fit(X, y).n_basis_ > 1000
    assert 250 <= Reduced().fit(X[:, :4], y).n_basis_ < 500
    assert Reduced(C=1e5, tol=0.1).fit(X[:, :4], y).n_basis_ > 500
    assert Reduced().fit(X[:, :1], y).n_basis_ < 50


@pytest.mark.parametrize(("gamma", "whitens"), [(0.3, True), (10, False)])
def test_a_nearly_dependent_basis_takes_few_passes(gamma, whitens, monkeypatch):
    spans, solve = [], passes.Passes.solve
    monkeypatch.setattr(
        passes.Passes, "solve", lambda *a: spans.append(a[0].span) or solve(*a)
    )
    model = Reduced(100, gamma=gamma, n_basis=200).fit(*checkerboard(30_000))
    assert (spans[0].values.whitener is not None) == whitens
    assert model.n_iter_ < 20


def test_rare_classes_are_in_the_basis_and_are_found():
    X, y = blobs(n=40_000)
    X[:3], X[3:8], y[:3], y[3:8] = X[:3] / 9 + 7, X[3:8] / 9 - 7, 2, 3
    assert_array_equal(Reduced(10, n_basis=20).fit(X, y).predict(X[:8]), y[:8])


def test_a_memory_map_is_not_copied_and_no_kernel_matrix_is_held(tmp_path):
    X, y = checkerboard(200_000)
    np.save(tmp_path / "X.npy", np.pad(X, ((0, 0), (0, 58))))
    X, model = (
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        Reduced(10, gamma=2, n_basis=100),
    )
    model.fit(X[:20_000], y[:20_000])  # loads the compiled loops
    tracemalloc.start()
    try:
        model.set_params(n_jobs=2).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert model.score(X[:20_000], y[:20_000]) > 0.86


@pytest.mark.parametrize("n", [300, 6000])
@pytest.mark.parametrize(("n_classes", "scheme"), [(2, "ovr"), (3, "ovo")])
@pytest.mark.usefixtures("small_sample")
def test_probabilities_are_near_the_true_ones(n, n_classes, scheme):
    X, y = blobs(n=n + 4000, n_classes=n_classes, distance=1.5)
    model = Reduced(n_basis=30, probability=True, multi_class=scheme).fit(X[:n], y[:n])
    centres = np.array([X[y == k].mean(axis=0) for k in range(n_classes)])
    true = np.exp(X[n:] @ centres.T - (centres**2).sum(axis=1) / 2)
    best = log_loss(y[n:], true / true.sum(axis=1, keepdims=True))
    found = model.predict_proba(X[n:])
    assert log_loss(y[n:], found) < best + (0.1 if n < 400 else 0.03)
    assert_array_equal(found.argmax(axis=1), model.predict(X[n:]))


@pytest.mark.usefixtures("small_sample")
def test_verbose_reports_the_basis_and_the_gap(capsys):
    Reduced(n_basis=20, verbose=True).fit(*blobs(n=2000))
    first, *_, last = capsys.readouterr().out.splitlines()
    assert "20 rows in the basis" in first
    assert "duality gap" in last


@pytest.mark.parametrize(
    ("params", "cause"),
    [({"kernel": "precomputed"}, "callable"), ({"n_basis": 10**5}, "n_basis")],
)
def test_what_cannot_be_fitted_is_refused(params, cause):
    with pytest.raises(ValueError, match=cause):
        Reduced(**params).fit(np.eye(4), [0, 0, 1, 1])


@pytest.mark.usefixtures("small_sample")
def test_heavy_rows_and_far_ones_leave_gamma_the_exact_svms():
    X, y = blobs(n=3000)
    weights = np.where(np.arange(3000) < 3, 1e4, 1.0)
    expected = 1 / np.cov(X.T, aweights=weights, ddof=0).trace()
    X[-2:, 0], model = 1e9, Reduced(n_basis=20)
    assert_allclose(model.fit(X, y, weights).gamma_, expected, rtol=1e-3)


@pytest.mark.usefixtures("small_sample")
def test_a_much_repeated_row_gets_its_own_probability():
    X, y = blobs(n=4000, distance=1.0)
    X, y = np.r_[X, np.zeros((12_000, 3))], np.r_[y, np.arange(12_000) % 10 == 0]
    found = Reduced(n_basis=30, probability=True).fit(X, y).predict_proba(X)[:, 1]
    assert abs(found.mean() - y.mean()) < 0.02
    assert abs(found[-1] - 0.1) < 0.04


@pytest.mark.parametrize("n_categories", [2, 5])
def test_rows_beyond_the_sample_share_its_origin(small_sample, n_categories):
    # Five such categories are wide enough for the kernel to store them as sparse rows.
    rng = np.random.default_rng(0)
    plain = rng.normal(size=(1200, 2))
    levels = np.eye(60)[rng.integers(60, size=(1200, n_categories))].reshape(1200, -1)
    X, y = np.c_[8 * plain, 8 * levels + 1], np.square(plain).sum(axis=1) > 1.4
    model = Reduced(n_basis=30, tol=1e-10).fit(X, y)
    linear, features = on_the_basis(model, X, y)
    assert_allclose(
        model.decision_function(X), linear.decision_function(features), atol=1e-3
    )
