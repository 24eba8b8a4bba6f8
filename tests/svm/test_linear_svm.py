import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import log_loss
from sklearn.svm import LinearSVC
from support import blobs, scores, seeds, texts

from sklearn_lindisc import LinearSupportVectorMachine as Linear
from sklearn_lindisc import OneVsOne, SupportVectorMachine
from sklearn_lindisc._base import sparse_coef
from sklearn_lindisc._linear_svm import l2

KINDS = {
    "squared": {},
    "hinge": {"loss": "hinge"},
    "l1": {"penalty": "l1"},
    "joint": {"multi_class": "crammer_singer"},
}
every_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def table(seed=0, n=120, d=5, n_classes=3):
    return blobs(seed, n=n, d=d, n_classes=n_classes, distance=1)


def primal(model, X, y, weights=1.0):
    """Return each problem's objective, from its definition."""
    W, g = model.coef_, X @ model.coef_.T + model.intercept_
    own, costs = y[:, None] == model.classes_[-len(W) :], model.C * weights + 0 * y
    if model.multi_class == "crammer_singer":
        return [(W**2).sum() / 2 + costs @ ((g + ~own).max(axis=1) - g[own])]
    losses = (1 - (2 * own - 1) * g).clip(0) ** (1 if model.loss == "hinge" else 2)
    penalties = np.abs(W) if model.penalty == "l1" else W**2 / 2
    return penalties.sum(axis=1) + costs @ losses


@settings(max_examples=40)
@given(
    seeds,
    st.sampled_from(["squared", "hinge", "joint"]),
    st.sampled_from([table, texts]),
    st.sampled_from([0.01, 1, 30]),
    st.booleans(),
)
def test_both_solvers_find_the_same_minimum(seed, kind, draw, C, fit_intercept):
    X, y = draw(seed, n=60)
    weights = np.random.default_rng(seed).uniform(0.2, 2, 60)
    model = Linear(C=C, fit_intercept=fit_intercept, **KINDS[kind])
    by_qp = clone(model).set_params(solver="qp").fit(X, y, sample_weight=weights)
    model.fit(X, y, sample_weight=weights)
    for each in model, by_qp:
        assert_allclose(each.objective_, primal(each, X, y, weights))
    assert_allclose(model.objective_, by_qp.objective_, rtol=1e-6)
    # The objective is strongly convex, so the gap bounds the error of the weights.
    assert np.sum((model.coef_ - by_qp.coef_) ** 2) <= 4e-6 * model.objective_.sum()


@every_kind
@pytest.mark.parametrize("draw", [table, texts])
@pytest.mark.parametrize("max_iter", [1, 2, 4])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_gap_is_never_too_small(kind, draw, max_iter):
    X, y = draw()
    least = Linear(tol=1e-9, **kind).fit(X, y).objective_
    model = Linear(max_iter=max_iter, **kind).fit(X, y)
    assert model.n_iter_ <= max_iter
    assert (1 - least / primal(model, X, y) <= model.duality_gap_ + 1e-12).all()


@every_kind
@pytest.mark.parametrize("draw", [table, texts])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_without_an_intercept_it_is_linear_svc(kind, draw, n_classes):
    X, y = draw(n_classes=n_classes)
    shared = kind | {"fit_intercept": False, "tol": 1e-9, "C": 0.7}
    theirs = scores(LinearSVC(max_iter=10**6, random_state=0, **shared), X, y)
    assert_allclose(scores(Linear(**shared), X, y), theirs, atol=1e-3)


@pytest.mark.parametrize("scheme", ["ovr", "ovo"])
@pytest.mark.parametrize("draw", [table, texts])
def test_the_hinge_is_the_exact_machine(scheme, draw):
    X, y = draw(n=121)
    exact = SupportVectorMachine(kernel="linear", multi_class=scheme).fit(X, y)
    model = Linear(loss="hinge", multi_class=scheme, tol=1e-10).fit(X, y)
    assert_allclose(model.coef_, exact.coef_, atol=1e-4)
    assert_allclose(model.objective_, exact.dual_objective_)


@every_kind
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_unscaled_features_with_an_offset(kind, load, store):
    X, y = load(return_X_y=True)
    model = Linear(**kind).fit(store(X + 1e6), y)
    assert model.duality_gap_.max() <= 1e-6
    assert_allclose(model.objective_, Linear(**kind).fit(X, y).objective_, rtol=1e-5)


@every_kind
@pytest.mark.parametrize("unit", [1e-8, 1e5, 1e9])
def test_a_column_in_other_units(kind, unit):
    X, y = table(n=300)
    assert Linear(**kind).fit(X * [unit, 1, 1, 1, 1], y).duality_gap_.max() <= 1e-6


@every_kind
def test_a_large_number_beside_words(kind):
    X, y = texts()
    X = sparse.hstack([X, np.random.default_rng(0).exponential(300, (120, 1))])
    assert Linear(**kind).fit(X, y).duality_gap_.max() <= 1e-6


@pytest.mark.parametrize("d", [128, 129])
def test_compiled_and_general_newton_steps(d):
    X, y = table(n=200, d=d)
    assert_allclose(
        scores(Linear(), X, y), scores(Linear(solver="qp"), X, y), atol=1e-3
    )


@pytest.mark.parametrize(("d", "suited"), [(100, False), (101, True)])
def test_which_rows_get_coordinate_descent(d, suited):
    assert l2.suits_coordinates(sparse.eye_array(d, format="csr")) == suited
    assert not l2.suits_coordinates(np.eye(d))


@every_kind
@pytest.mark.parametrize("draw", [table, texts])
@pytest.mark.parametrize("probability", [False, True])
def test_order_and_weights_for_repeats_change_nothing(kind, draw, probability):
    X, y = draw()
    rng = np.random.default_rng(0)
    counts = rng.integers(3, size=120)
    rows = rng.permutation(np.arange(120).repeat(counts))
    model = Linear(probability=probability, **kind)
    weighted = scores(model, X, y, sample_weight=counts)
    assert_allclose(scores(model, X[rows], y[rows], at=X), weighted, atol=1e-8)


def test_the_l1_penalty_selects_features():
    X, y = blobs(n=300, d=20, distance=0)
    X[:, [3, 7]] += 2 * y[:, None]
    selector = SelectFromModel(Linear("l1", C=0.01)).fit(X, y)
    assert_array_equal(selector.estimator_.coef_.nonzero()[1], [3, 7])
    assert_array_equal(selector.get_support(indices=True), [3, 7])


@every_kind
@pytest.mark.parametrize("draw", [table, texts])
def test_a_warm_start_changes_only_the_time(kind, draw):
    X, y = draw(n=300)
    model = Linear(warm_start=True, **kind).fit(X, y)
    n_cold, least = model.n_iter_, model.objective_
    # The weights tell the multipliers only under the squared hinge.
    assert model.fit(X, y).n_iter_ < n_cold or kind in (KINDS["hinge"], KINDS["joint"])
    model.fit(X * 50, y[::-1])
    assert_allclose(model.fit(X, y).objective_, least, rtol=2e-6)
    assert model.fit(X[:, :3], y).coef_.shape == (3, 3)


@pytest.mark.parametrize("scheme", ["ovr", "ovo", "crammer_singer"])
@pytest.mark.parametrize("draw", [table, texts])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities(scheme, draw, n_classes):
    X, y = draw(n=1300, n_classes=n_classes)
    model = Linear(multi_class=scheme, probability=True).fit(X[:300], y[:300])
    peer = CalibratedClassifierCV(LinearSVC(), ensemble=False).fit(X[:300], y[:300])
    ours, theirs = (m.predict_proba(X[300:]) for m in (model, peer))
    assert log_loss(y[300:], ours) < 1.1 * log_loss(y[300:], theirs)
    assert_array_equal(ours.argmax(axis=1), model.predict(X[300:]))


@pytest.mark.parametrize("scheme", ["ovr", "ovo", "crammer_singer"])
def test_probabilities_with_tiny_classes(scheme):
    X, y = np.eye(3).repeat([1, 1, 2], axis=0) * 5, np.array([0, 1, 2, 2])
    model = Linear(multi_class=scheme, probability=True).fit(X, y)
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize(
    "model", [Linear(multi_class="ovo"), SupportVectorMachine(kernel="linear")]
)
def test_the_pairs_of_wide_rows_are_stored_sparsely(model, monkeypatch):
    X, y = texts(n=100, d=30_000, n_classes=20)
    assert "coef_" in vars(clone(model).fit(X[y < 17], y[y < 17]))
    saved = pickle.dumps(clone(model).fit(X, y))
    assert len(saved) < 1e6
    wrapped = OneVsOne(SupportVectorMachine(kernel="linear")).fit(X, y)
    assert wrapped.estimators_[1].score(X[y == 2], [1] * 5) == 1
    monkeypatch.setattr(sparse_coef, "_MOST_DENSE", np.inf)
    loaded, dense = pickle.loads(saved), clone(model).fit(X, y)
    assert_array_equal(loaded.coef_, dense.coef_)
    assert_array_equal(loaded.boundary(3, 9)[0], dense.boundary(3, 9)[0])
    for rows in X, X[:9].toarray():
        assert_allclose(loaded.decision_function(rows), dense.decision_function(rows))


def test_hashed_columns_that_are_empty_get_no_weight():
    X, y = texts()
    wide = sparse.csr_array((X.data, X.indices * 100, X.indptr), (120, 40_000))
    coef = Linear().fit(wide, y).coef_
    assert_allclose(coef[:, ::100], Linear().fit(X, y).coef_, atol=1e-12)
    assert np.count_nonzero(coef) == np.count_nonzero(coef[:, ::100])


def test_a_call_of_linear_svc_runs_as_it_is():
    X, y = table()
    assert_allclose(
        scores(Linear(**LinearSVC().get_params()), X, y),
        scores(Linear(), X, y),
        0,
        1e-2,
    )


def test_limits_name_their_remedy():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        Linear(max_iter=1).fit(*texts())
    with pytest.raises(ValueError, match="needs loss='squared_hinge'"):
        Linear("l1", "hinge").fit(*table())
    with pytest.raises(ValueError, match="solver='auto'"):
        Linear(solver="qp").fit(*table(n=5001))


@pytest.mark.parametrize("C", [1e-14, 1e8])
def test_an_extreme_C(C):
    X, y = blobs(n=200, distance=2)
    assert Linear(C=C).fit(X, y).score(X, y) > 0.9 * Linear().fit(X, y).score(X, y)


@pytest.mark.parametrize("kind", [KINDS["hinge"], KINDS["joint"], KINDS["l1"]])
def test_a_column_of_timestamps(kind):
    X, y = load_iris(return_X_y=True)
    seconds = 1.7e9 + np.random.default_rng(0).uniform(0, 3e7, 150)
    assert Linear(**kind).fit(np.c_[X, seconds], y).score(np.c_[X, seconds], y) > 0.94


@pytest.mark.parametrize(
    "model", [Linear(multi_class="ovo"), SupportVectorMachine(kernel="linear")]
)
def test_sparse_weights_behave_as_dense_ones(model):
    X, y = texts(n=100, d=30_000, n_classes=20)
    model = clone(model).fit(X, y)
    unused = np.setdiff1d(np.arange(30_000), X.indices)[0]
    with pytest.raises(ValueError, match="NaN"):
        model.predict(sparse.csr_array(([np.nan], [unused], [0, 1]), (1, 30_000)))
    model.coef_ = 0 * model.coef_
    assert np.ptp(model.predict(X)) == 0
    model.fit(X, y).set_params(warm_start=True).fit(X[:, :29_000], y)
    assert model.coef_.shape == (190, 29_000)


@every_kind
@pytest.mark.parametrize("C", [1, 100])
def test_codes_for_missing_values(kind, C):
    X, y = load_iris(return_X_y=True)
    X[0, 0], X[60, 1] = 999_999, -99_999
    assert Linear(C=C, **kind).fit(X, y).duality_gap_.max() <= 1e-6


def test_unsorted_and_repeated_entries_predict_the_same_and_are_left_alone():
    X, y = texts()
    model, row = Linear().fit(X, y), ([1.0, 2.0, 3.0], [9, 2, 9], [0, 3])
    messy = sparse.csr_matrix(row, (1, 400))
    assert_allclose(
        model.decision_function(messy), model.decision_function(messy.toarray())
    )
    assert_array_equal(messy.indices, [9, 2, 9])


def test_phrases_that_are_often_repeated_take_no_more_passes():
    rng = np.random.default_rng(0)
    X = sparse.random_array((3000, 1000), density=0.005, rng=rng).toarray()
    X[:, :5] = rng.random((3000, 5)) < 0.2
    X /= np.linalg.norm(X, axis=1, keepdims=True).clip(1)
    y = rng.integers(2, size=3000)
    usual = Linear().fit(sparse.csr_array(X), y).n_iter_
    X[:1000] = np.eye(1000)[rng.integers(5, size=1000)]
    model = Linear().fit(sparse.csr_array(X), y)
    assert model.n_iter_ < 2 * usual
