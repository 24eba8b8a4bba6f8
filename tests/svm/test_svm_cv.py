import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.metrics import f1_score, get_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import blobs

from sklearn_lindisc import SupportVectorMachine, SupportVectorMachineCV
from sklearn_lindisc._base.label_validation import check_targets
from sklearn_lindisc._base.training_set import TrainingSet
from sklearn_lindisc._svm import leave_one_out, solving, spans
from sklearn_lindisc._svm.folds import folds_by_content
from sklearn_lindisc._svm.search import suits_leave_one_out

CS, GAMMAS = [10.0, 0.1, 1.0], [0.01, "scale"]


@pytest.mark.parametrize(
    ("shape", "search", "params"),
    [
        ({}, {}, {}),
        ({"n": 1400, "d": 50, "distance": 0.3}, {"scoring": "roc_auc"}, {}),
        ({"n_classes": 4}, {"scoring": "f1_macro"}, {"class_weight": "balanced"}),
        ({"n_classes": 3}, {"cv": KFold(4)}, {"multi_class": "ovr", "kernel": "poly"}),
    ],
)
def test_cells_equal_grid_search(shape, search, params):
    X, y = blobs(**{"n": 150, "distance": 1} | shape)
    search = {"cv": 5} | search
    ours = SupportVectorMachineCV(CS, GAMMAS, **search, **params).fit(X, y)
    grid = {"C": CS, "gamma": GAMMAS}
    theirs = GridSearchCV(SupportVectorMachine(**params), grid, **search).fit(X, y)
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, column in theirs.cv_results_.items():
        # Ranks are left out: GridSearchCV lets rounding break ties.
        if key.endswith("test_score") and key != "rank_test_score":
            assert_allclose(ours.cv_results_[key], column, atol=1e-4)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert ours.best_params_ == theirs.best_params_
    assert_allclose(ours.decision_function(X), theirs.decision_function(X))


@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
def test_kernels_without_gamma_with_groups_and_weights(kernel):
    X, y = blobs(n=150, n_classes=3, distance=1)
    X = rbf_kernel(X) if kernel == "precomputed" else sparse.csr_array(X)
    extras = {"groups": np.arange(150) % 7, "sample_weight": 1.0 + np.arange(150) % 4}
    ours = SupportVectorMachineCV(CS, cv=GroupKFold(3), kernel=kernel)
    theirs = GridSearchCV(
        SupportVectorMachine(kernel=kernel), {"C": CS}, cv=GroupKFold(3)
    )
    assert_allclose(
        ours.fit(X, y, **extras).cv_results_["mean_test_score"],
        theirs.fit(X, y, **extras).cv_results_["mean_test_score"],
    )


def test_the_default_grid_is_centred_on_scale():
    X, y = blobs(n=200)
    model = SupportVectorMachineCV().fit(X * 1e3, y)
    gammas = np.unique(model.cv_results_["param_gamma"].data)
    assert gammas[2] == pytest.approx(SupportVectorMachine().fit(X * 1e3, y).gamma_)
    assert model.best_estimator_.duality_gap_ < 1e-8


@pytest.mark.parametrize("request_", [{}, {"groups": True}])
def test_groups_are_routed(request_):
    X, y = blobs()
    with config_context(enable_metadata_routing=True):
        search = SupportVectorMachineCV(cv=GroupKFold(3)).set_fit_request(**request_)
        make_pipeline(StandardScaler(), search).fit(X, y, groups=np.arange(60) % 3)
    assert search.n_splits_ == 3


def test_a_failed_cell_scores_nan():
    X, y = blobs(distance=0.2)
    with pytest.warns(FitFailedWarning, match="hard margin"):
        model = SupportVectorMachineCV([np.inf, 1], kernel="linear").fit(X, y)
    assert_array_equal(np.isnan(model.cv_results_["mean_test_score"]), [True, False])
    assert model.C_ == 1
    with pytest.raises(ValueError, match="hard margin"):
        SupportVectorMachineCV([np.inf], kernel="linear").fit(X, y)


def flipped(y, share, rng):
    return np.where(rng.random(len(y)) < share, 1 - y, y)


def yes_or_no(n, rng):
    X = rng.integers(2, size=(n, 1))
    return X, flipped(X[:, 0], 0.15, rng)


def ratings(n, rng):
    X = rng.integers(1, 6, (n, 2))
    return X, flipped(1 * (abs(X - 3).sum(axis=1) <= 1), 0.1, rng)


def category(n, rng):
    levels = rng.integers(70, size=n)
    return np.eye(70)[levels], levels % 2


def parity(n, rng):
    X = rng.integers(2, size=(n, 6))
    return X, X.sum(axis=1) % 2


def coin_tosses(n, rng):
    return rng.integers(8, size=(n, 2)), rng.integers(2, size=n)


def small_search(**params):
    return SupportVectorMachineCV([1, 100], 3, **params)


def default_folds(X, y, weights=None, every_class=False):
    data = TrainingSet(X=X, **vars(check_targets(y, len(y), weights)))
    return folds_by_content(data, precomputed=False, every_class=every_class)


@pytest.mark.parametrize(
    ("draw", "best"),
    [(yes_or_no, 0.85), (ratings, 0.9), (category, 1), (parity, 1), (coin_tosses, 0.5)],
)
@pytest.mark.parametrize("weight", [None, 1 / 600])
def test_equal_discrete_rows_are_separate_observations(draw, best, weight):
    rng = np.random.default_rng(0)
    search = small_search().fit(*draw(600, rng), sample_weight=weight)
    assert search.score(*draw(20_000, rng)) == pytest.approx(best, abs=0.02)
    assert search.best_score_ == pytest.approx(best, abs=0.05)


def test_a_table_of_huge_counts():
    X, y, counts = [[0], [0], [1], [1]], [0, 1, 0, 1], np.array([85, 15, 15, 85])
    search = small_search().fit(X, y, sample_weight=counts * 1e7)
    assert search.best_score_ == pytest.approx(0.85, abs=1e-3)


@pytest.mark.parametrize("repeat", ["bootstrap", "twice", "huge", "fractional"])
def test_a_measured_row_is_not_tested_on_its_twin(repeat):
    X, y = blobs(n=4300, d=8, distance=0.7)
    rng = np.random.default_rng(0)
    weights = {
        "bootstrap": np.bincount(rng.integers(300, size=300), minlength=300),
        "twice": 2,
        "huge": rng.integers(1000, 2000, 300),
        "fractional": rng.uniform(1, 9, 300),
    }[repeat]
    search = small_search().fit(X[:300], y[:300], sample_weight=weights)
    assert search.best_score_ == pytest.approx(search.score(X[300:], y[300:]), abs=0.06)


def is_divided(folds, row):
    return any(row in fold.train and row in fold.test for fold in folds)


@pytest.mark.parametrize(
    ("n", "copies", "divided"),
    [(50, 4, False), (50, 5, True), (500, 10, False), (500, 11, True)],
)
def test_only_a_common_measured_row_is_divided(n, copies, divided):
    X, y = blobs(n=n)
    rows, _, folds = default_folds(X, y, np.r_[copies, np.ones(n - 1)])
    assert is_divided(folds, rows.weights.argmax()) == divided


@pytest.mark.parametrize(("levels", "divided"), [(100, False), (20, True)])
def test_equal_rows_are_separate_only_where_rows_crowd(levels, divided):
    X = np.random.default_rng(0).integers(levels, size=(100, 2)).astype(float)
    rows, _, folds = default_folds(X, X.sum(axis=1) > levels, 1 + np.arange(100) % 2)
    assert any(is_divided(folds, row) for row in range(len(rows.X))) == divided


@pytest.mark.parametrize(("d", "levels"), [(1, 10**9), (2, 25), (4, 15), (8, 5)])
def test_copies_of_whole_numbers_do_not_flatter_the_search(d, levels):
    rng = np.random.default_rng(0)
    X, y = rng.integers(levels, size=(120, d)) / levels, rng.integers(2, size=120)
    search = SupportVectorMachineCV().fit(X.repeat(3, axis=0), y.repeat(3))
    assert search.best_score_ < SupportVectorMachineCV().fit(X, y).best_score_ + 0.1


def test_folds_are_stratified_and_test_each_observation_once():
    rows, _, folds = default_folds(*ratings(203, np.random.default_rng(0)))
    tested = np.array([np.bincount(f.test, minlength=len(rows.X)) for f in folds])
    assert_array_equal(tested.sum(axis=0), rows.weights)
    assert (np.ptp(tested @ np.eye(2)[rows.codes], axis=0) <= 1).all()
    for fold, counts in zip(folds, tested, strict=True):
        trained = np.bincount(fold.train, fold.train_weights, len(rows.X))
        assert_array_equal(trained + counts, rows.weights)


@pytest.mark.parametrize("size", [1, 2, 4, 5])
def test_a_tiny_class_leaves_five_folds(size):
    X, y = blobs()
    y[:size] = 2
    rows, _, folds = default_folds(X, y)
    assert small_search().fit(X, y).n_splits_ == len(folds) == 5
    assert all(2 in rows.codes[fold.train] for fold in folds)
    assert sum(fold.test.size for fold in folds) == 60 - (size == 1)


@pytest.mark.parametrize("scoring", ["roc_auc", "balanced_accuracy"])
def test_a_tiny_class_is_in_every_fold_for_scores_that_need_it(scoring):
    X, y = blobs(n=62)[0], np.arange(62) < 2
    search = small_search(scoring=scoring).fit(X + 9 * y[:, None], y)
    assert (search.n_splits_, search.best_score_) == (5, 1)


def test_a_scorer_gets_no_weights_for_copies():
    X, y = ratings(200, np.random.default_rng(0))
    search = small_search(scoring=lambda model, X, y: model.score(X, y)).fit(X, y)
    scorer = get_scorer("accuracy")
    assert search.best_score_ == small_search(scoring=scorer).fit(X, y).best_score_


def lattice(n, rng):
    """Return a grid whose rows are mirror images of one another, labels included."""
    X = np.indices((7, 7)).reshape(2, -1).T - 3
    return X, 1 * (abs(X).sum(axis=1) < 4)


def measured(n, rng):
    return blobs(n=n, n_classes=3, distance=1)


@pytest.mark.parametrize("draw", [measured, ratings, category, lattice])
@pytest.mark.parametrize("kernel", ["rbf", "linear", rbf_kernel, "precomputed"])
def test_order_and_weights_for_repeats_change_no_score(draw, kernel):
    rng = np.random.default_rng(0)
    X, y = draw(120, rng)
    counts = np.ones(len(y), int) if draw is lattice else rng.integers(3, size=len(y))
    rows = rng.permutation(np.arange(len(y)).repeat(counts))
    store = (lambda X: rbf_kernel(X / 3)) if kernel == "precomputed" else np.asarray
    search = small_search(kernel=kernel, class_weight="balanced")
    first = search.fit(store(X), y, sample_weight=counts).cv_results_
    second = search.fit(store(X[rows]), y[rows]).cv_results_
    for k in range(5):
        assert_allclose(first[f"split{k}_test_score"], second[f"split{k}_test_score"])


@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
def test_class_names_change_no_fold(kernel):
    X, y = ratings(150, np.random.default_rng(0))
    X, search = (
        rbf_kernel(X) if kernel == "precomputed" else X,
        small_search(kernel=kernel, scoring=get_scorer("accuracy")),
    )
    first = search.fit(X, y).cv_results_["std_test_score"]
    assert_allclose(search.fit(X, -y).cv_results_["std_test_score"], first)


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc_ovr", "accuracy"])
@pytest.mark.parametrize(
    ("n_classes", "params"),
    [(2, {}), (3, {}), (3, {"multi_class": "ovr", "kernel": "linear"})],
)
@pytest.mark.parametrize("wrap", [str, get_scorer])
def test_probabilities_in_the_cells(scoring, n_classes, params, wrap):
    X, y = blobs(1, n=150, d=6, n_classes=n_classes, distance=1)
    params, shared = params | {"probability": True}, {"cv": 3, "scoring": wrap(scoring)}
    ours = SupportVectorMachineCV([1, 10], [0.3], **shared, **params).fit(X, y)
    base = SupportVectorMachine(gamma=0.3, **params)
    theirs = GridSearchCV(base, {"C": [1, 10]}, **shared).fit(X, y)
    assert_allclose(
        *(m.cv_results_["mean_test_score"] for m in (ours, theirs)), 0, 2e-3
    )
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))


def test_a_scorer_that_needs_probabilities_says_so():
    with pytest.raises(ValueError, match="probability=True"):
        small_search(scoring="neg_log_loss").fit(*blobs())


def two_scores(model, X, y):
    return {"accuracy": model.score(X, y), "f1": f1_score(y, model.predict(X))}


@pytest.mark.parametrize(
    "scoring",
    [["accuracy", "f1"], {"accuracy": "accuracy", "f1": get_scorer("f1")}, two_scores],
)
def test_several_scorers(scoring):
    X, y = blobs(n=150, distance=1)
    shared = {"cv": 3, "scoring": scoring, "refit": "f1"}
    ours = SupportVectorMachineCV(CS, GAMMAS, **shared).fit(X, y)
    grid = {"C": CS, "gamma": GAMMAS}
    theirs = GridSearchCV(SupportVectorMachine(), grid, **shared).fit(X, y)
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    with pytest.raises(ValueError, match="refit must be"):
        ours.set_params(refit=True).fit(X, y)


def test_refit_may_be_a_rule_or_off():
    X, y = blobs()
    search = small_search(refit=lambda results: 4).fit(X, y)
    assert search.best_params_ == search.cv_results_["params"][4]
    assert search.set_params(refit=False).fit(X, y).best_params_
    with pytest.raises(NotFittedError, match="refit=False"):
        search.predict(X)


@pytest.mark.parametrize("selector", [RFE, SelectFromModel])
def test_feature_selection_reads_the_weights(selector):
    X, y = blobs(n=200, d=4, distance=0)
    X[:, 1:3] += 2 * y[:, None]
    chosen = selector(small_search(kernel="linear")).fit(X, y).get_support()
    assert_array_equal(chosen, [False, True, True, False])
    assert not hasattr(small_search().fit(X, y), "coef_")


@pytest.mark.parametrize(
    ("n", "n_classes", "memory", "suited"),
    [
        (5000, 2, 1e9, True),
        (5001, 2, 1e9, False),
        (100, 3, 1e9, False),
        (100, 2, 8e4, True),
        (101, 2, 8e4, False),
    ],
)
def test_where_leave_one_out_replaces_the_folds(n, n_classes, memory, suited):
    rows, _, _ = default_folds(*blobs(n=n, n_classes=n_classes))
    assert suits_leave_one_out(rows, {"score": None}, memory) == suited
    assert not suits_leave_one_out(rows, {"score": get_scorer("roc_auc")}, memory)


def test_two_classes_are_scored_by_leave_one_out():
    X, y = blobs(n=200, distance=1)
    search = SupportVectorMachineCV([10], [0.5], probability=True).fit(X, y)
    assert search.best_score_ == pytest.approx(
        search.best_estimator_.loo_score_, abs=0.02
    )


def test_ties_go_to_the_smoothest_kernel_or_the_first_cell():
    X, y = blobs(n_classes=3, distance=30)
    search = SupportVectorMachineCV().fit(X, y)
    assert search.gamma_ == search.cv_results_["param_gamma"].min()
    assert search.best_params_["C"] == pytest.approx(10)
    assert SupportVectorMachineCV([100, 10], [0.1, 0.01]).fit(X, y).best_index_ == 0


def test_kept_spans_score_as_fresh_ones(monkeypatch):
    X, y = blobs(n=900, d=6, distance=1)
    search, calls, original = (
        SupportVectorMachineCV([3, 3.1, 3.2], [1.0]),
        [],
        spans._Hull.spans,
    )
    monkeypatch.setattr(
        spans._Hull, "spans", lambda *args: calls.append(1) or original(*args)
    )
    kept, n_kept = search.fit(X, y).cv_results_["mean_test_score"], len(calls)
    monkeypatch.setattr(leave_one_out, "_STALE", 0)
    assert_allclose(search.fit(X, y).cv_results_["mean_test_score"], kept, atol=2e-3)
    assert len(calls) > 2 * n_kept


@pytest.mark.parametrize(("distance", "n_solved"), [(10.0, 1), (0.5, 3)])
def test_a_path_ends_once_no_multiplier_is_bounded(monkeypatch, distance, n_solved):
    X, y = blobs(n=90, n_classes=3, distance=distance)
    calls, screen = [], solving.screen_batch
    monkeypatch.setattr(
        solving, "screen_batch", lambda *args: calls.append(1) or screen(*args)
    )
    SupportVectorMachineCV([10, 20, 40], [0.1], cv=2).fit(X, y)
    assert len(calls) == 2 * n_solved


@pytest.mark.parametrize(
    ("n", "d", "expected"), [(250, 30, [True]), (260, 46, [False]), (260, 47, [])]
)
def test_which_paths_run_in_a_batch_and_from_a_table(monkeypatch, n, d, expected):
    found, choose = [], solving._batches
    monkeypatch.setattr(
        solving, "_batches", lambda *args: found.append(choose(*args)) or found[-1]
    )
    SupportVectorMachineCV([1, 10], [0.1], refit=False).fit(*blobs(n=n, d=d))
    assert [batch.tabled for batch in found[0]] == expected
