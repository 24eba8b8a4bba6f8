"""What the error-correcting rules share: weights, storage, streams and callbacks."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.callback import FitCallback, ProgressBar
from sklearn.exceptions import ConvergenceWarning
from support import blobs, scores, texts

from sklearn_lindisc._base.callbacks import Progress
from sklearn_lindisc._utils.column_statistics import ColumnMoments
from sklearn_lindisc._utils.row_ranking import rank_rows
from sklearn_lindisc._utils.scaling import scale_factors
from sklearn_lindisc.ho_kashyap import HoKashyap
from sklearn_lindisc.perceptron import (
    BatchPerceptron,
    FixedIncrementPerceptron,
    LinearMachine,
)
from sklearn_lindisc.widrow_hoff import WidrowHoff

ROW_BY_ROW = [FixedIncrementPerceptron, LinearMachine, WidrowHoff]
row_by_row = pytest.mark.parametrize("kind", ROW_BY_ROW)
every_rule = pytest.mark.parametrize("kind", [*ROW_BY_ROW, BatchPerceptron, HoKashyap])
cut_short = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def documents(n=300, d=500, n_classes=3):
    """Return word counts, in which each class favours words of its own."""
    rng = np.random.default_rng(0)
    odds = rng.lognormal(size=(n_classes, d)) / (np.arange(d) + 1)
    y = rng.integers(n_classes, size=n)
    return rng.multinomial(30, (odds / odds.sum(axis=1, keepdims=True))[y]) * 1.0, y


def stream(rule, X, y, size):
    for start in range(0, len(y), size):
        rule.partial_fit(X[start : start + size], y[start : start + size], np.unique(y))
    return rule


@every_rule
def test_sparse_text_gives_the_dense_model(kind):
    X, y = documents()
    X[:, -1] = 1e6 + np.arange(len(y)) % 7
    assert_allclose(
        scores(kind(), sparse.csr_array(X), y), scores(kind(), X, y), atol=1e-5
    )


@every_rule
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_column_whose_squares_underflow_still_counts(kind, store):
    X, y = blobs(distance=0)
    X[:, 0] = 1e-170 * (X[:, 0] + 10 * y)
    assert kind().fit(store(X), y).score(X, y) == 1


def test_a_class_that_a_batch_step_separates_by_luck_keeps_comparable_scores():
    X, y = documents(n=600, d=3000, n_classes=12)
    sizes = scores(BatchPerceptron(), sparse.csr_array(X), y).std(axis=0)
    assert sizes.max() < 3 * sizes.min()


@every_rule
def test_threads_change_nothing(kind):
    X, y = blobs(n=2000, d=20, n_classes=3)
    assert_array_equal(scores(kind(n_jobs=1), X, y), scores(kind(n_jobs=2), X, y))


@every_rule
@pytest.mark.parametrize("size", [1e-12, 1e12])
def test_only_the_ratios_of_weights_matter(kind, size):
    X, y = blobs(distance=1)
    weights = 1 + np.arange(60) % 3
    assert_allclose(
        scores(kind(), X, y, sample_weight=size * weights),
        scores(kind(), X, y, sample_weight=weights),
        rtol=1e-6,
    )


@every_rule
def test_balancing_finds_a_rare_class(kind):
    rng = np.random.default_rng(0)
    y = np.arange(10_000) % 200 == 0
    X = rng.standard_normal((10_000, 2)) + 2 * y[:, None]
    right = kind(class_weight="balanced").fit(X, y).predict(X) == y
    assert min(right[y].mean(), right[~y].mean()) > 0.8


@row_by_row
@pytest.mark.parametrize("standardize", [True, False])
def test_weights_equal_repeats_in_the_given_order(kind, standardize):
    X, y = blobs(distance=1)
    counts = np.arange(60) % 4
    rule = kind(shuffle=False, standardize=standardize)
    assert_allclose(
        scores(rule, X, y, sample_weight=counts),
        scores(rule, X.repeat(counts, axis=0), y.repeat(counts), at=X),
    )


@row_by_row
def test_the_seed_sets_the_order(kind):
    X, y = blobs(distance=1)
    first, again, other = (scores(kind(random_state=s), X, y) for s in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.allclose(first, other)


@cut_short
@row_by_row
def test_batches_as_printed_add_up_to_a_pass(kind):
    X, y = blobs(n_classes=3)
    rule = kind(shuffle=False, standardize=False, max_iter=1, tol=None)
    whole = clone(rule.set_params(learning_rate=0.01)).fit(X, y)
    assert_allclose(stream(rule, X, y, 7).coef_, whole.coef_)
    assert rule.n_updates_ == whole.n_updates_


@row_by_row
@pytest.mark.parametrize("size", [1, 50])
def test_a_stream_learns_its_own_scaling(kind, size):
    X, y = blobs(n=1000, n_classes=3, distance=3)
    X = X * [1e-5, 1, 1e5] + [0, 1.7e9, 0]
    streamed = stream(kind(), X[:300], y[:300], size).score(X[300:], y[300:])
    assert streamed > kind().fit(X[:300], y[:300]).score(X[300:], y[300:]) - 0.04


@row_by_row
def test_a_sparse_stream_learns_words_that_come_late(kind):
    X, y = documents()
    X[20:30] = 0
    rule = stream(kind(), sparse.csr_array(X), y, 10)
    assert_allclose(rule.coef_, stream(kind(), X, y, 10).coef_, atol=1e-7)
    assert rule.coef_[:, ~X[:10].any(axis=0)].any()
    assert rule.score(X, y) > 0.9


@row_by_row
def test_a_stream_goes_on_from_a_fit(kind):
    X, y = blobs(n=400, n_classes=3)
    rule = kind().fit(X, y)
    coef, predicted = rule.coef_, rule.predict(X)
    rule.partial_fit(X[:5], y[:5], sample_weight=np.zeros(5))
    assert_array_equal(rule.coef_, coef)
    assert (rule.partial_fit(X[:50], y[:50]).predict(X) == predicted).mean() > 0.98
    assert not np.array_equal(rule.coef_, coef)
    with pytest.raises(ValueError, match="standardize cannot change"):
        rule.set_params(standardize=False).partial_fit(X, y)


def test_a_batch_may_lack_both_classes_of_a_pair():
    X, y = blobs(n=200, n_classes=4, distance=8)
    rule = FixedIncrementPerceptron(multi_class="ovo")
    assert stream(rule, X, y, 1).score(X, y) > 0.9


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_running_moments(store):
    X, _ = documents(d=50)
    X[:, 0], weights, moments = 0.1, np.linspace(1, 2, len(X)), None
    for part in np.array_split(np.arange(len(X)), [1, 40]):
        moments = ColumnMoments.of(store(X[part]), weights[part], moments)
    mean = np.average(X, axis=0, weights=weights)
    assert_allclose(moments.mean, mean)
    assert_allclose(moments.squares, weights @ (X - mean) ** 2, atol=1e-20)
    assert scale_factors(moments, damp_rare=True)[0] == 0


@given(arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.integers(-2, 2)))
def test_rows_are_ranked_in_dictionary_order(X):
    expected = np.unique(X, axis=0, return_inverse=True)[1].ravel()
    with_zeros = sparse.csr_array(X + 5)
    with_zeros.data -= 5
    for rows in (X, sparse.csr_array(X), with_zeros):
        assert_array_equal(rank_rows(rows), expected)


class Listener(FitCallback):
    """Notes the tasks that end, scores each pass, and may stop the fit."""

    def __init__(self, n_passes=np.inf):
        self.n_passes, self.names, self.accuracies = n_passes, [], []

    def setup(self, estimator, context):
        pass

    teardown = setup

    def on_fit_task_begin(self, estimator, context):
        pass

    def on_fit_task_end(self, estimator, context, *, X, y, fitted_estimator):
        self.names.append(context.task_name)
        if context.task_name == "pass":
            self.accuracies.append(fitted_estimator.score(X, y))
        return len(self.accuracies) >= self.n_passes


@every_rule
def test_a_callback_sees_every_pass_and_changes_nothing(kind):
    X, y = blobs(n_classes=3)
    listener = Listener()
    rule = kind().set_callbacks(listener).fit(X, y)
    assert_allclose(rule.coef_, kind().fit(X, y).coef_)
    assert listener.names.count("problem") == (1 if kind is LinearMachine else 3)
    assert listener.names.count("pass") == np.hstack(rule.criterion_curve_).size
    assert listener.accuracies[-1] == pytest.approx(rule.score(X, y), abs=0.04)


@every_rule
def test_a_callback_stops_the_fit_without_a_warning(kind):
    X, y = blobs(distance=1)
    listener = Listener(n_passes=2)
    rule = kind().set_callbacks(listener).fit(X, y)
    assert rule.n_iter_ == 2
    assert getattr(rule, "stop_reason_", "callback") == "callback"
    assert rule.score(X, y) == listener.accuracies[-1]


@every_rule
def test_the_progress_bar_shows(kind, capsys):
    kind(max_iter=70).set_callbacks(ProgressBar()).fit(*blobs(distance=1))
    shown = capsys.readouterr().out
    assert kind.__name__ in shown
    assert "100%" in shown


@every_rule
def test_nothing_is_reported_when_nobody_listens(kind, monkeypatch):
    monkeypatch.setattr(Progress, "_begin", None)
    monkeypatch.setattr(Progress, "_end", None)
    if kind is not HoKashyap:  # the compiled loop is not left after each pass
        monkeypatch.setattr(Progress, "step", None)
    assert kind().fit(*blobs()).n_iter_ > 0


@pytest.mark.parametrize("kind", [*ROW_BY_ROW, BatchPerceptron])
@pytest.mark.parametrize(("n_classes", "noise"), [(2, 2.0), (5, 2.0), (2, 4.0)])
def test_one_hot_rows_give_one_model_dense_or_sparse(kind, n_classes, noise):
    rng = np.random.default_rng(0)
    X = np.hstack(
        [np.eye(k)[rng.integers(k, size=1000)] for k in [3, 5, 8, 12, 20] * 3]
    )
    merits = X @ rng.standard_normal((X.shape[1], n_classes))
    y = (merits + noise * rng.standard_normal(merits.shape)).argmax(axis=1)
    first, second = kind().fit(X, y), kind().fit(sparse.csr_array(X), y)
    assert first.n_updates_ == second.n_updates_
    assert_allclose(first.coef_, second.coef_, atol=1e-6 * np.abs(first.coef_).max())


def test_the_warning_names_the_right_class_beside_a_weightless_one():
    X = np.random.default_rng(0).normal(size=(80, 30))
    y = np.array(["absent", "b", "c", "d"]).repeat(20)
    with pytest.warns(ConvergenceWarning) as caught:
        FixedIncrementPerceptron(max_iter=1).fit(X, y, sample_weight=y != "absent")
    assert "first class 'b'" in str(caught[0].message)


@pytest.mark.parametrize("rule", [FixedIncrementPerceptron, LinearMachine, WidrowHoff])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(("n_classes", "size"), [(2, 7), (4, 50)])
def test_a_wide_stream_keeps_only_the_columns_that_it_has_seen(
    rule, standardize, n_classes, size
):
    X, y = texts(n=200, d=1000, n_classes=n_classes)
    models = []
    for width in 10_000, 10_001:
        wide = sparse.csr_array((X.data, X.indices * 10, X.indptr), (200, width))
        model = rule(standardize=standardize)
        for first in range(0, 150, size):
            batch = wide[first : first + size]
            batch = batch.toarray() if first == 2 * size else batch
            model.partial_fit(batch, y[first : first + size], np.arange(n_classes))
        saved = pickle.dumps(model)
        model = pickle.loads(saved)
        answers = [model.decision_function(x) for x in (wide, wide[:5].toarray())]
        models.append([len(saved), model.coef_[:, :10_000], model.intercept_, *answers])
    assert models[1][0] < models[0][0] / 5
    for full, narrow in zip(models[0][1:], models[1][1:], strict=True):
        assert_allclose(narrow, full, atol=1e-9)
    assert model.fit(X, y).coef_.shape[1] == 1000
