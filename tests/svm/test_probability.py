import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import scale
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.svm import SVC
from support import LINE, SIDES, blobs, scores, seeds

from sklearn_lindisc import (
    FisherDiscriminant,
    GeneralizedDiscriminant,
    MinimumRisk,
    OneVsOne,
    OneVsRest,
    RejectOption,
    SupportVectorMachine,
)
from sklearn_lindisc._svm import leave_one_out, spans


def machine(**params):
    return SupportVectorMachine(probability=True, **params)


def left_out_margins(model):
    """Undo the sigmoid of a two-class model."""
    return (
        model.loo_decision_function_ - model.sigmoid_intercept_
    ) / model.sigmoid_coef_


def kinds_of_rows(model, weights):
    """Return 0 for a row that is no support vector, 1 if free and 2 if bounded."""
    alpha = np.zeros(weights.size)
    alpha[model.support_] = np.abs(model.dual_coef_[0])
    return 1 * (alpha > 0) + (alpha > model.C * weights * (1 - 1e-9)) * (alpha > 0)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "params",
    [
        {"C": 3, "gamma": 0.5},
        {"C": np.inf, "gamma": 1.0},
        {"C": 1, "kernel": "poly", "gamma": 0.1, "coef0": 1},
        {"C": 0.1, "kernel": "linear"},
        {"C": 3, "kernel": rbf_kernel, "solver": "qp"},
    ],
)
def test_scores_equal_refits_where_the_support_does_not_change(params, store):
    X, y = blobs(1, n=40, d=25 if params.get("kernel") == "linear" else 6, distance=1)
    X, ones = store(X), np.ones(40)
    model = machine(**params).fit(X, y)
    kinds, estimates, n_exact = kinds_of_rows(model, ones), left_out_margins(model), 0
    for i in range(40):
        others = np.arange(40) != i
        refit = SupportVectorMachine(**params).fit(X, y, sample_weight=others)
        if np.array_equal(kinds_of_rows(refit, ones)[others], kinds[others]):
            n_exact += kinds[i] > 0
            score = refit.decision_function(X[[i]])[0]
            assert estimates[i] == pytest.approx(score, abs=1e-6)
    assert n_exact


def test_one_copy_of_a_repeated_row_is_left_out():
    X, y = blobs(1, n=30, d=6, distance=1)
    weights = 1.0 + np.arange(30) % 3
    model = machine(C=0.7, gamma=0.5).fit(X, y, sample_weight=weights)
    kinds, estimates, n_moved = (
        kinds_of_rows(model, weights),
        left_out_margins(model),
        0,
    )
    for i in np.flatnonzero(weights > 1):
        fewer, others = weights - (np.arange(30) == i), np.arange(30) != i
        refit = SupportVectorMachine(C=0.7, gamma=0.5).fit(X, y, sample_weight=fewer)
        if np.array_equal(kinds_of_rows(refit, fewer)[others], kinds[others]):
            score = refit.decision_function(X[[i]])[0]
            n_moved += abs(score) < 0.99
            assert estimates[i] == pytest.approx(score, abs=1e-6)
    assert n_moved


@pytest.mark.parametrize(("n_classes", "scheme"), [(2, "ovo"), (4, "ovo"), (4, "ovr")])
def test_the_score_is_near_that_of_refits_and_below_that_in_training(n_classes, scheme):
    X, y = blobs(2, n=120, d=6, n_classes=n_classes, distance=0.8)
    model = machine(C=10, gamma=0.2, multi_class=scheme)
    right = [
        model.fit(X, y, sample_weight=np.arange(120) != i).predict(X[[i]])[0] == y[i]
        for i in range(120)
    ]
    assert model.fit(X, y).loo_score_ == pytest.approx(np.mean(right), abs=0.05)
    assert model.loo_score_ < model.score(X, y) - 0.1


def test_compiled_and_blocked_spans_agree():
    X, y = blobs(n=500, d=8, distance=1)
    in_a_batch = machine(C=3, gamma=0.1).fit(X, y)
    alone = machine(C=3, gamma=0.1, max_iter=10**6).fit(X, y)
    assert_allclose(left_out_margins(in_a_batch), left_out_margins(alone), atol=1e-5)


@pytest.mark.parametrize(("n", "single"), [(240, False), (400, True)])
def test_many_free_rows_are_factored_in_float32(monkeypatch, n, single):
    X, y = blobs(n=n, d=8, distance=1)
    found = left_out_margins(machine(C=3, gamma=1).fit(X, y))
    monkeypatch.setattr(spans, "_SINGLE_ROWS", 10**9)
    error = np.abs(found - left_out_margins(machine(C=3, gamma=1).fit(X, y))).max()
    assert (1e-8 < error < 0.01) if single else error < 1e-8


@pytest.mark.parametrize(("cache_size", "by_folds"), [(0.5, True), (4, False)])
def test_folds_stand_in_where_the_free_block_does_not_fit(
    monkeypatch, cache_size, by_folds
):
    X, y = blobs(n=4500, d=8, distance=0.7)
    calls, original = [], leave_one_out.LeaveOneOut._by_folds
    monkeypatch.setattr(
        leave_one_out.LeaveOneOut,
        "_by_folds",
        lambda *args: calls.append(1) or original(*args),
    )
    model = machine(C=10, gamma=0.5, cache_size=cache_size).fit(X[:500], y[:500])
    assert bool(calls) == by_folds
    assert model.loo_score_ == pytest.approx(model.score(X[500:], y[500:]), abs=0.05)
    sure = model.predict_proba(X[500:]).max(axis=1).mean()
    assert sure == pytest.approx(model.score(X[500:], y[500:]), abs=0.05)


@pytest.mark.parametrize("load", [load_breast_cancer, load_iris, load_wine])
def test_log_loss_is_as_good_as_by_five_folds(load):
    X, y = load(return_X_y=True)
    ours, theirs = (
        log_loss(y, cross_val_predict(model, scale(X), y, method="predict_proba"))
        for model in (machine(), CalibratedClassifierCV(SVC(), ensemble=False))
    )
    assert ours < 1.1 * theirs


@pytest.mark.filterwarnings("ignore:The kernel")
@settings(max_examples=40)
@given(
    seeds,
    st.integers(2, 5),
    st.sampled_from(["rbf", "linear", "poly", "sigmoid", "precomputed"]),
    st.sampled_from(["ovo", "ovr"]),
    st.sampled_from([1e-4, 1, 1e3]),
)
def test_all_answers_agree(seed, n_classes, kernel, scheme, C):
    X, y = blobs(seed, n_classes=n_classes, distance=1)
    y[y == 0], y[0] = 1 if n_classes > 2 else 0, 0  # a class of one row
    X = rbf_kernel(X) if kernel == "precomputed" else X
    model = machine(C=C, kernel=kernel, multi_class=scheme, gamma=0.02).fit(X, y)
    p, g = model.predict_proba(X), model.decision_function(X)
    assert_allclose(p.sum(axis=1), 1)
    assert_allclose(np.exp(model.predict_log_proba(X)), p)
    assert_allclose(
        expit(g) if g.ndim == 1 else np.exp(g), p[:, 1] if g.ndim == 1 else p
    )
    assert_array_equal(model.predict(X), p.argmax(axis=1))
    assert model.loo_decision_function_.shape == g.shape
    assert np.isfinite(model.loo_decision_function_).all()


def test_the_machine_itself_is_unchanged():
    X, y = blobs(n_classes=3)
    plain, calibrated = SupportVectorMachine().fit(X, y), machine().fit(X, y)
    assert_array_equal(plain.dual_coef_, calibrated.dual_coef_)
    assert_array_equal(plain.intercept_, calibrated.intercept_)


@pytest.mark.parametrize("C", [1, np.inf])
def test_classes_of_one_row_are_recognised(C):
    X, y = 3 * np.eye(4), np.arange(4)
    for n in 2, 4:
        assert_array_equal(machine(C=C).fit(X[:n], y[:n]).predict(X[:n]), y[:n])


def test_class_weights_are_not_undone():
    X, y = blobs(n=4000, distance=1)
    rare = (y == 0) | (np.arange(4000) < 300)
    plain = machine().fit(X[rare], y[rare]).predict_proba(X)[:, 1].mean()
    balanced = machine(class_weight="balanced").fit(X[rare], y[rare])
    assert plain < 0.3
    assert balanced.predict_proba(X)[:, 1].mean() == pytest.approx(0.5, abs=0.06)


def test_resampled_rows_are_not_calibrated_on_their_twins():
    X, y = blobs(n=3200, d=8, distance=0.5)
    model = machine(C=100, gamma=0.3).fit(X[:200], y[:200], sample_weight=3)
    sure = model.predict_proba(X[200:]).max(axis=1).mean()
    assert sure == pytest.approx(model.score(X[200:], y[200:]), abs=0.08)


def test_a_row_without_weight_gets_its_ordinary_scores():
    X, y = blobs(n_classes=3)
    model = machine().fit(X, y, sample_weight=y > 0)
    assert_allclose(
        model.loo_decision_function_[y == 0], model.decision_function(X[y == 0])
    )
    assert not model.predict_proba(X)[:, 0].any()
    assert_array_equal(
        model.fit(X, y, sample_weight=y == 1).predict_proba(X)[0], [0, 1, 0]
    )


def test_one_far_row_does_not_flatten_the_sigmoid():
    X, y = blobs(n=400)
    model = machine(kernel="linear", C=1e-3)
    slope = model.fit(X, y).sigmoid_coef_
    X[0] += 300 * (2 * y[0] - 1) * model.coef_[0]
    assert model.fit(X, y).sigmoid_coef_ > slope / 2


def test_the_geometry_follows_the_sigmoid():
    X, y = blobs(n=200, distance=1)
    model = machine(kernel="linear", class_weight={0: 3}).fit(X, y)
    assert_allclose(model.predict_proba(model.project(X)), 0.5)


def test_without_the_flag_the_error_says_how():
    model = SupportVectorMachine().fit(LINE, SIDES)
    with pytest.raises(AttributeError, match="probability=True"):
        model.predict_proba(LINE)
    with pytest.raises(NotFittedError, match="fit it again"):
        model.set_params(probability=True).predict_proba(LINE)
    model.fit(LINE, SIDES).set_params(probability=False).fit(LINE, SIDES)
    assert not {"sigmoid_coef_", "loo_score_"} & vars(model).keys()


@pytest.mark.parametrize(
    "user",
    [
        VotingClassifier(
            [("a", machine()), ("b", FisherDiscriminant())], voting="soft"
        ),
        SelfTrainingClassifier(machine()),
        MinimumRisk(machine()),
        OneVsOne(machine(), rule="coupling"),
        OneVsOne(machine()),
        OneVsRest(machine()),
    ],
)
@pytest.mark.filterwarnings("ignore:y contains no unlabeled")
def test_models_that_need_probabilities(user):
    X, y = blobs(n=150, n_classes=3, distance=4)
    user = clone(user).fit(X, y)
    assert user.score(X, y) > 0.9
    if hasattr(user, "predict_proba"):
        assert_array_equal(user.predict_proba(X).argmax(axis=1), user.predict(X))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_call_of_svc_runs_as_it_is(n_classes, capsys):
    X, y = blobs(n_classes=n_classes)
    params = SVC(decision_function_shape="ovo", gamma=0.3, tol=1e-9).get_params()
    params.pop("probability", None)
    theirs = scores(SVC(**params), X, y)
    assert_allclose(scores(SupportVectorMachine(**params), X, y), theirs, atol=1e-5)
    assert not capsys.readouterr().out
    SupportVectorMachine(**params | {"verbose": True, "random_state": 1}).fit(X, y)
    assert "duality gap" in capsys.readouterr().out


@pytest.mark.parametrize("params", [{"kernel": "linear"}, {"C": 100}])
@pytest.mark.parametrize("seed", range(6))
def test_many_rows_on_the_margin_do_not_spoil_the_sigmoid(params, seed):
    """One category decides, so the function is flat at the margin on either side."""
    rng = np.random.default_rng(seed)
    X = scale(np.c_[rng.integers(2, size=(2300, 2)), rng.integers(60, size=2300)])
    y = (X[:, 0] > 0) ^ (rng.random(2300) < 0.2)
    model = machine(**params).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.77
    assert model.loo_score_ > 0.72


def test_only_a_change_beyond_the_whole_margin_is_held_back():
    found = leave_one_out._held_back(np.array([-32, -1.9, 0, 2, 162]))
    assert_allclose(found, [-16, -1.9, 0, 2, 54])


def test_a_machine_that_overfits_is_not_too_sure():
    X, y = blobs(n=3400, d=6, distance=0.6)
    models = (
        SupportVectorMachine(1e4, probability=True),
        CalibratedClassifierCV(SVC(C=1e4), ensemble=False),
    )
    ours, by_folds = (
        log_loss(y[400:], model.fit(X[:400], y[:400]).predict_proba(X[400:]))
        for model in models
    )
    assert ours < 1.06 * by_folds


@pytest.mark.parametrize("wrapper", [GeneralizedDiscriminant, OneVsRest, RejectOption])
def test_wrappers_read_a_score_for_each_class(wrapper):
    X, y = blobs(n_classes=3)
    paired = wrapper(SupportVectorMachine(decision_function_shape="ovo"))
    assert_allclose(scores(paired, X, y), scores(wrapper(SupportVectorMachine()), X, y))


def test_the_folds_of_a_precomputed_kernel_ignore_row_order():
    X, y = blobs(n=500, d=8, distance=0.7)
    K, found = np.exp(-0.5 * ((X[:, None] - X) ** 2).sum(axis=2)), []
    for order in np.arange(500), np.random.default_rng(0).permutation(500):
        model = machine(C=10, kernel="precomputed", cache_size=0.5)
        model.fit(K[np.ix_(order, order)], y[order])
        found.append(model.predict_proba(K[:, order]))
    assert_allclose(*found, atol=1e-3)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("probability", [False, True])
def test_a_tolerance_that_leaves_no_support_vector(store, probability):
    X, y = store(np.eye(400)), np.arange(400) % 3
    model = SupportVectorMachine(solver="smo", tol=5, probability=probability).fit(X, y)
    assert model.support_.size == 0
    assert len(set(model.predict(X))) == 1
