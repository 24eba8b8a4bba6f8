"""Dask collections give the in-memory results, and clusters do the work."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray
from distributed import Client, Event, LocalCluster
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import blobs, every_estimator

from sklearn_lindisc import (
    FisherDiscriminant,
    LeastSquaresDiscriminant,
    LinearSupportVectorMachine,
    MinimumRisk,
    NotSeparableError,
    OneVsOne,
    OneVsRest,
    QuadraticDiscriminant,
    ReducedSupportVectorMachine,
    RejectOption,
    SupportVectorMachine,
    SupportVectorMachineCV,
    WidrowHoff,
    check_separability,
)

X, Y = blobs(n=240, d=4, n_classes=3)
# Sorted by class, so that most partitions lack one.
X, Y = X[Y.argsort()], np.sort(Y)
WEIGHTS = np.random.default_rng(0).integers(0, 4, Y.size).astype(float)
ROWS = (50, 0, 1, 3, 60, 20, 0, 26, 40, 40)
NAMES = list("abcd")
FRAME = pd.DataFrame(X, columns=NAMES, index=np.arange(Y.size) + 1000)
METHODS = (
    *("predict", "decision_function", "predict_proba", "predict_log_proba"),
    *("transform", "mahalanobis", "signed_distance", "ambiguous", "rejected"),
    *("predict_or_reject", "expected_costs"),
)

Primal = LinearSupportVectorMachine | ReducedSupportVectorMachine
closed_forms = pytest.mark.parametrize(
    "estimator",
    [
        FisherDiscriminant(),
        QuadraticDiscriminant(),
        LeastSquaresDiscriminant(alpha=1.0, class_weight="balanced"),
    ],
    ids=lambda e: type(e).__name__,
)


@pytest.fixture(autouse=True)
def _in_this_thread(request):
    if "client" in request.fixturenames:
        request.getfixturevalue("client")
        yield
    else:
        with dask.config.set(scheduler="synchronous"):
            yield


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": True}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def chunked(values, rows=ROWS):
    return da.from_array(values, (rows, *values.shape[1:]))


def of_unknown_size(array):
    return array[da.ones(len(array), dtype=bool, chunks=array.chunks[:1])]


def never_computing():
    def scheduler(*args, **kwargs):
        raise AssertionError("A collection was computed.")

    return dask.config.set(scheduler=scheduler)


def assert_same_model(model, expected, at=X, tol=1e-9):
    assert_array_equal(model.classes_, expected.classes_, strict=True)
    assert_allclose(
        model.decision_function(at), expected.decision_function(at), tol, tol
    )


def assert_lazy_equals(model, method, collection, rows):
    with never_computing():
        lazy = getattr(model, method)(collection)
    expected, result = getattr(model, method)(rows), lazy.compute()
    if isinstance(collection, da.Array):
        assert lazy.dtype == result.dtype == expected.dtype
    else:
        assert_array_equal(lazy.dtypes, result.dtypes)
        assert result.index.equals(rows.index)
    assert lazy.shape[1:] == expected.shape[1:]
    assert result.shape == expected.shape
    if expected.dtype.kind == "f":
        assert_allclose(result, expected, 1e-9, 1e-9)
    else:
        labels = (
            result
            if isinstance(result, np.ndarray)
            else result.astype(object).where(result.notna(), None)
        )
        assert labels.tolist() == expected.tolist()


def test_importing_the_package_leaves_dask_alone():
    code = "import sys, sklearn_lindisc; sys.exit('dask' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


LAYOUTS = {
    "alike": lambda: (chunked(X), chunked(Y), chunked(WEIGHTS)),
    "different": lambda: (chunked(X), chunked(Y, 33), chunked(WEIGHTS, 240)),
    "in memory": lambda: (chunked(X), Y.tolist(), WEIGHTS),
    "by column": lambda: (da.from_array(X, (70, 3)), chunked(Y), WEIGHTS),
    "sparse": lambda: (chunked(X).map_blocks(sparse.csr_matrix), Y, WEIGHTS),
    "unknown": lambda: [of_unknown_size(chunked(v)) for v in (X, Y, WEIGHTS)],
    "unknown and different": lambda: (
        of_unknown_size(da.from_array(X, (70, 3))),
        of_unknown_size(chunked(Y)),
        WEIGHTS,
    ),
    "unknown and as many": lambda: (
        of_unknown_size(chunked(X)),
        of_unknown_size(chunked(Y, 24)),
        chunked(WEIGHTS),
    ),
    "only y": lambda: (X, chunked(Y), chunked(WEIGHTS)),
}


@closed_forms
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_partitioning_gives_the_in_memory_model(estimator, layout):
    model = clone(estimator).fit(*LAYOUTS[layout]())
    expected = clone(estimator).fit(X, Y, WEIGHTS)
    assert_same_model(model, expected)
    assert model.score(*LAYOUTS[layout]()) == pytest.approx(
        expected.score(X, Y, WEIGHTS)
    )


@closed_forms
@pytest.mark.parametrize("dtype", ["str", "category", "Int64"])
def test_frames_keep_their_names_and_labels(estimator, dtype):
    labels = [7, 2**60 + 1, -1] if dtype == "Int64" else ["pear", "fig", "apple"]
    table = FRAME.assign(y=pd.array(np.take(labels, Y), dtype), w=WEIGHTS)
    table["kept"] = (table.index < 1020) | (table.index > 1100)
    lazy = dd.from_pandas(table, npartitions=9)
    # The filter empties some partitions.
    lazy, table = lazy[lazy.kept], table[table.kept]
    model = clone(estimator).fit(lazy[NAMES], lazy.y, lazy.w)
    assert_same_model(
        model, clone(estimator).fit(table[NAMES], table.y, table.w), FRAME
    )
    assert model.feature_names_in_.tolist() == NAMES
    assert_lazy_equals(model, "predict", lazy[NAMES], table[NAMES])
    assert model.score(lazy[NAMES], lazy.y) == pytest.approx(
        model.score(table[NAMES], table.y)
    )
    with never_computing(), pytest.raises(ValueError, match="feature names"):
        model.predict(lazy[NAMES[::-1]])
    assert not hasattr(model.fit(chunked(X), Y), "feature_names_in_")


def test_parquet_columns_stay_aligned(tmp_path):
    dd.from_pandas(FRAME.assign(y=Y, spare=0.0), npartitions=12).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)
    model = FisherDiscriminant().fit(table[NAMES], table.y)
    assert_same_model(model, FisherDiscriminant().fit(FRAME, Y), FRAME)
    table["guess"] = model.predict(table[NAMES])
    assert_array_equal(table.compute().guess, model.predict(FRAME))


@closed_forms
@pytest.mark.parametrize("frames", [False, True])
def test_a_shared_source_is_read_once(estimator, frames):
    reads = []

    def read(part):
        reads.append(len(part))
        return part

    if frames:
        table = FRAME.assign(y=Y)
        table = dd.from_pandas(table, npartitions=6).map_partitions(
            read, meta=table[:0]
        )
        clone(estimator).fit(table[NAMES], table.y)
    else:
        table = chunked(np.column_stack([X, Y])).map_blocks(read, meta=X[:0])
        clone(estimator).fit(table[:, :4], table[:, 4])
    assert sum(reads) == Y.size


@closed_forms
def test_a_weightless_class_is_absent(estimator):
    weights = WEIGHTS * (Y != 1)
    model = clone(estimator).fit(chunked(X), chunked(Y), weights)
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.fitted_classes_.tolist() == [0, 2]
    assert_same_model(model, clone(estimator).fit(X, Y, weights))
    model.fit(chunked(X), chunked(Y), 1.0 * (Y == 1))
    assert (model.predict(chunked(X)).compute() == 1).all()
    assert model.decision_function(chunked(X)).compute().shape == (Y.size, 3)


@closed_forms
def test_a_series_is_read_by_its_labels(estimator):
    name = "priors" if hasattr(estimator, "priors") else "class_weight"
    given = {2: 0.7, 0: 0.2, 1: 0.1}
    model = clone(estimator).set_params(**{name: pd.Series(given)})
    expected = clone(estimator).set_params(**{name: given}).fit(X, Y)
    assert_same_model(model.fit(chunked(X), chunked(Y)), expected)


def test_identifiers_are_refused_but_not_many_classes():
    rows, model = da.random.default_rng(0).random((12_000, 2)), FisherDiscriminant()
    with pytest.raises(ValueError, match="identifiers"):
        model.fit(rows, np.arange(12_000))
    assert model.fit(rows, np.arange(12_000) // 2).classes_.size == 6000


@pytest.mark.parametrize("class_weight", [{0: 5, 2: 0.5}, {1: 0}])
def test_class_weights_are_keyed_by_label(class_weight):
    estimator = LeastSquaresDiscriminant(class_weight=class_weight)
    model = clone(estimator).fit(chunked(X), chunked(Y), 2.0)
    assert_same_model(model, estimator.fit(X, Y, 2.0))


NOISE = np.random.default_rng(1).standard_normal((Y.size, 300))


@closed_forms
@pytest.mark.parametrize(
    ("rows", "tol"),
    [
        (np.column_stack([X, X[:, 0] + 1e-7 * (NOISE[:, 0] + Y)]), 1e-6),
        (np.column_stack([X, X[:, 0], np.full(Y.size, 0.1)]), 1e-9),
        (X + 1.7e9, 1e-5),
        (X.astype(np.float32), 1e-9),
        (NOISE + Y[:, None] / 4, 1e-8),
    ],
    ids=["nearly collinear", "redundant", "offset", "float32", "wide"],
)
def test_hard_columns(estimator, rows, tol):
    model = clone(estimator).fit(chunked(rows), chunked(Y))
    assert_same_model(model, clone(estimator).fit(rows, Y), rows, tol)


def test_partial_fit_continues_a_partitioned_fit():
    model = FisherDiscriminant().fit(chunked(X[::2], 50), Y[::2])
    assert_same_model(model.partial_fit(X[1::2], Y[1::2]), clone(model).fit(X, Y))


@pytest.mark.parametrize(
    ("message", "change"),
    [
        ("NaN", {"X": chunked(np.vstack([X[1:], X[0] * np.nan]))}),
        ("2D", {"X": chunked(X[:, 0])}),
        ("no rows", {"X": chunked(X)[:0], "y": chunked(Y)[:0]}),
        ("inconsistent", {"y": chunked(Y)[1:]}),
        ("inconsistent", {"X": of_unknown_size(chunked(X)[1:])}),
        ("requires y", {"y": None}),
        ("continuous", {"y": chunked(Y / 2)}),
        ("label type", {"y": chunked(np.array([0] * 50 + ["a"] * 190, object))}),
        ("one class", {"y": chunked(Y * 0)}),
        ("weight is zero", {"sample_weight": chunked(WEIGHTS * 0)}),
        ("negative", {"sample_weight": chunked(WEIGHTS - 1)}),
        ("keys", {"class_weight": {5: 1.0}}),
        ("class_weight must", {"class_weight": "even"}),
        ("alpha='auto'", {"alpha": "auto"}),
    ],
)
def test_a_refused_fit_leaves_the_model(message, change):
    model = LeastSquaresDiscriminant().fit(FRAME[NAMES[:2]], Y)
    model.set_params(**{k: v for k, v in change.items() if hasattr(model, k)})
    data = {k: v for k, v in change.items() if not hasattr(model, k)}
    before = vars(model).copy()
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": chunked(X), "y": chunked(Y)} | data)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is before[name] for name in before)


@every_estimator()
def test_fit_reads_partitions_or_names_the_remedy(estimator):
    able = FisherDiscriminant | QuadraticDiscriminant | LeastSquaresDiscriminant
    if isinstance(estimator, able | MinimumRisk | Primal):
        model = clone(estimator).fit(dd.from_pandas(FRAME, npartitions=3), chunked(Y))
        assert model.feature_names_in_.tolist() == NAMES
        assert_same_model(model, clone(estimator).fit(FRAME, Y), FRAME)
    else:
        with never_computing(), pytest.raises(TypeError, match=r"X\.compute\(\)"):
            clone(estimator).fit(chunked(X), chunked(Y))


@pytest.mark.parametrize(
    "train",
    [
        check_separability,
        RejectOption(LogisticRegression()).fit,
        lambda X, y: WidrowHoff().partial_fit(X, y, [0, 1]),
        lambda X, y: FisherDiscriminant().partial_fit(X, y, [0, 1]),
    ],
)
def test_nothing_else_loads_a_collection(train):
    with never_computing(), pytest.raises(TypeError, match=r"X\.compute\(\)"):
        train(chunked(X), chunked(Y % 2))


@every_estimator()
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_every_method_is_lazy(estimator, n_classes):
    with pytest.raises(NotFittedError):
        clone(estimator).predict(chunked(X))
    y = np.take(["b", "a", "c"], Y % n_classes)
    model = clone(estimator).fit(X[::8], y[::8])
    collection = da.from_array(X, ((100, 0, 140), 3))
    for method in METHODS:
        if hasattr(model, method):
            assert_lazy_equals(model, method, collection, X)
    assert model.score(collection, y) == pytest.approx(model.score(X, y))
    with never_computing(), pytest.raises(ValueError, match="features"):
        model.predict(collection[:, :2])
    with pytest.raises(ValueError, match="NaN"):
        model.predict(collection * np.nan).compute()
    lazy, expected = model.predict(collection), model.predict(X)
    assert lazy.chunks == collection.chunks[:1]
    model.fit(-X[::8], y[::8])
    assert_array_equal(lazy.compute(), expected)


def test_results_of_two_fits_stay_apart():
    model, table = FisherDiscriminant(), dd.from_pandas(FRAME, npartitions=2)
    lazy = [model.fit(FRAME, y).predict(table) for y in (Y, 2 - Y)]
    first, second = dask.compute(*lazy)
    assert_array_equal(second, model.predict(FRAME))
    assert_array_equal(first, 2 - second)


def test_projection_on_a_boundary_is_lazy():
    model = FisherDiscriminant().fit(X, Y)
    feet = model.project(of_unknown_size(chunked(X)), 0, 2)
    assert_allclose(feet.compute(), model.project(X, 0, 2))


@pytest.mark.parametrize(
    "wrap",
    [
        OneVsRest,
        lambda base: OneVsOne(base, rule="coupling"),
        lambda base: RejectOption(base, 1.0),
    ],
)
def test_a_wrapped_pipeline_gets_its_own_columns(wrap):
    table = FRAME.assign(kind=np.take(["u", "v"], X[:, 0] > 0))
    encoder = make_column_transformer(
        (OneHotEncoder(), ["kind"]), remainder="passthrough"
    )
    model = wrap(make_pipeline(encoder, LogisticRegression())).fit(table, Y)
    for method in METHODS:
        if hasattr(model, method):
            lazy = dd.from_pandas(table, npartitions=2)
            assert_lazy_equals(model, method, lazy, table)


@every_estimator(having="transform")
def test_pandas_output_is_a_lazy_frame(estimator):
    model = clone(estimator).set_output(transform="pandas").fit(FRAME, Y)
    collection = dd.from_pandas(FRAME, npartitions=3)
    with never_computing():
        lazy = model.transform(collection)
    pd.testing.assert_frame_equal(lazy.compute(), model.transform(FRAME))
    with pytest.raises(ValueError, match="polars"):
        model.set_output(transform="polars").transform(collection)


def test_fit_transform_follows_the_configured_output():
    with config_context(transform_output="pandas"):
        lazy = FisherDiscriminant().fit_transform(chunked(X), Y)
        expected = FisherDiscriminant().fit_transform(X, Y)
    pd.testing.assert_frame_equal(lazy.compute(), expected)


@closed_forms
def test_a_cluster_gives_the_in_memory_model(client, estimator):
    here = os.getpid()

    def elsewhere(rows):
        assert os.getpid() != here
        return rows

    rows = chunked(X).map_blocks(elsewhere, meta=X[:0])
    model = clone(estimator).fit(rows, chunked(Y, 33), WEIGHTS)
    assert_same_model(model, clone(estimator).fit(X, Y, WEIGHTS))
    assert_allclose(model.decision_function(rows).compute(), model.decision_function(X))
    table = dd.from_pandas(FRAME.assign(y=Y), npartitions=4).persist()
    model.fit(table[NAMES], table.y)
    assert_same_model(model, clone(estimator).fit(FRAME, Y), FRAME)
    assert_array_equal(model.predict(table[NAMES]).compute(), model.predict(FRAME))


def test_a_cluster_recovers_from_partitions_that_only_look_alike(client):
    model = FisherDiscriminant().fit(*LAYOUTS["unknown and as many"]())
    assert_same_model(model, FisherDiscriminant().fit(X, Y, WEIGHTS))


def test_predictions_join_a_shuffled_frame(client):
    table = dd.from_pandas(FRAME.assign(y=Y), npartitions=3).shuffle("a")
    model = FisherDiscriminant().fit(table[NAMES], table.y)
    assert_same_model(model, FisherDiscriminant().fit(FRAME, Y), FRAME)
    table["guess"] = model.predict(table[NAMES])
    assert_array_equal(table.compute().guess.sort_index(), model.predict(FRAME))


def tasks_run(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


@pytest.mark.parametrize(
    ("estimator", "n_problems"),
    [
        (SupportVectorMachine(), 3),
        (SupportVectorMachine(kernel="linear", multi_class="ovr"), 3),
        (SupportVectorMachineCV(Cs=2, gammas=2, cv=2), 4),
        (OneVsOne(SupportVectorMachine()), 3),
        (OneVsOne(FisherDiscriminant()), 3),
        (OneVsRest(LogisticRegression()), 3),
        (GridSearchCV(SupportVectorMachine(), {"C": [1, 9]}, cv=2), 4),
    ],
    ids=str,
)
def test_workers_solve_the_sub_problems(client, estimator, n_problems):
    before = sum(tasks_run(client).values())
    with parallel_config(backend="dask"):
        model = clone(estimator).fit(X, Y)
    assert sum(tasks_run(client).values()) - before >= n_problems
    assert_same_model(model, clone(estimator).fit(X, Y))


def test_an_error_on_a_worker_reaches_the_caller(client):
    with parallel_config(backend="dask"):
        with pytest.raises(NotSeparableError):
            SupportVectorMachine(kernel="linear", C=np.inf).fit(NOISE[:, :2], Y)
        assert OneVsOne(FisherDiscriminant()).fit(X, Y).score(X, Y) > 0.5


@pytest.mark.parametrize(
    "estimator",
    [QuadraticDiscriminant(), ReducedSupportVectorMachine(n_basis=20, tol=1e-12)],
)
def test_a_worker_may_be_lost_part_way(client, estimator, monkeypatch):
    monkeypatch.setattr(ReducedSupportVectorMachine, "_sample_size", lambda self: 50)
    Event("reached").clear()
    Event("go on").clear()

    def gated(rows, block_id=None):
        if block_id[0] == 12:
            Event("reached").set()
            assert Event("go on").wait(30)
        return rows

    def holders():
        held = client.has_what().items()
        return [at for at, keys in held if any("measure" in str(k) for k in keys)]

    rows = chunked(X, 10).map_blocks(gated, meta=X[:0])
    with ThreadPoolExecutor(1) as pool:
        fit = pool.submit(clone(estimator).fit, rows, chunked(Y, 10))
        try:
            assert Event("reached").wait(30)
            while not (found := holders()) and not fit.done():
                time.sleep(0.01)
            # Its sums go with it, and must be measured again, once each.
            client.restart_workers(found[:1])
            assert found[0] not in client.nthreads()
            assert not fit.done()
        finally:
            Event("go on").set()
        assert_same_model(fit.result(60), clone(estimator).fit(X, Y), tol=1e-6)


@pytest.mark.parametrize("labels", [["no", "yes"], [3, 7], [False, True], [0.0, 1.0]])
@pytest.mark.parametrize("method", ["predict", "predict_or_reject"])
def test_lazy_labels_can_be_written_to_parquet(tmp_path, labels, method):
    X, y = blobs(distance=1)
    frame = pd.DataFrame(X, columns=list("abc"))
    model = RejectOption(FisherDiscriminant(), margin=1).fit(frame, np.take(labels, y))
    # The filter leaves the first partition empty.
    lazy = dd.from_pandas(frame, 3).map_partitions(lambda part: part.loc[20:])
    result = getattr(model, method)(lazy)
    result.to_frame("label").to_parquet(tmp_path)
    written = pd.read_parquet(tmp_path)["label"].sort_index()
    expected = getattr(model, method)(frame[20:])
    assert_array_equal(written.isna(), np.ma.getmaskarray(expected))
    assert written.dropna().tolist() == np.ma.compressed(expected).tolist()


@every_estimator()
def test_an_xarray_over_dask_is_not_loaded(estimator):
    X, y = blobs()
    model = clone(estimator).fit(xarray.DataArray(X), y)
    lazy = xarray.DataArray(da.from_array(X, 20))
    for call in (lambda: model.predict(lazy), lambda: model.fit(lazy, y)):
        with pytest.raises(TypeError, match="holds a Dask collection"):
            call()


def test_lazy_labels_too_large_for_any_integer_type_stay_integers():
    X, y = blobs()
    frame = pd.DataFrame(X, columns=list("abc"))
    model = FisherDiscriminant().fit(frame, [2**70 + int(code) for code in y])
    lazy = model.predict(dd.from_pandas(frame, 2))
    assert lazy.compute().tolist() == model.predict(frame).tolist()
